# Calls in the text beside structured calls. A copy is dropped, and any other block stays text.
- name: text-copy-beside-the-real-call
  stream:
    - typed: '<tool_call>{"name":"sh","arguments":{"cmd":"ls"}}</tool_call>'
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"ls"}'}
  expect: {calls: [[c1, sh, {cmd: ls}]]}
- name: text-call-beside-another-real-call
  stream:
    - typed: &text-call-beside-another '<tool_call>{"name":"now"}</tool_call>'
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"ls"}'}
  expect: {text: *text-call-beside-another, calls: [[c1, sh, {cmd: ls}]]}
- name: copy-beside-snapshots
  stream:
    - typed: '<tool_call>{"name":"sh","arguments":{"cmd":"ls"}}</tool_call>'
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":'}
    - call: {index: 0, args: '{"cmd":"ls"}'}
  expect: {calls: [[c1, sh, {cmd: ls}]]}
- name: copy-beside-untyped-value
  stream:
    - typed: '<function=store><parameter=a>[1,2]</parameter><parameter=b>true</parameter></function>'
    - call: {index: 0, id: c1, name: store, args: '{"a":[1,2],"b":true}'}
  expect: {calls: [[c1, store, {a: [1, 2], b: true}]]}
- name: copy-beside-converted
  stream:
    - typed: '<tool_call>{"name":"count","arguments":{"tags":"[\"x\"]"}}</tool_call>'
    - call: {index: 0, id: c1, name: count, args: '{"tags":"[\"x\"]"}'}
  expect: {calls: [[c1, count, {tags: [x]}]]}
- name: copy-beside-stringly-boolean
  stream:
    - typed: '<tool_call>{"name":"count","arguments":{"exact":"true"}}</tool_call>'
    - call: {index: 0, id: c1, name: count, args: '{"exact":"true"}'}
  expect: {calls: [[c1, count, {exact: true}]]}
- name: text-copy-and-a-real-call-with-one-more-null
  stream:
    - typed: '<tool_call>{"name":"store","arguments":{"a":1}}</tool_call>'
    - call: {index: 0, id: c1, name: store, args: '{"a":1,"b":null}'}
  expect: {calls: [[c1, store, {a: 1, b: null}]]}
- name: stale-text-copy
  stream:
    - typed: &stale-text-copy '<tool_call>{"name":"sh","arguments":{"cmd":"rm -r build"}}</tool_call>'
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"rm -r build/cache"}'}
  expect: {text: *stale-text-copy, calls: [[c1, sh, {cmd: rm -r build/cache}]]}
- name: text-copy-that-says-more
  stream:
    - typed: &text-copy-that-says-more '<tool_call>{"name":"store","arguments":{"a":1,"b":2}}</tool_call>'
    - call: {index: 0, id: c1, name: store, args: '{"a":1}'}
  expect: {text: *text-copy-that-says-more, calls: [[c1, store, {a: 1}]]}
- name: real-call-with-a-default-more
  tools: &with-a-default [{name: run, parameters: {properties: {cmd: {type: string}, timeout: {type: integer, default: 30}}}}]
  stream:
    - typed: '<tool_call>{"name":"run","arguments":{"cmd":"ls"}}</tool_call>'
    - call: {index: 0, id: c1, name: run, args: '{"cmd":"ls","timeout":30}'}
  expect: {calls: [[c1, run, {cmd: ls, timeout: 30}]]}
- name: real-call-with-a-value-more-that-is-no-default
  tools: *with-a-default
  stream:
    - typed: &real-call-with-a-value-m '<tool_call>{"name":"run","arguments":{"cmd":"ls"}}</tool_call>'
    - call: {index: 0, id: c1, name: run, args: '{"cmd":"ls","timeout":5}'}
  expect: {text: *real-call-with-a-value-m, calls: [[c1, run, {cmd: ls, timeout: 5}]]}
- name: text-copy-of-a-call-with-no-arguments
  stream:
    - typed: '<tool_call>{"name":"now"}</tool_call>'
    - call: {index: 0, id: c1, name: now, args: ''}
  expect: {calls: [[c1, now, {}]]}
- name: two-look-alike-blocks-and-one-real-call
  stream:
    - typed: &two-look-alike-blocks-an '<tool_call>{"name":"sh","arguments":{"cmd":"ls"}}</tool_call><tool_call>{"name":"sh","arguments":{"cmd":"ls a"}}</tool_call>'
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"ls a"}'}
  expect: {text: *two-look-alike-blocks-an, calls: [[c1, sh, {cmd: ls a}]]}
- name: copy-with-a-python-boolean
  stream:
    - typed: '<function=store><parameter=a>True</parameter></function>'
    - call: {index: 0, id: c1, name: store, args: '{"a":true}'}
  expect: {calls: [[c1, store, {a: true}]]}
- name: prose-after-a-copy
  stream:
    - typed: "<tool_call>now</tool_call>\nOne moment."
    - call: {index: 0, id: c1, name: now, args: '{}'}
  expect: {text: One moment., calls: [[c1, now, {}]]}
- name: opener-left-beside-the-real-call
  stream:
    - typed: "Looking.\n\n<｜DSML｜tool_calls"
    - call: {index: 0, id: c1, name: now, args: '{}'}
  expect: {text: Looking., calls: [[c1, now, {}]]}
