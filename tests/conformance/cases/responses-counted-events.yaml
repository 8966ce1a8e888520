# An `output_index` that counts events, where no item id ties the deltas to their call.
- name: deltas-between-an-items-start-and-end-are-its-own
  stream:
    - added: {at: 0, id: '', call_id: c1, name: sh}
    - args: {at: 1, id: '', delta: '{"cmd":'}
    - args: {at: 2, id: '', delta: '"make"}'}
    - item_done: {at: 3, id: '', call_id: c1, name: sh, arguments: '{"cmd":"make"}'}
    - added: {at: 4, id: '', call_id: c2, name: read}
    - args: {at: 5, id: '', delta: '{"path":"a"}'}
    - item_done: {at: 6, id: '', call_id: c2, name: read, arguments: '{"path":"a"}'}
  expect: {calls: [[c1, sh, {cmd: make}], [c2, read, {path: a}]]}
- name: deltas-on-one-steady-index-in-between-are-another-items
  stream:
    - added: {at: 0, id: '', call_id: c1, name: sh}
    - args: {at: 1, id: '', delta: '{"path":'}
    - args: {at: 1, id: '', delta: '"a"}'}
    - item_done: {at: 2, id: '', call_id: c1, name: sh, arguments: '{"cmd":"make"}'}
  expect: {error: tool_call_invalid}
