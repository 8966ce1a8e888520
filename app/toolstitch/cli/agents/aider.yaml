title: Aider
commands: [aider]
packages: [aider-chat]
tried: "0.86.2"
least_window: 8000
reads_dotenv: true
model_options: [--model]
model_variables: [AIDER_MODEL]
model_prefix: openai/
own_files: [~/.aider.conf.yml, ~/.env]
project_files: [.aider.conf.yml, .env]
own_model: [model]
overrules: [--openai-api-base]
always:
  # Flags, since a project's .env beats the variables.
  arguments: [[--model, openai/<model>], [--openai-api-base, <base_url>], [--set-env, OPENAI_BASE_URL=<base_url>]]
  environment:
    OPENAI_API_KEY: <key>
    AIDER_OPENAI_API_KEY: <key>
    AIDER_WEAK_MODEL: openai/<model>
    AIDER_EDITOR_MODEL: openai/<model>
    AIDER_MODEL_METADATA_FILE: <folder>/metadata.json
  files:
    metadata.json:
      openai/<model>: {max_input_tokens: <input>, max_output_tokens: <output>, litellm_provider: openai, mode: chat}
if_no_request: An `api_base` in your .aider.model.settings.yml beats the flags.
notes:
  - It makes no tool calls, so there is little to repair.
