"""A conversation as a Chat Completions request."""

from toolstitch.apis.chat.blocks import REASONING_FIELDS, STATE_FIELDS
from toolstitch.apis.chat.entries import TEXT_KEYS
from toolstitch.apis.chat.request import NAME
from toolstitch.base.errors import unsupported
from toolstitch.base.jsonio import Json, as_dict, as_str, without
from toolstitch.model.conversation import (
    AssistantTurn,
    Content,
    Conversation,
    Entry,
    File,
    Image,
    PastCall,
    Reasoning,
    Text,
    Tool,
    media_in,
    text_of,
)
from toolstitch.model.state import fields_for


def encode(conversation: Conversation) -> Json:
    request: Json = {"model": conversation.model} if conversation.model else {}
    request.update(conversation.accepted_sampling())
    request.update(_terms(conversation))
    request["messages"] = encode_entries(conversation.entries)
    if conversation.system:
        request["messages"].insert(0, {"role": "system", "content": "\n\n".join(conversation.system)})
    if conversation.tools:
        request.update(_tool_settings(conversation))
    if conversation.stream:
        request.update(stream=True, stream_options={"include_usage": True})
    if conversation.max_tokens is not None:
        request["max_tokens"] = conversation.max_tokens
    if conversation.effort:
        request["reasoning_effort"] = conversation.effort
    if conversation.output_format:
        request["response_format"] = _response_format(conversation.output_format)
    return request


def _terms(conversation: Conversation) -> Json:
    terms = conversation.accepted_terms()
    # Codex always sends one, and many servers refuse a field that they do not know.
    if "prompt_cache_key" in terms and "prompt_cache_key" not in conversation.carry:
        del terms["prompt_cache_key"]
        conversation.dropped.append("prompt_cache_key")
    return terms


def encode_entries(entries: list[Entry]) -> list[Json]:
    messages: list[Json] = []
    for entry in entries:
        if isinstance(entry, AssistantTurn):
            messages += _assistant_messages(entry)
        else:
            messages.append({"role": "user", "content": _content(entry.content)})
    return messages


def _assistant_messages(turn: AssistantTurn) -> list[Json]:
    texts = [part.text for part in turn.parts if isinstance(part, Text) and part.text]
    message: Json = {"role": "assistant", "content": "\n\n".join(texts)}
    for part in turn.parts:
        if isinstance(part, Reasoning):
            _add_reasoning(message, part)
    if not turn.calls:
        return [message] if texts else []
    message["content"] = message["content"] or None
    message["tool_calls"] = [_call(call) for call in turn.calls]
    return [message, *_results(turn.calls)]


def _add_reasoning(message: Json, reasoning: Reasoning) -> None:
    fields = {"reasoning_content": reasoning.text} if reasoning.text else {}
    if reasoning.state and reasoning.state.source == NAME:
        fields = reasoning.state.fields
    for key in REASONING_FIELDS:
        if key in fields:
            message[key] = message.get(key, "") + as_str(fields[key])
    message.update({key: fields[key] for key in STATE_FIELDS if key in fields})


def _call(call: PastCall) -> Json:
    extras = fields_for(NAME, call.state)
    entry = {"id": call.id, "type": call.kind, **without(extras, "id")}
    if call.kind in TEXT_KEYS:
        entry[call.kind] = {**as_dict(extras.get(call.kind)), "name": call.name, TEXT_KEYS[call.kind]: call.arguments}
    return entry


def _results(calls: list[PastCall]) -> list[Json]:
    """A tool message takes only text, and nothing may come between two of them, so images follow the last."""
    messages: list[Json] = []
    attached: list[Content] = []
    for call in calls:
        text = call.result_text
        if media := media_in(call.result):
            attached += [Text(f"Attached to the result of call {call.id}:"), *media]
            text = text or "The result is attached to the next user message."
        messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
    if attached:
        messages.append({"role": "user", "content": _content(attached)})
    return messages


def _content(content: list[Content]) -> str | list[Json]:
    """A plain string when all is text, since some servers take nothing else."""
    if not media_in(content):
        return text_of(content)
    return [_part(part) for part in content]


def _part(part: Content) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Image):
        detail = "high" if part.detail == "original" else part.detail
        return {"type": "image_url", "image_url": _filled(url=part.url, detail=detail)}
    if isinstance(part, File):
        if part.url_field:
            raise unsupported(part.url_field, "a file by reference", "Send its data inline.")
        return {"type": "file", "file": _filled(filename=part.name, file_data=part.data)}
    return {"type": "input_audio", "input_audio": {"data": part.data, "format": part.format}}


def _tool_settings(conversation: Conversation) -> Json:
    settings: Json = {"tools": [_tool(tool) for tool in conversation.tools]}
    if choice := conversation.tool_choice:
        named = {"type": "function", "function": {"name": choice.name}}
        settings["tool_choice"] = named if choice.name else choice.mode
    if conversation.parallel_calls is not None:
        settings["parallel_tool_calls"] = conversation.parallel_calls
    return settings


def _tool(tool: Tool) -> Json:
    parameters = tool.parameters or {"type": "object", "properties": {}}
    function = _filled(name=tool.name, description=tool.description, parameters=parameters, strict=tool.strict)
    return {"type": "function", "function": function}


def _response_format(form: Json) -> Json:
    if form["type"] != "json_schema":
        return form
    return {"type": "json_schema", "json_schema": without(form, "type")}


def _filled(**fields: object) -> Json:
    return {key: value for key, value in fields.items() if value}
