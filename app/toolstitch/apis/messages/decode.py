"""A Messages request as a conversation. It is built from known fields; the rest is refused or reported."""

import re
from typing import Any

from toolstitch.apis.messages.marks import original
from toolstitch.apis.messages.request import effort_of, output_format, wants_no_output
from toolstitch.base.errors import bad_request, quoted, unsupported
from toolstitch.base.jsonio import Json, as_dict, as_str, as_text, is_blank, without
from toolstitch.model.conversation import (
    Content,
    Conversation,
    File,
    History,
    Image,
    PastCall,
    Reasoning,
    Text,
    Tool,
    ToolChoice,
    messages_in,
    required_text,
    text_of,
)
from toolstitch.model.facts import PREWARM_TOKENS
from toolstitch.model.state import unpack
from toolstitch.model.tools import no_tool_left, shorten_names


def blocks_of(content: Any, field: str) -> list[Json]:
    if content is None:
        return []
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if not (isinstance(content, list) and all(isinstance(block, dict) for block in content)):
        raise bad_request(f"`{field}` must be a string or a list of blocks.", field)
    return content


def content_of(content: Any, field: str) -> list[Content]:
    return [part for at, block in enumerate(blocks_of(content, field)) for part in parts_of(block, f"{field}[{at}]")]


def parts_of(block: Json, field: str) -> list[Content]:
    kind = block.get("type")
    if kind == "text":
        return [Text(as_str(block.get("text")))]
    if kind == "image":
        return [Image(_url_of(as_dict(block.get("source")), f"{field}.source"))]
    if kind == "document":
        return _document(block, field)
    if kind == "search_result":
        return [*_labels(block, "title", "source"), *content_of(block.get("content"), f"{field}.content")]
    if kind == "tool_reference":
        return [Text(f"The tool {as_str(block.get('tool_name'))} is available.")]
    if kind in ("tool_addition", "tool_removal") and (name := as_str(as_dict(block.get("tool")).get("name"))):
        return [Text(f"The tool {name} is {'now' if kind == 'tool_addition' else 'no longer'} available.")]
    if kind == "browser_state":
        return [Text(as_text(without(block, "cache_control")))]
    raise unsupported(f"{field}.type", f"a block of type {quoted(kind)}")


def _document(block: Json, field: str) -> list[Content]:
    source = as_dict(block.get("source"))
    labels = _labels(block, "title", "context")
    if source.get("type") == "text":
        return [*labels, Text(as_str(source.get("data")))]
    if source.get("type") == "content":
        return [*labels, *content_of(source.get("content"), f"{field}.source.content")]
    if source.get("type") == "url":
        return [*labels, File(as_str(source.get("url")), "document.pdf", f"{field}.source")]
    if source.get("type") != "base64":
        raise unsupported(f"{field}.source", "a document that is not in the request", "Send it as base64 or as text.")
    return [*labels, File(_url_of(source, f"{field}.source"), "document.pdf")]


def _labels(block: Json, *keys: str) -> list[Content]:
    return [Text(label) for key in keys if (label := as_str(block.get(key)))]


def _url_of(source: Json, field: str) -> str:
    if source.get("type") == "base64":
        return f"data:{as_str(source.get('media_type'))};base64,{as_str(source.get('data'))}"
    if source.get("type") == "url":
        return as_str(source.get("url"))
    raise unsupported(field, "a stored file", "Send it as base64 or by its URL.")


_SAMPLING = {"temperature": "temperature", "top_p": "top_p", "top_k": "top_k", "stop_sequences": "stop"}
_REFUSED = ("mcp_servers", "container", "compaction")
_HONOURED = (
    "model", "max_tokens", "messages", "system", "tools", "tool_choice", "stream", "thinking", "output_config",
    "output_format", "metadata", "service_tier", "speed", *_SAMPLING, *_REFUSED,
)  # fmt: skip
_MODES = {"auto": "auto", "any": "required", "tool": "required", "none": "none"}
# Its hash changes with every request, and would defeat the upstream's prefix cache.
_BILLING_LINE = re.compile(r"^x-anthropic-billing-header:.*\n*", re.MULTILINE)


def decode(request: Json, recalled: int = 0) -> Conversation:
    _refuse_what_cannot_be_honoured(request)
    messages = messages_in(request)
    conversation = _settings_of(request)
    if isinstance(stop := conversation.sampling.get("stop"), str):
        conversation.sampling["stop"] = [stop]
    _add_tools(conversation, request)
    system = (_BILLING_LINE.sub("", text_of([part])) for part in content_of(request.get("system"), "system"))
    conversation.system += filter(None, system)
    history = History(conversation)
    for at, message in enumerate(messages):
        conversation.dropped += _add_message(history, message, f"messages[{at}]")
    shorten_names(conversation)
    conversation.ends_with_prefill = messages[-1]["role"] == "assistant"
    conversation.dropped += [key for key, value in request.items() if key not in _HONOURED and not is_blank(value)]
    return conversation


def _refuse_what_cannot_be_honoured(request: Json) -> None:
    for key in _REFUSED:
        if request.get(key):
            raise unsupported(key, "this field")
    if request.get("inference_geo") not in (None, "global"):
        raise unsupported("inference_geo", "a demand for one region")
    if as_dict(request.get("billing_policy")).get("bill_to") not in (None, "self"):
        raise unsupported("billing_policy", "billing another organization")
    if as_dict(request.get("output_config")).get("task_budget"):
        raise unsupported("output_config.task_budget", "a budget for the whole task", "Use `max_tokens`.")
    if as_dict(request.get("thread")).get("previous_message_id"):
        raise unsupported("thread", "a stored conversation", "Send the history in `messages`.")


def _terms(request: Json) -> Json:
    if request.get("speed") == "fast":
        return {"service_tier": "priority"}
    return {"service_tier": "default"} if request.get("service_tier") == "standard_only" else {}


def _settings_of(request: Json) -> Conversation:
    form = output_format(request)
    return Conversation(
        model=as_str(request.get("model")),
        stream=bool(request.get("stream")),
        max_tokens=PREWARM_TOKENS if wants_no_output(request) else request.get("max_tokens"),
        effort=effort_of(request),
        output_format={"type": "json_schema", "name": "output", "schema": form.get("schema")} if form else {},
        sampling={name: request[key] for key, name in _SAMPLING.items() if request.get(key) not in (None, [])},
        terms=_terms(request),
        user_id=as_str(as_dict(request.get("metadata")).get("user_id")),
        wants_summary=as_dict(request.get("thinking")).get("display") == "summarized",
        field_names={"stop": "stop_sequences"},
    )


def _add_tools(conversation: Conversation, request: Json) -> None:
    tools = request.get("tools") or []
    if not (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
        raise bad_request("`tools` must be a list of tools.", "tools")
    for at, tool in enumerate(tools):
        if tool.get("type") not in (None, "custom"):
            if function := _as_function(tool, f"tools[{at}]"):
                conversation.tools.append(function)
            else:
                conversation.dropped.append(f"tools.{as_text(tool['type'])[:40]}")
            continue
        name = required_text(tool, "name", f"tools[{at}]")
        schema = as_dict(tool.get("input_schema"))
        conversation.tools.append(Tool(name, as_str(tool.get("description")), schema, bool(tool.get("strict"))))
    if request.get("tool_choice") is not None:
        _add_choice(conversation, as_dict(request["tool_choice"]))
    if tools and not conversation.tools and conversation.tool_choice != ToolChoice("none"):
        raise no_tool_left(conversation.dropped)


def _add_choice(conversation: Conversation, choice: Json) -> None:
    kind = as_str(choice.get("type"))
    if kind not in _MODES:
        raise bad_request("`tool_choice.type` must be auto, any, tool or none.", "tool_choice")
    name = as_str(choice.get("name")) if kind == "tool" else ""
    if kind == "tool" and all(tool.name != name for tool in conversation.tools):
        raise bad_request(f"`tool_choice` forces {quoted(name)}, which this upstream cannot run.", "tool_choice")
    if kind == "any" and not conversation.tools:
        raise bad_request("`tool_choice` requires a call, but this upstream can run none of the tools.", "tool_choice")
    conversation.tool_choice = ToolChoice(_MODES[kind], name)
    if choice.get("disable_parallel_tool_use"):
        conversation.parallel_calls = False


def _add_message(history: History, message: Json, field: str) -> list[str]:
    """Returns what was left out."""
    role = message.get("role")
    blocks = blocks_of(message.get("content"), f"{field}.content")
    places = [(block, f"{field}.content[{at}]") for at, block in enumerate(blocks)]
    if role == "assistant":
        left_out = [block for block, place in places if not _add_assistant_block(history, block, place)]
        return [f"messages.{as_text(block.get('type'))[:40]}" for block in left_out]
    if role not in ("user", "system"):
        raise bad_request(f"`{field}.role` must be user, assistant or system.", f"{field}.role")
    content: list[Content] = []
    for block, place in places:
        if block.get("type") == "tool_result":
            history.add_result(original(as_str(block.get("tool_use_id"))), _result(block, place))
        else:
            content += parts_of(block, place)
    if content:
        # A system message stays in its place as a user's, since moving it would change the cached prefix.
        history.add_user(content)
    return []


def _add_assistant_block(history: History, block: Json, field: str) -> bool:
    """Returns False for a block that is left out: what another service ran for itself, or encrypted."""
    kind = block.get("type")
    if kind == "text":
        history.add_text(as_str(block.get("text")))
    elif kind == "tool_use":
        call_id, name = required_text(block, "id", field), required_text(block, "name", field)
        history.add_call(PastCall(original(call_id), name, as_text(block.get("input")) or "{}"))
    elif kind == "thinking":
        state, call_fields = unpack(block.get("signature")) or (None, None)
        history.add_reasoning(Reasoning(as_str(block.get("thinking")), state), call_fields)
    elif kind == "compaction" and block.get("content"):
        # It stands for all that came before it.
        history.add_user([Text(f"A summary of the conversation so far:\n{as_str(block.get('content'))}")])
    else:
        return False
    return True


def _result(block: Json, field: str) -> list[Content]:
    content = content_of(block.get("content"), f"{field}.content")
    if not (block.get("is_error") or block.get("status") == "failed"):
        return content
    if content and isinstance(content[0], Text):
        return [Text(f"Error: {content[0].text}"), *content[1:]]
    return [Text("Error: "), *content]


# Anthropic's own tools that the client runs. Claude knows their schemas by heart, and other models must be told.

_TEXT: Json = {"type": "string"}
_FILE_COMMANDS: tuple[str, ...] = ("view", "create", "str_replace", "insert")
_FILE_HELP = (
    "`view` shows the file or folder at `path`, or its lines `view_range`. `create` writes `file_text`. `str_replace` "
    "replaces the one occurrence of `old_str` with `new_str`. `insert` adds `{inserted}` after line `insert_line`."
)
# Their actions differ by version, and only a model that was trained on them can aim at a screen.
_SCREEN_TOOLS = ("computer", "computer_toolset", "browser_toolset")


def _as_function(tool: Json, field: str) -> Tool | None:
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
