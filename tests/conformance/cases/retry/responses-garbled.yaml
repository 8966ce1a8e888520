# A stream whose calls cannot all be told apart: only those that are meant under every reading are carried over.
- name: a-call-after-a-doubtful-done-event-is-read-and-carried
  stream:
    - item_done: {at: 0, id: f1, call_id: c, name: sh, arguments: '{"cmd":"rm -r build"}'}
    - item_done: {at: 0, id: f2, call_id: c, name: sh, arguments: '{"cmd":"rm -r build/cache"}'}
    - added: {at: 1, id: f3, call_id: c3, name: read}
    - item_done: {at: 1, id: f3, call_id: c3, name: read, arguments: '{"path":"a"}'}
  then: &sh
    - stream:
        - added: {at: 0, id: f9, call_id: c9, name: sh}
        - item_done: {at: 0, id: f9, call_id: c9, name: sh, arguments: '{"cmd":"make"}'}
  expect: &with_read {asked: 2, calls: [[c9, sh, {cmd: make}], [c3, read, {path: a}]]}
- name: the-final-output-is-read-on-after-a-contradiction
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: sh}
    - item_done: {at: 0, id: f1, call_id: c1, name: sh, arguments: '{"cmd":"ma"}'}
    - added: {at: 1, id: f3, call_id: c3, name: read}
    - args: {at: 1, id: f3, delta: '{"path":"a"}'}
    - item_done: {at: 1, id: f3, call_id: c3, name: read, arguments: '{"path":"a"}'}
  end:
    - completed:
        - {id: f1, call_id: c1, name: sh, arguments: '{"cmd":"make"}'}
        - {id: f3, call_id: c3, name: read, arguments: '{"path":"a.txt"}'}
  then: *sh
  expect: {asked: 2, calls: [[c9, sh, {cmd: make}]]}
- name: a-copy-that-the-final-output-leaves-out-is-not-carried
  stream:
    - item_done: {at: 0, id: f1, call_id: c1, name: sh, arguments: '{"cmd":"ma'}
    - item_done: {at: 1, id: f3, call_id: c3, name: read, arguments: '{"path":"a"}'}
    - item_done: {at: 2, id: f4, call_id: c4, name: read, arguments: '{"path":"a"}'}
  end:
    - completed:
        - {id: f1, call_id: c1, name: sh, arguments: '{"cmd":"ma'}
        - {id: f3, call_id: c3, name: read, arguments: '{"path":"a"}'}
  then: *sh
  expect: *with_read
- name: a-call-whose-deltas-found-no-item-is-carried-by-its-done-copy
  stream:
    - added: {at: 0, id: '', call_id: c3, name: read}
    - args: {at: 1, id: '', delta: '{"path":'}
    - item_done: {at: 2, id: '', call_id: c3, name: read, arguments: '{"path":"a"}'}
    - added: {at: 3, id: '', call_id: c4, name: sh}
    - item_done: {at: 4, id: '', call_id: c4, name: sh, arguments: '{"cmd":"make"}'}
  then: *sh
  expect: {asked: 2, calls: [[c3, read, {path: a}], [c9, sh, {cmd: make}]]}
