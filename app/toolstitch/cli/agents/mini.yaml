title: mini-swe-agent
commands: [mini, mini-swe-agent]
packages: [mini-swe-agent]
tried: "2.4.6"
least_window: 16000
takes_window: false
reads_dotenv: true
model_options: [--model, -m]
model_variables: [MSWEA_MODEL_NAME]
model_prefix: openai/
own_files:
  - $MSWEA_GLOBAL_CONFIG_DIR/.env
  - $XDG_CONFIG_HOME/mini-swe-agent/.env
  - ~/.config/mini-swe-agent/.env
  - ~/Library/Application Support/mini-swe-agent/.env
always:
  environment:
    OPENAI_API_KEY: <key>
    OPENAI_BASE_URL: <base_url>
    OPENAI_API_BASE: <base_url>
    MSWEA_MODEL_NAME: openai/<model>
    MSWEA_CONFIGURED: "true"
    # It would stop at a model whose price it does not know.
    MSWEA_COST_TRACKING: ignore_errors
if_no_request: A `model_name` or `api_base` in the file of its `--config` beats the variables.
notes:
  - It never compacts, so it is not told the window.
