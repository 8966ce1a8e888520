title: Crush
commands: [crush]
packages: ["@charmland/crush"]
tried: "0.46.1"
least_window: 32000
needs_window: true
model_options: [--model, -m]
model_prefix: toolstitch/
other_commands: [completion, dirs, help, login, logs, projects, stats, update-providers]
own_files: [$XDG_CONFIG_HOME/crush/crush.json, ~/.config/crush/crush.json]
project_files: [crush.json, .crush.json]
own_model: [models.large.model]
always:
  environment:
    OPENAI_API_KEY: <key>
    # The file there beats the user's, and takes what Crush itself would write.
    CRUSH_GLOBAL_DATA: <folder>
  files:
    crush.json:
      # So that it cannot turn to a provider whose key is in the shell.
      options: {disable_default_providers: true}
      models:
        large: {provider: toolstitch, model: <model>}
        small: {provider: toolstitch, model: <model>}
      providers:
        toolstitch:
          type: openai-compat
          base_url: <base_url>
          api_key: $OPENAI_API_KEY
          models: [{id: <model>, name: <model>, context_window: <window>, default_max_tokens: <output>}]
if_no_request: The `models` of a project's own crush.json beat those of `run`.
notes:
  - The version tried is conda-forge's, which is old.
