"""A conversation as a Messages request."""

import base64
from collections import Counter
from typing import Any
from urllib.parse import unquote_to_bytes

from toolstitch.apis.messages.marks import in_form
from toolstitch.apis.messages.request import ADAPTIVE_EFFORTS, BUDGETS, NAME, SMALLEST_BUDGET
from toolstitch.base.errors import bad_request, quoted, unsupported
from toolstitch.base.jsonio import Json, as_count, as_dict, as_list, as_str, as_text, object_in, without
from toolstitch.model.call import FUNCTION
from toolstitch.model.conversation import (
    GUARDS,
    AssistantTurn,
    Audio,
    Content,
    Conversation,
    Entry,
    File,
    Image,
    PastCall,
    Reasoning,
    Text,
    Tool,
    UserTurn,
    media_in,
)
from toolstitch.model.state import fields_for

# The API demands a limit. This one is for the answer, where neither the client nor the quirk `max_tokens` gives one.
_DEFAULT_TOKENS = 8192
_CHOICE_TYPES = {"auto": "auto", "required": "any", "none": "none"}
_CALL_KEYS = ("type", "id", "name", "input")
_GO_ON = "Please go on."
_JSON_ONLY = "Answer with one JSON object, and nothing else."
# `auto` takes priority capacity where the account has it. No tier is cheaper than the standard one.
_TIERS = {"auto": "auto", "default": "standard_only", "priority": "auto", "fast": "auto", "scale": "auto"}
_PDF = "application/pdf"
# `%PDF-` in base64.
_PDF_START = "JVBERi"


def encode(conversation: Conversation) -> Json:
    request: Json = {"model": conversation.model} if conversation.model else {}
    request.update(_limits(conversation))
    request.update(_sampling(conversation, is_fixed="thinking" in request or conversation.thinks_adaptively))
    request.update(_terms(conversation))
    system = list(conversation.system)
    schema = conversation.output_format.get("schema")
    if closed := _enforceable(schema):
        form = {"type": "json_schema", "schema": closed}
        request["output_config"] = {**request.get("output_config", {}), "format": form}
    elif schema:
        system.append(f"{_JSON_ONLY} It must fit this schema: {as_text(schema)}")
        conversation.dropped.append("json_schema.strict")
    elif conversation.output_format:
        system.append(_JSON_ONLY)
    if any(system):
        request["system"] = "\n\n".join(system)
    request["messages"] = _messages(conversation)
    if conversation.tools:
        request.update(_tool_settings(conversation))
    if conversation.stream:
        request["stream"] = True
    return request


def _terms(conversation: Conversation) -> Json:
    fields: Json = {}
    for key, value in conversation.terms.items():
        if key in GUARDS:
            raise unsupported(key, "this safety setting")
        if key == "service_tier":
            if as_text(value) not in _TIERS:
                raise unsupported(key, f"the tier {quoted(value)}", "Leave it out to pay the standard price.")
            fields[key] = _TIERS[value]
        elif key == "safety_identifier":
            fields["metadata"] = {"user_id": value}
        else:
            conversation.dropped.append(key)
    if conversation.verbosity:
        conversation.dropped.append("verbosity")
    return fields


def _messages(conversation: Conversation) -> list[Json]:
    if not conversation.keeps_call_ids:
        _put_ids_in_form(conversation.entries)
    messages = encode_entries(conversation.entries)
    if not messages or messages[0]["role"] != "user":
        messages.insert(0, _message("user", []))
    # Here alone a last message of the assistant's is continued, and newer models refuse that.
    if messages[-1]["role"] != "user" and "prefill" not in conversation.carry:
        messages.append(_message("user", _blocks([Text(_GO_ON)])))
    return messages


def _put_ids_in_form(entries: list[Entry]) -> None:
    """The API also refuses an id that the history has twice."""
    uses: Counter[str] = Counter()
    for call in (call for entry in entries if isinstance(entry, AssistantTurn) for call in entry.calls):
        call_id = in_form(call.id)
        uses[call_id] += 1
        call.id = call_id if uses[call_id] == 1 else f"{call_id}-again-{uses[call_id]}"


def encode_entries(entries: list[Entry]) -> list[Json]:
    """Neighbours of one role are joined, since some servers demand that roles alternate."""
    turns: list[tuple[str, list[Json]]] = []
    for entry in entries:
        for role, blocks in _turns_of(entry):
            if turns and turns[-1][0] == role:
                turns[-1][1].extend(blocks)
            elif blocks or role == "user":
                turns.append((role, blocks))
    return [_message(role, blocks) for role, blocks in turns]


def _message(role: str, blocks: list[Json]) -> Json:
    # The API refuses an empty message.
    return {"role": role, "content": blocks or [{"type": "text", "text": "(empty)"}]}


def _turns_of(entry: Entry) -> list[tuple[str, list[Json]]]:
    if isinstance(entry, UserTurn):
        return [("user", _blocks(entry.content))]
    said = [block for part in entry.parts for block in _assistant_blocks(part)]
    if not entry.calls:
        return [("assistant", said)]
    return [("assistant", said), ("user", [_result(call) for call in entry.calls])]


def _assistant_blocks(part: Text | Reasoning | PastCall) -> list[Json]:
    if isinstance(part, Text):
        return _blocks([part])
    own_fields = fields_for(NAME, part.state)
    if isinstance(part, Reasoning):
        # Thinking that this API has not signed would be refused.
        return [own_fields] if own_fields else []
    extras = without(own_fields, *_CALL_KEYS)
    return [{"type": "tool_use", "id": part.id, "name": part.name, "input": _input_of(part), **extras}]


def _input_of(call: PastCall) -> Json:
    if call.kind != FUNCTION:
        return {"input": call.arguments}
    arguments = object_in(call.arguments.strip() or "{}")
    return {"raw_arguments": call.arguments} if arguments is None else arguments


def _result(call: PastCall) -> Json:
    content = _blocks(call.result) if media_in(call.result) else call.result_text
    return {"type": "tool_result", "tool_use_id": call.id, "content": content}


def _blocks(content: list[Content]) -> list[Json]:
    """The API refuses a text block that is blank."""
    return [_block(part) for part in content if not isinstance(part, Text) or part.text.strip()]


def _block(part: Content) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Audio):
        raise unsupported("input_audio", "audio")
    if isinstance(part, Image):
        return {"type": "image", "source": _source(part.url)}
    return {"type": "document", "source": _document_source(part)}


def _document_source(file: File) -> Json:
    """The API takes a PDF in base64, and any other document only as text."""
    if file.url_field or file.data.startswith(("http://", "https://")):
        return {"type": "url", "url": file.data}
    head, data = ";base64", file.data
    if data.startswith("data:"):
        head, _, data = data.partition(",")
    if _PDF in head or data.startswith(_PDF_START):
        return {"type": "base64", "media_type": _PDF, "data": data}
    try:
        text = (base64.b64decode(data) if head.endswith(";base64") else unquote_to_bytes(data)).decode()
    except ValueError:
        message = f"The file {quoted(file.name)} is neither a PDF nor UTF-8 text, and this upstream takes no other."
        raise bad_request(message, "file_data") from None
    return {"type": "text", "media_type": "text/plain", "data": text}


def _source(url: str) -> Json:
    if not url.startswith("data:"):
        return {"type": "url", "url": url}
    head, _, data = url.partition(",")
    return {"type": "base64", "media_type": head.removeprefix("data:").partition(";")[0], "data": data}


def _limits(conversation: Conversation) -> Json:
    """Thinking counts toward `max_tokens`, and gets at most half of a limit that was set."""
    budget = BUDGETS.get(conversation.effort, 0) if _may_think(conversation) else 0
    limit = as_count(conversation.max_tokens) or conversation.token_cap
    if limit:
        budget = min(budget, limit // 2)
    limits: Json = {"max_tokens": limit or _DEFAULT_TOKENS + budget}
    if conversation.thinks_adaptively and conversation.effort in ADAPTIVE_EFFORTS:
        limits["output_config"] = {"effort": ADAPTIVE_EFFORTS[conversation.effort]}
        if not _forces_a_call(conversation):
            limits["thinking"] = {"type": "adaptive"}
    elif budget >= SMALLEST_BUDGET:
        limits["thinking"] = {"type": "enabled", "budget_tokens": budget}
    elif conversation.effort not in ("", "none"):
        conversation.dropped.append(conversation.field_name("effort"))
    return limits


def _forces_a_call(conversation: Conversation) -> bool:
    return conversation.tool_choice is not None and conversation.tool_choice.mode == "required"


def _may_think(conversation: Conversation) -> bool:
    """The API refuses thinking with a forced call, and in a tool loop that did not begin with signed thinking."""
    if _forces_a_call(conversation):
        return False
    first_of_the_loop = None
    for entry in reversed(conversation.entries):
        if not isinstance(entry, AssistantTurn):
            break
        first_of_the_loop = entry
    if first_of_the_loop is None:
        return True
    return any(_assistant_blocks(part) for part in first_of_the_loop.parts if isinstance(part, Reasoning))


def _sampling(conversation: Conversation, is_fixed: bool) -> Json:
    """`is_fixed` says that the model would refuse any sampling but its own."""
    fields: Json = {}
    for key, value in conversation.sampling.items():
        if key == "stop":
            fields["stop_sequences"] = value if isinstance(value, list) else [value]
        elif key == "user":
            fields["metadata"] = {"user_id": value}
        elif key == "top_p" and "temperature" in conversation.sampling:
            # From Claude 4.1 on, the two together are refused.
            conversation.dropped.append(key)
        elif key in ("temperature", "top_p", "top_k") and not is_fixed:
            # The other APIs' temperature goes up to 2.
            is_too_hot = key == "temperature" and isinstance(value, int | float) and value > 1
            fields[key] = 1 if is_too_hot else value
        else:
            conversation.dropped.append(key)
    return fields


def _tool_settings(conversation: Conversation) -> Json:
    settings: Json = {"tools": [_tool(tool, conversation.dropped) for tool in conversation.tools]}
    choice: Json = {}
    if asked := conversation.tool_choice:
        choice = {"type": "tool", "name": asked.name} if asked.name else {"type": _CHOICE_TYPES.get(asked.mode, "auto")}
    if conversation.parallel_calls is False and choice.get("type") != "none":
        choice = {"type": "auto", **choice, "disable_parallel_tool_use": True}
    if choice:
        settings["tool_choice"] = choice
    return settings


def _tool(tool: Tool, dropped: list[str]) -> Json:
    if tool.kind != FUNCTION:
        raise unsupported("tools", f"a {tool.kind} tool", "Declare it as a function.")
    fields: Json = {"name": tool.name, "input_schema": {"type": "object", **(tool.parameters or {"properties": {}})}}
    if tool.description:
        fields["description"] = tool.description
    if tool.strict and _enforceable(fields["input_schema"]) == fields["input_schema"]:
        fields["strict"] = True
    elif tool.strict:
        # The API would refuse the schema. Calls are checked against it all the same.
        dropped.append("tools.strict")
    return fields


# The subset of JSON Schema that Messages can enforce, as `transform_schema` in Anthropic's SDK has it.

_KEPT = ("type", "title", "description", "required", "enum", "const", "$ref")
_BY_NAME = ("properties", "$defs", "definitions")
_BRANCHES = {"anyOf": "anyOf", "oneOf": "anyOf", "allOf": "allOf"}
_UNSAID = ("$schema", "$id", "additionalProperties")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


def _enforceable(schema: Any) -> Json | None:
    """The schema with its objects closed, and other limits in words. None if that would forbid what it asks for."""
    try:
        return _closed(schema)
    except (ValueError, RecursionError):
        return None


def _closed(schema: Any) -> Json:
    if not any(key in as_dict(schema) for key in ("type", "enum", "const", "$ref", *_BRANCHES)):
        raise ValueError("any value is allowed")
    closed: Json = {}
    in_words: Json = {}
    for key, value in schema.items():
        if key in _KEPT or (key == "format" and value in _FORMATS) or (key == "minItems" and value in (0, 1)):
            closed[key] = value
        elif key in _BY_NAME:
            closed[key] = {name: _closed(inner) for name, inner in as_dict(value).items()}
        elif key in _BRANCHES:
            closed[_BRANCHES[key]] = [_closed(branch) for branch in as_list(value)]
        elif key == "items":
            closed[key] = _closed(value)
        elif key not in _UNSAID:
            in_words[key] = value
    if "object" in (as_list(schema.get("type")) or [schema.get("type")]):
        others = schema.get("additionalProperties")
        if others or schema.get("patternProperties") or (others is not False and not schema.get("properties")):
            raise ValueError("the object's keys are free")
        closed["additionalProperties"] = False
    if in_words:
        closed["description"] = f"{as_str(schema.get('description'))}\n\n{as_text(in_words)}".lstrip()
    return closed
