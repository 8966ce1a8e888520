# On a server with grammars, a call that was meant is asked for under its tool's schema.
- name: schema-answer-becomes-the-call
  quirks: &grammars {grammars: true, text_calls: true}
  modes: [live, hold, split, whole]
  tools: &tools
    - name: book
      parameters:
        type: object
        properties: {city: {type: string}, nights: {type: integer}, room: {type: string, enum: [single, double]}}
        required: [city, nights]
    - {name: now, parameters: {type: object, properties: {}}}
  stream: &mistyped [call: {index: 0, id: c1, name: book, args: '{"city":"Oslo","nights":"2 nights"}'}]
  then: [&two {stream: [typed: '{"nights": 2}'], end: &stop [finish: stop, done]}]
  expect: &booked {asked: 2, calls: [[~, book, {city: Oslo, nights: 2}]]}
- name: schema-answer-cannot-change-a-right-value
  quirks: *grammars
  modes: [live, hold, split, whole]
  tools: *tools
  stream: *mistyped
  then: [{stream: [text: '{"city": "Rome", "nights": 2}'], end: *stop}]
  expect: *booked
- name: schema-answer-keeps-sound-siblings-in-order
  quirks: *grammars
  modes: [live, hold, split, whole]
  tools: *tools
  stream:
    - text: Booking.
    - call: {index: 0, id: c1, name: book, args: '{"city":"Rome","nights":1}'}
    - call: {index: 1, id: c2, name: book, args: '{"city":"Oslo","nights":"2 nights"}'}
    - call: {index: 2, id: c3, name: now, args: '{}'}
  then: [*two]
  expect:
    asked: 2
    text: ~
    calls: [[c1, book, {city: Rome, nights: 1}], [~, book, {city: Oslo, nights: 2}], [c3, now, {}]]
- name: schema-answer-replaces-unreadable-arguments
  quirks: *grammars
  modes: [live, hold, split, whole]
  tools: *tools
  stream: [call: {index: 0, id: c1, name: book, args: '{"city":"The "Old" Town","nights":2}'}]
  then: [{stream: [typed: '{"city": "The \"Old\" Town", "nights": 2}'], end: *stop}]
  expect: {asked: 2, calls: [[~, book, {city: The "Old" Town, nights: 2}]]}
- name: schema-answer-with-markup-in-a-value
  quirks: *grammars
  modes: [live, hold, split, whole]
  tools: *tools
  stream: [call: {index: 0, id: c1, name: book, args: '{"city":{"a":1},"nights":2}'}]
  then: [{stream: [typed: '{"city": "<function=now></function>"}'], end: *stop}]
  expect: {asked: 2, calls: [[~, book, {city: <function=now></function>, nights: 2}]]}
- name: schema-is-refused
  quirks: *grammars
  modes: [live, hold, split, whole]
  tools: *tools
  stream: *mistyped
  then:
    - {status: 400, reply: {error: {message: response_format cannot be used with tools}}}
    - &call {stream: [call: {index: 0, id: c2, name: book, args: '{"city":"Oslo","nights":2}'}]}
  expect: &third {asked: 3, calls: [[c2, book, {city: Oslo, nights: 2}]]}
- name: schema-is-ignored
  quirks: *grammars
  modes: [live, hold, split, whole]
  tools: *tools
  stream: *mistyped
  then: [&sorry {stream: [text: I cannot do that.], end: *stop}, *call]
  expect: *third
- name: schema-answer-is-cut
  quirks: *grammars
  modes: [live, hold, split, whole]
  tools: *tools
  stream: *mistyped
  then: [{stream: [text: '{"nights": 2'], end: [finish: length, done]}, *call]
  expect: *third
- name: schema-makes-up-no-number
  # Under the schema, the second reply would be the call. Here it is only words.
  quirks: *grammars
  modes: [live, hold, split, whole]
  tools: *tools
  stream: [call: {index: 0, id: c1, name: book, args: '{"city":"Oslo","nights":"a few"}'}]
  then: [{stream: [text: '{"nights": 3}'], end: *stop}, *call]
  expect: *third
- name: schema-makes-up-no-value-for-an-empty-one
  quirks: *grammars
  modes: [live, hold, split, whole]
  tools: *tools
  stream: [call: {index: 0, id: c1, name: book, args: '{"city":{},"nights":2}'}]
  then: [{stream: [text: '{"city": "Rome"}'], end: *stop}, *call]
  expect: *third

# Words after feedback prove nothing, so the client's own request goes again.
- name: apology-and-then-the-bare-request
  modes: [live, hold, split, whole]
  tools: *tools
  stream: *mistyped
  then: [*sorry, *call]
  expect: *third
- name: a-call-that-was-meant-outlasts-words
  modes: [live, hold, split, whole]
  tools: *tools
  stream: *mistyped
  then: [*sorry]
  expect: {asked: 3, calls: [[c1, book, {city: Oslo, nights: 2 nights}]]}
- name: a-call-with-a-missing-key-is-declined
  quirks: *grammars
  modes: [live, hold, split, whole]
  tools: *tools
  stream: &lacking [call: {index: 0, id: c1, name: book, args: '{"city":"Oslo"}'}]
  then: &declines [*sorry, {stream: [text: 'For how long?'], end: *stop}]
  expect: &declined {asked: 3, text: 'For how long?', calls: []}
- name: a-call-outside-an-enum-is-declined
  quirks: *grammars
  modes: [live, hold, split, whole]
  tools: *tools
  stream: [call: {index: 0, id: c1, name: book, args: '{"city":"Oslo","nights":"2 nights","room":"tent"}'}]
  then: *declines
  expect: *declined
- name: a-call-with-a-blank-value-is-declined
  quirks: *grammars
  modes: [live, hold, split, whole]
  tools: *tools
  stream: [call: {index: 0, id: c1, name: book, args: '{"city":"Oslo","nights":""}'}]
  then: *declines
  expect: *declined
- name: no-call-is-declined-beside-a-sound-one
  modes: [live, hold, split, whole]
  tools: *tools
  stream: [call: {index: 0, id: c1, name: book, args: '{"city":"Oslo"}'}, call: {index: 1, id: c2, name: now, args: '{}'}]
  then: *declines
  expect: {calls: [[c1, book, {city: Oslo}], [c2, now, {}]]}
