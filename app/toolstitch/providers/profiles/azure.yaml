description: Azure OpenAI's v1 API, at https://<resource>.openai.azure.com/openai/v1
hosts: ["*.openai.azure.com"]
api_key_header: api-key
families: [gpt, kimi, mistral]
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
    Microsoft lists /openai/v1/responses as generally available, and its examples send the key as api-key.
    https://github.com/MicrosoftDocs/azure-ai-docs/blob/00f98cc3f38c78e172e2e3b6be5711333ad37d10/articles/ai-foundry/openai/api-version-lifecycle.md
  call_ids: >-
    Bug reports only: a chat call id of more than 40 characters gets a 400. On Responses, reports put the limit
    at 64.
    https://github.com/BerriAI/litellm/issues/11392
  empty_tools: >-
    Bug reports only: an empty tools list, or tool_choice without tools, gets a 400.
    https://github.com/pydantic/pydantic-ai/issues/155
    https://github.com/BerriAI/litellm/pull/41781
  schema_rules: >-
    Bug reports only: Chat refuses a union at the root of a schema, and both routes a pattern with \p{...}.
    https://github.com/Alishahryar1/free-claude-code/issues/1730
    https://github.com/nspady/google-calendar-mcp/issues/39
  tool_results: >-
    Public bug reports: a call with no result, or a result with no call, gets a 400 on both routes.
  images: >-
    Bug reports only: Chat takes images only in user messages.
    https://github.com/OpenHands/OpenHands/issues/7700
