"""Rewrite a Responses request so that it has function tools only. `aliases` undoes this in the reply."""

import re
from typing import Any

from toolstitch.apis.responses.forms import CUSTOM_CALL, FUNCTION_CALL, TOOL_SEARCH_CALL
from toolstitch.apis.responses.request import declared_tools
from toolstitch.base.errors import bad_request, quoted
from toolstitch.base.jsonio import Json, as_dict, as_str, as_text, dicts, without
from toolstitch.model.api import FunctionTools
from toolstitch.model.call import CUSTOM, FUNCTION, TOOL_SEARCH, ToolAlias
from toolstitch.model.tools import LONGEST_NAME, hashed_name

# How OpenAI's ciphertext begins.
_CIPHERTEXT = "gAAAA"


def _as_user_message(item: Json) -> Json:
    """What one of Codex's agents says to another, as an ordinary message. The text itself names the sender."""
    content = item.get("content")
    if isinstance(content, list):
        content = [_readable(part) for part in content]
    return {"type": "message", "role": "user", "content": content}


def _readable(part: Any) -> Any:
    """Codex labels a call's plain text as encrypted, unless the call came with `encrypted_function_args`."""
    text = as_str(as_dict(part).get("encrypted_content"))
    if not text or text.startswith(_CIPHERTEXT):
        return part
    return {"type": "input_text", "text": text}


_SEARCH = ToolAlias(TOOL_SEARCH, "tool_search")
_INPUT_SCHEMA = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as plain text."}},
    "required": ["input"],
    "additionalProperties": False,
}
_SCHEMA_DATA = ("default", "const", "enum", "examples")


def with_function_tools(request: Json, keeps_hosted: bool) -> FunctionTools:
    """Rewrite a request for a native route that takes only functions."""
    toolset = Toolset(request, keeps_hosted=keeps_hosted)
    flat = toolset.flattened()
    if flat is request:
        return FunctionTools(request, {}, {}, toolset.dropped)
    echo: Json = {key: request[key] for key in ("tools", "tool_choice") if key in request}
    return FunctionTools(flat, toolset.aliases, echo, toolset.dropped)


class Toolset:
    """A request's tools of every kind, each as a function with a name of its own."""

    def __init__(self, request: Json, *, keeps_hosted: bool = False) -> None:
        # What each function stands for, by the name that the upstream knows.
        self.aliases: dict[str, ToolAlias] = {}
        self.dropped: list[str] = []
        self._functions: dict[str, Json] = {}
        self._hosted: list[Json] | None = [] if keeps_hosted else None
        self._request = request
        tools = list(declared_tools(request))
        self._plain_names = {as_str(tool.get("name")) for tool in tools if tool.get("type") in ("function", "custom")}
        self._namespaces = {as_str(tool.get("name")) for tool in tools if tool.get("type") == "namespace"}
        for tool in tools:
            if tool.get("type") == "namespace":
                for member in dicts(tool.get("tools")):
                    self._add(member, as_str(tool.get("name")), as_str(tool.get("description")))
            else:
                self._add(tool)

    def flattened(self) -> Json:
        """The request with function tools only; the same object if it had no others."""
        request = self._request
        flat = without(request, "tools", "tool_choice")
        tools, choice = self._choice(request.get("tool_choice"))
        if tools or request.get("tools") == []:
            flat["tools"] = tools
        if choice is not None and (tools or not self.dropped):
            flat["tool_choice"] = choice
        if isinstance(request.get("input"), list):
            items = (item for item in request["input"] if as_dict(item).get("type") != "additional_tools")
            flat["input"] = [self._item(item) if isinstance(item, dict) else item for item in items]
        return request if flat == request else flat

    def _add(self, tool: Json, namespace: str = "", about: str = "") -> None:
        kind, name = tool.get("type"), as_str(tool.get("name"))
        if kind in ("function", "custom") and not name:
            raise bad_request(f"A {kind} tool has no `name`.", "tools")
        function = without(tool, "defer_loading", "encrypted")
        if kind == "function":
            alias = ToolAlias(FUNCTION, name, namespace, asks_for_encryption=_without_encrypted(tool) != tool)
        elif kind == "custom":
            alias = ToolAlias(CUSTOM, name, namespace)
            function = {"description": _with_grammar(tool), "parameters": _INPUT_SCHEMA}
        elif kind == "tool_search" and tool.get("execution") == "client":
            alias, function = _SEARCH, {key: tool[key] for key in ("description", "parameters") if key in tool}
        elif self._hosted is not None:
            self._hosted.append(tool)
            return
        else:
            self.dropped.append(f"tools.{as_text(kind)[:40]}")
            return
        if about:
            function["description"] = f"{about}\n\n{as_str(function.get('description'))}".strip()
        if "parameters" in function:
            function["parameters"] = _without_encrypted(function["parameters"])
        flat_name = self._flat_name(alias)
        self.aliases[flat_name] = alias
        self._functions[flat_name] = {**function, "type": "function", "name": flat_name}

    def _flat_name(self, alias: ToolAlias) -> str:
        """The same tool gets the same name in every request, so that the history and prompt caches hold."""
        if not alias.namespace and alias != _SEARCH:
            return alias.name
        joined = f"{alias.namespace}__{alias.name}" if alias.namespace else alias.name
        safe = re.sub(r"[^A-Za-z0-9_-]", "_", joined)
        holder = self.aliases.get(joined, alias)
        is_taken = joined in self._plain_names or (holder.namespace, holder.name) != (alias.namespace, alias.name)
        if safe == joined and len(joined) <= LONGEST_NAME and not is_taken:
            return joined
        return hashed_name((alias.namespace, alias.name), joined)

    def _name_of(self, reference: Json) -> str:
        if reference.get("type") in ("tool_search", TOOL_SEARCH_CALL):
            return self._flat_name(_SEARCH)
        name, namespace = as_str(reference.get("name")), as_str(reference.get("namespace"))
        if namespace == name and name in self._plain_names and namespace not in self._namespaces:
            return name
        return self._flat_name(ToolAlias(FUNCTION, name, namespace))

    def _choice(self, choice: Any) -> tuple[list[Json], Any]:
        tools = list(self._functions.values())
        hosted = self._hosted or []
        if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
            listed = dicts(choice.get("tools"))
            names = {self._name_of(tool) for tool in listed if tool.get("type") != "mcp"}
            namespaces = {as_str(tool.get("name")) for tool in listed if tool.get("type") == "namespace"}
            tools = [t for t in tools if t["name"] in names or self.aliases[t["name"]].namespace in namespaces]
            hosted = [allowed for tool in hosted if (allowed := _as_allowed(tool, listed))]
            choice = choice.get("mode") or "auto"
            if not isinstance(choice, str):
                raise bad_request("`tool_choice.mode` must be `auto` or `required`.", "tool_choice")
        elif isinstance(choice, dict) and not any(choice.get("type") == tool.get("type") for tool in hosted):
            name = self._name_of(choice)
            if choice.get("type") not in ("function", "custom", "tool_search") or name not in self._functions:
                forced = quoted(choice.get("name") or choice.get("type"))
                raise bad_request(f"`tool_choice` forces {forced}, which this upstream cannot run.", "tool_choice")
            choice = {"type": "function", "name": name}
        tools += hosted
        if choice == "required" and not tools:
            raise bad_request(
                "`tool_choice` requires a call, but this upstream can run none of the tools.", "tool_choice"
            )
        return tools, choice

    def _item(self, item: Json) -> Json:
        kind, call_id = item.get("type"), item.get("call_id")
        is_client_search = item.get("execution") != "server"
        if kind == "agent_message":
            return _as_user_message(item)
        if kind == FUNCTION_CALL and (item.get("namespace") or "encrypted_function_args" in item):
            plain = without(item, "namespace", "encrypted_function_args")
            return {**plain, "name": self._name_of(item)}
        if kind == CUSTOM_CALL or (kind == TOOL_SEARCH_CALL and is_client_search):
            arguments = {"input": as_text(item.get("input"))} if kind == CUSTOM_CALL else item.get("arguments") or {}
            return {
                "type": FUNCTION_CALL,
                "call_id": call_id,
                "name": self._name_of(item),
                "arguments": as_text(arguments),
            }
        if kind == "custom_tool_call_output":
            return {"type": "function_call_output", "call_id": call_id, "output": item.get("output")}
        if kind == "tool_search_output" and is_client_search:
            found = list(Toolset({"tools": item.get("tools")}).aliases.values())
            names = ", ".join(map(self._flat_name, found))
            output = f"These tools are now available: {names}" if names else "No tool was found."
            return {"type": "function_call_output", "call_id": call_id, "output": output}
        return item


def _as_allowed(hosted: Json, listed: list[Json]) -> Json | None:
    """What `allowed_tools` leaves of a hosted tool. An entry for an MCP server may name just one of its tools."""
    entries = [entry for entry in listed if entry.get("type") == hosted.get("type")]
    entries = [entry for entry in entries if entry.get("server_label") in (None, hosted.get("server_label"))]
    if not entries:
        return None
    names = [as_str(entry.get("name")) for entry in entries]
    if hosted.get("type") != "mcp" or not all(names):
        return hosted
    own_filter = hosted.get("allowed_tools")
    own_names = as_dict(own_filter).get("tool_names", own_filter)
    if isinstance(own_names, list):
        names = [name for name in names if name in own_names]
    if not names:
        return None
    if isinstance(own_filter, dict):
        return {**hosted, "allowed_tools": {**own_filter, "tool_names": names}}
    return {**hosted, "allowed_tools": names}


def _with_grammar(tool: Json) -> str:
    form = as_dict(tool.get("format"))
    parts = [as_str(tool.get("description")), "Put the tool's whole input in the string `input`."]
    if form.get("definition"):
        parts.append(f"That string must follow this {as_str(form.get('syntax'))} grammar:\n{form['definition']}")
    return "\n\n".join(filter(None, parts))


def _without_encrypted(schema: Any) -> Any:
    """Drop the keyword `encrypted`, which providers reject. A property of that name is an object, and stays."""
    if isinstance(schema, list):
        return [_without_encrypted(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = ((key, value) for key, value in schema.items() if not (key == "encrypted" and isinstance(value, bool)))
    return {key: value if key in _SCHEMA_DATA else _without_encrypted(value) for key, value in kept}
