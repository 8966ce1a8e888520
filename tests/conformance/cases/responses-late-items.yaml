# Items whose `added` is missing or doubled, while their ids or indexes are reused.
- name: deltas-of-two-items-wait-on-one-index
  stream:
    - args: {at: 0, id: f1, delta: '{}'}
    - args: {at: 0, id: f2, delta: '{"path":"a"}'}
    - item_done: {at: 0, id: f1, call_id: c1, name: now, arguments: '{}'}
    - item_done: {at: 0, id: f2, call_id: c2, name: read, arguments: '{"path":"a"}'}
  expect: &now_and_read {calls: [[c1, now, {}], [c2, read, {path: a}]]}
- name: an-empty-call-took-the-next-items-deltas
  modes: [hold, whole]
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: now}
    - args: {at: 0, id: f2, delta: '{"path":"a"}'}
    - item_done: {at: 0, id: f1, call_id: c1, name: now, arguments: '{}'}
    - item_done: {at: 0, id: f2, call_id: c2, name: read, arguments: '{"path":"a"}'}
  expect: *now_and_read
- name: an-item-with-only-deltas-keeps-its-place-on-a-reused-index
  stream:
    - args: {at: 0, id: f1, delta: '{"path":"a"}'}
    - args: {at: 0, id: f2, delta: '{"path":"b"}'}
    - item_done: {at: 0, id: f2, call_id: c2, name: read, arguments: '{"path":"b"}'}
    - args: {at: 0, id: f3, delta: '{"path":"c"}'}
    - item_done: {at: 0, id: f3, call_id: c3, name: read, arguments: '{"path":"c"}'}
  end:
    - completed:
        - {id: f1, call_id: c1, name: read, arguments: '{"path":"a"}'}
        - {id: f2, call_id: c2, name: read, arguments: '{"path":"b"}'}
        - {id: f3, call_id: c3, name: read, arguments: '{"path":"c"}'}
  expect: {calls: [[c1, read, {path: a}], [c2, read, {path: b}], [c3, read, {path: c}]]}
- name: early-deltas-on-a-steady-index-under-a-shared-id
  stream:
    - args: {at: 0, id: f, delta: '{"cmd":'}
    - args: {at: 0, id: f, delta: '"ls"}'}
    - added: {at: 1, id: f, call_id: c2, name: read}
    - args: {at: 1, id: f, delta: '{"path":"a"}'}
    - item_done: {at: 0, id: f, call_id: c1, name: sh, arguments: '{"cmd":"ls"}'}
    - item_done: {at: 1, id: f, call_id: c2, name: read, arguments: '{"path":"a"}'}
  expect: {calls: [[c1, sh, {cmd: ls}], [c2, read, {path: a}]]}
- name: one-early-delta-went-to-a-later-item-with-its-id
  modes: [hold, whole]
  stream:
    - args: {at: 0, id: f, delta: '{"cmd":"ls"}'}
    - added: {at: 1, id: f, call_id: c2, name: read}
    - args: {at: 1, id: f, delta: '{"path":"a"}'}
    - item_done: {at: 0, id: f, call_id: c1, name: sh, arguments: '{"cmd":"ls"}'}
    - item_done: {at: 1, id: f, call_id: c2, name: read, arguments: '{"path":"a"}'}
  expect: {error: tool_call_ambiguous}
- name: empty-call-added-twice-on-shifting-indexes
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: ls}
    - added: {at: 1, id: f1, call_id: c1, name: ls}
    - args: {at: 2, id: f1, delta: '{}'}
    - item_done: {at: 3, id: f1, call_id: c1, name: ls, arguments: '{}'}
  end: [completed: []]
  expect: {error: tool_call_ambiguous}
- name: done-copy-closes-a-lone-brace
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: ls}
    - args: {at: 0, id: f1, delta: '{'}
    - item_done: {at: 0, id: f1, call_id: c1, name: ls, arguments: '{}'}
  expect: {calls: [[c1, ls, {}]]}
- name: equal-items-with-their-own-deltas-under-one-id
  stream:
    - args: {at: 0, id: f, delta: '{"path":"a"}'}
    - item_done: {at: 0, id: f, name: read, arguments: '{"path":"a"}'}
    - args: {at: 1, id: f, delta: '{"path":"a"}'}
    - item_done: {at: 1, id: f, name: read, arguments: '{"path":"a"}'}
  expect: {calls: [[~, read, {path: a}], [~, read, {path: a}]]}
- name: early-deltas-that-drift-from-a-message-s-index-are-not-reordered
  stream:
    - item_done: {at: 0, id: m1, type: message, role: assistant, content: [{type: output_text, text: Looking.}]}
    - args: {at: 0, id: f1, delta: '{"cmd":'}
    - args: {at: 1, id: f1, delta: '"ls"}'}
    - added: {at: 2, id: f2, call_id: c2, name: read}
    - args: {at: 3, id: f2, delta: '{"path":"a"}'}
    - item_done: {at: 4, id: f1, call_id: c1, name: sh, arguments: '{"cmd":"ls"}'}
    - item_done: {at: 5, id: f2, call_id: c2, name: read, arguments: '{"path":"a"}'}
  expect: {error: tool_call_invalid}
- name: early-deltas-on-a-message-s-index-keep-their-place
  stream:
    - item_done: {at: 0, id: m1, type: message, role: assistant, content: [{type: output_text, text: Looking.}]}
    - args: {at: 0, id: f1, delta: '{"cmd":"ls"}'}
    - added: {at: 1, id: f2, call_id: c2, name: read}
    - args: {at: 1, id: f2, delta: '{"path":"a"}'}
    - item_done: {at: 0, id: f1, call_id: c1, name: sh, arguments: '{"cmd":"ls"}'}
    - item_done: {at: 1, id: f2, call_id: c2, name: read, arguments: '{"path":"a"}'}
  expect: {text: Looking., calls: [[c1, sh, {cmd: ls}], [c2, read, {path: a}]]}
- name: a-done-item-whose-deltas-an-equal-call-borrowed-is-not-lost
  stream:
    - args: {at: 0, id: f1, delta: '{}'}
    - added: {at: 0, id: f2, call_id: c2, name: now}
    - args: {at: 0, id: f2, delta: '{}'}
    - item_done: {at: 0, id: f1, call_id: c1, name: now, arguments: '{}'}
    - item_done: {at: 0, id: f2, call_id: c2, name: now, arguments: '{}'}
  expect: {error: tool_call_ambiguous}
