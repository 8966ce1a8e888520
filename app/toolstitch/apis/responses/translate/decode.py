"""A Responses request as a conversation. It is built from known fields; the rest is refused or reported."""

import re
from typing import Any

from toolstitch.apis.responses.request import COMPACTION, input_items, wants_no_output
from toolstitch.apis.responses.translate.toolset import Toolset
from toolstitch.base.errors import bad_request, quoted, unsupported
from toolstitch.base.jsonio import Json, as_dict, as_str, as_text, is_blank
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
    media_in,
    required_text,
    terms_in,
    text_of,
)
from toolstitch.model.facts import PREWARM_TOKENS
from toolstitch.model.state import unpack

_TEXT_KEYS = {"input_text": "text", "output_text": "text", "text": "text", "refusal": "refusal"}
_match_audio_url = re.compile(r"data:audio/(?P<subtype>[\w.+-]+)(?:;[^;,]*)*;base64,", re.IGNORECASE).match
# Where a format's name is not its media subtype.
_AUDIO_FORMATS = {"mpeg": "mp3", "wave": "wav", "vnd.wave": "wav", "mp4": "m4a"}


def content_of(content: Any, field: str) -> list[Content]:
    if not isinstance(content, list):
        return [Text(as_text(content))]
    return [_part(part, f"{field}[{at}]") for at, part in enumerate(content)]


def _part(given: Any, field: str) -> Content:
    if isinstance(given, str):
        return Text(given)
    part = as_dict(given)
    kind = as_str(part.get("type"))
    if kind in _TEXT_KEYS:
        return Text(as_text(part.get(_TEXT_KEYS[kind])))
    if kind == "input_image" and as_str(part.get("image_url")):
        return Image(part["image_url"], as_str(part.get("detail")))
    if kind == "input_file" and as_str(part.get("file_data")):
        return File(part["file_data"], as_str(part.get("filename")))
    if kind == "input_file" and as_str(part.get("file_url")):
        return File(part["file_url"], as_str(part.get("filename")), f"{field}.file_url")
    if kind == "input_audio":
        return _audio(as_dict(part.get(kind)) or part, field)
    for key in ("file_id", "file_url"):
        if part.get(key):
            raise unsupported(f"{field}.{key}", "a file by reference", "Send its data inline.")
    raise unsupported(field, f"a part of type {quoted(kind)}")


def _audio(audio: Json, field: str) -> Audio:
    if as_str(audio.get("data")):
        return Audio(audio["data"], as_str(audio.get("format")))
    url = as_str(audio.get("audio_url"))
    if not url:
        raise bad_request(f"`{field}` holds no audio. Give it `audio_url`, or `data` and `format`.", field)
    head = _match_audio_url(url)
    if head is None:
        advice = "Send it as `data:audio/<format>;base64,...`."
        raise unsupported(f"{field}.audio_url", "audio that is not inline", advice)
    subtype = head["subtype"].lower().removeprefix("x-")
    return Audio(url[head.end() :], _AUDIO_FORMATS.get(subtype, subtype))


_SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "seed", "stop", "user")
_REFUSED = {
    "conversation": "Use `previous_response_id`, or send the history in `input`.",
    "prompt": "Send the prompt's text in `instructions`.",
    "background": "Stream the response instead.",
    "context_management": "Shorten the history on the client.",
    "top_logprobs": "Use /chat/completions for log probabilities.",
    "access_programs": "",
    "storage_routing": "",
}
_HONOURED = (
    "model", "input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "max_output_tokens", "text",
    "reasoning", "stream", "store", "metadata", "previous_response_id", "include",
)  # fmt: skip
_LOGPROBS = "message.output_text.logprobs"
# What another service ran for itself. The text that it led to is in the history all the same.
_HOSTED_ITEMS = (
    "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call", "mcp_call",
    "mcp_list_tools", "tool_search_call", "tool_search_output",
)  # fmt: skip


def decode(request: Json, recalled: int = 0) -> Conversation:
    """The first `recalled` items of the input came from the store. An error names a place in the client's own."""
    _refuse_what_cannot_be_honoured(request)
    items = input_items(request)
    toolset = Toolset({**request, "input": items})
    flat = toolset.flattened()
    conversation = _settings_of(request, flat)
    conversation.aliases = toolset.aliases
    conversation.dropped += toolset.dropped
    history = History(conversation)
    if request.get("instructions"):
        conversation.system.append(text_of(content_of(request["instructions"], "instructions")))
    places = (at - recalled for at, item in enumerate(items) if item.get("type") != "additional_tools")
    for at, item in zip(places, flat["input"], strict=True):
        if item.get("type") == "configuration_update":
            _update_settings(conversation, item, f"input[{at}]")
        elif not _add_item(history, item, f"input[{at}]"):
            conversation.dropped.append(f"input.{item['type']}")
    if not (conversation.entries or conversation.system):
        raise bad_request("`input` holds no message.", "input")
    conversation.dropped += _unused(request)
    return conversation


def _update_settings(conversation: Conversation, update: Json, field: str) -> None:
    if update.get("tools"):
        raise unsupported(f"{field}.tools", "a change of tools", "List them in the request's `tools`.")
    if effort := as_str(as_dict(update.get("reasoning")).get("effort")):
        conversation.effort = effort
    if form := as_dict(as_dict(update.get("text")).get("format")):
        conversation.output_format = _output_format(form)


def _add_item(history: History, item: Json, field: str) -> bool:
    """Returns False for an item that is left out."""
    kind = item.get("type") or "message"
    if kind == "message":
        _add_message(history, item, field)
    elif kind == "function_call":
        call_id, name = required_text(item, "call_id", field), required_text(item, "name", field)
        history.add_call(PastCall(call_id, name, as_text(item.get("arguments")) or "{}"))
    elif kind == "function_call_output":
        history.add_result(as_str(item.get("call_id")), content_of(item.get("output"), f"{field}.output"))
    elif kind == "reasoning" and (carried := unpack(item.get("encrypted_content"))):
        state, call_fields = carried
        history.add_reasoning(Reasoning("", state), call_fields)
    elif kind == "reasoning" or kind in _HOSTED_ITEMS:
        return False
    elif kind == COMPACTION:
        # Ours have been expanded. Leaving this one out would lose the conversation without a word.
        raise unsupported(f"{field}.type", "another service's compaction", "Start a new conversation.")
    else:
        raise unsupported(f"{field}.type", f"an item of type {quoted(kind)}")
    return True


def _add_message(history: History, item: Json, field: str) -> None:
    role = item.get("role")
    content = content_of(item.get("content"), f"{field}.content")
    if role == "user":
        history.add_user(content)
    elif role in ("system", "developer"):
        history.add_system(content)
    elif role != "assistant":
        raise bad_request(f"`{field}.role` must be user, assistant, system or developer.", f"{field}.role")
    elif media_in(content):
        raise unsupported(f"{field}.content", "an assistant message with an image or file")
    else:
        history.add_text(text_of(content, ""))


def _refuse_what_cannot_be_honoured(request: Json) -> None:
    for key, advice in _REFUSED.items():
        if request.get(key):
            raise unsupported(key, "this field", advice)
    for key, kind in (("tools", list), ("include", list), ("text", dict), ("reasoning", dict)):
        if request.get(key) is not None and not isinstance(request[key], kind):
            raise bad_request(f"`{key}` must be {'a list' if kind is list else 'an object'}.", key)
    if as_dict(request.get("reasoning")).get("mode") not in (None, "standard"):
        raise unsupported("reasoning.mode", "any mode but `standard`")
    if _LOGPROBS in (request.get("include") or ()):
        raise unsupported("include", _LOGPROBS, _REFUSED["top_logprobs"])


def _settings_of(request: Json, flat: Json) -> Conversation:
    return Conversation(
        model=as_str(request.get("model")),
        tools=[_tool(tool) for tool in flat.get("tools") or ()],
        tool_choice=_tool_choice(flat.get("tool_choice")),
        parallel_calls=request.get("parallel_tool_calls"),
        stream=bool(request.get("stream")),
        max_tokens=PREWARM_TOKENS if wants_no_output(request) else request.get("max_output_tokens"),
        effort=as_str(as_dict(request.get("reasoning")).get("effort")),
        output_format=_output_format(as_dict(as_dict(request.get("text")).get("format"))),
        terms=terms_in(request),
        field_names={"effort": "reasoning.effort"},
        sampling={key: request[key] for key in _SAMPLING if request.get(key) is not None},
    )


def _tool(tool: Json) -> Tool:
    return Tool(
        tool["name"], as_str(tool.get("description")), as_dict(tool.get("parameters")), bool(tool.get("strict"))
    )


def _tool_choice(choice: Any) -> ToolChoice | None:
    if isinstance(choice, dict):
        return ToolChoice("required", choice["name"])
    return None if choice is None else ToolChoice(as_text(choice))


def _output_format(form: Json) -> Json:
    kind = form.get("type")
    if kind in (None, "text"):
        return {}
    if kind == "json_object":
        return {"type": kind}
    if kind != "json_schema":
        raise unsupported("text.format", f"the type {quoted(kind)}")
    return {key: form[key] for key in ("type", "name", "description", "schema", "strict") if form.get(key) is not None}


def _unused(request: Json) -> list[str]:
    known = (*_SAMPLING, *_HONOURED, *_REFUSED, *TERMS)
    names = [key for key, value in request.items() if key not in known and not is_blank(value)]
    for section, used in (("text", "format"), ("reasoning", "effort")):
        names += [f"{section}.{key}" for key, value in as_dict(request.get(section)).items() if key != used and value]
    names += [f"include.{value}" for value in request.get("include") or () if value != "reasoning.encrypted_content"]
    return names
