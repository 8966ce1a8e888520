# Where one rule of asking again meets another.

# What is asked again.
- name: ambiguous-deltas
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"a'}
    - call: {index: 1, id: c2, name: sh, args: '{"cmd":"b'}
    - call: {args: '"}'}
  then: &good
    - stream: [call: {index: 0, id: c9, name: sh, args: '{"cmd":"ls"}'}]
  expect: {asked: 2, calls: &ls [[c9, sh, {cmd: ls}]]}
- name: call-with-no-name
  stream: [call: {index: 0, id: c1, args: '{"zzz":1}'}]
  then: *good
  expect: {asked: 2, calls: *ls}
- name: arguments-that-are-no-object
  stream: [call: {index: 0, id: c1, name: write, args: '[1, 2, 3]'}]
  then: *good
  expect: {asked: 2, told: [object], calls: *ls}
- name: fault-deep-in-a-definition
  stream: [call: {index: 0, id: c1, name: plan, args: '{"steps":[{"title":"a"},{"hours":"soon"}]}'}]
  then: *good
  expect: {asked: 2, told: ['steps[1].hours', integer], calls: *ls}
- name: extra-key-on-a-strict-tool
  tools: [{name: ping, strict: true, parameters: {type: object, properties: {host: {type: string}}, required: [host], additionalProperties: false}}]
  stream: [call: {index: 0, id: c1, name: ping, args: '{"host":"a","why":"b"}'}]
  then: *good
  expect: {asked: 2, told: [host, why], calls: *ls}
- name: schema-with-a-pattern-that-python-cannot-read
  tools: [{name: greet, parameters: {type: object, properties: {who: {type: string, pattern: '^\p{L}+$'}}, required: [who]}}]
  stream: [call: {index: 0, id: c1, name: greet, args: '{}'}]
  then: *good
  expect: {asked: 2, told: [who], calls: *ls}
- name: good-sibling-is-told-that-it-has-not-run
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"make"}'}
    - call: {index: 1, id: c2, name: sh, args: '{"cmd":"rm -r bu'}
  end: [finish: length, done]
  then: *good
  expect: {asked: 2, told: [has not run, Leave nothing out, smaller steps], replayed: [make], calls: [[c1, sh, {cmd: make}], [c9, sh, {cmd: ls}]]}
- name: token-limit-right-after-the-name
  stream: [call: {index: 0, id: c1, name: write, args: ''}]
  end: [finish: length, done]
  then: *good
  expect: {asked: 2, told: [limit], calls: *ls}
- name: token-limit-inside-markup
  quirks: {text_calls: true}
  stream: [typed: '<tool_call>{"name":"sh","arguments":{"cmd":"rm -r bu']
  end: [finish: length, done]
  then: *good
  expect: {asked: 2, told: [limit], calls: *ls}
- name: markup-names-a-call-off-its-schema
  quirks: {text_calls: true}
  stream: [typed: '<tool_call>{"name":"write","arguments":{"path":"a"}}</tool_call>']
  end: [finish: stop, done]
  then: *good
  expect: {asked: 2, told: [content], calls: *ls}
- name: error-event-inside-a-call
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"rm -r bu'}
    - chunk: {error: {message: backend gone}}
  end: [done]
  then: *good
  expect: {asked: 2, calls: *ls}
- name: provider-refuses-its-model-inside-the-stream
  stream:
    - text: Looking.
    - chunk: {error: {type: invalid_request_error, code: tool_use_failed, message: Failed to call a function.}}
  end: [done]
  then: *good
  expect: {asked: 2, text: Looking., whole_text: '', calls: *ls}
- name: cut-before-any-content
  stream: []
  end: [drop]
  then: *good
  expect: {asked: 2, calls: *ls}
- name: cut-before-any-event
  role: false
  stream: []
  end: [drop]
  then: *good
  expect: {asked: 2, calls: *ls}
- name: body-ends-before-any-event
  role: false
  stream: []
  end: []
  then: *good
  expect: {asked: 2, calls: *ls}
- name: reasoning-and-nothing-else
  stream: [delta: {reasoning_content: I should list it.}]
  end: &stop [finish: stop, done]
  then: *good
  expect: {asked: 2, calls: *ls}
- name: whitespace-and-nothing-else
  stream: [text: "\n\n"]
  end: *stop
  then: *good
  expect: {asked: 2, calls: *ls}
- name: named-choice-answered-in-words
  request: {tool_choice: {type: function, function: {name: sh}}}
  stream: [text: No.]
  end: *stop
  then: *good
  expect: {asked: 2, told: [sh], text: No., whole_text: '', calls: *ls}
- name: choice-of-none-is-kept-at-the-second-try
  request: {tool_choice: none}
  stream: [call: {index: 0, id: c1, name: sh, args: '{"cmd":"ls"}'}]
  then: [{stream: [text: In words.], end: *stop}]
  expect: {asked: 2, text: In words.}
- name: call-outside-allowed-tools
  modes: [live, hold, whole]
  request: {tool_choice: {type: allowed_tools, allowed_tools: {mode: auto, tools: [{type: function, function: {name: sh}}]}}}
  stream: [call: {index: 0, id: c1, name: now, args: '{}'}]
  then: *good
  expect: {asked: 2, told: [sh], calls: *ls}
- name: third-attempt-is-good-and-every-attempt-has-one-id
  history: [c0]
  stream: [call: {index: 0, id: c9, name: sh, args: '{}'}]
  then:
    - stream: [call: {index: 0, id: c9, name: read, args: '{}'}]
    - stream: [call: {index: 0, id: c9, name: sh, args: '{"cmd":"ls"}'}]
  expect: {asked: 3, told: [cmd], calls: [[~, sh, {cmd: ls}]]}
- name: whole-bodies
  reply: {id: r1, object: chat.completion, created: 1, model: m, choices: [{index: 0, finish_reason: tool_calls, message: {role: assistant, content: Looking., tool_calls: [{id: c1, type: function, function: {name: sh, arguments: '{}'}}]}}]}
  then:
    - reply: {id: r2, object: chat.completion, created: 2, model: m, choices: [{index: 0, finish_reason: tool_calls, message: {role: assistant, content: Sorry., tool_calls: [{id: c9, type: function, function: {name: sh, arguments: '{"cmd":"ls"}'}}]}}]}
  expect: {asked: 2, text: Looking., whole_text: Sorry., calls: *ls}

# What the client sees.
- name: later-words-give-way-to-a-whole-call
  stream: &off [text: Looking., call: {index: 0, id: c1, name: sh, args: '{}'}]
  then: [{stream: [text: It is done.], end: *stop}]
  expect: {asked: 3, text: Looking., calls: [[c1, sh, {}]]}
- name: later-words-are-set-apart-where-no-tool-fits
  stream: [text: Looking., call: {index: 0, id: c1, name: open_document, args: '{}'}]
  then: [{stream: [text: I cannot.], end: *stop}]
  expect: {asked: 2, text: "Looking.\n\nI cannot.", whole_text: I cannot.}
- name: text-after-the-accepted-call-is-dropped-too
  stream: *off
  then:
    - stream: [call: {index: 0, id: c9, name: sh, args: '{"cmd":"ls"}'}, text: There.]
  expect: {asked: 2, text: Looking., whole_text: There., calls: *ls}
- name: later-text-goes-out-if-the-client-has-none
  stream: [call: {index: 0, id: c1, name: sh, args: '{}'}]
  then:
    - stream: [text: Once more., call: {index: 0, id: c9, name: sh, args: '{"cmd":"ls"}'}]
  expect: {asked: 2, text: Once more., calls: *ls}
- name: accepted-markup-follows-text-that-went-out
  quirks: {text_calls: true}
  stream: *off
  then: [{stream: [typed: 'Sorry.<tool_call>{"name":"sh","arguments":{"cmd":"ls"}}</tool_call>'], end: *stop}]
  expect: {asked: 2, text: Looking., whole_text: Sorry., calls: [[~, sh, {cmd: ls}]]}

# The tries run out.
- name: ends-as-the-first-attempt-with-whole-calls
  stream: [call: {index: 0, id: c1, name: count, args: '{"n":"a"}'}]
  then:
    - stream: [text: Again., call: {index: 0, id: c2, name: count, args: '{"n":"b"}'}]
    - stream: [text: And again., call: {index: 0, id: c3, name: count, args: '{"n":"c"}'}]
  expect: {asked: 3, calls: [[c1, count, {'n': a}]]}
- name: unknown-tool-is-delivered-in-the-end
  stream: [call: {index: 0, id: c1, name: open_document, args: '{}'}]
  expect: {asked: 3, calls: [[c1, open_document, {}]]}
- name: words-stand-where-a-call-was-required
  request: {tool_choice: required}
  stream: [text: No.]
  end: *stop
  expect: {asked: 2, text: No.}
- name: other-tool-never-stands-where-one-was-named
  request: {tool_choice: {type: function, function: {name: sh}}}
  stream: [call: {index: 0, id: c1, name: now, args: '{}'}]
  expect: {asked: 3, error: tool_call_invalid}
- name: leak-is-asked-once
  quirks: {text_calls: false}
  stream: [text: &leak '<tool_call>{"name":"sh","arguments":{"cmd":"pwd"}}</tool_call>']
  end: *stop
  expect: {asked: 2, text: *leak}
- name: unreadable-markup-stays-text-in-the-end
  quirks: {text_calls: true}
  stream: [typed: &unread 'Looking.<tool_call>{"name":"sh","arguments":{"cmd":"cd "a b""}}</tool_call>']
  end: *stop
  expect: {asked: 3, text: *unread}
- name: cut-call-ends-a-chat-stream-in-an-error
  modes: [live, split]
  stream: &cut [call: {index: 0, id: c1, name: write, args: '{"path":"a","content":"lo'}]
  end: [finish: length, done]
  expect: {asked: 3, error: tool_call_truncated}
- name: cut-call-ends-as-cut-elsewhere
  modes: [hold, whole, bridge]
  stream: *cut
  end: [finish: length, done]
  expect: {asked: 3, cut: true}
- name: later-attempts-die
  stream: *off
  then: [{stream: [text: Sor], end: [drop]}]
  expect: {asked: 3, text: Looking., calls: [[c1, sh, {}]]}
- name: later-request-is-answered-503
  stream: *off
  then: [{status: 503, reply: {error: {message: Busy.}}}]
  expect: {asked: 2, text: Looking., calls: [[c1, sh, {}]]}
- name: later-attempt-is-filtered
  stream: *off
  then: [{stream: [], end: [finish: content_filter, done]}]
  expect: {asked: 2, text: Looking., calls: [[c1, sh, {}]]}
- name: provider-refuses-its-model-every-time
  status: 400
  reply: {error: {type: invalid_request_error, code: tool_use_failed, message: Failed to call a function.}}
  expect: {asked: 3, error: tool_use_failed}
- name: one-retry
  quirks: {retries: 1}
  stream: *off
  expect: {asked: 2, text: Looking., calls: [[c1, sh, {}]]}

# After a call has gone live.
- name: slow-call-off-its-schema-is-delivered
  modes: [live, bridge]
  stream:
    - call: {index: 0, id: c1, name: write, args: '{"path":"first part'}
    - seen: first part
    - call: {index: 0, args: '"}'}
  expect: {asked: 3, calls: [[c1, write, {path: first part}]]}
- name: slow-call-is-cut-and-continued
  modes: [live, bridge]
  stream: &slow [call: {index: 0, id: c1, name: write, args: '{"path":"first part'}, seen: first part]
  end: [finish: length, done]
  then: &whole [stream: [call: {index: 0, id: c2, name: write, args: '{"path":"first part","content":"x"}'}]]
  expect: {asked: 2, told: [limit], calls: &continued [[c1, write, '{"path":"first part","content":"x"}']]}
- name: slow-call-dies-and-is-continued
  modes: [live, bridge]
  stream: *slow
  end: [drop]
  then: *whole
  expect: {asked: 2, told: [connection], calls: *continued}
- name: slow-call-meets-an-error-event-and-is-continued
  modes: [live, bridge]
  stream: *slow
  end: [chunk: {error: {code: 503, type: overloaded_error, message: Busy.}}]
  then: *whole
  expect: {asked: 2, calls: *continued}
- name: slow-call-to-an-unknown-tool-never-goes-live
  stream: [call: {index: 0, id: c1, name: open_document, args: '{"path":"a'}, wait: 1.5, call: {index: 0, args: '"}'}]
  then: *good
  expect: {asked: 2, calls: *ls}
- name: whole-first-call-waits-for-a-slow-second
  modes: [live]
  stream:
    - call: {index: 0, id: c1, name: sh, args: '{"cmd":"make"}'}
    - call: {index: 1, id: c2, name: sh, args: '{"cmd":"rm -r bu'}
    - wait: 1.5
  end: [drop]
  then: *good
  expect: {asked: 2, calls: [[c1, sh, {cmd: make}], [c9, sh, {cmd: ls}]]}

# Never asked again.
- name: legal-filter-inside-a-call
  stream: *cut
  end: [finish: content_filter, done]
  expect: {asked: 1, or_error: true, finish: content_filter}
- name: legal-filter-with-no-content
  stream: []
  end: [finish: content_filter, done]
  expect: {asked: 1, finish: content_filter}
- name: legal-refusal
  stream: [delta: {refusal: I will not.}]
  end: *stop
  expect: {asked: 1, text: ~}
- name: legal-token-limit-in-reasoning
  stream: [delta: {reasoning_content: Let me thi}]
  end: [finish: length, done]
  expect: {asked: 1, finish: length}
- name: legal-broken-call-that-is-passed
  modes: [live, hold, split, whole, bridge]
  quirks: {broken_calls: pass}
  stream: [call: {index: 0, id: c1, name: sh, args: '{"cmd":"echo "a b" > c"}'}]
  expect: {asked: 1, calls: [[c1, sh, '{"cmd":"echo "a b" > c"}']]}
- name: legal-several-choices
  modes: [live, hold, whole]
  request: {'n': 2}
  stream: *off
  expect: {asked: 1, text: Looking., calls: [[c1, sh, {}]]}
- name: legal-empty-reply-where-no-call-is-allowed
  request: {tool_choice: none}
  stream: []
  end: *stop
  expect: {asked: 1}
- name: legal-markup-in-a-code-fence
  stream: [text: &fenced "Write:\n```\n<tool_call>{\"name\":\"sh\",\"arguments\":{\"cmd\":\"ls\"}}</tool_call>\n```\nand wait."]
  end: *stop
  expect: {asked: 1, text: *fenced}
- name: lasting-error-event
  stream: [chunk: {error: {code: context_length_exceeded, message: Too long.}}]
  end: [done]
  expect: {asked: 1, error: context_length_exceeded}
- name: status-500-is-relayed
  status: 500
  reply: {error: {message: Broken.}}
  expect: {asked: 1, error: true, message: Broken.}
- name: ban-holds-with-retries-off
  quirks: {retries: 0}
  request: {tool_choice: none}
  stream: [call: {index: 0, id: c1, name: sh, args: '{"cmd":"ls"}'}]
  expect: {asked: 1, error: tool_call_invalid}
