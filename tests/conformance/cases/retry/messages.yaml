# Asking a Messages upstream again.
- name: broken-call-after-signed-thinking
  stream:
    - start: {at: 0, type: thinking, thinking: '', signature: ''}
    - think: {at: 0, text: Hm.}
    - sign: {at: 0, text: U0lH}
    - stop: {at: 0}
    - start: {at: 1, type: text, text: Looking.}
    - start: {at: 2, id: t1, name: sh}
    - json: {at: 2, text: '{"cmd":"echo "a b" > c"}'}
  then:
    - &sound {stream: [start: {at: 0, id: t2, name: sh}, json: {at: 0, text: '{"cmd":"ls"}'}, stop: {at: 0}]}
  expect: {asked: 2, calls: [[t2, sh, {cmd: ls}]], whole_text: '', text: Looking., told: [JSON], replayed: [U0lH, Looking.]}
- name: input-is-a-list
  stream: [start: {at: 0, id: t1, name: sh, input: [ls, pwd]}, stop: {at: 0}]
  then: [*sound]
  expect: {asked: 2, calls: [[t2, sh, {cmd: ls}]]}
- name: whole-reply-loses-the-arguments
  reply: {type: message, content: [{type: tool_use, id: t1, name: sh, input: {}}], stop_reason: tool_use}
  then: [*sound]
  expect: {asked: 2, calls: [[t2, sh, {cmd: ls}]], told: [cmd]}
- name: overloaded-before-any-content
  stream: [event: {type: error, error: {type: overloaded_error, message: Busy}}]
  then: [*sound]
  expect: {asked: 2, calls: [[t2, sh, {cmd: ls}]]}
- name: stop-reason-promises-a-call
  stream: [say: {at: 0, text: Looking.}]
  then: [*sound]
  expect: {asked: 2, calls: [[t2, sh, {cmd: ls}]], whole_text: '', text: Looking.}
- name: legal-refusal
  stream: []
  end: [finish: refusal, message_stop]
  expect: {asked: 1, finish: content_filter}
- name: legal-hosted-tool-has-run
  stream:
    - start: {at: 0, type: server_tool_use, id: s1, name: web_search, input: {}}
    - stop: {at: 0}
    - start: {at: 1, id: t1, name: absent}
  expect: {asked: 1, calls: [[t1, absent, {}]]}
- name: a-limit-after-a-header-with-a-shared-id-spares-the-call-before
  reply:
    type: message
    content:
      - {type: tool_use, id: t, name: sh, input: {cmd: ls}}
      - {type: tool_use, id: t, name: read, input: {path: a}}
      - {type: tool_use, id: t, name: sh, input: ''}
    stop_reason: max_tokens
  then:
    - stream: [start: {at: 0, id: t2, name: sh}, json: {at: 0, text: '{"cmd":"pwd"}'}, stop: {at: 0}]
  expect: {asked: 2, calls: [[t, sh, {cmd: ls}], [~, read, {path: a}], [t2, sh, {cmd: pwd}]]}
- name: an-empty-block-at-a-limit-is-no-stray-header
  reply:
    type: message
    content:
      - {type: tool_use, id: t, name: sh, input: {cmd: ls}}
      - {type: tool_use, id: t, name: sh, input: ''}
    stop_reason: max_tokens
  then:
    - stream: [start: {at: 0, id: t2, name: sh}, json: {at: 0, text: '{"cmd":"pwd"}'}, stop: {at: 0}]
  expect: {asked: 2, calls: [[t, sh, {cmd: ls}], [t2, sh, {cmd: pwd}]]}
