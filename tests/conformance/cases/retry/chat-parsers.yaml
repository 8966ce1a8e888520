# A server's own parser gave up on the model's call.
- name: ollama-xml-error
  status: 500
  reply: {error: {message: 'XML syntax error on line 3: unexpected EOF', type: api_error}}
  then: &good [stream: [call: {index: 0, id: c2, name: sh, args: '{"cmd":"ls"}'}]]
  expect: &saved {asked: 2, calls: [[c2, sh, {cmd: ls}]]}
- name: ollama-wrong-element
  status: 500
  reply: {error: {message: 'expected element type <function> but have <parameter>', type: api_error}}
  then: *good
  expect: *saved
- name: llamacpp-quotes-nothing
  status: 500
  reply: {error: {code: 500, message: The model produced output that does not match the expected peg-native format}}
  then: *good
  expect: *saved
- name: llamacpp-quotes-half-a-call
  quirks: {text_calls: true}
  status: 500
  reply: {error: {code: 500, message: 'Failed to parse input at pos 4: <tool_call><function=sh><'}}
  then: *good
  expect: *saved
- name: llamacpp-refuses-a-past-call
  status: 500
  reply: {error: {code: 500, message: 'Failed to parse tool call arguments as JSON: parse error at line 1'}}
  then: *good
  expect: {asked: 1, error: true}
- name: parser-leaves-only-an-opener
  quirks: {text_calls: true}
  stream: [typed: "Looking.\n<｜DSML｜tool_calls"]
  modes: [live, hold, split, bridge]
  end: [finish: stop, done]
  then: *good
  expect: {asked: 2, text: Looking., calls: [[c2, sh, {cmd: ls}]]}
- name: llamacpp-quotes-a-whole-call
  quirks: {text_calls: true}
  status: 500
  reply: {error: {code: 500, message: 'Failed to parse input at pos 4: <function=sh><parameter=cmd>pwd</parameter></function>'}}
  then: *good
  expect: {asked: 1, calls: [[~, sh, {cmd: pwd}]]}
- name: ollama-ends-in-a-blank-model
  stream:
    - text: Looking.
    - chunk: {model: '', system_fingerprint: fp_ollama, choices: [{index: 0, delta: {content: ''}}]}
  end: []
  modes: [live, hold, split, bridge]
  then: *good
  expect: {asked: 2, text: Looking., calls: [[c2, sh, {cmd: ls}]]}
- name: question-after-markup-while-text-calls-is-off
  stream: [typed: &asks "I can list it:\n<tool_call>{\"name\":\"sh\",\"arguments\":{\"cmd\":\"ls\"}}</tool_call>\nShall I?"]
  end: [finish: stop, done]
  then: *good
  expect: {asked: 1, text: *asks}
