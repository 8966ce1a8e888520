# A sound call is not replaced by what puts another call right.
- name: a-sound-call-that-is-spoilt-is-not-replaced-by-another-calls-correction
  stream:
    - call: {index: 0, id: c1, name: write, args: '{"path":"a","content":"one"}'}
    - call: {index: 1, id: c2, name: save, args: '{"pa'}
  then:
    - stream:
        - call: {index: 0, id: c3, name: write, args: '{"path":"a"}'}
        - call: {index: 1, id: c4, name: write, args: '{"path":"b","content":"two"}'}
  expect:
    asked: 3
    calls: [[c3, write, {path: a}], [c1, write, {path: a, content: one}], [c4, write, {path: b, content: two}]]
- name: a-sound-call-is-not-replaced-by-one-behind-the-mistake-in-its-place
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"make"}'}
    - call: {index: 1, id: c2, name: read, args: '{"pa'}
  then:
    - stream:
        - call: {index: 0, id: c3, name: write, args: '{"path":"b"}'}
        - call: {index: 1, id: c4, name: read, args: '{"path":"a"}'}
        - call: {index: 2, id: c5, name: sh, args: '{"cmd":"date"}'}
    - stream: [text: Sorry.]
      end: [finish: stop, done]
  expect:
    asked: 3
    calls: [[c3, write, {path: b}], [c1, sh, {cmd: make}], [c4, read, {path: a}], [c5, sh, {cmd: date}]]
