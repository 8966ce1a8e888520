title: opencode
commands: [opencode]
packages: [opencode-ai]
tried: "1.19.5"
least_window: 32000
needs_window: true
model_options: [--model, -m]
model_prefix: toolstitch/
other_commands: [-v, auth, completion, export, import, mcp, session, stats, uninstall, upgrade]
own_files:
  - $OPENCODE_CONFIG
  - $XDG_CONFIG_HOME/opencode/opencode.json
  - $XDG_CONFIG_HOME/opencode/opencode.jsonc
  - ~/.config/opencode/opencode.json
  - ~/.config/opencode/opencode.jsonc
project_files: [opencode.json, opencode.jsonc]
own_model: [model]
extends: {target: OPENCODE_CONFIG_CONTENT, variable: OPENCODE_CONFIG_CONTENT}
always:
  environment:
    TOOLSTITCH_AGENT_KEY: <key>
    OPENCODE_CONFIG_CONTENT:
      # A list of the user's own would hide the provider.
      enabled_providers: [toolstitch]
      model: toolstitch/<model>
      small_model: toolstitch/<model>
      agent:
        build: {model: toolstitch/<model>}
        plan: {model: toolstitch/<model>}
        general: {model: toolstitch/<model>}
        explore: {model: toolstitch/<model>}
      provider:
        toolstitch:
          npm: "@ai-sdk/openai-compatible"
          options: {baseURL: <base_url>, apiKey: "{env:TOOLSTITCH_AGENT_KEY}"}
          models:
            <model>: {limit: {context: <window>, output: <output>}}
if_no_request: With `attach` or `--attach`, another process asks the model. An agent of your own may name another provider's.
notes:
  - It adds `"$schema"` to a configuration that lacks one, with or without `run`.
