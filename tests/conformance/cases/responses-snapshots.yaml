# A first object that came whole does not go live while what follows it may replace it.
- name: a-whole-snapshot-and-then-the-rest-in-pieces
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: sh}
    - args: {at: 0, id: f1, delta: '{"cmd":"rm -r build"}'}
    - args: {at: 0, id: f1, delta: '{"cmd":"rm -r bu'}
    - args: {at: 0, id: f1, delta: 'ild/cache"}'}
    - item_done: {at: 0, id: f1, call_id: c1, name: sh, arguments: '{"cmd":"rm -r build/cache"}'}
  expect: {calls: [[c1, sh, {cmd: rm -r build/cache}]]}
- name: a-whole-snapshot-and-then-the-rest-with-the-start-of-a-word
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: sh}
    - args: {at: 0, id: f1, delta: '{"cmd":"rm -r build"}'}
    - args: {at: 0, id: f1, delta: '{"cmd":"rm -r build/cache"}No'}
    - item_done: {at: 0, id: f1, call_id: c1, name: sh, arguments: '{"cmd":"rm -r build/cache"}No'}
  expect: {calls: [[c1, sh, {cmd: rm -r build/cache}]]}
