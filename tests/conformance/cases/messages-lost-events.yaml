# An event of which only the name arrives.
- name: the-stop-reason-is-lost-after-a-call-that-a-server-may-have-closed
  stream: [start: {at: 0, id: t1, name: sh}, json: {at: 0, text: '{"cmd":"rm -r build"}'}, stop: {at: 0}]
  end: [raw: "event: message_delta\n\n", message_stop]
  expect: {error: upstream_invalid}
