title: Kilo
commands: [kilo, kilocode]
packages: ["@kilocode/cli"]
tried: "7.7.9"
least_window: 32000
needs_window: true
model_options: [--model, -m]
model_prefix: toolstitch/
other_commands: [-v, auth, completion, export, import, mcp, session, stats, uninstall, upgrade]
own_files:
  - $KILO_CONFIG
  - $XDG_CONFIG_HOME/kilo/kilo.json
  - $XDG_CONFIG_HOME/kilo/kilo.jsonc
  - ~/.config/kilo/kilo.json
  - ~/.config/kilo/kilo.jsonc
project_files: [kilo.json, kilo.jsonc]
own_model: [model]
extends: {target: KILO_CONFIG_CONTENT, variable: KILO_CONFIG_CONTENT}
always:
  environment:
    TOOLSTITCH_AGENT_KEY: <key>
    # A daemon would outlive the proxy, or not know of it.
    KILO_NO_DAEMON: "1"
    KILO_CONFIG_CONTENT:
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
  - With `--auto`, it has been seen to add a permission to a configuration of yours that had none.
