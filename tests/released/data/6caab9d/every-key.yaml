# Every key of the release, none at its default.
server:
  host: localhost
  port: 9001
  client_keys: {ana: "${RELEASED_UNSET_KEY:-client-key}"}
  allow_open_access: true
  allowed_hosts: [proxy.test]
  allowed_origins: ["http://localhost:3000"]
  workers: 2
  drain_seconds: 7
  capture: captured
  log_format: json
upstreams:
  full:
    profile: own
    base_url: https://up.test/v1
    api_key: upstream-key
    api_key_header: x-key
    headers: {x-team: blue}
    query: {api-version: "1"}
    models: ["m-*"]
    aliases: {"small-*": m-1}
    fallback: [{upstream: spare, model: m-3}]
    ca_file: ca.pem
    timeouts: {connect: 1, headers: 2, idle: 3, grace: 4, heartbeat: 0.5, patience: 6}
    quirks: &quirks
      release: hold
      broken_calls: pass
      final_message: always
      responses: bridge
      function_tools_only: true
      hosted_tools: keep
      text_calls: true
      retries: 4
      api: messages
      max_tokens: 900
      carry: [prefill, top_k]
      thinking: adaptive
      stored_responses: either
      think_tags: true
      tools_by_prompt: true
      reasoning_content: restore
      reasoning_placeholder: " "
      reasoning_details: drop
      thought_signatures: restore
      signature_placeholder: skip
      call_ids: max_40
      history_arguments: object
      assistant_content: not_empty
      empty_tools: omit
      system_messages: single
      drop_params: [seed]
      rename_params: {max_tokens: max_completion_tokens}
      set_params: {top_k: 5}
      upstream_streaming: false
      schema_rules: [object_root, inline_refs]
      drop_schema_keywords: [format]
      drop_tool_fields: [strict]
      tool_names: plain
      forced_choice: auto
      billing_line: drop
      tool_results: paired
      role_order: alternate
      images: user_only
      message_fields: {tool: [tool_call_id]}
      reasoning_field: reasoning
      efforts: {minimal: low, "*": null}
      effort_without_thinking: drop
      json_schema: json_object
      allow_params: [temperature]
      forced_params: {top_p: 1}
      api_quirks:
        responses:
          reasoning_content: restore
          reasoning_placeholder: " "
          reasoning_details: drop
          thought_signatures: restore
          signature_placeholder: skip
          call_ids: max_40
          history_arguments: object
          assistant_content: not_empty
          empty_tools: omit
          system_messages: single
          drop_params: [seed]
          rename_params: {max_tokens: max_completion_tokens}
          set_params: {top_k: 5}
          upstream_streaming: false
          schema_rules: [object_root, inline_refs]
          drop_schema_keywords: [format]
          drop_tool_fields: [strict]
          tool_names: plain
          forced_choice: auto
          billing_line: drop
          tool_results: paired
          role_order: alternate
          images: user_only
          message_fields: {tool: [tool_call_id]}
          reasoning_field: reasoning
          efforts: {minimal: low, "*": null}
          effort_without_thinking: drop
          json_schema: json_object
          allow_params: [temperature]
          forced_params: {top_p: 1}
    model_quirks: {"m-1": *quirks}
  spare: {base_url: https://spare.test/v1, api_key: spare-key}
profiles:
  own:
    description: A provider of one's own
    base_url: https://own.test/v1
    hosts: ["*.own.test"]
    api_key_header: x-own-key
    quirks: *quirks
    model_quirks: {"m-2": *quirks}
    families: [kimi]
    sources: {release: A note}
store: redis://store.test:6379/1
limits:
  max_request_bytes: 1MiB
  max_event_bytes: 2MiB
  max_held_bytes: 3MB
  max_decompressed_bytes: 4000000
  max_calls: 5
  max_json_depth: 6
  max_streams: 7
  capture_bytes: 8KiB
  store_bytes: 9MiB
  store_seconds: 10
