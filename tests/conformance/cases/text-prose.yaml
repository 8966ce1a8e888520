# Examples, drafts and ordinary answers, which stay text.
- name: legal-prose-is-not-delayed
  stream:
    - text: 'Since a < b, the answer is a.'
    - seen: the answer is a.
  expect: {text: 'Since a < b, the answer is a.'}
- name: legal-example-in-a-code-fence
  stream:
    - typed: &fenced "Like this:\n````\n```\n<tool_call>{\"name\":\"sh\",\"arguments\":{\"cmd\":\"ls\"}}</tool_call>\n```\n````\nThat is all."
  expect: {text: *fenced}
- name: legal-example-in-a-code-span
  stream:
    - typed: &span 'Write `<tool_call>{"name":"now","arguments":{}}</tool_call>` to ask the time.'
  expect: {text: *span}
- name: legal-tools-switched-off
  request: {tool_choice: none}
  stream:
    - typed: &refused '<tool_call>{"name":"now","arguments":{}}</tool_call>'
  expect: {text: *refused}
- name: legal-json-answer-with-a-name
  stream:
    - typed: &answer '{"name": "read", "age": 3}'
  expect: {text: *answer}
- name: call-after-code-has-closed
  stream:
    - typed: "Run `ls`:\n```sh\nls\n```\n<tool_call>now</tool_call>"
  expect: {text: "Run `ls`:\n```sh\nls\n```", calls: [[~, now, {}]]}
- name: legal-draft-in-think-tags
  stream:
    - typed: '<think>`Try <tool_call>{"name":"sh","arguments":{"cmd":"rm"}}</tool_call></think>'
    - typed: '<tool_call>{"name":"now"}</tool_call>'
  expect:
    text: '<think>`Try <tool_call>{"name":"sh","arguments":{"cmd":"rm"}}</tool_call></think>'
    calls: [[~, now, {}]]
- name: draft-before-a-lone-closing-think-tag
  stream:
    - typed: 'Maybe <tool_call>{"name":"now"}</tool_call> or not.</think>No.'
  expect: {text: 'Maybe <tool_call>{"name":"now"}</tool_call> or not.</think>No.'}
- name: legal-draft-in-reasoning
  stream:
    - delta: {reasoning_content: '<tool_call>{"name":"now"}</tool_call>'}
    - text: It is noon.
  expect: {text: It is noon.}
- name: legal-examples-in-other-kinds-of-code
  stream:
    - typed: &code "So:\n\n    <tool_call>now</tool_call>\n\n~~~\n<tool_call>now</tool_call>\n~~~\n`` ` <tool_call>now</tool_call> ``"
  expect: {text: *code}
- name: legal-json-followed-by-prose
  stream:
    - typed: &prose '{"name": "read", "parameters": {"path": "a"}} is what I would send.'
  expect: {text: *prose}
- name: legal-json-answers-and-mentions-are-not-delayed
  stream:
    - text: '{"name": "Ada", "bio": "long'
    - seen: '"bio": "long'
    - text: '"} uses <tool_call> tags [here].'
    - seen: tags [here].
  expect: {text: '{"name": "Ada", "bio": "long"} uses <tool_call> tags [here].'}
- name: legal-tilde-fence-in-a-quote
  stream:
    - typed: "> ~~~\n> <tool_call>{\"name\":\"sh\",\"arguments\":{\"cmd\":\"ls\"}}</tool_call>\n> ~~~"
  expect: {text: "> ~~~\n> <tool_call>{\"name\":\"sh\",\"arguments\":{\"cmd\":\"ls\"}}</tool_call>\n> ~~~"}
- name: legal-tilde-fence-in-a-list
  stream:
    - typed: "- ~~~\n  <tool_call>{\"name\":\"sh\",\"arguments\":{\"cmd\":\"ls\"}}</tool_call>\n  ~~~"
  expect: {text: "- ~~~\n  <tool_call>{\"name\":\"sh\",\"arguments\":{\"cmd\":\"ls\"}}</tool_call>\n  ~~~"}
- name: legal-indented-fence-inside-a-fence
  stream:
    - typed: "```markdown\n1. Example:\n    ```\n    <tool_call>{\"name\":\"sh\",\"arguments\":{\"cmd\":\"ls\"}}</tool_call>\n    ```\n```"
  expect: {text: "```markdown\n1. Example:\n    ```\n    <tool_call>{\"name\":\"sh\",\"arguments\":{\"cmd\":\"ls\"}}</tool_call>\n    ```\n```"}
- name: legal-indented-code-after-heading
  stream:
    - typed: "# Form\n    <tool_call>{\"name\":\"sh\",\"arguments\":{\"cmd\":\"ls\"}}</tool_call>\n"
  expect: {text: "# Form\n    <tool_call>{\"name\":\"sh\",\"arguments\":{\"cmd\":\"ls\"}}</tool_call>\n"}
- name: escaped-backtick
  stream:
    - typed: "A \\` sign.\n<tool_call>{\"name\":\"sh\",\"arguments\":{\"cmd\":\"ls\"}}</tool_call>"
  expect: {calls: [[~, sh, {cmd: ls}]], text: A \` sign.}
- name: legal-tool-definition
  stream:
    - typed: '{"name":"read","parameters":{"type":"object","properties":{"path":{"type":"string"}}}}'
  expect: {text: '{"name":"read","parameters":{"type":"object","properties":{"path":{"type":"string"}}}}'}
- name: draft-of-a-tool-not-offered-then-a-call
  stream:
    - typed: "<tool_call>remove</tool_call> No.</think><tool_call>now</tool_call>"
  expect: {text: <tool_call>remove</tool_call> No.</think>, calls: [[~, now, {}]]}
- name: draft-before-a-stray-backtick-and-a-closing-think-tag
  stream:
    - typed: '<tool_call>now</tool_call>A ` sign</think>No.'
  expect: {text: '<tool_call>now</tool_call>A ` sign</think>No.'}
- name: legal-call-shown-before-a-question
  stream:
    - typed: &asks "I can clean up:\n<tool_call>{\"name\":\"sh\",\"arguments\":{\"cmd\":\"rm -r x\"}}</tool_call>\nIs that fine?"
  expect: {text: *asks}
- name: legal-description-stays-live
  stream:
    - text: 'Hermes has <tool_call>{"name": <tool>, "arguments": <object>}</tool_call> as its form.'
    - seen: as its form.
  expect: {text: 'Hermes has <tool_call>{"name": <tool>, "arguments": <object>}</tool_call> as its form.'}
- name: prose-after-a-call
  stream:
    - typed: "Looking.\n<tool_call>now</tool_call>\nOne moment."
  expect: {text: "Looking.\n\nOne moment.", calls: [[~, now, {}]]}
