description: OpenAI's reasoning models
model_quirks:
  "o[1-9]*": {rename_params: {max_tokens: max_completion_tokens}, thinking: adaptive}
  "gpt-[5-9]*": {rename_params: {max_tokens: max_completion_tokens}, thinking: adaptive}
sources:
  thinking: >-
    Bug reports: these models take temperature and top_p only when the reasoning effort is none.
    https://github.com/vercel/ai/pull/10940
  rename_params: >-
    Bug reports only: these models answer 400 to max_tokens.
    https://github.com/IBM/chuk-llm/issues/3
