"""Anthropic's own tools that the client runs. Claude knows their schemas by heart, and other models must be told."""

from toolstitch.base.errors import quoted, unsupported
from toolstitch.base.jsonio import Json, as_str
from toolstitch.model.conversation import Tool

_TEXT: Json = {"type": "string"}
_FILE_COMMANDS: tuple[str, ...] = ("view", "create", "str_replace", "insert")
_FILE_HELP = (
    "`view` shows the file or folder at `path`, or its lines `view_range`. `create` writes `file_text`. `str_replace` "
    "replaces the one occurrence of `old_str` with `new_str`. `insert` adds `{inserted}` after line `insert_line`."
)
# Their actions differ by version, and only a model that was trained on them can aim at a screen.
_SCREEN_TOOLS = ("computer", "computer_toolset", "browser_toolset")


def as_function(tool: Json, field: str) -> Tool | None:
    """A tool with a dated type as a function; None if it is the server that runs it."""
    kind, _, version = as_str(tool.get("type")).rpartition("_")
    name = as_str(tool.get("name")) or kind
    if kind in _SCREEN_TOOLS:
        raise unsupported(f"{field}.type", f"the tool {quoted(tool['type'])}", "Declare it with an `input_schema`.")
    if kind == "bash":
        about = "Run `command` in a bash session that keeps its state, or `restart` that session."
        return Tool(name, about, {"type": "object", "properties": {"command": _TEXT, "restart": {"type": "boolean"}}})
    if kind == "text_editor":
        inserted = "insert_text" if version >= "20250728" else "new_str"
        commands = _FILE_COMMANDS if version >= "20250429" else (*_FILE_COMMANDS, "undo_edit")
        about = f"View and edit text files. {_FILE_HELP.format(inserted=inserted)}"
        return Tool(name, about, _file_schema(commands, [inserted], ["command", "path"]))
    if kind == "memory":
        about = (
            "Keep notes between conversations, in files below /memories. Look there before you start a task. "
            f"{_FILE_HELP.format(inserted='insert_text')} `delete` removes `path`. `rename` moves `old_path` to "
            "`new_path`."
        )
        commands = (*_FILE_COMMANDS, "delete", "rename")
        return Tool(name, about, _file_schema(commands, ["insert_text", "old_path", "new_path"], ["command"]))
    return None


def _file_schema(commands: tuple[str, ...], more_texts: list[str], required: list[str]) -> Json:
    properties: Json = {"command": {"type": "string", "enum": list(commands)}}
    properties.update(dict.fromkeys(["path", "file_text", "old_str", "new_str", *more_texts], _TEXT))
    properties.update(insert_line={"type": "integer"}, view_range={"type": "array", "items": {"type": "integer"}})
    return {"type": "object", "properties": properties, "required": required}
