# A new id on every delta, and no index.
- name: a-bare-header-takes-the-arguments-that-its-tool-needs
  stream:
    - call: {id: a, name: sh, args: ''}
    - call: {id: b, args: '{"cmd":'}
    - call: {id: c, args: '"make"}'}
  expect: {calls: [[a, sh, {cmd: make}]]}
- name: arguments-after-a-bare-header-turn-out-to-be-another-tools
  stream:
    - call: {id: a, name: sh, args: ''}
    - call: {id: b, args: '{"path":"a"}'}
    - call: {id: b, name: read}
  expect: {error: tool_call_ambiguous}
- name: a-bare-header-is-no-call-if-the-limit-struck-what-may-be-its-arguments
  stream:
    - call: {id: a, name: ls, args: ''}
    - call: {id: b, args: '{"dir":"bu'}
  end: [finish: length, done]
  expect: {error: tool_call_ambiguous}
