description: xAI's API for Grok
base_url: https://api.x.ai/v1
hosts: ["api.x.ai"]
quirks:
  function_tools_only: true
  hosted_tools: keep
  empty_tools: omit
  schema_rules: [no_root_union]
  api_quirks:
    responses: {message_rules: [no_nulls]}
model_quirks:
  "grok-4": {efforts: {"*": null}}
  "grok-4-0709": {efforts: {"*": null}}
sources:
  message_rules: >-
    Public bug reports: the Responses route answers 422 to a reasoning item whose content is null, as Codex sends it.
  efforts: >-
    Public bug reports: Grok 4 refuses any reasoning effort.
  function_tools_only: >-
    Bug reports only: the Responses route answers 422 to a custom tool, and to a custom call in the history.
    https://github.com/james-6-23/codex2api/pull/516
    https://github.com/router-for-me/CLIProxyAPI/issues/3704
  hosted_tools: >-
    xAI documents built-in tools such as web_search and x_search.
    https://docs.x.ai/developers/tools/overview
  empty_tools: >-
    Bug reports only: tool_choice without tools gets a 400.
    https://github.com/livekit/agents/issues/3114
  schema_rules: >-
    Bug reports only: a union at the root of a schema is refused.
    https://github.com/farion1231/cc-switch/issues/6815
