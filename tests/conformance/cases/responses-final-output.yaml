# The last event's `output` against the streamed items.
- name: items-only-in-the-last-event
  stream: []
  end: [completed: [&read {at: 0, id: f1, call_id: c1, name: read, arguments: '{"path":"a"}'}, &sh {at: 1, id: f2, call_id: c2, name: sh, arguments: '{"cmd":"ls"}'}]]
  expect: &both {calls: [[c1, read, {path: a}], [c2, sh, {cmd: ls}]]}
- name: final-output-empty
  stream:
    - item_done: *read
    - item_done: *sh
  end: [completed: []]
  expect: *both
- name: final-output-has-new-ids
  stream:
    - item_done: *read
  end: [completed: [{id: f9, call_id: c9, name: read, arguments: '{"path":"a"}'}]]
  expect: &one {calls: [[c1, read, {path: a}]]}
- name: arguments-only-in-the-final-output
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: read}
    - item_done: {<<: *read, arguments: ''}
  end: [completed: [*read]]
  expect: *one
- name: final-new-ids-empty-arguments
  stream:
    - item_done: {at: 0, id: f1, call_id: c1, name: read, arguments: '{"path":"a"}'}
  end: [completed: [{id: f9, call_id: c9, name: read, arguments: ''}]]
  expect: {calls: [[c1, read, {path: a}]]}
- name: snapshots-no-done-final-has-new-ids
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: read}
    - args: {at: 0, id: f1, delta: '{"path":'}
    - args: {at: 0, id: f1, delta: '{"path":"a"}'}
  end: [completed: [{id: f9, call_id: c9, name: read, arguments: '{"path":"a"}'}]]
  expect: {calls: [[c1, read, {path: a}]]}
- name: final-lists-split-calls-after-done
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: read}
    - args: {at: 0, id: f1, delta: '{"path":"a"}{"path":"b"}'}
    - item_done: {at: 0, id: f1, call_id: c1, name: read, arguments: '{"path":"a"}{"path":"b"}'}
  end: [completed: [{id: f1, call_id: c1, name: read, arguments: '{"path":"a"}'}, {id: f2, call_id: c2, name: read, arguments: '{"path":"b"}'}]]
  expect: {calls: [[c1, read, {path: a}], [~, read, {path: b}]]}
- name: done-cut-final-whole
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: read}
    - args: {at: 0, id: f1, delta: '{"path":'}
    - item_done: {at: 0, id: f1, call_id: c1, name: read, arguments: '{"path":'}
  end: [completed: [{id: f1, call_id: c1, name: read, arguments: '{"path":"a"}'}]]
  expect: {calls: [[c1, read, {path: a}]]}
- name: last-delta-lost-done-blank-final-whole
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: read}
    - args: {at: 0, id: f1, delta: '{"path":"'}
    - item_done: {at: 0, id: f1, call_id: c1, name: read, arguments: ''}
  end: [completed: [{id: f1, call_id: c1, name: read, arguments: '{"path":"a"}'}]]
  expect: {calls: [[c1, read, {path: a}]]}
- name: done-nameless-final-named
  stream:
    - item_done: {at: 0, id: f1, call_id: c1, name: '', arguments: '{"path":"a"}'}
  end: [completed: [{id: f1, call_id: c1, name: read, arguments: '{"path":"a"}'}]]
  expect: {calls: [[c1, read, {path: a}]]}
- name: text-merged-in-final
  stream:
    - event: {type: response.output_text.delta, output_index: 0, item_id: m1, content_index: 0, delta: One.}
    - item_done: {at: 1, id: f1, call_id: c1, name: read, arguments: '{"path":"a"}'}
    - event: {type: response.output_text.delta, output_index: 2, item_id: m2, content_index: 0, delta: Two.}
  end: [completed: [{id: m1, type: message, role: assistant, content: [{type: output_text, text: One.Two.}]}, {id: f1, call_id: c1, name: read, arguments: '{"path":"a"}'}]]
  expect: {calls: [[c1, read, {path: a}]], text: One.Two.}
- name: call-id-only-in-the-final-output
  stream:
    - item_done: {<<: *read, call_id: ''}
  end: [completed: [*read]]
  expect: *one
- name: a-call-with-no-added-shows-behind-a-later-one
  stream:
    - added: {at: 1, id: f2, call_id: c2, name: sh}
    - item_done: *read
    - item_done: *sh
  end: [completed: [*read, *sh]]
  expect: {error: tool_call_ambiguous, calls: [[c2, sh, {cmd: ls}]]}
- name: the-first-call-is-only-in-the-final-output
  stream:
    - added: {at: 1, id: f2, call_id: c2, name: sh}
    - item_done: *sh
  end: [completed: [*read, *sh]]
  expect: {error: tool_call_ambiguous}
- name: legal-items-are-added-in-another-order-than-listed
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: read}
    - added: {at: 1, id: f2, call_id: c2, name: sh}
    - item_done: *sh
    - item_done: *read
  end: [completed: [*sh, *read]]
  expect: *both
- name: the-halves-of-one-item-differ-in-call-id-and-arguments
  modes: [hold, whole]
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: read}
    - args: {at: 0, id: f1, delta: '{"path":"sr'}
    - args: {at: 0, id: f1, delta: '/a"}'}
    - item_done: {at: 0, id: f1, call_id: c9, name: read, arguments: '{"path":"src/a"}'}
  end: [completed: []]
  expect: {error: tool_call_ambiguous}
- name: halves-that-the-final-output-lists-are-two-calls
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: read}
    - args: {at: 0, id: f1, delta: '{"path":"a"}'}
    - item_done: &read_b {at: 0, id: f2, call_id: c2, name: read, arguments: '{"path":"b"}'}
  end: [completed: [*read, *read_b]]
  expect: {calls: [[c1, read, {path: a}], [c2, read, {path: b}]]}
- name: a-closed-item-with-no-arguments-is-no-spare-header
  modes: [hold, whole]
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: ls}
    - item_done: {at: 0, id: f1, call_id: c1, name: ls, arguments: '{"dir":"a"}'}
    - added: {at: 0, id: f2, call_id: c1, name: ls}
    - item_done: {at: 0, id: f2, call_id: c1, name: ls, arguments: ''}
  expect: {error: tool_call_ambiguous}
- name: a-delta-that-came-twice-repeats-a-key
  modes: [hold, whole]
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: write}
    - args: {at: 0, id: f1, delta: '{"path":"a'}
    - args: {at: 0, id: f1, delta: '","content":"im'}
    - args: {at: 0, id: f1, delta: '","content":"im'}
    - args: {at: 0, id: f1, delta: 'port"}'}
    - item_done: {at: 0, id: f1, call_id: c1, name: write, arguments: '{"path":"a","content":"import"}'}
  expect: {calls: [[c1, write, '{"path":"a","content":"import"}']]}
