# A call that is written as text does not end the job.
- name: call-in-an-unknown-notation-is-asked-again
  stream: [typed: &react "I need the file.\nAction: read\nAction Input: {\"path\": \"a\"}"]
  end: &stop [finish: stop, done]
  then: &real [stream: [call: {index: 0, id: c2, name: read, args: '{"path":"a"}'}]]
  expect: {asked: 2, text: ~, calls: [[c2, read, {path: a}]]}
- name: fence-is-asked-again-under-text-calls
  quirks: {text_calls: true}
  stream: [typed: &fence "```json\n{\"name\": \"read\", \"arguments\": {\"path\": \"b\"}}\n```"]
  end: *stop
  then: *real
  expect: {asked: 2, text: ~, calls: [[c2, read, {path: a}]]}
- name: fence-that-comes-twice-stays-text
  stream: [typed: *fence]
  end: *stop
  expect: {asked: 2, text: *fence}
- name: fence-that-comes-twice-stays-text-under-a-forced-call
  request: {tool_choice: required}
  stream: [typed: *fence]
  end: *stop
  expect: {asked: 2, text: *fence}
- name: markup-that-comes-twice-is-read
  quirks: {learn: false}
  stream: [typed: &markup '<tool_call>{"name":"read","arguments":{"path":"a"}}</tool_call>']
  end: *stop
  expect: {asked: 2, text: ~, calls: [[~, read, {path: a}]]}
- name: markup-that-comes-again-after-reasoning-is-read
  quirks: {learn: false}
  stream: [typed: "<think>The file.</think>\n\n<|python_start|>[read(path=\"a\")]<|python_end|>"]
  end: *stop
  expect: {asked: 2, text: ~, calls: [[~, read, {path: a}]]}
- name: call-with-no-marker-that-comes-twice-stays-text
  stream: [typed: &bare '{"name": "read", "arguments": {"path": "a"}}']
  end: *stop
  expect: {asked: 2, text: *bare}
- name: markup-that-comes-again-among-words-stays-text
  stream: [typed: &among 'The page has this. <tool_call>{"name":"read","arguments":{"path":"a"}}</tool_call>']
  end: *stop
  expect: {asked: 2, text: *among}
- name: text-calls-false-seeks-no-other-notation
  quirks: {text_calls: false}
  stream: [typed: *react]
  end: *stop
  then: *real
  expect: {asked: 1, text: *react}
- name: legal-example-that-ends-the-reply
  stream: [typed: &example "For example:\n\n```python\nread(path=\"a\")\n```"]
  end: *stop
  then: *real
  expect: {asked: 1, text: *example}
