title: Codex
commands: [codex]
packages: ["@openai/codex"]
tried: "0.177.3"
api: responses
least_window: 24000
needs_model: false
model_options: [--model, -m, -c model, --config model]
maker: openai
other_commands: [completion, doctor, features, help, login, logout, mcp, plugin, sandbox, update]
own_files: ["$CODEX_HOME/config.toml", ~/.codex/config.toml]
own_model: [model]
overrules: [-c model_provider, --config model_provider]
always:
  arguments:
    - [-c, "model=<model:toml>"]
    - [-c, model_provider="toolstitch"]
    - [-c, 'model_providers.toolstitch={name="toolstitch",base_url=<base_url:toml>,env_key="TOOLSTITCH_AGENT_KEY",wire_api="responses"}']
    - [-c, model_context_window=<window>]
  environment:
    TOOLSTITCH_AGENT_KEY: <key>
without_search:
  arguments: [[-c, web_search="disabled"]]
if_no_request: "`--oss`, `--cloud` and `--remote` lead it elsewhere, and so may an administrator's managed configuration."
notes:
  - It warns of missing metadata for a model that it does not know, and works all the same. [More on Codex](codex.md)
