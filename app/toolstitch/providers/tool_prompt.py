"""Tools for a model that has no support for them: a Chat request that says it all in text.

The markup reader takes the calls out of the reply. The form is the one that most open models have met in training.
"""

from typing import Any

from toolstitch.base.errors import bad_request
from toolstitch.base.jsonio import Json, as_dict, as_str, as_text, dicts, loads, without

_TOOL_PARAMS = ("tools", "tool_choice", "parallel_tool_calls")
_RESULT_OPENER = "<tool_response>"
_MOST_STOPS = 4
_LABELS = {"name": "Tool", "description": "Purpose", "parameters": "JSON Schema of its arguments"}
_INSTRUCTIONS = """You can use these tools.

{tools}

To use a tool, write a block like this, with the tool's name and your arguments as JSON:
{example}

{how_many} Then stop: the results come in the next message. If you need no tool, answer in plain words."""


def with_tools_in_the_prompt(request: Json) -> Json:
    """The same object if the request has nothing to do with tools."""
    messages = dicts(request.get("messages"))
    has_past_calls = any(message.get("tool_calls") or message.get("role") == "tool" for message in messages)
    if not (has_past_calls or any(key in request for key in _TOOL_PARAMS)):
        return request
    rewritten = without(request, *_TOOL_PARAMS)
    messages = _history_as_text(messages)
    if request.get("tools"):
        messages = _with_instructions(messages, _instructions(request))
        messages = _with_reminder(messages, _reminder(request.get("tool_choice")))
        # Left to go on, a model makes up the results, and then further calls that rest on them.
        stops = request.get("stop") or []
        stops = stops if isinstance(stops, list) else [stops]
        rewritten["stop"] = [*stops, _RESULT_OPENER] if len(stops) < _MOST_STOPS else stops
    return {**rewritten, "messages": messages}


def _instructions(request: Json) -> str:
    described = []
    for tool in dicts(request["tools"]):
        function = as_dict(tool.get("function"))
        if not function.get("name"):
            raise bad_request("With the quirk `tools_by_prompt`, every tool must be a function with a name.", "tools")
        described.append(_described(function))
    how_many = "For several calls, write one such block for each."
    if request.get("parallel_tool_calls") is False:
        how_many = "Make one call at a time."
    example = _example(as_dict(as_dict(request["tools"][0]).get("function")))
    return _INSTRUCTIONS.format(tools="\n\n".join(described), example=example, how_many=how_many)


def _example(function: Json) -> str:
    """With a real tool's name and keys, since a small model copies a placeholder."""
    required = as_dict(function.get("parameters")).get("required")
    arguments = ", ".join(f'"{key}": ...' for key in required) if isinstance(required, list) else ""
    return f'<tool_call>{{"name": "{function.get("name")}", "arguments": {{{arguments}}}}}</tool_call>'


def _described(function: Json) -> str:
    """Not as one JSON object: that looks like a call, and a small model answers with a copy of it."""
    return "\n".join(f"{label}: {as_text(function[key])}" for key, label in _LABELS.items() if function.get(key))


def _reminder(choice: Any) -> str:
    if choice == "none":
        return "Use no tool for this reply."
    if choice == "required":
        return "Reply with a tool call."
    if name := as_str(as_dict(as_dict(choice).get("function")).get("name")):
        return f"Reply with a call to the tool {name}."
    allowed = as_dict(as_dict(choice).get("allowed_tools"))
    names = ", ".join(as_str(as_dict(tool.get("function")).get("name")) for tool in dicts(allowed.get("tools")))
    if not names:
        return ""
    must = "Reply with a tool call. " if allowed.get("mode") == "required" else ""
    return f"{must}Use only these tools for this reply: {names}."


def _history_as_text(messages: list[Json]) -> list[Json]:
    rewritten: list[Json] = []
    names: dict[str, str] = {}
    follows_a_result = False
    for message in messages:
        calls = dicts(message.get("tool_calls"))
        names.update({as_str(call.get("id")): as_str(as_dict(call.get("function")).get("name")) for call in calls})
        is_result = message.get("role") == "tool"
        if is_result:
            message = {"role": "user", "content": _result(message, names.get(as_str(message.get("tool_call_id")), ""))}
        elif "tool_calls" in message:
            content = _joined(message.get("content"), "\n".join(map(_call_as_text, calls)))
            message = {**without(message, "tool_calls"), "content": content}
        if follows_a_result and message.get("role") == "user":
            # Most templates refuse two user messages in a row.
            rewritten[-1] = {"role": "user", "content": _joined(rewritten[-1]["content"], message.get("content"))}
        else:
            rewritten.append(message)
        follows_a_result = is_result
    return rewritten


def _call_as_text(call: Json) -> str:
    function = as_dict(call.get("function"))
    arguments: Any = as_text(function.get("arguments")) or "{}"
    try:
        arguments = loads(arguments.encode(errors="surrogatepass"))
    except ValueError:
        arguments = {"raw_arguments": arguments}
    return f"<tool_call>{as_text({'name': function.get('name'), 'arguments': arguments})}</tool_call>"


def _result(message: Json, name: str) -> str | list[Json]:
    parts = _parts(message.get("content"))
    text = "\n".join(as_str(part.get("text")) for part in parts if part.get("type") == "text")
    # As JSON, and with no tag left in it, a result cannot close its own block.
    quoted = as_text({"name": name, "result": text}).replace("</tool_response", "<\\/tool_response")
    media = [part for part in parts if part.get("type") != "text"]
    return _joined(f"{_RESULT_OPENER}{quoted}</tool_response>", media)


def _with_instructions(messages: list[Json], instructions: str) -> list[Json]:
    if messages and messages[0].get("role") in ("system", "developer"):
        return [{**messages[0], "content": _joined(messages[0].get("content"), instructions, "\n\n")}, *messages[1:]]
    return [{"role": "system", "content": instructions}, *messages]


def _with_reminder(messages: list[Json], reminder: str) -> list[Json]:
    """It stands last, since `tool_choice` changes from turn to turn, and the prefix should not."""
    if not reminder:
        return messages
    if messages[-1].get("role") != "user":
        return [*messages, {"role": "user", "content": reminder}]
    return [*messages[:-1], {**messages[-1], "content": _joined(messages[-1].get("content"), reminder, "\n\n")}]


def _joined(first: Any, second: Any, separator: str = "\n") -> str | list[Json]:
    if (first and isinstance(first, list)) or (second and isinstance(second, list)):
        return _parts(first) + _parts(second)
    return separator.join(as_text(text) for text in (first, second) if text)


def _parts(content: Any) -> list[Json]:
    if isinstance(content, list):
        return dicts(content)
    return [{"type": "text", "text": as_text(content)}] if content else []
