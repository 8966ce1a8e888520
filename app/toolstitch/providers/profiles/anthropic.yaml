description: Anthropic's OpenAI-compatible endpoint for Claude
base_url: https://api.anthropic.com/v1
hosts: ["api.anthropic.com"]
families: [claude]
quirks:
  responses: bridge
  call_ids: word_characters
  schema_rules: [no_root_union]
  tool_results: paired
  thinking: adaptive
sources:
  thinking: >-
    Bug reports: from Opus 4.7 on, a thinking budget or a temperature gets a 400. Models before 4.6 take only a budget.
    https://github.com/aaif-goose/goose/pull/9281
  responses: >-
    Public bug reports; not confirmed in the provider's documentation.
  call_ids: >-
    Bug reports only: Claude answers 400 to a call id with anything but letters, digits, _ and -.
    https://github.com/BlockRunAI/ClawRouter/issues/17
  schema_rules: >-
    Bug reports only: Claude refuses oneOf, allOf and anyOf at the root of a schema.
    https://github.com/marianfoo/mcp-sap-docs/pull/51
  tool_results: >-
    Public bug reports: Claude refuses a call whose result is not in the next message, and a result with no
    call.
