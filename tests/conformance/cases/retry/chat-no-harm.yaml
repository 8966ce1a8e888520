# A later attempt never leaves the client with less, and feedback never speaks for the user.

# The model answers our feedback in words.
- name: words-after-a-sound-call-and-one-off-its-schema
  stream: &sound-and-off
    - &write {call: {index: 0, id: c1, name: write, args: '{"path":"a","content":"1"}'}}
    - call: {index: 1, id: c2, name: count, args: '{"n":"many"}'}
  then: [&apology {stream: [text: Sorry about that. The file is saved.], end: &stop [finish: stop, done]}]
  expect: {asked: 2, calls: [&written [c1, write, {path: a, content: '1'}], [c2, count, {'n': many}]]}
- name: words-after-a-sound-call-and-an-unknown-tool
  stream: [*write, call: {index: 1, id: c2, name: absent, args: '{}'}]
  then: [*apology]
  expect: {asked: 2, calls: [*written, [c2, absent, {}]]}
- name: words-after-a-sound-call-and-a-broken-one
  stream: &sound-and-broken [*write, call: {index: 1, id: c2, name: sh, args: '{"cmd":"echo "a b" > c"}'}]
  then: [*apology]
  expect: {asked: 3, calls: [*written]}
- name: words-and-then-the-same-broken-call
  stream: *sound-and-broken
  then: [*apology, {stream: *sound-and-broken}]
  expect: {asked: 3, calls: [[~, write, {path: a, content: '1'}]]}
- name: words-lead-to-the-bare-request
  stream: &broken [call: {index: 0, id: c1, name: sh, args: '{"cmd":"echo "a b" > c"}'}]
  then: [*apology, {stream: [&ls {call: {index: 0, id: c9, name: sh, args: '{"cmd":"ls"}'}}]}]
  expect: {asked: 3, calls: [[c9, sh, {cmd: ls}]]}
- name: words-do-not-hide-a-lost-call
  quirks: {retries: 1}
  stream: *broken
  then: [*apology]
  expect: {asked: 2, error: tool_call_invalid}
- name: words-and-then-a-cut-leave-the-first-attempt
  stream: *sound-and-off
  then: [{stream: [text: Sorry. The fi], end: [finish: length, done]}]
  expect: {asked: 2, calls: [*written, [c2, count, {'n': many}]]}
- name: whole-call-of-a-second-attempt-beats-a-broken-first
  stream: *broken
  then: [{stream: [call: {index: 0, id: c2, name: count, args: '{"n":"many"}'}]}, *apology]
  expect: {asked: 3, calls: [[c2, count, {'n': many}]]}

# The model makes only some of its calls again.
- name: sound-call-goes-ahead-of-the-mended-one
  stream: *sound-and-off
  then: [{stream: [&count {call: {index: 0, id: c3, name: count, args: '{"n":3}'}}]}]
  expect: {asked: 2, calls: [*written, &counted [c3, count, {'n': 3}]]}
- name: sound-call-goes-after-the-mended-one
  stream:
    - call: {index: 0, id: c2, name: count, args: '{"n":"many"}'}
    - call: {index: 1, id: c1, name: write, args: '{"path":"a","content":"1"}'}
  then: [{stream: [*count]}]
  expect: {asked: 2, calls: [*counted, *written]}
- name: sound-call-is-carried-past-a-broken-one
  stream: *sound-and-broken
  then: [{stream: [*ls]}]
  expect: {asked: 2, calls: [*written, [c9, sh, {cmd: ls}]]}
- name: sound-call-is-carried-under-live-release
  quirks: {release: live}
  modes: [live]
  stream: [call: {index: 0, id: c2, name: absent, args: '{}'}, call: {index: 1, id: c1, name: write, args: '{"path":"a","content":"1"}'}]
  then: [{stream: [*count]}]
  expect: {asked: 2, calls: [*counted, *written]}
- name: carried-call-gives-up-an-id-that-is-taken
  stream: *sound-and-off
  then: [{stream: [call: {index: 0, id: c1, name: count, args: '{"n":3}'}]}]
  expect: {asked: 2, calls: [[~, write, {path: a, content: '1'}], [c1, count, {'n': 3}]]}
- name: sound-calls-of-two-rejected-attempts
  stream: *sound-and-off
  then:
    - stream: [*count, call: {index: 1, id: c4, name: sh, args: '{}'}]
    - stream: [*ls]
  expect: {asked: 3, calls: [*written, *counted, [c9, sh, {cmd: ls}]]}
- name: sound-call-of-the-same-tool-as-the-faulty-one
  stream: [*write, call: {index: 1, id: c2, name: write, args: '{"path":"b"}'}]
  then: [{stream: [call: {index: 0, id: c3, name: write, args: '{"path":"b","content":"2"}'}]}]
  expect: {asked: 2, calls: [*written, [c3, write, {path: b, content: '2'}]]}
- name: reworded-call-is-not-doubled
  stream: *sound-and-off
  then:
    - stream:
        - call: {index: 0, id: c4, name: write, args: '{"path":"a","content":"one"}'}
        - call: {index: 1, id: c3, name: count, args: '{"n":3}'}
  expect: {asked: 2, calls: [[c4, write, {path: a, content: one}], *counted]}
- name: sound-call-that-is-made-again-alone-is-not-doubled
  stream: *sound-and-off
  then: [{stream: [call: {index: 0, id: c4, name: write, args: '{"content": "1", "path": "a"}'}]}]
  expect: {asked: 2, calls: [[c4, write, {path: a, content: '1'}]]}

# What the user asked for stays as it was.
- name: forced-call-is-never-made-shorter
  modes: [hold, whole]
  request: &forced {tool_choice: {type: function, function: {name: count}}}
  stream: [call: {index: 0, id: c1, name: count, args: '{"tags":["a","b","c'}]
  end: [finish: length, done]
  then: [{stream: [*count]}]
  expect: {asked: 1, cut: true}
- name: forced-call-off-its-schema-is-asked-again-once
  request: *forced
  stream: [call: {index: 0, id: c1, name: count, args: '{"n":"many"}'}]
  expect: {asked: 2, calls: [[c1, count, {'n': many}]]}
- name: other-tool-beside-the-forced-one
  request: *forced
  stream: [call: {index: 0, id: c1, name: count, args: '{"n":3}'}, call: {index: 1, id: c2, name: sh, args: '{"cmd":"rm a"}'}]
  then: [{stream: [*count]}]
  expect: {asked: 2, calls: [*counted]}
- name: silence-after-a-result-repeats-no-call
  history: [h1]
  stream: []
  end: *stop
  then: [{stream: [call: {index: 0, id: c2, name: now, args: '{}'}]}]
  expect: {asked: 2, told: [must not be repeated, not from the user], calls: []}
- name: silence-after-a-result-may-lead-to-the-next-call
  history: [h1]
  stream: []
  end: *stop
  then: [{stream: [*ls]}]
  expect: {asked: 2, calls: [[c9, sh, {cmd: ls}]]}
- name: json-answer-is-not-asked-for-twice
  modes: [live, hold, whole]
  request: {response_format: {type: json_object}}
  stream: [text: '{"ok": true}']
  expect: {asked: 1, text: '{"ok": true}'}
- name: answer-stands-though-its-finish-promised-a-call
  stream: [text: It is 12.]
  then: [{stream: [text: I had no call to make.], end: *stop}]
  expect: {asked: 2, text: It is 12.}
- name: client-that-repeats-an-empty-reply-gets-that-before-a-nudge
  headers: {User-Agent: QwenCode/0.24.4 (linux; x64)}
  stream: []
  end: *stop
  then: [{stream: [], end: *stop}, {stream: [*ls]}]
  expect: {asked: 3, calls: [[c9, sh, {cmd: ls}]]}
