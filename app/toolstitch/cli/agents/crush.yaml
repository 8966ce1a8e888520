title: Crush
commands: [crush]
packages: ["@charmland/crush"]
tried: "0.46.1"
least_window: 32000
needs_window: true
model_options: [--model, -m]
model_prefix: toolstitch/
other_commands: [-v, completion, dirs, help, login, logs, projects, stats, update-providers]
own_files: [$XDG_CONFIG_HOME/crush/crush.json, ~/.config/crush/crush.json]
project_files: [crush.json, .crush.json]
own_model: [models.large.model]
always:
  environment:
    TOOLSTITCH_AGENT_KEY: <key>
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
          api_key: $TOOLSTITCH_AGENT_KEY
          models: [{id: <model>, name: <model>, context_window: <window>, default_max_tokens: <output>}]
# The `models` of a project's crush.json beat these, unless their provider is off.
for_own_providers:
  files:
    crush.json: {providers: {<provider>: {disable: true}}}
if_no_request: A provider named `toolstitch` in a project's own crush.json beats that of `run`.
notes:
  - The version tried is conda-forge's, which is old.
