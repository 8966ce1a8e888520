# A stream whose calls cannot all be told apart: only those that are meant under every reading are carried over.
- name: a-snapshot-is-not-carried-when-the-next-follows-a-stray-id
  stream:
    - call: {index: 9, id: stray, args: ''}
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"rm -r build"}'}
    - call: {index: 1, args: '{"cmd":"rm -r build/cache"}'}
  then: &now
    - stream:
        - call: {index: 0, id: c9, name: now, args: '{}'}
  expect: &nothing_carried {asked: 2, calls: [[c9, now, {}]]}
- name: a-snapshot-is-not-carried-when-the-next-cannot-be-read
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"d"}'}
    - call: {index: 0, name: sh, args: '{"cmd":"dir \\server\share"}'}
  then: *now
  expect: *nothing_carried
- name: a-placeholder-is-not-carried
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"l'}
    - call: {index: 1, id: c2, name: ls, args: '{}'}
    - call: {index: 1, name: ls, args: '{"dir":"a"}'}
  then:
    - stream:
        - call: {index: 0, id: c9, name: sh, args: '{"cmd":"ls"}'}
  expect: {asked: 2, calls: [[c9, sh, {cmd: ls}], [~, ls, {dir: a}]]}
- name: a-call-that-came-twice-is-carried-once
  stream:
    - call: {index: 0, id: c, name: read, args: '{"path":"a"}'}
    - call: {index: 1, id: c, name: sh, args: '{"cmd":"ls"}'}
    - call: {index: 2, id: c, name: sh, args: '{"cmd":"ls"}'}
  then:
    - stream:
        - call: {index: 0, id: c9, name: read, args: '{"path":"a"}'}
  expect: {asked: 2, calls: [[c9, read, {path: a}], [c, sh, {cmd: ls}]]}
- name: a-snapshot-is-not-carried-when-the-next-went-to-an-open-call
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a'}
    - call: {index: 1, id: c2, name: sh, args: '{"cmd":"rm -r build"}'}
    - call: {args: '{"cmd":"rm -r build/cache"}'}
  then: *now
  expect: *nothing_carried
- name: a-whole-call-is-carried-past-the-rest-of-an-open-one
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"l'}
    - call: {index: 1, id: c2, name: sh, args: '{"cmd":"p'}
    - call: {index: 2, id: c3, name: read, args: '{"path":"a"}'}
    - call: {index: 3, args: 's"}'}
  then:
    - stream:
        - call: {index: 0, id: c9, name: sh, args: '{"cmd":"ls"}'}
  expect: {asked: 2, calls: [[c9, sh, {cmd: ls}], [c3, read, {path: a}]]}
- name: a-placeholder-with-a-word-behind-it-is-not-carried
  stream:
    - call: {index: 0, id: c1, name: ls, args: '{}di'}
  then: *now
  expect: *nothing_carried
- name: a-sound-call-beside-an-equal-doubtful-one-is-kept-once
  stream: &placeholder_and_call
    - call: {index: 0, id: c1, name: ls, args: '{}'}
    - call: {index: 1, args: '{"dir":"a"}'}
    - call: {index: 2, id: c2, name: ls, args: '{}'}
  then:
    - stream: *placeholder_and_call
    - stream:
        - call: {index: 0, id: c8, name: ls, args: '{"dir":"a"}'}
        - call: {index: 1, id: c9, name: ls, args: '{}'}
  expect: {asked: 3, calls: [[c8, ls, {dir: a}], [c9, ls, {}]]}
- name: arguments-under-the-next-call-s-name-are-not-carried
  stream:
    - call: {index: 9, id: stray, args: ''}
    - call: {name: sh, args: ''}
    - call: {id: c1, args: '{"cmd":"ls"}'}
    - call: {name: ls, args: ''}
    - call: {id: c2, args: '{}'}
    - call: {name: read, args: ''}
    - call: {id: c3, args: '{"path":"a"}'}
  then: *now
  expect: *nothing_carried
- name: a-call-is-carried-past-a-stray-id-when-the-stream-breaks
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - call: {index: 9, id: stray, args: ''}
    - call: {index: 1, id: c2, name: sh, args: '{"cmd":"l'}
  end: [drop]
  then:
    - stream:
        - call: {index: 0, id: c9, name: sh, args: '{"cmd":"ls"}'}
  expect: {asked: 2, calls: [[c1, read, {path: a}], [c9, sh, {cmd: ls}]]}
