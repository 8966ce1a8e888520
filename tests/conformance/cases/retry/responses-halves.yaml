# An item whose start and end share no id is not carried over as two.
- name: the-halves-of-an-item-are-not-carried-beside-deltas-that-found-no-item
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: sh}
    - args: {at: 0, id: f1, delta: '{"cmd":"rm -r bu'}
    - args: {at: 0, id: f1, delta: 'd/cache"}'}
    - item_done: {at: 0, id: f1, call_id: c2, name: sh, arguments: '{"cmd":"rm -r build/cache"}'}
    - args: {at: 1, id: f2, delta: '{}'}
  end: [completed: []]
  then:
    - stream:
        - item_done: {at: 0, id: f1, call_id: c8, name: sh, arguments: '{"cmd":"rm -r build/cache"}'}
        - item_done: {at: 1, id: f2, call_id: c9, name: now, arguments: '{}'}
  expect: {asked: 2, calls: [[c8, sh, {cmd: rm -r build/cache}], [c9, now, {}]]}
