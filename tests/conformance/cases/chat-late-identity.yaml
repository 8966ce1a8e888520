# An id or a name that comes late, or in pieces, beside a call that it could be taken for.
- name: placeholder-and-a-copy-that-repairs-to-nothing
  stream:
    - call: {index: 0, id: c1, name: ls, args: '{}'}
    - call: {index: 0, name: ls, args: '{"dir":null}'}
    - call: {index: 1, id: c2, name: sh, args: '{"cmd":"ls"}'}
  expect: {calls: [[c1, ls, {}], [c2, sh, {cmd: ls}]]}
- name: equal-call-whose-name-follows-its-id-on-drifting-indexes
  stream:
    - call: {index: 0, id: c1, name: read, args: ''}
    - call: {index: 1, id: c1, args: '{"path":"a"}'}
    - call: {index: 2, id: c2, args: ''}
    - call: {index: 3, name: read, args: '{"path":"a"}'}
  expect: {calls: [[c1, read, {path: a}], [c2, read, {path: a}]]}
- name: equal-call-after-an-id-that-may-be-its-own
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - call: {index: 1, id: c2, args: ''}
    - call: {index: 2, name: read, args: '{"path":"a"}'}
  expect: {error: tool_call_ambiguous, calls: [[c1, read, {path: a}]]}
- name: late-name-under-a-reused-id
  stream:
    - call: {index: 0, id: c, name: read, args: '{"path":"a"}'}
    - call: {index: 1, id: c, args: '{"cmd":"l'}
    - call: {index: 1, name: sh, args: 's"}'}
  expect: {calls: [[c, read, {path: a}], [~, sh, {cmd: ls}]]}
- name: late-name-under-the-id-of-an-empty-call
  stream:
    - call: {index: 0, id: c, name: ls, args: '{}'}
    - call: {index: 1, id: c, args: '{'}
    - call: {index: 1, name: now, args: '}'}
  expect: {calls: [[c, ls, {}], [~, now, {}]]}
- name: late-ids-of-equal-empty-calls
  stream:
    - call: {index: 0, name: now, args: ''}
    - call: {index: 0, id: c1, args: '{}'}
    - call: {index: 1, name: now, args: ''}
    - call: {index: 1, id: c2, args: '{}'}
  expect: {calls: [[c1, now, {}], [c2, now, {}]]}
- name: ids-come-on-a-header-after-each-call
  modes: [hold, whole]
  stream:
    - call: {index: 0, name: sh, args: '{"cmd":"ls"}'}
    - call: {index: 0, id: c1, name: sh, args: ''}
    - call: {index: 1, name: sh, args: '{"cmd":"pwd"}'}
  expect: {calls: [[c1, sh, {cmd: ls}], [~, sh, {cmd: pwd}]]}
- name: made-up-name-in-pieces-with-no-id
  stream:
    - call: {index: 0, name: s, args: ''}
    - call: {index: 0, name: earch, args: '{"q":"a"}'}
  expect: {calls: [[~, search, {q: a}]]}
- name: made-up-name-that-may-begin-with-an-offered-one
  stream:
    - call: {index: 0, name: ls, args: ''}
    - call: {index: 0, name: _all, args: '{"dir":"a"}'}
  expect: {error: tool_call_ambiguous}
- name: name-again-after-an-empty-delta-with-no-id
  stream:
    - call: {index: 0, name: ls, args: ''}
    - call: {index: 0, args: ''}
    - call: {index: 0, name: ls, args: '{"dir":"a"}'}
  expect: {error: tool_call_ambiguous}
- name: equal-call-under-an-id-and-index-that-an-earlier-call-has-too
  stream:
    - call: {index: 0, id: c, name: read, args: '{"path":"a"}'}
    - call: {index: 0, id: c, name: sh, args: '{"cmd":"ls"}'}
    - call: {index: 0, id: c, name: sh, args: '{"cmd":"ls"}'}
  expect: {error: tool_call_ambiguous, calls: [[c, read, {path: a}]]}
- name: equal-calls-with-no-ids-after-a-stray-one
  stream:
    - call: {index: 9, id: stray, args: ''}
    - call: {name: sh, args: '{"cmd":"ls"}'}
    - call: {name: sh, args: '{"cmd":"ls"}'}
  expect: {error: tool_call_ambiguous}
- name: braces-and-then-arguments-under-one-name-with-no-id
  stream:
    - call: {index: 0, name: ls, args: '{}'}
    - call: {index: 0, name: ls, args: '{"dir":'}
    - call: {index: 0, name: ls, args: '"a"}'}
  expect: {error: tool_call_ambiguous}
- name: braces-twice-under-one-name-with-no-id
  stream:
    - call: {index: 0, name: now, args: '{}'}
    - call: {index: 0, name: now, args: '{}'}
  expect: {error: tool_call_ambiguous}
- name: equal-calls-with-no-id-on-one-index-of-several
  modes: [hold, whole]
  stream:
    - call: {index: 0, name: sh, args: '{"cmd":"ls"}'}
    - call: {index: 0, name: sh, args: '{"cmd":"ls"}'}
    - call: {index: 1, name: read, args: '{"path":"a"}'}
  expect: {error: tool_call_ambiguous}
- name: id-follows-a-closed-call-with-no-index
  modes: [hold, whole]
  stream:
    - call: {name: read, args: '{"path":"a"}'}
    - call: {id: c1, args: ''}
    - call: {name: sh, args: '{"cmd":'}
    - call: {id: c2, args: '"ls"}'}
  expect: {calls: [[c1, read, {path: a}], [c2, sh, {cmd: ls}]]}
- name: equal-calls-encoded-twice-with-a-late-name
  stream:
    - call: {index: 0, id: c1, name: ls, args: '"{}"'}
    - call: {index: 0, id: c2, args: '"'}
    - call: {index: 0, name: ls, args: '{}"'}
  expect: {calls: [[c1, ls, {}], [c2, ls, {}]]}
- name: equal-calls-with-late-names-and-changing-ids
  stream:
    - call: {index: 0, id: n1, args: '{"c'}
    - call: {index: 0, id: n2, name: sh, args: 'md":'}
    - call: {index: 0, id: n3, args: '"ls"}'}
    - call: {index: 0, id: n4, args: '{"cmd'}
    - call: {index: 0, id: n5, name: sh, args: '":"ls"}'}
  expect: {error: tool_call_ambiguous}
- name: a-limit-closes-the-arguments-after-a-placeholder
  stream:
    - call: {index: 0, id: n1, name: ls, args: '{}'}
    - call: {index: 0, id: n2, args: '{'}
    - call: {index: 0, id: n3, args: '}'}
  end: [finish: length, done]
  expect: {error: tool_call_ambiguous}
- name: a-call-that-may-be-a-repeat-is-not-completed-before-the-error
  stream:
    - call: {index: 0, name: sh, args: '{"cmd":"ls"}'}
    - call: {index: 0, name: sh, args: '{"cmd":"ls"}'}
    - call: {index: 1, name: read, args: '{"path":"a"}'}
  expect: {error: tool_call_ambiguous, calls: [[~, sh, {cmd: ls}]]}
- name: a-limit-after-a-header-that-came-twice
  stream:
    - call: {id: c1, name: ls, args: ''}
    - call: {name: ls, args: ''}
  end: [finish: length, done]
  expect: {error: tool_call_ambiguous}
- name: a-limit-after-closed-arguments-that-came-twice-on-shifting-indexes
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":'}
    - call: {index: 1, args: '"rm -r build"}'}
    - call: {index: 2, args: '{"cmd":"rm -r build"}'}
  end: [finish: length, done]
  expect: {error: tool_call_ambiguous}
- name: a-late-shared-id-after-a-closed-call-stays-on-its-index
  modes: [hold, whole]
  stream:
    - call: {index: 0, id: c, name: read, args: '{"path":"a"}'}
    - call: {index: 1, name: sh, args: '{"cmd":"ls"}'}
    - call: {index: 1, id: c, args: '{"cmd":"ls"}'}
  expect: {calls: [[c, read, {path: a}], [~, sh, {cmd: ls}]]}
- name: an-id-comes-in-a-header-after-a-call-that-seemed-a-copy
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - call: {index: 1, name: read, args: '{"path":"a"}'}
    - call: {index: 1, id: c2, name: read, args: ''}
  expect: {error: tool_call_ambiguous, calls: [[c1, read, {path: a}]]}
- name: an-empty-call-shows-that-an-id-is-shared
  modes: [hold, whole]
  stream:
    - call: {index: 0, id: c, name: ls, args: '{"dir":"a"}'}
    - call: {index: 1, id: c, name: ls, args: '{}'}
    - call: {index: 2, id: c, name: ls, args: '{"dir":"a"}'}
  expect: {error: tool_call_ambiguous}
