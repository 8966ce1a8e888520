# The client asked for JSON as the answer. tests/turns/test_answers.py has every pairing of APIs.
- name: answer-stays-live
  modes: [live]
  request: &city
    response_format:
      type: json_schema
      json_schema:
        name: city
        schema: {type: object, properties: {city: {type: string}, people: {type: integer}}, required: [city, people]}
  stream: [text: '{"city": "Os', seen: Os, text: 'lo", "people": 7}']
  end: &stop [finish: stop, done]
  expect: {asked: 1, text: &oslo '{"city": "Oslo", "people": 7}'}
- name: answer-that-lacks-a-key-is-continued
  modes: &modes [live, hold, split, whole]
  request: *city
  stream: &lacking [typed: '{"city": "Oslo"}']
  end: *stop
  then: &sound [{stream: [typed: *oslo], end: *stop}]
  expect: {asked: 2, told: [required, people], text: *oslo}
- name: answer-stands-if-the-further-request-is-refused
  modes: *modes
  request: *city
  stream: *lacking
  end: *stop
  then: [{status: 400, reply: {error: {message: Too long.}}}]
  expect: {asked: 2, text: '{"city": "Oslo"}'}
- name: answer-that-has-begun-gets-no-call-behind-it
  modes: [live, split]
  request: *city
  stream: *lacking
  end: *stop
  then: [stream: [call: {index: 0, id: c1, name: sh, args: '{"cmd":"ls"}'}]]
  expect: {asked: 2, text: '{"city": "Oslo"}'}
- name: answer-goes-on-after-a-lost-connection
  modes: *modes
  request: *city
  stream: [text: '{"city": "Os', drop]
  end: []
  then: *sound
  expect: {asked: 2, text: *oslo}
- name: answer-around-reasoning-is-one-text
  modes: *modes
  request: *city
  stream: [text: '{"city": "Os', delta: {reasoning_content: Hm.}, text: 'lo", "people": 7,}', delta: {reasoning_content: So.}]
  end: *stop
  expect: {asked: 1, text: *oslo, reasoning: Hm.So.}
- name: refusal-is-no-answer
  modes: *modes
  request: *city
  stream: [delta: {refusal: Not this.}]
  end: *stop
  expect: {asked: 1, text: null}
