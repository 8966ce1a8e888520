description: Alibaba Cloud Model Studio (DashScope) in compatible mode, by default in Singapore
base_url: https://dashscope-intl.aliyuncs.com/compatible-mode/v1
hosts: ["dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com", "dashscope-us.aliyuncs.com", "*.dashscope.aliyuncs.com"]
families: [kimi, glm, deepseek]
quirks:
  history_arguments: object
  system_messages: single
model_quirks:
  "qwen3.[5-9]*": {forced_params: {enable_thinking: false}}
sources:
  forced_params: >-
    Public bug reports: Qwen3.5 thinks by default, and then refuses a forced tool_choice. For its successors, that is
    inferred.
  history_arguments: >-
    Bug reports only: a past call with malformed arguments gets a 400.
    https://github.com/HKUDS/nanobot/issues/1487
  system_messages: >-
    Bug reports only: the chat route answers 400 to the developer role.
    https://github.com/proma-ai/Proma/issues/1496
