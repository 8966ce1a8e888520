# One id on different calls, where a later call extends an earlier one.
- name: an-index-of-its-own-tells-a-longer-call-from-a-snapshot
  stream:
    - call: {index: 0, id: same, name: read, args: '{"path":"a"}'}
    - call: {index: 1, id: same, name: sh, args: '{"cmd":'}
    - call: {index: 1, args: '"make"}'}
    - call: {index: 2, id: same, name: sh, args: '{"cmd":"make test"}'}
  expect: {calls: [[same, read, {path: a}], [~, sh, {cmd: make}], [~, sh, {cmd: make test}]]}
- name: a-longer-call-on-indexes-that-may-count-deltas
  stream:
    - call: {index: 0, id: same, name: read, args: '{"path":"a"}'}
    - call: {index: 1, id: same, name: sh, args: '{"cmd":"rm -r build"}'}
    - call: {index: 2, id: same, name: sh, args: '{"cmd":"rm -r build/cache"}'}
  expect: {error: tool_call_invalid, calls: [[same, read, {path: a}]]}
- name: a-longer-call-under-an-id-that-no-other-call-has
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":'}
    - call: {index: 0, args: '"rm -r build"}'}
    - call: {index: 1, id: c1, name: sh, args: '{"cmd":"rm -r build/cache"}'}
  expect: {error: tool_call_invalid}
