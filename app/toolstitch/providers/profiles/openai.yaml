description: OpenAI's API
base_url: https://api.openai.com/v1
hosts: ["api.openai.com"]
families: [gpt]
quirks:
  responses: native
  carry: [prompt_cache_key, user_id]
  call_ids: max_40
  empty_tools: omit
  schema_rules: [no_root_union, no_unicode_classes]
  tool_results: paired
  images: user_only
  api_quirks:
    responses: {call_ids: max_64, schema_rules: [no_unicode_classes], images: keep, empty_tools: keep}
sources:
  carry: >-
    OpenAI's SDK has prompt_cache_key and safety_identifier on both routes.
    (Python package openai 3.76.1)
  responses: >-
    The Responses API is OpenAI's own, and its SDK defines the resource.
    https://github.com/openai/openai-node/blob/main/src/resources/responses/responses.ts
  call_ids: >-
    Bug reports only: a chat request with a call id of more than 40 characters gets a 400. On Responses, public
    bug reports put the limit at 64.
    https://github.com/microsoft/autogen/issues/6377
  empty_tools: >-
    Bug reports only: a chat request with tool_choice and no tools gets a 400.
    https://github.com/anomalyco/opencode/pull/48857
  schema_rules: >-
    Bug reports only: Chat refuses a union at the root of a schema, and both routes a pattern with \p{...}.
    https://github.com/Alishahryar1/free-claude-code/issues/1730
    https://github.com/nspady/google-calendar-mcp/issues/39
  tool_results: >-
    Public bug reports: a call with no result, or a result with no call, gets a 400 on both routes.
  images: >-
    Bug reports only: Chat takes images only in user messages.
    https://github.com/OpenHands/OpenHands/issues/7700
