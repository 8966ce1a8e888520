description: Ollama's OpenAI-compatible endpoint
base_url: http://localhost:11434/v1
families: [kimi, mistral, glm, deepseek]
quirks:
  stored_responses: proxy
  function_tools_only: true
  text_calls: true
  grammars: true
  history_arguments: object
  assistant_content: not_null
  system_messages: single
  schema_rules: [inline_refs, any_of, no_booleans, no_root_union]
  drop_schema_keywords: [const]
  reasoning_field: reasoning
  efforts: {minimal: low, xhigh: max}
  rename_params: {max_completion_tokens: max_tokens}
  billing_line: drop
  message_rules: [text_as_string]
sources:
  message_rules: >-
    Ollama's source makes a message of each part of a list, and those have no call id (openai/openai.go).
  stored_responses: >-
    Ollama documents its Responses route as stateless. It takes previous_response_id, and answers without the
    earlier conversation.
    https://docs.ollama.com/api/openai-compatibility
  function_tools_only: >-
    Bug reports only: a namespace tool on the Responses route ends in a 500. The report is closed, so newer
    releases may accept one.
    https://github.com/ollama/ollama/issues/17618
  grammars: >-
    Ollama documents structured outputs through response_format. Not tried beside tools.
    https://docs.ollama.com/capabilities/structured-outputs
  text_calls: >-
    Bug reports only: a call that the parser misses arrives as content.
    https://github.com/ollama/ollama/issues/16686
  history_arguments: >-
    Ollama's source decodes each past call's arguments, and fails the request if it cannot.
    https://github.com/ollama/ollama/blob/main/openai/openai.go
  assistant_content: >-
    Ollama's source rejects null content on a message without tool_calls. Bug reports also blame turns with
    calls.
    https://github.com/ollama/ollama/blob/main/openai/openai.go
    https://github.com/pydantic/pydantic-ai/issues/5206
  system_messages: >-
    Bug reports only: Qwen's chat template raises an error on a system message that is not first. The report
    names Ollama, but its failure was seen on LM Studio. Its Messages route refuses the system role too.
    https://github.com/zxypro1/algolocal/pull/17
    https://github.com/ollama/ollama/issues/16372
  schema_rules: >-
    Bug reports only: a boolean schema, or a required that is no list, gets a 400. References and unions other
    than a property's anyOf are dropped without a word.
    https://github.com/can1357/oh-my-pi/issues/4488
    https://github.com/ollama/ollama/issues/18051
    https://github.com/ollama/ollama/pull/17407
  drop_schema_keywords: >-
    Bug reports only: const never reaches the model, but enum does.
    https://github.com/ollama/ollama/pull/17255
  reasoning_field: >-
    Public bug reports; not confirmed in the provider's documentation.
  efforts: >-
    Bug reports only: only none, low, medium, high and max pass.
    https://github.com/diegosouzapw/OmniRoute/pull/10160
  rename_params: >-
    Public bug reports: max_completion_tokens is ignored without a word.
  billing_line: >-
    Inferred from other servers: the line's hash changes with each request, so the prefix cache never matches.
