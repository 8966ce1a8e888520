title: Mistral Vibe
commands: [vibe]
packages: [mistral-vibe]
tried: "3.0.2"
least_window: 24000
model_variables: [VIBE_ACTIVE_MODEL]
other_commands: [-v]
own_files: [$VIBE_HOME/config.toml, ~/.vibe/config.toml]
project_files: [.vibe/config.toml]
always:
  environment:
    TOOLSTITCH_AGENT_KEY: <key>
    VIBE_PROVIDERS: [{name: toolstitch, api_base: <base_url>, api_key_env_var: TOOLSTITCH_AGENT_KEY}]
    VIBE_MODELS: [{name: <model>, alias: <model>, provider: toolstitch, auto_compact_threshold: <input>}]
    VIBE_ACTIVE_MODEL: <model>
if_no_request: An `--agent` of your own may name another model.
