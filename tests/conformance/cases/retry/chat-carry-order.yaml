# A carried call keeps its place beside the call that the model has put right.
- name: a-broken-call-in-a-fence-is-known-by-its-arguments
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"pa'}
    - call: {index: 1, id: c2, name: sh, args: '{"cmd":"make"}'}
    - call: {index: 2, id: c3, name: open, args: "```json\n\"path\":\"b\"}\n```"}
  then: [stream: [call: {index: 0, id: c9, name: read, args: '{"path":"b"}'}]]
  expect: {asked: 2, calls: [[c2, sh, {cmd: make}], [c9, read, {path: b}]]}
