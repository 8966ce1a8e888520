# Where one rule of asking again meets another, with a Responses upstream.
- name: unreadable-arguments-after-text
  stream: &unreadable
    - added: {at: 0, id: m1, type: message, role: assistant, content: []}
    - event: {type: response.output_text.delta, output_index: 0, item_id: m1, content_index: 0, delta: Looking.}
    - item_done: {at: 0, id: m1, type: message, role: assistant, content: [{type: output_text, text: Looking., annotations: []}]}
    - added: {at: 1, id: f1, call_id: c1, name: sh}
    - item_done: {at: 1, id: f1, call_id: c1, name: sh, arguments: '{"cmd":"echo "a b" > c"}'}
  then:
    - stream:
        - added: {at: 0, id: m2, type: message, role: assistant, content: []}
        - event: {type: response.output_text.delta, output_index: 0, item_id: m2, content_index: 0, delta: Sorry.}
        - item_done: {at: 0, id: m2, type: message, role: assistant, content: [{type: output_text, text: Sorry., annotations: []}]}
        - added: {at: 1, id: f9, call_id: c9, name: sh}
        - item_done: {at: 1, id: f9, call_id: c9, name: sh, arguments: '{"cmd":"ls"}'}
  expect: {asked: 2, told: [JSON], text: Looking., whole_text: Sorry., items: [message, function_call], calls: &ls [[c9, sh, {cmd: ls}]]}
- name: later-text-is-appended-under-an-id-that-was-used
  stream: *unreadable
  then:
    - stream:
        - added: {at: 0, id: m1, type: message, role: assistant, content: []}
        - item_done: {at: 0, id: m1, type: message, role: assistant, content: [{type: output_text, text: ' I cannot.', annotations: []}]}
  expect: {asked: 3, text: "Looking.\n\nI cannot.", whole_text: ' I cannot.'}
- name: still-unreadable
  stream: *unreadable
  expect: {asked: 3, error: tool_call_invalid}
- name: encrypted-reasoning-goes-back-with-the-rejected-call
  stream: &off
    - added: {at: 0, id: r1, type: reasoning, summary: []}
    - item_done: {at: 0, id: r1, type: reasoning, summary: [], encrypted_content: RU5DLTE=}
    - added: {at: 1, id: f1, call_id: c1, name: sh}
    - item_done: {at: 1, id: f1, call_id: c1, name: sh, arguments: '{}'}
  then: &good
    - stream:
        - added: {at: 0, id: f9, call_id: c9, name: sh}
        - item_done: {at: 0, id: f9, call_id: c9, name: sh, arguments: '{"cmd":"ls"}'}
  expect: {asked: 2, replayed: [RU5DLTE=], told: [cmd], calls: *ls}
- name: still-off-its-schema
  stream: *off
  expect: {asked: 3, items: [reasoning, function_call], final_keeps: [RU5DLTE=], calls: [[c1, sh, {}]]}
- name: second-request-is-refused
  stream: *off
  then: [{status: 400, reply: {error: {message: No.}}}]
  expect: {asked: 2, calls: [[c1, sh, {}]]}
- name: token-limit-cuts-a-call
  stream: &cut
    - added: {at: 0, id: f1, call_id: c1, name: sh}
    - args: {at: 0, id: f1, delta: '{"cmd":"first part'}
  end: [incomplete]
  then: *good
  expect: {asked: 2, told: [limit], calls: *ls}
- name: still-cut
  stream: *cut
  end: [incomplete]
  expect: {asked: 3, cut: true}
- name: failure-before-any-content
  stream: []
  end: [event: {type: response.failed, response: {id: resp_1, status: failed, output: [], error: {code: server_error, message: Gone.}}}]
  then: *good
  expect: {asked: 2, calls: *ls}
- name: connection-drops-inside-reasoning
  stream:
    - added: {at: 0, id: r1, type: reasoning, summary: []}
    - event: {type: response.reasoning_summary_text.delta, output_index: 0, item_id: r1, summary_index: 0, delta: Let me}
  end: [drop]
  then: *good
  expect: {asked: 2, calls: *ls}
- name: reasoning-and-nothing-else
  stream:
    - added: {at: 0, id: r1, type: reasoning, summary: []}
    - item_done: {at: 0, id: r1, type: reasoning, summary: [{type: summary_text, text: Hm.}]}
  then: *good
  expect: {asked: 2, calls: *ls}
- name: still-empty
  stream: []
  expect: {asked: 2}
- name: whole-bodies
  reply: {id: resp_1, object: response, created_at: 1, model: m, status: completed, output: [{type: function_call, id: f1, call_id: c1, name: open_document, arguments: '{}'}]}
  then:
    - reply: {id: resp_2, object: response, created_at: 2, model: m, status: completed, output: [{type: function_call, id: f9, call_id: c9, name: sh, arguments: '{"cmd":"ls"}'}]}
  expect: {asked: 2, told: [open_document], calls: *ls}
- name: slow-call-is-cut-and-voided
  modes: [live]
  stream: *cut
  end: [seen: first part, incomplete]
  then: *good
  expect: {asked: 2, told: [limit], or_void: true, calls: *ls}
- name: slow-good-call-is-not-done-before-a-broken-one
  modes: [live]
  stream: *cut
  end:
    - seen: first part
    - item_done: {at: 0, id: f1, call_id: c1, name: sh, arguments: '{"cmd":"first part"}'}
    - added: {at: 1, id: f2, call_id: c2, name: sh}
    - args: {at: 1, id: f2, delta: '{"cmd":"rm -r bu'}
    - drop
  expect: {asked: 3, error: upstream_truncated, message: 'Server error: '}
- name: legal-hosted-tool-ran
  stream:
    - added: {at: 0, id: w1, type: web_search_call}
    - item_done: {at: 0, id: w1, type: web_search_call}
    - added: {at: 1, id: f1, call_id: c1, name: sh}
    - item_done: {at: 1, id: f1, call_id: c1, name: sh, arguments: '{}'}
  expect: {asked: 1, calls: [[c1, sh, {}]]}
- name: later-attempt-breaks-after-a-hosted-tool-ran
  stream: *off
  then:
    - stream:
        - added: {at: 0, id: w1, type: web_search_call}
        - item_done: {at: 0, id: w1, type: web_search_call}
      end: [drop]
  expect: {asked: 2, calls: [[c1, sh, {}]]}
- name: legal-stored-conversation
  modes: [live, hold, split, whole]
  request: {conversation: conv_1}
  stream: *off
  expect: {asked: 1, calls: [[c1, sh, {}]]}
- name: legal-refusal
  stream:
    - added: {at: 0, id: m1, type: message, role: assistant, content: []}
    - item_done: {at: 0, id: m1, type: message, role: assistant, content: [{type: refusal, refusal: I will not.}]}
  expect: {asked: 1, text: ~}
