description: llama.cpp's llama-server
base_url: http://localhost:8080/v1
families: [kimi, mistral, glm, deepseek]
quirks:
  carry: [prefill, top_k]
  stored_responses: proxy
  function_tools_only: true
  text_calls: true
  grammars: true
  history_arguments: object
  system_messages: single
  schema_rules: [anchored_patterns, no_unicode_classes, short_repeats]
  billing_line: drop
  api_quirks:
    responses: {images: user_only, message_rules: [typed_items, readable_reasoning]}
sources:
  message_rules: >-
    llama.cpp's Responses route refuses an assistant message with no type, and a reasoning item with no content
    (tools/server/server-chat.cpp).
  carry: >-
    The server documents top_k, and continues a last assistant message unless it runs with --no-prefill-assistant.
    https://github.com/ggml-org/llama.cpp/blob/master/tools/server/README.md
  stored_responses: >-
    llama.cpp's source refuses previous_response_id on its Responses route.
    https://github.com/ggml-org/llama.cpp/tree/master/tools/server
  function_tools_only: >-
    A merged llama.cpp change makes the Responses route skip every tool that is not a function. Earlier builds
    answer 400.
    https://github.com/ggml-org/llama.cpp/pull/23041
    https://github.com/ggml-org/llama.cpp/issues/20156
  grammars: >-
    llama.cpp makes a grammar of the schema in response_format. Build 9222 was seen to, beside tools.
    https://github.com/ggml-org/llama.cpp/blob/master/tools/server/README.md
  text_calls: >-
    Bug reports only: call markup that the parser misses leaks into content.
    https://github.com/ggml-org/llama.cpp/pull/16377
  history_arguments: >-
    Bug reports only: a past call with malformed arguments gets a 500 on every later request.
    https://github.com/ggml-org/llama.cpp/issues/25510
  system_messages: >-
    llama.cpp maps the developer role to system, and the review of that change notes that most templates take a
    system message only in first place.
    https://github.com/ggml-org/llama.cpp/pull/20215
  schema_rules: >-
    Bug reports only: the grammar that llama.cpp makes of a schema fails on a pattern without both anchors, and
    on a length of 2000 or more. Build 3c585b3 was seen to refuse such a pattern, and one with \p{...},
    but to take the length.
    https://github.com/ggml-org/llama.cpp/issues/25746
    https://github.com/openclaw/openclaw/issues/113562
  billing_line: >-
    Bug reports only: the line's hash changes with each request, so the prefix cache never matches.
    https://github.com/ggml-org/llama.cpp/pull/21793
  images: >-
    llama.cpp's source takes only text in a result on its Responses route.
    https://github.com/ggml-org/llama.cpp/tree/master/tools/server
