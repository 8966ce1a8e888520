title: Cline CLI
commands: [cline]
packages: [cline]
tried: "3.0.76"
least_window: 32000
ignores_output: true
model_options: [--model, -m]
other_commands: [auth, config, doctor, history, mcp, plugin, update, version]
own_files: [~/.cline/data/settings/providers.json]
overrules: [--provider, -P]
always:
  # Not `-k`, which would show the key in `ps`, and save it.
  arguments: [[-P, openai-compatible], [-m, <model>]]
  environment:
    CLINE_PROVIDER_SETTINGS_PATH: <folder>/providers.json
    # A hub that is already running would not know of that file.
    CLINE_SESSION_BACKEND_MODE: local
  files:
    providers.json:
      version: 1
      lastUsedProvider: openai-compatible
      providers:
        openai-compatible:
          updatedAt: "2026-01-01T00:00:00.000Z"
          tokenSource: manual
          settings:
            provider: openai-compatible
            baseUrl: <base_url>
            apiKey: <key>
            model: <model>
            contextWindow: <window>
            maxTokens: <output>
if_no_request: A task that goes to its background hub is run with the hub's own provider.
notes:
  - It asks for 32,000 tokens whatever it is told, so the proxy lowers that.
