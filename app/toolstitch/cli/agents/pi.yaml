title: pi
commands: [pi]
packages: ["@earendil-works/pi-coding-agent", "@mariozechner/pi-coding-agent"]
tried: "1.10.0"
least_window: 32000
needs_window: true
model_options: [--model]
other_commands: [-v, auth, config, install, list, mcp, remove, uninstall, update]
own_files:
  - $PI_CODING_AGENT_DIR/settings.json
  - $PI_CODING_AGENT_DIR/models.json
  - ~/.pi/agent/settings.json
  - ~/.pi/agent/models.json
own_model: [defaultModel]
overrules: [--provider]
always:
  arguments: [[-e, <folder>/toolstitch.js], [--provider, toolstitch], [--model, <model>]]
  environment:
    TOOLSTITCH_AGENT_KEY: <key>
    TOOLSTITCH_PI_PROVIDER:
      baseUrl: <base_url>
      apiKey: $TOOLSTITCH_AGENT_KEY
      api: openai-completions
      models:
        - id: <model>
          name: <model>
          reasoning: false
          input: [text]
          contextWindow: <window>
          maxTokens: <output>
          cost: {input: 0, output: 0, cacheRead: 0, cacheWrite: 0}
  files:
    toolstitch.js: |
      export default (pi) => pi.registerProvider("toolstitch", JSON.parse(process.env.TOOLSTITCH_PI_PROVIDER));
if_no_request: An extension of your own may have chosen another model.
