description: Moonshot AI's API for Kimi
base_url: https://api.moonshot.ai/v1
hosts: ["api.moonshot.ai", "api.moonshot.cn", "api.kimi.com"]
quirks:
  reasoning_content: restore
  reasoning_placeholder: " "
  system_messages: single
  schema_rules: [object_root, no_root_union, no_booleans, typed_branches, prefix_items]
  tool_names: plain
  call_ids: restore
  tool_results: paired
  forced_params: {thinking: {type: disabled}}
  effort_without_thinking: drop
  api_quirks:
    responses: {forced_choice: auto, reasoning_placeholder: null}
    messages: {forced_choice: auto, reasoning_placeholder: null}
model_quirks:
  "*k3*": {forced_choice: auto}
  "*k2.7*": {forced_choice: auto}
  "*thinking*": {forced_choice: auto}
  "kimi-for-coding*": {forced_choice: auto}
  "kimi-k2.5*": {drop_params: [temperature]}
sources:
  drop_params: >-
    Public bug reports: this model refuses any temperature but its own.
  reasoning_content: >-
    Moonshot documents that thinking is on by default and arrives in this field. Bug reports, citing that guide,
    show a 400 when an assistant turn with calls lacks it.
    https://platform.moonshot.ai/docs/guide/use-kimi-k2-thinking-model
    https://github.com/earendil-works/pi/pull/4178
  reasoning_placeholder: >-
    Bug reports only: Kimi K2.5 and K2.6 treat an empty string as missing, and accept one space. On its Messages
    route, Moonshot has asked for no placeholders.
    https://github.com/theopenco/llmgateway/pull/2093
  system_messages: >-
    Bug reports only: the developer role is rejected.
    https://github.com/openclaw/openclaw/pull/21911
    https://github.com/earendil-works/pi/pull/8109
  schema_rules: >-
    Public bug reports: a root with no type, or a boolean as a property's schema, gets a 400.
    Bug reports only: type beside anyOf gets a 400, at the root too, and so does a list for items.
    https://github.com/openclaw/openclaw/issues/113130
    https://github.com/MoonshotAI/kimi-code/issues/2661
  tool_names: >-
    Public repositories quote a 400 for a name that does not start with a letter, or that holds more than
    letters, digits, _ and -.
  call_ids: >-
    Bug reports only: ids such as functions.read:0 repeat, so the proxy replaces them, and Kimi wants its own
    back.
    https://github.com/openclaw/openclaw/pull/87596
    https://github.com/MoonshotAI/kimi-code/pull/2503
  tool_results: >-
    Public bug reports: a call with no result gets a 400.
  forced_params: >-
    Bug reports only: Kimi K2.6 refuses a forced tool_choice unless thinking is disabled.
    https://github.com/can1357/oh-my-pi/issues/1077
  effort_without_thinking: >-
    Inferred: an effort means nothing once thinking is disabled.
  forced_choice: >-
    Bug reports only: K2.7 Code and K3 always think, and refuse a named tool_choice. Reports differ on whether
    K3 takes required. The switch for thinking is not confirmed outside Chat.
    https://github.com/can1357/oh-my-pi/pull/3853
    https://github.com/UKGovernmentBEIS/inspect_ai/pull/5152
