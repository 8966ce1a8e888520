# Events that were lost, or that cannot be matched with their block.
- name: the-stop-reason-is-lost-after-a-call-that-a-server-may-have-closed
  stream: [start: {at: 0, id: t1, name: sh}, json: {at: 0, text: '{"cmd":"rm -r build"}'}, stop: {at: 0}]
  end: [raw: "event: message_delta\n\n", message_stop]
  expect: {error: upstream_invalid}
- name: two-starts-with-no-id-and-two-stops-may-be-two-equal-calls
  stream:
    - start: {at: 0, name: sh}
    - start: {at: 0, name: sh}
    - json: {at: 0, text: '{"cmd":"make"}'}
    - stop: {at: 0}
    - json: {at: 0, text: '{"cmd":"make"}'}
    - stop: {at: 0}
  expect: {error: tool_call_ambiguous}
