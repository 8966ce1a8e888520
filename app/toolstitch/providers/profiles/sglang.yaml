description: SGLang's OpenAI-compatible server
base_url: http://localhost:30000/v1
families: [kimi, mistral, glm, deepseek]
quirks:
  carry: [top_k]
  stored_responses: either
  function_tools_only: true
  hosted_tools: keep
  text_calls: true
  grammars: true
  history_arguments: object
  system_messages: single
  billing_line: drop
sources:
  carry: >-
    SGLang 1.0.1 takes top_k on its Chat route.
  function_tools_only: >-
    A pull request says that custom and namespace tools are dropped without a word, and that their history gets a 400.
    https://github.com/sgl-project/sglang/pull/35216
  hosted_tools: >-
    They go up as they do with no profile, since a server may be set up to run some.
  stored_responses: >-
    Bug reports only: SGLang's Responses route refuses or lacks previous_response_id. The code is in
    srt/entrypoints/openai/serving_responses.py.
    https://github.com/sgl-project/sglang
  grammars: >-
    SGLang documents structured outputs through response_format. Not tried beside tools.
    https://docs.sglang.ai/advanced_features/structured_outputs.html
  text_calls: >-
    SGLang's Hermes detector, for one, returns the model's output as text when it cannot parse a call
    (srt/function_call/hermes_detector.py).
    (Python package sglang 1.0.1)
  history_arguments: >-
    SGLang's source raises an error on past arguments that are not a JSON object
    (srt/entrypoints/openai/serving_chat.py).
    (Python package sglang 1.0.1)
  system_messages: >-
    Qwen 3.5's chat template raises an error on a system message that is not first. This is inferred from other
    servers that run the template, and not confirmed for SGLang.
    https://github.com/ggml-org/llama.cpp/pull/20215
  billing_line: >-
    Bug reports only: the line's hash changes with each request, so the prefix cache never matches.
    https://github.com/sgl-project/sglang/pull/21064
