# What looks whole or repeated, and may not be.
- name: closed-call-at-the-limit
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - call: {index: 1, id: c2, name: write, args: '{"path":"a.py","content":"def f():\n    r'}
    - call: {index: 1, args: 'et"}'}
  end: [finish: length, done]
  expect: {cut: true, calls: [[c1, read, {path: a}]]}
- name: closed-call-at-the-limit-with-its-header-again
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"rm -r build"}'}
    - call: {index: 0, name: sh, args: ''}
    - text: "\n"
  end: [finish: length, done]
  expect: {cut: true, text: ~}
- name: closed-call-in-a-whole-reply-at-the-limit
  reply:
    choices:
      - finish_reason: length
        message:
          role: assistant
          content: Cleaning up.
          tool_calls: [{id: c1, type: function, function: {name: sh, arguments: '{"cmd":"rm -r build"}'}}]
  expect: {cut: true, text: Cleaning up.}
- name: limit-strikes-the-text-after-a-call
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - text: And then I
  end: [finish: length, done]
  expect: {finish: length, text: And then I, calls: [[c1, read, {path: a}]]}
- name: one-id-on-test-edit-test
  stream:
    - &test {call: {index: 0, id: c, name: sh, args: '{"cmd":"make test"}'}}
    - &edit {call: {index: 1, id: c, name: write, args: '{"path":"a","content":"b"}'}}
    - call: {index: 2, id: c, name: sh, args: '{"cmd":"make test"}'}
  expect: &three
    calls: [[c, sh, {cmd: make test}], [~, write, {path: a, content: b}], [~, sh, {cmd: make test}]]
- name: one-id-on-test-edit-test-in-a-whole-reply
  reply:
    choices:
      - finish_reason: tool_calls
        message:
          role: assistant
          tool_calls:
            - {id: c, type: function, function: {name: sh, arguments: '{"cmd":"make test"}'}}
            - {id: c, type: function, function: {name: write, arguments: '{"path":"a","content":"b"}'}}
            - {id: c, type: function, function: {name: sh, arguments: '{"cmd":"make test"}'}}
  expect: *three
- name: one-id-and-the-whole-turn-again
  stream:
    - *test
    - *edit
    - call: {index: 2, id: c, name: sh, args: '{"cmd":"make test"}'}
    - call: {index: 3, id: c, name: write, args: '{"path":"a","content":"b"}'}
  expect: &doubt {error: tool_call_ambiguous, calls: [[c, sh, {cmd: make test}], [~, write, {path: a, content: b}]]}
- name: one-id-and-one-index-on-test-edit-test
  stream: [*test, call: {index: 0, id: c, name: write, args: '{"path":"a","content":"b"}'}, *test]
  expect: *doubt
- name: arguments-twice-after-a-header-with-the-only-id
  stream:
    - call: {index: 0, id: c1, name: sh, args: ''}
    - call: {index: 1, name: sh, args: '{"cmd":"git push"}'}
    - call: {index: 2, name: sh, args: '{"cmd":"git push"}'}
  expect: {error: tool_call_ambiguous}
- name: placeholder-then-the-name-again-keeps-the-id
  stream:
    - call: {index: 0, id: c1, name: ls, args: '{}'}
    - call: {index: 0, name: ls, args: '{"dir":"src"}'}
  expect: {calls: [[c1, ls, {dir: src}]]}
- name: two-objects-where-one-call-is-allowed
  modes: [live, hold, whole, bridge]
  request: {parallel_tool_calls: false}
  stream: [call: {index: 0, id: c1, name: sh, args: '{"cmd":"rm -r biuld"}{"cmd":"rm -r build"}'}]
  expect: {error: tool_call_invalid}
- name: tagged-call-in-the-name
  stream:
    - call:
        index: 0
        id: c1
        name: "count\n<arg_key>n</arg_key>\n<arg_value>3</arg_value><arg_key>note</arg_key><arg_value>a < b</arg_value>"
        args: '{}'
  expect: {calls: [[c1, count, {n: 3, note: a < b}]]}
- name: json-call-in-the-name
  stream: [call: {index: 0, id: c1, name: 'read {"path": "a"}', args: ''}]
  expect: {calls: [[c1, read, {path: a}]]}
- name: half-a-call-in-the-name-is-not-read
  stream: [call: {index: 0, id: c1, name: &half 'sh<arg_key>cmd</arg_key><arg_value>rm -r build', args: '{}'}]
  expect: {calls: [[c1, *half, {}]]}
- name: entry-with-only-an-id
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - call: {index: 1, id: c2, name: '', args: ''}
    - call: {index: 2, id: c3, name: read, args: '{"path":"b"}'}
  expect: {calls: [[c1, read, {path: a}], [c3, read, {path: b}]]}
- name: resend-under-the-id-of-a-dropped-placeholder
  stream:
    - call: {index: 0, id: c1, name: ls, args: '{}'}
    - call: {index: 0, name: ls, args: '{"dir":'}
    - call: {index: 0, name: ls, args: '"src"}'}
    - call: {index: 0, id: c1, name: ls, args: '{"dir":"src"}'}
  expect: {or_error: true, calls: [[c1, ls, {dir: src}]]}
- name: entry-with-an-id-and-a-space
  stream:
    - call: {index: 0, name: sh, args: '{"cmd": "echo a'}
    - call: {index: 1, id: c1, args: ' '}
    - call: {index: 2, args: 'b"}'}
  expect: {or_error: true, calls: [[~, sh, {cmd: echo a b}]]}
- name: a-word-that-touches-a-placeholder-may-begin-the-arguments
  stream:
    - call: {index: 0, id: c1, name: ls, args: '{}'}
    - call: {index: 0, args: 'di'}
  expect: {error: tool_call_truncated}
