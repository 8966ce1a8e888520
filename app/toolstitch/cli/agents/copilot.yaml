title: Copilot CLI
commands: [copilot]
packages: ["@github/copilot"]
tried: "1.0.102"
least_window: 32000
model_options: [--model]
model_variables: [COPILOT_MODEL]
other_commands: [-v, help, login, mcp, plugin, update, version]
always:
  environment:
    COPILOT_PROVIDER_TYPE: openai
    COPILOT_PROVIDER_BASE_URL: <base_url>
    COPILOT_PROVIDER_API_KEY: <key>
    COPILOT_PROVIDER_BEARER_TOKEN: ""
    COPILOT_MODEL: <model>
    COPILOT_PROVIDER_MAX_PROMPT_TOKENS: <input>
    COPILOT_PROVIDER_MAX_OUTPUT_TOKENS: <output>
if_no_request: An old version has no COPILOT_PROVIDER_BASE_URL, and asks GitHub's models.
notes:
  - It was tried with `COPILOT_OFFLINE=true`, and no GitHub sign-in.
