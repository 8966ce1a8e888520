# A nameless copy of a call's arguments adds nothing to that call, which is carried over.
- name: a-call-is-carried-past-its-arguments-again-on-a-new-index
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":'}
    - call: {index: 1, args: '"make"}'}
    - call: {index: 2, id: c2, name: ls, args: '{}'}
    - call: {index: 3, args: '{}'}
  then: [stream: [call: {index: 0, id: c9, name: sh, args: '{"cmd":"make"}'}]]
  expect: {asked: 2, calls: [[c9, sh, {cmd: make}], [c2, ls, {}]]}
- name: a-call-is-not-carried-if-the-limit-struck-its-copy
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":'}
    - call: {index: 1, args: '"rm -r build"}'}
    - call: {index: 2, args: '{"cmd":"rm -r build"}'}
  end: [finish: length, done]
  then: [stream: [call: {index: 0, id: c9, name: sh, args: '{"cmd":"rm -r build/cache"}'}]]
  expect: {asked: 2, calls: [[c9, sh, {cmd: rm -r build/cache}]]}
