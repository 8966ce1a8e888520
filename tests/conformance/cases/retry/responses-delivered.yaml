# Calls that look wrong by the request's tools, and that the client takes. Each costs one request.
- name: a-key-with-a-default-is-left-out
  tools:
    - name: find
      parameters: {type: object, properties: {most: {type: integer, default: 5}}, required: [most]}
  stream:
    - item_done: {at: 0, id: f1, call_id: c1, name: find, arguments: '{}'}
  expect: {asked: 1, calls: [[c1, find, {}]]}
- name: a-hosted-search-shows-as-a-custom-call
  tools: [{type: x_search}, {name: sh}]
  stream: &searched
    - item_done: {at: 0, type: custom_tool_call, id: t1, call_id: x1, name: x_user_search, input: tides}
    - item_done: {at: 1, id: m1, type: message, role: assistant, content: [{type: output_text, text: At six., annotations: []}]}
  expect: {asked: 1, text: At six., items: [custom_tool_call, message]}
- name: a-hosted-search-is-among-the-allowed-tools
  tools: [{type: x_search}, {name: sh}]
  request:
    tool_choice: {type: allowed_tools, mode: auto, tools: [{type: x_search}]}
  stream: *searched
  expect: {asked: 1, text: At six., items: [custom_tool_call, message]}
- name: a-top-level-tool-is-its-own-namespace
  tools: [{name: jobs}]
  stream:
    - item_done: {at: 0, id: f1, call_id: c1, name: jobs, namespace: jobs, arguments: '{}'}
  expect: {asked: 1, calls: [[c1, jobs, {}]]}
- name: a-deferred-tool-is-not-listed
  tools: [{name: sh}, {name: tool_search}]
  stream:
    - item_done: {at: 0, id: f1, call_id: c1, name: jobs, arguments: '{}'}
  expect: {asked: 1, calls: [[c1, jobs, {}]]}
