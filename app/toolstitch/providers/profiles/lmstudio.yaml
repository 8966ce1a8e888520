description: LM Studio's OpenAI-compatible server
base_url: http://localhost:1234/v1
families: [kimi, mistral, glm, deepseek]
quirks:
  function_tools_only: true
  text_calls: true
  grammars: true
  assistant_content: not_null
  system_messages: single
  schema_rules: [object_root, anchored_patterns, no_unicode_classes, short_repeats]
  images: user_only
  billing_line: drop
sources:
  function_tools_only: >-
    Bug reports only: the Responses route rejects a namespace tool.
    https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/1810
  grammars: >-
    LM Studio documents structured output through response_format. Not tried beside tools.
    https://lmstudio.ai/docs/developer/openai-compat/structured-output
  text_calls: >-
    LM Studio documents that a reply with no call it can parse is returned as content.
    https://github.com/lmstudio-ai/docs/blob/3db3710f2648fdc5b29371b05afbcfc024d0d7e5/1_developer/3_openai-compat/tools.mdx
  assistant_content: >-
    Bug reports only: null content on an assistant turn with calls is rejected. The report is closed, so newer
    releases may accept it.
    https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/261
  system_messages: >-
    Bug reports only: on the Responses route each developer message becomes a system message, and Qwen's chat
    template fails on the second.
    https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/2298
  schema_rules: >-
    Bug reports only: a tool with no object for its parameters gets a 400, and the llama.cpp engine has that
    project's limits on patterns and lengths.
    https://github.com/NousResearch/hermes-agent/pull/67349
  images: >-
    Bug reports only: an image in a tool message gets a 400.
    https://github.com/QwenLM/qwen-code/issues/3616
  billing_line: >-
    Inferred from other servers: the line's hash changes with each request, so the prefix cache never matches.
