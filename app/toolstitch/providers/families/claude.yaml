description: Claude behind a gateway
model_quirks:
  "*claude*":
    schema_rules: [no_root_union]
    call_ids: word_characters
    assistant_content: not_empty
    tool_results: paired
    thinking: adaptive
  "*claude-[34]*": {thinking: budget}
  "*claude-*-4": {thinking: budget}
  "*claude-*-4[-.][015]*": {thinking: budget}
  "*claude-*-4[-@]2025*": {thinking: budget}
  "*claude-*-4[-.]6*": {efforts: {xhigh: max}}
  "*claude-opus-5[-.][5-9]*": {forced_choice: auto}
  "*claude-fable-5[-.][1-9]*": {forced_choice: auto}
  "*claude-mythos-5[-.][1-9]*": {forced_choice: auto}
sources:
  thinking: >-
    Bug reports: from Opus 4.7 on, a thinking budget or a temperature gets a 400. Models before 4.6 take only a budget.
    https://github.com/aaif-goose/goose/pull/9281
  efforts: >-
    A recorded 400 says that Opus 4.6 takes only low, medium, high and max. For Sonnet 4.6, that is inferred.
  forced_choice: >-
    Bug reports: Opus 5.5, Fable 5.1 and Mythos 5.1 answer 400 to a forced tool_choice. For their successors, that is
    inferred.
    https://github.com/anomalyco/opencode/issues/46735
  schema_rules: >-
    Bug reports only: Claude refuses oneOf, allOf and anyOf at the root of a schema.
    https://github.com/marianfoo/mcp-sap-docs/pull/51
  tool_results: >-
    Public bug reports: Claude refuses a call whose result is not in the next message, and a result with no
    call.
  call_ids: >-
    Bug reports only: Claude answers 400 to a call id with anything but letters, digits, _ and -.
    https://github.com/BlockRunAI/ClawRouter/issues/17
  assistant_content: >-
    Public bug reports: behind Bedrock or Databricks, an empty text gets a 400.
