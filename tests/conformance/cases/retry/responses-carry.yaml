# Which calls of a failed attempt are sure enough to be carried over.

- name: a-done-copy-that-the-final-output-contradicts-is-not-carried
  stream:
    - added: {at: 0, id: f1, call_id: c1, name: write}
    - item_done: {at: 0, id: f1, call_id: c1, name: write, arguments: '{"path":"a","content":"ha"}'}
  end:
    - completed: [{id: f1, call_id: c1, name: write, arguments: '{"path":"a","content":"half"}'}]
  then:
    - stream:
        - added: {at: 0, id: f9, call_id: c9, name: ls}
        - item_done: {at: 0, id: f9, call_id: c9, name: ls, arguments: '{}'}
  expect: {asked: 2, calls: [[c9, ls, {}]]}
- name: the-last-call-before-a-limit-is-not-carried-when-the-stream-fails-first
  stream:
    - args: {at: 7, id: lost, delta: '{"cm'}
    - added: {at: 0, id: f1, call_id: c1, name: write}
    - item_done: {at: 0, id: f1, call_id: c1, name: write, arguments: '{"path":"a","content":"ha"}'}
  end: [incomplete]
  then:
    - stream:
        - added: {at: 0, id: f9, call_id: c9, name: ls}
        - item_done: {at: 0, id: f9, call_id: c9, name: ls, arguments: '{}'}
  expect: {asked: 2, calls: [[c9, ls, {}]]}
- name: an-empty-cut-call-under-a-shared-id-spares-its-namesake
  reply:
    status: incomplete
    incomplete_details: {reason: max_output_tokens}
    output:
      - {type: function_call, call_id: c, name: read, arguments: '{"path":"a"}'}
      - {type: function_call, call_id: c, name: read, arguments: '{}'}
  then:
    - stream:
        - item_done: {at: 0, id: f9, call_id: c9, name: read, arguments: '{"path":"b"}'}
  expect: {asked: 2, calls: [[c, read, {path: a}], [c9, read, {path: b}]]}
