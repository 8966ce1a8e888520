title: Claude Code
commands: [claude]
packages: ["@anthropic-ai/claude-code"]
tried: "2.1.358"
api: messages
least_window: 48000
needs_model: false
model_options: [--model]
model_variables: [ANTHROPIC_MODEL]
tiers: [default, best, fable, opus, opusplan, sonnet, haiku, "opus[1m]", "sonnet[1m]"]
maker: anthropic
makers_models: claude-
other_commands: [-v, auth, doctor, install, mcp, plugin, plugins, setup-token, update, upgrade]
own_files: ["$CLAUDE_CONFIG_DIR/settings.json", ~/.claude/settings.json]
project_files: [.claude/settings.local.json, .claude/settings.json]
own_model: [env.ANTHROPIC_MODEL, model]
own_environment: env
keeps:
  - API_TIMEOUT_MS
  - CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS
  - API_FORCE_IDLE_TIMEOUT
extends: {target: settings.json, option: --settings}
always:
  # A file, since inline JSON would show the key in `ps`.
  arguments: [[--settings, <folder>/settings.json]]
  environment:
    ANTHROPIC_BASE_URL: <origin>
    # On a terminal it advises against a key in ANTHROPIC_API_KEY, and with no token it sends its claude.ai sign-in.
    ANTHROPIC_AUTH_TOKEN: <key>
    ANTHROPIC_API_KEY: ""
    ANTHROPIC_MODEL: <model>
    CLAUDE_CODE_USE_BEDROCK: ""
    CLAUDE_CODE_USE_VERTEX: ""
    CLAUDE_CODE_USE_FOUNDRY: ""
    CLAUDE_CODE_USE_MANTLE: ""
    CLAUDE_CODE_USE_ANTHROPIC_AWS: ""
    CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD: ""
    CLAUDE_CODE_USE_GATEWAY: ""
    ANTHROPIC_UNIX_SOCKET: ""
    # Its settings may name an outbound proxy, which would get the prompt and the key in the clear.
    NO_PROXY: <no_proxy>
    no_proxy: <no_proxy>
    CLAUDE_CODE_MAX_CONTEXT_TOKENS: <window>
    CLAUDE_CODE_MAX_OUTPUT_TOKENS: <output>
  files:
    # `env` in the user's settings beats the process's environment, and this beats both.
    settings.json: {env: <environment>}
on_other_models:
  environment:
    ANTHROPIC_DEFAULT_FABLE_MODEL: <model>
    ANTHROPIC_DEFAULT_OPUS_MODEL: <model>
    ANTHROPIC_DEFAULT_SONNET_MODEL: <model>
    ANTHROPIC_DEFAULT_HAIKU_MODEL: <model>
    ANTHROPIC_SMALL_FAST_MODEL: <model>
    CLAUDE_CODE_SUBAGENT_MODEL: <model>
    # That line changes with each request, and so defeats a prefix cache.
    CLAUDE_CODE_ATTRIBUTION_HEADER: "0"
    # A slow server may read a prompt for longer than the five minutes that it would wait.
    API_TIMEOUT_MS: "1800000"
    CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS: "1800000"
    API_FORCE_IDLE_TIMEOUT: "0"
without_search:
  files:
    settings.json: {permissions: {deny+: [WebSearch]}}
# These may hold that provider's key.
if_set_up_elsewhere:
  environment: {ANTHROPIC_CUSTOM_HEADERS: ""}
  files:
    settings.json: {apiKeyHelper: ""}
if_small: "`--tools Read,Edit,Write,Bash` makes its first request a third of the size."
if_no_request: An administrator's managed settings beat those of `run`; `/status` shows the base URL in use.
notes:
  - Auto mode, its default on a terminal, does not work on another maker's model, since its safety check runs on
    Anthropic's server. It then asks you what to do, or with `-p` refuses the command. Choose a `--permission-mode`.
  - Its web search is switched off unless the upstream may run it.
  - Your own `--settings` are kept, under those of `run`.
  - It keeps its own choice of models on Anthropic, on a gateway that lists them, and where `aliases` cover them.
