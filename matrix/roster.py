"""The clients, and the tool that each does the job with."""

from dataclasses import dataclass, replace

from matrix.script import Api, Tool

WEATHER = Tool("get_weather", '{"city": "CITY"}', "Sunny in")
ECHO = Tool("exec_command", '{"cmd": ">>ran.log echo CITY"}', "exited with code 0")
PATCH = Tool(
    "apply_patch", r'{"input": "*** Begin Patch\n*** Add File: CITY.log\n+CITY\n*** End Patch\n"}', "A (Paris|Tokyo)"
)
_CRUSH_ECHO = Tool("bash", '{"description": "Note it", "command": ">>ran.log echo CITY"}', "no output")
# Each edit keeps the mark that it looks for, so a second run shows in the file.
_OPENCODE_EDIT = Tool(
    "edit", '{"filePath": "FOLDER/CITY.log", "oldString": "#", "newString": "# CITY"}', "Edit applied successfully"
)
_QWEN_EDIT = Tool(
    "edit", '{"file_path": "FOLDER/CITY.log", "old_string": "#", "new_string": "# CITY"}', "has been updated"
)
_CLAUDE_EDIT = replace(_QWEN_EDIT, name="Edit")
_PI_EDIT = Tool(
    "edit", '{"path": "CITY.log", "edits": [{"oldText": "#", "newText": "# CITY"}]}', "Successfully replaced"
)

_ALERT = Tool("send_alert", '{"city": "CITY"}')
# Codex has no second tool that leaves a trace.
_VIEW_IMAGE = Tool("view_image", '{"path": "CITY.png"}')
_WRITE = Tool("write", '{"file_path": "FOLDER/other.log", "content": "other-CITY"}')
_OPENCODE_WRITE = Tool("write", '{"filePath": "FOLDER/other.log", "content": "other-CITY"}')
_PI_WRITE = Tool("write", '{"path": "other.log", "content": "other-CITY"}')

_CHAT: tuple[Api, ...] = ("chat",)
_OPENAI: tuple[Api, ...] = ("chat", "responses")
_MESSAGES: tuple[Api, ...] = ("messages",)


@dataclass(frozen=True)
class Client:
    name: str
    # Where it is installed: a stem in pins/, or "node".
    environment: str
    # The module, or for Node the export, that drives a library. A program has none, and is in agents.py.
    driver: str
    packages: tuple[str, ...]
    apis: tuple[Api, ...] = _OPENAI
    tool: Tool = WEATHER
    # One that the job does not need, so that any run of it is wrong.
    other_tool: Tool = _ALERT
    # Whether its user can see a call's arguments grow.
    shows_updates: bool = True


def _program(
    name: str, package: str, apis: tuple[Api, ...], tool: Tool, other_tool: Tool, shows_updates: bool = False
) -> Client:
    return Client(name, "node", "", (package,), apis, tool, other_tool, shows_updates)


CLIENTS = (
    _program(
        "claude-code",
        "@anthropic-ai/claude-code",
        _MESSAGES,
        _CLAUDE_EDIT,
        replace(_WRITE, name="Write"),
        shows_updates=True,
    ),
    _program("codex", "@openai/codex", ("responses",), ECHO, _VIEW_IMAGE),
    Client("crush", "crush", "", ("crush",), _CHAT, _CRUSH_ECHO, _WRITE, shows_updates=False),
    _program("opencode", "opencode-ai", _CHAT, _OPENCODE_EDIT, _OPENCODE_WRITE),
    _program("qwen-code", "@qwen-code/qwen-code", _CHAT, _QWEN_EDIT, replace(_WRITE, name="write_file")),
    _program("pi", "@earendil-works/pi-coding-agent", ("chat", "messages"), _PI_EDIT, _PI_WRITE, shows_updates=True),
    Client("openai-agents", "python", "with_agents", ("openai-agents",)),
    Client("pydantic-ai", "python", "with_pydantic_ai", ("pydantic-ai-slim",)),
    Client("langchain", "python", "with_langchain", ("langchain", "langchain-openai")),
    Client("strands", "python", "with_strands", ("strands-agents",), _CHAT),
    Client("llamaindex", "python", "with_llamaindex", ("llama-index-core", "llama-index-llms-openai-like"), _CHAT),
    Client("llm", "python", "with_llm", ("llm",)),
    Client("mirascope", "mirascope", "with_mirascope", ("mirascope",)),
    Client("litellm", "python", "with_litellm", ("litellm",)),
    Client("ai-sdk-openai", "node", "aiSdkOpenai", ("ai", "@ai-sdk/openai")),
    Client("ai-sdk-compatible", "node", "aiSdkCompatible", ("ai", "@ai-sdk/openai-compatible"), _CHAT),
    Client("ai-sdk-anthropic", "node", "aiSdkAnthropic", ("ai", "@ai-sdk/anthropic"), _MESSAGES),
    Client("openai-python", "python", "with_openai", ("openai",)),
    Client("openai-node", "node", "openai", ("openai",)),
    Client("anthropic-python", "python", "with_anthropic", ("anthropic",), _MESSAGES),
    Client("anthropic-node", "node", "anthropic", ("@anthropic-ai/sdk",), _MESSAGES),
)
