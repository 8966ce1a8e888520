title: OpenHands CLI
commands: [openhands]
packages: [openhands]
tried: "1.16.0"
least_window: 32000
takes_window: false
model_variables: [LLM_MODEL]
model_prefix: openai/
other_commands: [-v, cloud, login, logout, mcp, serve, view]
always:
  arguments: [[--override-with-envs]]
  environment:
    LLM_BASE_URL: <base_url>
    LLM_API_KEY: <key>
    LLM_MODEL: openai/<model>
if_no_request: Its `cloud` and `serve` commands run the agent elsewhere.
notes:
  - It has no variable for the window, so it is not told.
