# Names and arguments that the schema gives one safe reading.
- name: token-follows-the-name-in-pieces
  stream:
    - call: {index: 0, id: c1, name: functions.ls}
    - call: {index: 0, name: '<|channel|>'}
    - call: {index: 0, name: analysis}
    - call: {index: 0, args: '{"dir</arg_'}
    - call: {index: 0, args: 'key>":"src"}'}
  expect: {calls: [[c1, ls, '{"dir":"src"}']]}
- name: wrapped-snapshots
  stream:
    - call: {index: 0, id: c1, name: write, args: '{"input":{"path":"a"'}
    - call: {index: 0, args: '{"input":{"path":"a","content":1.50}}'}
  expect: {calls: [[c1, write, '{"path":"a","content":"1.50"}']]}
- name: live-goes-on-after-a-null-and-a-float
  modes: [live, bridge]
  stream:
    - call: {index: 0, id: c1, name: count, args: '{"exact":null,"n":12.'}
    - call: {index: 0, args: '0,"note":"first part'}
    - seen: first part
    - call: {index: 0, args: '"}'}
  expect: {calls: [[c1, count, '{"n":12,"note":"first part"}']]}
- name: prose-between-two-calls
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"ls"}'}
    - call: {index: 0, id: c1, name: sh, args: ' Then the'}
    - call: {index: 0, id: c1, name: sh, args: ' file.'}
    - call: {index: 1, id: c2, name: read, args: '{"path":"a"}'}
  expect: {calls: [[c1, sh, {cmd: ls}], [c2, read, {path: a}]]}
- name: prose-is-cut-by-a-limit
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"echo "} and then'}
  end: [finish: length, done]
  expect: {cut: true, calls: [], finish: length}
- name: prose-may-be-another-calls-string
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"rm -r build'}
    - call: {index: 0, id: c2, name: read, args: '{"path":"a"}'}
    - call: {index: 0, args: /cache}
    - call: {index: 0, id: c1, args: '"}'}
  expect: {error: tool_call_ambiguous}
- name: brace-and-quote-swallowed
  stream:
    - call: {index: 0, id: c1, name: write, args: pa}
    - call: {index: 0, args: 'th":"a","content":"b"}'}
  expect: {calls: [[c1, write, '{"path":"a","content":"b"}']]}
- name: brace-before-a-late-name-under-a-reused-id
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - call: {index: 1, id: c1, args: '{"'}
    - call: {index: 1, name: read, args: 'path":"b"}'}
    - call: {index: 1, id: c1, name: read, args: '{"path":"b"}'}
  expect: {calls: [[c1, read, {path: a}], [~, read, {path: b}]]}
- name: wrapped-snapshot-is-no-second-call
  stream:
    - call: {index: 0, id: c1, name: ls, args: '{"input":"{\"dir\":\"sr"}'}
    - call: {index: 0, args: '{"input":"{\"dir\":\"src\"}"}'}
  expect: {error: tool_call_invalid}
