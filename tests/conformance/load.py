"""Load the case files."""

from pathlib import Path

import yaml

from tests.conformance.cases import CROSSED_MODES, DEFINITIONS, MODES, TOOLS, Case
from tests.conformance.notation import reply_of

FOLDER = Path(__file__).parent / "cases"
PORTABLE_ITEMS = {"message", "function_call", "reasoning", "text", "tool_use", "thinking"}


def load_cases(folder=FOLDER):
    return [case for path in sorted(folder.glob("*.yaml")) for case in load_file(path)]


def _modes_for(spec, api):
    means_the_same_in_any_api = PORTABLE_ITEMS.issuperset(spec["expect"].get("items", []))
    return MODES[api] + CROSSED_MODES[api] * means_the_same_in_any_api


def load_file(path):
    """The file's name begins with its group: chat, text, responses or messages."""
    group = path.stem.split("-")[0]
    api, finish = ("chat", "stop") if group == "text" else (group, "tool_calls")
    schema = {"type": "object", "$defs": DEFINITIONS}
    tools = [
        {"name": name, "parameters": {**schema, "properties": properties, "required": required}}
        for name, (properties, required) in TOOLS.items()
    ]
    for spec in yaml.safe_load(path.read_text(encoding="utf-8")):
        yield Case(
            group,
            spec["name"],
            api,
            [reply_of(reply, api, finish) for reply in (spec, *spec.get("then", []))],
            spec["expect"],
            spec.get("modes") or _modes_for(spec, api),
            tools + spec.get("tools", []),
            quirks=({"text_calls": True} if group == "text" else {}) | spec.get("quirks", {}),
            request=spec.get("request", {}),
            history=spec.get("history", []),
            headers=spec.get("headers", {}),
        )
