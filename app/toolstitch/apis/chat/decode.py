"""A Chat Completions request as a conversation. It is built from known fields; the rest is refused or reported."""

from typing import Any

from toolstitch.apis.chat.blocks import REASONING_FIELDS
from toolstitch.apis.chat.entries import TEXT_KEYS
from toolstitch.apis.chat.request import wants_no_output
from toolstitch.base.errors import bad_request, quoted, unsupported
from toolstitch.base.jsonio import Json, as_dict, as_str, as_text, dicts, is_blank, without
from toolstitch.model.call import CUSTOM, FUNCTION
from toolstitch.model.conversation import (
    TERMS,
    Audio,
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
    terms_in,
    text_of,
)
from toolstitch.model.facts import PREWARM_TOKENS

_SAMPLING = ("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "seed", "stop", "user")
_REFUSED = {
    "functions": "Use `tools`.",
    "logprobs": "",
    "audio": "",
    "web_search_options": "",
}
_HONOURED = (
    "model", "messages", "tools", "tool_choice", "parallel_tool_calls", "max_tokens", "max_completion_tokens",
    "response_format", "reasoning_effort", "stream", "stream_options", "n", "verbosity", *_SAMPLING, *_REFUSED, *TERMS,
)  # fmt: skip


def decode(request: Json, recalled: int = 0) -> Conversation:
    for key, advice in _REFUSED.items():
        if request.get(key) not in (None, False, []):
            raise unsupported(key, "this field", advice)
    if request.get("n") not in (None, 1):
        raise unsupported("n", "more than one choice")
    messages = messages_in(request)
    conversation = _settings_of(request)
    _add_choice(conversation, request.get("tool_choice"))
    history = History(conversation)
    for at, message in enumerate(messages):
        _add_message(history, message, f"messages[{at}]")
    conversation.dropped += [key for key, value in request.items() if key not in _HONOURED and not is_blank(value)]
    return conversation


def _settings_of(request: Json) -> Conversation:
    limit = request.get("max_completion_tokens") or request.get("max_tokens")
    return Conversation(
        model=as_str(request.get("model")),
        tools=[_tool(tool, f"tools[{at}]") for at, tool in enumerate(dicts(request.get("tools")))],
        parallel_calls=request.get("parallel_tool_calls"),
        stream=bool(request.get("stream")),
        max_tokens=PREWARM_TOKENS if wants_no_output(request) else limit,
        effort=as_str(request.get("reasoning_effort")),
        output_format=_output_format(as_dict(request.get("response_format"))),
        sampling={key: request[key] for key in _SAMPLING if request.get(key) not in (None, [])},
        terms=terms_in(request),
        verbosity=as_str(request.get("verbosity")),
        field_names={"effort": "reasoning_effort"},
    )


def _kind_and_body(holder: Json) -> tuple[str, Json]:
    kind = CUSTOM if holder.get("type") == CUSTOM else FUNCTION
    return kind, as_dict(holder.get(kind)) or holder


def _tool(tool: Json, field: str) -> Tool:
    if tool.get("type") not in (None, FUNCTION, CUSTOM):
        raise unsupported(f"{field}.type", f"a tool of type {quoted(tool['type'])}")
    kind, body = _kind_and_body(tool)
    name = required_text(body, "name", f"{field}.{kind}")
    parameters = as_dict(body.get("parameters"))
    if kind == CUSTOM:
        form = as_dict(body.get("format"))
        parameters = without({**form, **as_dict(form.get("grammar"))}, "grammar")
    return Tool(name, as_str(body.get("description")), parameters, bool(body.get("strict")), kind)


def _add_choice(conversation: Conversation, choice: Any) -> None:
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        rule = as_dict(choice.get("allowed_tools")) or choice
        names = [_kind_and_body(tool)[1].get("name") for tool in dicts(rule.get("tools"))]
        conversation.tools = [tool for tool in conversation.tools if tool.name in names]
        choice = rule.get("mode")
    if isinstance(choice, dict):
        conversation.tool_choice = ToolChoice("required", as_str(_kind_and_body(choice)[1].get("name")))
    elif choice is not None:
        conversation.tool_choice = ToolChoice("required" if choice == "any" else as_text(choice))


def _output_format(form: Json) -> Json:
    kind = form.get("type")
    if kind in (None, "text"):
        return {}
    if kind not in ("json_object", "json_schema"):
        raise unsupported("response_format", f"the type {quoted(kind)}")
    return {**as_dict(form.get("json_schema")), "type": kind}


def _add_message(history: History, message: Json, field: str) -> None:
    role = message.get("role")
    content = _content(message.get("content"), f"{field}.content")
    if role == "user":
        history.add_user(content)
    elif role in ("system", "developer"):
        history.add_system(content)
    elif role == "tool":
        history.add_result(as_str(message.get("tool_call_id")), content)
    elif role == "assistant":
        _add_assistant(history, message, text_of(content, ""), field)
    else:
        raise unsupported(f"{field}.role", f"the role {quoted(role)}")


def _add_assistant(history: History, message: Json, text: str, field: str) -> None:
    if reasoning := next((as_str(message[key]) for key in REASONING_FIELDS if message.get(key)), ""):
        history.add_reasoning(Reasoning(reasoning))
    history.add_text(text or as_str(message.get("refusal")))
    for at, entry in enumerate(dicts(message.get("tool_calls"))):
        kind, body = _kind_and_body(entry)
        if not (as_str(entry.get("id")) and as_str(body.get("name"))):
            raise bad_request(f"`{field}.tool_calls[{at}]` needs an id and a name.", f"{field}.tool_calls[{at}]")
        arguments = as_text(body.get(TEXT_KEYS[kind])) or ("{}" if kind == FUNCTION else "")
        history.add_call(PastCall(entry["id"], body["name"], arguments, kind))


def _content(content: Any, field: str) -> list[Content]:
    if content is None:
        return []
    if isinstance(content, str):
        return [Text(content)]
    if not (isinstance(content, list) and all(isinstance(part, dict) for part in content)):
        raise bad_request(f"`{field}` must be a string or a list of parts.", field)
    return [_part(part, f"{field}[{at}]") for at, part in enumerate(content)]


def _part(part: Json, field: str) -> Content:
    kind = as_str(part.get("type"))
    value = part.get(kind)
    body = as_dict(value)
    if kind in ("text", "refusal"):
        return Text(as_str(value))
    if kind == "image_url":
        return Image(as_str(body.get("url") or value), as_str(body.get("detail")))
    if kind == "input_audio":
        return Audio(as_str(body.get("data")), as_str(body.get("format")))
    if kind == "file" and as_str(body.get("file_data")):
        return File(body["file_data"], as_str(body.get("filename")))
    if kind == "file":
        raise unsupported(f"{field}.file", "a stored file", "Send it in `file_data`.")
    raise unsupported(f"{field}.type", f"a part of type {quoted(kind)}")
