# A call that may be unfinished is not carried over, and a sound one is not given up for a doubtful reason.
- name: a-sound-call-that-is-spoilt-in-its-place-outlives-a-namesake
  stream:
    - call: {index: 0, id: c1, name: ls, args: '{}'}
    - call: {index: 1, id: c2, name: list, args: '{'}
  then:
    - stream:
        - call: {index: 0, id: c3, name: write, args: '{"path":"a"}'}
        - call: {index: 1, id: c4, name: ls, args: '{"dir":"src"}'}
    - stream: [text: Sorry.]
      end: [finish: stop, done]
  expect:
    asked: 3
    calls: [[c3, write, {path: a}], [c1, ls, {}], [c4, ls, {dir: src}]]
- name: a-placeholder-ahead-of-a-late-id-is-not-carried
  stream:
    - call: {index: 0, name: ls, args: '{}'}
    - call: {index: 1, id: c1, name: ls, args: '{"dir":"src"}'}
    - call: {index: 2, id: c2, name: read, args: '{"pa'}
  then:
    - stream:
        - call: {index: 0, id: c3, name: ls, args: '{"dir":"src"}'}
        - call: {index: 1, id: c4, name: read, args: '{"path":"a"}'}
  expect: {asked: 2, calls: [[c3, ls, {dir: src}], [c4, read, {path: a}]]}
- name: an-early-finish-does-not-vouch-for-the-last-call-of-a-broken-stream
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - finish: tool_calls
    - call: {index: 1, id: c2, name: sh, args: '{"cmd":"rm -r build"}'}
    - raw: "data: {\"choices\": [{\"index\": 0, \"delta\": {}, \"finish_re\n\n"
  end: [done]
  then: [stream: [call: {index: 0, id: c3, name: read, args: '{"path":"a"}'}]]
  expect: {asked: 2, calls: [[c3, read, {path: a}]]}
- name: the-last-call-is-carried-if-only-the-streams-tail-is-lost
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - call: {index: 1, id: c2, name: sh, args: '{"cmd":"make"}'}
  end: [finish: tool_calls, raw: dat, drop]
  then: [stream: [call: {index: 0, id: c3, name: read, args: '{"path":"a"}'}]]
  expect: {asked: 2, calls: [[c3, read, {path: a}], [c2, sh, {cmd: make}]]}
- name: the-last-call-is-carried-past-an-error-after-the-finish
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - call: {index: 1, id: c2, name: sh, args: '{"cmd":"make"}'}
  end: [finish: tool_calls, raw: "data: {\"error\": {\"message\": \"over_capacity\"}}\n\n", done]
  then: [stream: [call: {index: 0, id: c3, name: read, args: '{"path":"a"}'}]]
  expect: {asked: 2, calls: [[c3, read, {path: a}], [c2, sh, {cmd: make}]]}
- name: a-call-is-carried-past-a-namesake-that-never-got-arguments
  stream:
    - call: {index: 0, name: sh, args: '{"cmd":"make"}'}
    - call: {index: 0, name: sh, args: ''}
    - call: {index: 0, args: ''}
  end: [finish: server_interrupted, done]
  then: [stream: [call: {index: 0, id: c3, name: sh, args: '{"cmd":"date"}'}]]
  expect: {asked: 2, calls: [[~, sh, {cmd: make}], [c3, sh, {cmd: date}]]}
- name: a-sound-call-is-kept-where-another-calls-mistake-takes-its-place
  stream:
    - call: {index: 0, id: c1, name: write, args: '{"path":"a","content":"one"}'}
    - call: {index: 1, id: c2, name: write, args: '{"path":"a"}'}
    - call: {index: 2, id: c3, name: sh, args: '{'}
  then:
    - stream:
        - call: {index: 0, id: c4, name: write, args: '{"path":"a"}'}
        - call: {index: 1, id: c5, name: write, args: '{"path":"a","content":"two"}'}
        - call: {index: 2, id: c6, name: sh, args: '{"cmd":"make"}'}
    - stream: [text: Sorry.]
      end: [finish: stop, done]
  expect:
    asked: 3
    calls:
      - [c4, write, {path: a}]
      - [c1, write, {path: a, content: one}]
      - [c5, write, {path: a, content: two}]
      - [c6, sh, {cmd: make}]
- name: of-two-equal-calls-the-one-in-its-place-is-made-again
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{}{"cmd":"make"}'}
    - call: {index: 1, id: c2, name: write, args: '{"path":"a"}'}
    - call: {index: 2, id: c3, name: sh, args: '{"cmd":"make"}'}
  then:
    - stream:
        - call: {index: 0, id: c4, name: sh, args: '{"cmd":"make"}'}
        - call: {index: 1, id: c5, name: sh, args: '{"cmd":"date"}'}
        - call: {index: 2, id: c6, name: write, args: '{"path":"a"}'}
    - stream: [call: {index: 0, id: c7, name: sh, args: '{"cmd":"make"}'}]
  expect: {asked: 3, calls: [[c7, sh, {cmd: make}], [c5, sh, {cmd: date}], [c3, sh, {cmd: make}]]}
- name: a-mistake-in-a-filtered-attempt-replaces-no-sound-call
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"text":"make"}'}
    - call: {index: 1, id: c2, name: write, args: '{"path":"a","content":"one"}'}
  then:
    - stream:
        - call: {index: 0, id: c3, name: sh, args: '{"cmd":"make"}'}
        - call: {index: 1, id: c4, name: write, args: '{"path":"a"}'}
        - call: {index: 2, id: c5, name: read, args: ''}
      end: [finish: content_filter, done]
  modes: [hold, whole]
  expect:
    asked: 2
    finish: content_filter
    calls: [[c3, sh, {cmd: make}], [c4, write, {path: a}], [c2, write, {path: a, content: one}]]
