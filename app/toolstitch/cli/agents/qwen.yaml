title: Qwen Code
commands: [qwen]
packages: ["@qwen-code/qwen-code"]
tried: "0.24.4"
least_window: 48000
reads_dotenv: true
model_options: [--model, -m]
model_variables: [OPENAI_MODEL, QWEN_MODEL]
other_commands: [-v, auth, extensions, hooks, mcp, sessions, update]
own_files: [~/.qwen/settings.json, ~/.qwen/.env, ~/.env]
project_files: [.qwen/settings.json, .qwen/.env, .env]
own_model: [model.name]
overrules: [--auth-type, --openai-base-url]
keeps: [QWEN_STREAM_IDLE_TIMEOUT_MS]
# The variable takes the place of an administrator's file.
extends:
  target: settings.json
  variable: QWEN_CODE_SYSTEM_SETTINGS_PATH
  files: [/etc/qwen-code/settings.json, /Library/Application Support/QwenCode/settings.json, $PROGRAMDATA/qwen-code/settings.json]
always:
  arguments: [[--auth-type, openai], [--model, <model>]]
  environment:
    OPENAI_API_KEY: <key>
    OPENAI_BASE_URL: <base_url>
    QWEN_CODE_MAX_OUTPUT_TOKENS: <output>
    QWEN_STREAM_IDLE_TIMEOUT_MS: "1800000"
    # Variables alone lose to an entry of the same name in the user's file.
    QWEN_CODE_SYSTEM_SETTINGS_PATH: <folder>/settings.json
  files:
    settings.json:
      modelProviders:
        openai:
          - {id: <model>, baseUrl: <base_url>, envKey: OPENAI_API_KEY, generationConfig: {contextWindowSize: <window>}}
if_no_request: With `--sandbox`, it may run in a container that cannot reach this machine's loopback.
notes:
  - "It needs Node 22: under 20, npm installs an old version without a word."
  - It adds `"$version"` to a `settings.json` that lacks one, with or without `run`.
