# The life cycle of content blocks: starts, indexes, kinds of delta, and stops.
- name: legal-thinking-text-and-calls
  stream:
    - start: {at: 0, type: thinking, thinking: '', signature: ''}
    - think: {at: 0, text: Two files.}
    - sign: {at: 0, text: U0lH}
    - stop: {at: 0}
    - start: {at: 1, type: redacted_thinking, data: UkVE}
    - stop: {at: 1}
    - start: {at: 2, type: text, text: ''}
    - say: {at: 2, text: Reading.}
    - seen: Reading.
    - stop: {at: 2}
    - start: {at: 3, id: t1, name: read, caller: {type: direct}}
    - json: {at: 3, text: ''}
    - json: {at: 3, text: '{"path": "a'}
    - seen: '"a'
    - json: {at: 3, text: '"}'}
    - stop: {at: 3}
    - start: {at: 4, id: t2, name: now}
    - json: {at: 4, text: ''}
    - stop: {at: 4}
  modes: [live, split, whole, as-chat, as-responses]
  expect:
    calls: [[t1, read, '{"path": "a"}'], [t2, now, {}]]
    text: Reading.
    reasoning: Two files.
    tokens: 12
    items: [thinking, redacted_thinking, text, tool_use, tool_use]
    once: [U0lH, UkVE]
    on_call: {direct: 0}
- name: legal-hosted-tool
  stream:
    - start: {at: 0, type: server_tool_use, id: s1, name: web_search, input: {}}
    - json: {at: 0, text: '{"query":'}
    - json: {at: 0, text: '"tides"}'}
    - stop: {at: 0}
    - start: {at: 1, type: web_search_tool_result, tool_use_id: s1, content: [{encrypted_content: RU5D}]}
    - stop: {at: 1}
  end: [finish: pause_turn, message_stop]
  expect:
    items: [server_tool_use, web_search_tool_result]
    final_keeps: [pause_turn, RU5D, '{"query": "tides"}']
- name: legal-json-as-text-after-a-call
  stream:
    - start: {at: 0, id: t1, name: now}
    - stop: {at: 0}
    - start: {at: 1, type: text, text: ''}
    - say: {at: 1, text: '{"a": 1}'}
    - stop: {at: 1}
  expect: {calls: [[t1, now, {}]], text: '{"a": 1}'}
- name: no-starts-and-no-stops
  started: false
  stream: [think: {at: 0, text: Hm.}, say: {at: 0, text: Yes.}]
  end: [finish: end_turn]
  expect: {text: 'Yes.', reasoning: Hm., items: [thinking, text]}
- name: starts-lack-their-fields
  stream:
    - start: {at: 1, type: thinking}
    - think: {at: 1, text: Hm.}
    - start: {at: 2, type: text}
    - say: {at: 2, text: So.}
    - start: {at: 3, type: tool_use, id: t1, name: sh}
    - json: {at: 3, text: '{"cmd":"ls"}'}
  expect: {calls: [[t1, sh, {cmd: ls}]], text: So., reasoning: Hm.}
- name: thinking-inside-a-text-block
  stream: [start: {at: 0, type: text, text: ''}, say: {at: 0, text: A}, think: {at: 0, text: Hm.}, say: {at: 0, text: B}]
  expect: {text: AB, reasoning: Hm.}
- name: redacted-thinking-left-open
  stream: [start: {at: 0, type: redacted_thinking, data: UkVE}, say: {at: 1, text: Live.}, seen: Live.]
  expect: {text: Live., once: [UkVE]}
- name: one-index-for-everything
  stream:
    - start: {at: 0, type: text, text: Both.}
    - start: {at: 0, id: t1, name: now}
    - start: {at: 0, id: t2, name: sh}
    - json: {at: 0, text: '{"cmd":"ls"}'}
    - stop: {at: 0}
  expect: {calls: [[t1, now, {}], [t2, sh, {cmd: ls}]], text: Both.}
- name: two-calls-open-on-one-index
  stream:
    - start: {at: 0, id: t1, name: ls}
    - start: {at: 0, id: t2, name: now}
    - json: {at: 0, text: '{"dir":"src"}'}
    - stop: {at: 0}
    - stop: {at: 0}
  expect: {error: tool_call_ambiguous}
- name: arguments-with-no-start
  stream: [json: {at: 0, text: '{"cmd":"ls"}'}, stop: {at: 0}]
  expect: {error: tool_call_invalid}
- name: id-of-the-history-and-of-another-form
  history: [t1]
  stream: [start: {at: 0, id: t1, name: now}, stop: {at: 0}, start: {at: 1, id: 'functions.ls:0', name: ls}, stop: {at: 1}]
  expect: {calls: [[~, now, {}], ['functions.ls:0', ls, {}]]}
- name: call-as-markup
  quirks: {text_calls: true, think_tags: true}
  stream:
    - start: {at: 0, type: text, text: ''}
    - say: {at: 0, text: '<think>Hm.</think><tool_call>{"name": "sh", '}
    - say: {at: 0, text: '"arguments": {"cmd": "ls"}}</tool_call>'}
    - stop: {at: 0}
  end: [finish: end_turn, message_stop]
  expect: {calls: [[~, sh, {cmd: ls}]], reasoning: Hm., items: [thinking, tool_use]}
- name: an-empty-block-and-its-namesake-with-no-ids-on-one-index
  stream:
    - start: {at: 0, type: tool_use, name: ls}
    - stop: {at: 0}
    - start: {at: 0, type: tool_use, name: ls}
    - json: {at: 0, text: '{}'}
    - stop: {at: 0}
  expect: {error: tool_call_ambiguous}
