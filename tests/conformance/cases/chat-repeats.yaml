# Calls and arguments that are sent again, and what only looks like it.
- name: legal-same-call-twice-with-two-ids
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"date"}'}
    - call: {index: 1, id: c2, name: sh, args: '{"cmd":"date"}'}
  expect: {calls: [[c1, sh, {cmd: date}], [c2, sh, {cmd: date}]]}
- name: arguments-cumulative
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path"'}
    - call: {index: 0, args: '{"path":'}
    - call: {index: 0, args: '{"path":"ab'}
    - call: {index: 0, args: '{"path":"abc"}'}
  expect: {calls: [[c1, read, {path: abc}]]}
- name: arguments-sent-again
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":'}
    - call: {index: 0, args: '"a"}'}
    - call: {index: 0, args: '{"path": "a"}'}
  expect: {calls: [[c1, read, {path: a}]]}
- name: arguments-sent-again-before-the-last-brace
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"'}
    - call: {index: 0, args: '{"path": "a"}'}
  expect: {calls: [[c1, read, {path: a}]]}
- name: whole-call-sent-again
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":'}
    - call: {index: 0, args: '"ls"}'}
    - call: {index: 1, id: c2, name: read, args: '{"path":"a"}'}
    - call: [{index: 0, id: c1, name: sh, args: '{"cmd":"ls"}'}, {index: 1, id: c2, name: read, args: '{"path":"a"}'}]
  expect: {calls: [[c1, sh, {cmd: ls}], [c2, read, {path: a}]]}
- name: legal-fragments-that-repeat
  stream:
    - call: {index: 0, id: c1, name: count, args: '{"n":100'}
    - call: {index: 0, args: '00'}
    - call: {index: 0, args: '00'}
    - call: {index: 0, args: '}'}
  expect: {calls: [[c1, count, '{"n":1000000}']]}
- name: legal-nested-object-like-a-snapshot
  stream:
    - call: {index: 0, id: c1, name: store, args: '{"a":'}
    - call: {index: 0, args: '{"a":1}'}
    - call: {index: 0, args: ',"b":'}
    - call: {index: 0, args: '{}'}
    - call: {index: 0, args: '}'}
  expect: {calls: [[c1, store, '{"a":{"a":1},"b":{}}']]}
- name: call-sent-again-in-fragments-with-its-identity
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"ls"}'}
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":'}
    - call: {index: 0, id: c1, name: sh, args: ' "ls"}'}
  expect: {calls: [[c1, sh, {cmd: ls}]]}
- name: repaired-call-sent-again-in-fragments
  stream:
    - call: {index: 0, id: c1, name: sh, args: "{'cmd': 'ls'}"}
    - call: {index: 0, id: c1, name: sh, args: "{'cmd':"}
    - call: {index: 0, args: " 'ls'}"}
  expect: {calls: [[c1, sh, {cmd: ls}]]}
- name: snapshots-with-identity-repeated
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":'}
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - call: {index: 0, id: c2, name: sh, args: '{"cmd":"l'}
    - call: {index: 0, id: c2, name: sh, args: '{"cmd":"ls"}'}
    - call: {index: 0, id: c2, name: sh, args: '{"cmd":"ls"}'}
  expect: {calls: [[c1, read, {path: a}], [c2, sh, {cmd: ls}]]}
- name: snapshots-after-a-placeholder
  stream:
    - call: {index: 0, id: c1, name: count, args: '{}'}
    - call: {index: 0, args: '{"n":"1'}
    - call: {index: 0, args: '{"n":"12",'}
    - call: {index: 0, args: '{"n":"12","exact":true}'}
  expect: {calls: [[c1, count, {'n': 12, exact: true}]]}
- name: arguments-start-over-in-fragments
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"ab'}
    - call: {index: 0, args: '{"'}
    - call: {index: 0, args: 'path":"abc"}'}
  expect: {calls: [[c1, read, {path: abc}]]}
- name: arguments-start-over-and-differ
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"ls -l'}
    - call: {index: 0, args: '{"cmd":"rm x"}'}
  expect: {error: tool_call_invalid}
- name: bare-resend-in-fragments-after-a-call-without-arguments
  stream:
    - call: {id: c1, name: now, args: ''}
    - call: {id: c2, name: read, args: '{"path":"a"}'}
    - call: {args: '{"path":'}
    - call: {args: '"a"}'}
  expect: {calls: [[c1, now, {}], [c2, read, {path: a}]]}
- name: replay-in-fragments-on-one-index
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - call: {index: 0, id: c2, name: read, args: '{"path":"b"}'}
    - call: {index: 0, id: c1, name: read, args: '{"path":'}
    - call: {index: 0, args: '"a"}'}
  expect: {calls: [[c1, read, {path: a}], [~, read, {path: b}]]}
- name: replay-in-fragments-no-index
  stream:
    - call: {id: c1, name: read, args: '{"path":"a"}'}
    - call: {id: c2, name: sh, args: '{"cmd":"ls"}'}
    - call: {id: c1, name: read, args: '{"path":'}
    - call: {id: c1, args: '"a"}'}
  expect: {calls: [[c1, read, {path: a}], [~, sh, {cmd: ls}]]}
- name: replay-of-snapshots
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":'}
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
  expect: {calls: [[c1, read, {path: a}]]}
- name: replay-of-snapshots-other-index
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":'}
    - call: {index: 0, args: '{"path":"a"}'}
    - call: {index: 1, id: c1, name: read, args: '{"path":"a"}'}
  expect: {calls: [[c1, read, {path: a}]]}
- name: replay-of-two-objects
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}{"path":"b"}'}
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}{"path":"b"}'}
  expect: {calls: [[c1, read, {path: a}], [~, read, {path: b}]]}
- name: again-number-respelled
  stream:
    - call: {index: 0, id: c1, name: store, args: '{"a":1.50}'}
    - call: {index: 0, args: '{"a": 1.5}'}
  expect: {calls: [[c1, store, {a: 1.5}]]}
- name: again-respelled-before-the-last-brace
  modes: [hold, whole]
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"\u00e9"'}
    - call: {index: 0, args: '{"path": "é"}'}
  expect: {calls: [[c1, read, {path: é}]]}
- name: replay-after-id-rotation
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":'}
    - call: {index: 0, id: c2, name: read, args: '"a"}'}
    - call: {index: 0, id: c2, name: read, args: ''}
  expect: {calls: [[c1, read, {path: a}]]}
- name: empty-copy-after-the-call
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"path":"a"}'}
    - call: {index: 0, id: c1, name: read, args: '{}'}
  expect: {calls: [[c1, read, {path: a}]]}
- name: a-name-again-at-the-end-of-a-call-with-no-arguments-before-its-namesake
  stream:
    - call: {index: 0, id: c1, name: ls, args: '{}'}
    - call: {index: 0, name: ls, args: ''}
    - call: {index: 1, id: c2, name: ls, args: '{}'}
  expect: {calls: [[c1, ls, {}], [c2, ls, {}]]}
- name: a-late-id-for-a-seeming-copy-is-not-handed-to-the-next-call
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"date"}'}
    - call: {index: 1, name: sh, args: '{"cmd":"date"}'}
    - call: {index: 1, id: c2, name: sh, args: ''}
    - call: {index: 2, name: sh, args: '{"cmd":"ls"}'}
  expect: {error: tool_call_ambiguous, calls: [[c1, sh, {cmd: date}]]}
- name: a-header-with-a-brace-does-not-join-the-string-of-a-call-that-kept-its-id
  stream:
    - call: {index: 0, id: c1, name: read, args: '{"'}
    - call: {index: 0, args: 'path":"a.tx'}
    - call: {index: 0, id: c2, name: read, args: '{'}
    - call: {index: 0, args: 't"}'}
  expect: {error: tool_call_ambiguous}
- name: a-name-on-every-delta-does-not-double-a-call-with-no-arguments-or-index
  stream:
    - call: {id: c1, name: now, args: ''}
    - call: {name: now, args: ''}
    - call: {id: c2, name: sh, args: ''}
    - call: {name: sh, args: '{"cmd":"ls"}'}
  expect: {calls: [[c1, now, {}], [c2, sh, {cmd: ls}]]}
- name: a-bare-name-after-a-call-with-an-id-may-be-its-header-again
  stream:
    - call: {id: c1, name: now, args: ''}
    - call: {name: now, args: ''}
  expect: {error: tool_call_ambiguous}
- name: unreadable-text-may-be-the-rest-of-an-open-call-on-its-index
  stream:
    - call: {index: 0, id: c1, name: count, args: '{"n":1'}
    - call: {index: 0, id: c2, name: now, args: ''}
    - call: {index: 0, args: '0000}'}
  expect: {error: tool_call_ambiguous}
- name: null-under-a-shared-id-is-no-spare-header
  stream:
    - call: {index: 0, id: c1, name: ls, args: '{"dir":'}
    - call: {index: 1, args: '"src"}'}
    - call: {index: 2, id: c1, name: ls, args: 'nu'}
    - call: {index: 3, args: 'll'}
  expect: {error: tool_call_ambiguous}
- name: null-in-growing-snapshots
  stream:
    - call: {index: 0, id: c1, name: ls, args: 'n'}
    - call: {index: 0, args: 'nul'}
    - call: {index: 0, args: 'null'}
  expect: {calls: [[c1, ls, {}]]}
- name: a-bare-header-on-a-drifting-index-may-be-a-call-with-no-arguments
  stream:
    - call: {index: 0, id: c1, name: ls, args: ''}
    - call: {index: 1, args: '{"dir":"src"}'}
    - call: {index: 2, id: c1, name: ls, args: ''}
  expect: {error: tool_call_ambiguous}
- name: a-bare-name-on-a-new-index-is-no-second-call-where-calls-have-ids
  modes: [hold, whole]
  stream:
    - call: {index: 0, id: c1, name: now, args: ''}
    - call: {index: 1, name: now, args: ''}
  expect: {error: tool_call_ambiguous}
- name: a-snapshot-with-only-a-name-is-no-second-call
  modes: [hold, whole]
  stream:
    - call: {index: 0, id: c1, name: now, args: ''}
    - call: {index: 0, name: now, args: '{"input": ""}'}
    - call: {index: 0, name: now, args: '{"input": "{}"}'}
  expect: {error: tool_call_ambiguous}
- name: a-closing-message-does-not-make-a-call-of-a-placeholder
  modes: [hold, whole]
  stream:
    - call: {index: 0, id: c1, name: ls, args: ''}
    - call: {index: 0, name: ls, args: '{}'}
    - call: {index: 0, name: ls, args: '{"dir":"src"}'}
  end:
    - raw: |+
        data: {"choices":[{"index":0,"delta":{},"finish_reason":"tool_calls","message":{"tool_calls":[{"id":"c1","function":{"name":"ls","arguments":"{\"dir\":\"src\"}"}}]}}]}

    - done
  expect: {error: tool_call_ambiguous}
- name: two-calls-with-no-arguments-and-late-ids-on-one-index
  stream:
    - call: {index: 0, name: now, args: ''}
    - call: {index: 0, id: c1, args: ''}
    - call: {index: 0, name: now, args: ''}
    - call: {index: 0, id: c2, args: ''}
  expect: {error: tool_call_ambiguous}
