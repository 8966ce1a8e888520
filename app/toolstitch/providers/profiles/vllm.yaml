description: vLLM's OpenAI-compatible server
base_url: http://localhost:8000/v1
families: [kimi, mistral, glm, deepseek]
quirks:
  carry: [top_k]
  stored_responses: either
  function_tools_only: true
  hosted_tools: keep
  text_calls: true
  grammars: true
  history_arguments: object
  empty_tools: omit
  system_messages: single
  billing_line: drop
  messages: basic
sources:
  messages: >-
    vLLM 0.36.0 refuses any tool with a dated type, and has no document block (entrypoints/anthropic/protocol.py).
  function_tools_only: >-
    Bug reports only: a namespace tool is refused for gpt-oss, and on other models its calls have come back under a
    flattened name. https://github.com/vllm-project/vllm/issues/49493
    https://github.com/vllm-project/vllm/issues/46737
  hosted_tools: >-
    They go up as they do with no profile, since a server may be set up to run some.
  carry: >-
    vLLM documents top_k among the extra parameters of its Chat route.
    https://docs.vllm.ai/en/latest/serving/openai_compatible_server.html
  stored_responses: >-
    vLLM stores responses only with VLLM_ENABLE_RESPONSES_API_STORE=1, and otherwise rejects
    previous_response_id.
    https://github.com/vllm-project/vllm/issues/26934
    https://github.com/ai-dynamo/aiperf/pull/1347
  grammars: >-
    vLLM documents structured outputs through response_format. Not tried beside tools.
    https://docs.vllm.ai/en/latest/features/structured_outputs.html
  text_calls: >-
    vLLM's Hermes parser, for one, returns the model's output as content when it cannot parse a call
    (tool_parsers/hermes_tool_parser.py).
    (Python package vllm 0.35.0)
  history_arguments: >-
    vLLM 0.35.0 replaces past arguments that are not a JSON object with {}, which loses them
    (renderers/chat_utils/chat_message.py). That older releases fail the request rests on bug reports only.
    (Python package vllm 0.35.0)
  empty_tools: >-
    vLLM 0.35.0 accepts empty lists, and rejects only a required or named tool_choice without tools
    (entrypoints/openai/chat_completion/protocol.py). That older releases are stricter rests on bug reports
    only.
    (Python package vllm 0.35.0)
  system_messages: >-
    Bug reports only: chat templates such as Qwen 3.6's fail on a system message that is not first. Its Messages
    route has refused the system role.
    https://github.com/vllm-project/vllm/issues/41114
    https://github.com/vllm-project/vllm/issues/44000
  billing_line: >-
    Bug reports only: the line's hash changes with each request, so the prefix cache never matches.
    https://github.com/vllm-project/vllm/pull/36829
