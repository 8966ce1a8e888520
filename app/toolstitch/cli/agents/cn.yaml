title: Continue CLI
commands: [cn]
packages: ["@continuedev/cli"]
tried: "1.5.47"
least_window: 24000
other_commands: [-v, login, logout, ls]
own_files: [$CONTINUE_GLOBAL_DIR/config.yaml, ~/.continue/config.yaml]
extends: {target: config.yaml, option: --config, files: [$CONTINUE_GLOBAL_DIR/config.yaml, ~/.continue/config.yaml]}
always:
  arguments: [[--config, <folder>/config.yaml]]
  files:
    config.yaml:
      name: toolstitch
      version: "1.0.0"
      schema: v1
      models:
        - name: <model>
          provider: openai
          model: <model>
          apiBase: <base_url>
          apiKey: <key>
          capabilities: [tool_use]
          defaultCompletionOptions: {contextLength: <window>, maxTokens: <output>}
if_no_request: Its own `--model` and `--agent` add a model from its hub, which does not go through the proxy.
notes:
  - It gets a copy of your `config.yaml`, with the models replaced.
