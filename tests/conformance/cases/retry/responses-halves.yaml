# An item whose start and end share no id is not carried over as two.
- name: a-stale-end-of-an-item-whose-deltas-found-no-item-is-not-carried
  stream:
    - added: {id: r1, call_id: c1, name: sh}
    - args: {id: r2, delta: '{"cmd":"rm -r build/cache"}'}
    - item_done: {id: r3, call_id: c2, name: sh, arguments: '{"cmd":"rm -r build"}'}
    - added: {id: r4, call_id: c3, name: now}
    - item_done: {id: r5, call_id: c4, name: now, arguments: '{}'}
  end:
    - completed:
        - {id: r6, call_id: c5, name: sh, arguments: '{"cmd":"rm -r build/cache"}'}
        - {id: r7, call_id: c6, name: now, arguments: '{}'}
  then:
    - stream:
        - item_done: {at: 0, id: f1, call_id: c8, name: sh, arguments: '{"cmd":"rm -r build/cache"}'}
        - item_done: {at: 1, id: f2, call_id: c9, name: now, arguments: '{}'}
  expect: {asked: 2, calls: [[c8, sh, {cmd: rm -r build/cache}], [c9, now, {}]]}
