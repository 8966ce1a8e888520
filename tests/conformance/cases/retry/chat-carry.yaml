# Which calls of a failed attempt are sure enough to be carried over.

- name: a-snapshot-that-a-later-one-extends-is-not-carried
  stream:
    - call: {index: 0, id: c1, name: write, args: '{"path":"a","content":"ha"}'}
    - call: {index: 0, name: write, args: '{"path":"a","content":"half"}'}
  then: [&ls {stream: [call: {index: 0, id: c9, name: ls, args: '{}'}]}]
  expect: {asked: 2, calls: [[c9, ls, {}]]}
- name: a-call-is-carried-past-a-short-one-with-its-id
  stream:
    - call: {index: 0, id: same, name: sh, args: '{"cmd":"make"}'}
    - call: {index: 1, id: same, name: sh, args: '{"cm'}
  then: [stream: [call: {index: 0, id: c9, name: sh, args: '{"cmd":"ls"}'}]]
  expect: {asked: 2, calls: [[~, sh, {cmd: make}], [c9, sh, {cmd: ls}]]}
- name: a-call-closed-after-the-limit-is-not-carried-past-a-broken-one
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"echo "a b" > c"}'}
    - call: {index: 1, id: c2, name: write, args: '{"path":"a","content":"ha"}'}
  end: [finish: length, done]
  then: [stream: [call: {index: 0, id: c9, name: sh, args: '{"cmd":"ls"}'}]]
  expect: {asked: 2, calls: [[c9, sh, {cmd: ls}]]}
- name: a-later-attempt-that-is-delivered-in-the-end-is-not-carried-into-itself
  stream: [call: {index: 0, id: c1, name: sh, args: '{"cmd":"echo "a b" > c"}'}]
  then:
    - stream:
        - call: {index: 0, id: c2, name: sh, args: '{"cmd":"ls"}'}
        - call: {index: 1, id: c3, name: count, args: '{"n":"many"}'}
    - {stream: [text: Sorry.], end: [finish: stop, done]}
  expect: {asked: 3, calls: [[c2, sh, {cmd: ls}], [c3, count, {'n': many}]]}
- name: a-sound-call-that-is-made-again-off-its-schema-is-still-carried
  stream:
    - call: {index: 0, id: c1, name: write, args: '{"path":"a","content":"1"}'}
    - call: {index: 1, id: c2, name: sh, args: '{"cmd":"echo "a b" > c"}'}
  then:
    - stream:
        - call: {index: 0, id: c3, name: write, args: '{"content":"1"}'}
        - call: {index: 1, id: c4, name: sh, args: '{"cmd":"ls"}'}
  expect: {asked: 3, calls: [[c3, write, {content: '1'}], [c1, write, {path: a, content: '1'}], [c4, sh, {cmd: ls}]]}
- name: a-correction-does-not-replace-a-sound-call-that-came-back-faulty
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"make"}'}
    - call: {index: 1, id: c2, name: sh, args: '{"cmd":"echo "a b" > c"}'}
  then:
    - stream:
        - call: {index: 0, id: c3, name: sh, args: '{"text":"make"}'}
        - call: {index: 1, id: c4, name: sh, args: '{"cmd":"ls"}'}
  expect: {asked: 3, calls: [[c3, sh, {text: make}], [c1, sh, {cmd: make}], [c4, sh, {cmd: ls}]]}
- name: a-resend-in-a-failed-attempt-is-not-carried
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}No'}
    - call: {index: 1, id: c1, name: read, args: '{"path":"a"}No'}
    - call: {index: 2, id: c2, name: sh, args: '{"cmd":"echo "a b" > c"}'}
  then: [stream: [call: {index: 0, id: c9, name: sh, args: '{"cmd":"ls"}'}]]
  expect: {asked: 2, calls: [[c1, read, {path: a}], [c9, sh, {cmd: ls}]]}
- name: an-entry-with-only-an-id-costs-no-empty-call
  stream:
    - call: {index: 9, id: stray}
    - call: {index: 0, name: ls, args: '{}'}
    - call: {index: 1, name: ls, args: '{"dir":"a"}'}
  expect: {asked: 1, calls: [[~, ls, {}], [~, ls, {dir: a}]]}
- name: a-sound-call-that-comes-back-under-a-wrong-name-is-kept
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - call: {index: 1, id: c2, name: open_file, args: '{"path":"b"}'}
  then:
    - stream:
        - call: {index: 0, id: c3, name: open_file, args: '{"path":"a"}'}
        - call: {index: 1, id: c4, name: read, args: '{"path":"b"}'}
    - stream:
        - call: {index: 0, id: c5, name: read, args: '{"path":"b"}'}
  expect: {asked: 3, calls: [[c1, read, {path: a}], [c5, read, {path: b}]]}
- name: a-limit-after-a-late-id-spares-the-namesake-before
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - call: {index: 1, name: read, args: ''}
    - call: {index: 1, id: c2, args: ''}
  end: [finish: length, done]
  then:
    - stream:
        - call: {index: 0, id: c3, name: read, args: '{"path":"b"}'}
  expect: {asked: 2, calls: [[c1, read, {path: a}], [c3, read, {path: b}]]}
- name: an-unknown-finish-after-a-like-header-spares-the-call-before
  stream:
    - call: {index: 0, id: c, name: read, args: '{"path":"a"}'}
    - call: {index: 0, id: c, name: read, args: ''}
  end: [finish: server_interrupted, done]
  then:
    - stream:
        - call: {index: 0, id: c3, name: read, args: '{"path":"b"}'}
  expect: {asked: 2, calls: [[c, read, {path: a}], [c3, read, {path: b}]]}
- name: a-renamed-call-keeps-its-place-by-its-arguments
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"echo "a" b"}'}
    - call: {index: 1, id: c2, name: read, args: '{"path":"a"}'}
    - call: {index: 2, id: c3, name: run_task, args: '"cmd": "pwd"}'}
  then:
    - stream:
        - call: {index: 0, id: c4, name: sh, args: '{"cmd":"pwd"}'}
  expect: {asked: 2, calls: [[c2, read, {path: a}], [c4, sh, {cmd: pwd}]]}
- name: a-cut-call-keeps-its-place-by-its-beginning
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"echo "a" b"}'}
    - call: {index: 1, id: c2, name: read, args: '{"path":"a"}'}
    - call: {index: 2, id: c3, name: sh, args: '{"cmd":"pw'}
  end: [finish: length, done]
  then:
    - stream:
        - call: {index: 0, id: c4, name: sh, args: '{"cmd":"pwd"}'}
  expect: {asked: 2, calls: [[c2, read, {path: a}], [c4, sh, {cmd: pwd}]]}
