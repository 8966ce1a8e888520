"""A client that assembles calls as most SDKs do: by index, joining whatever arrives."""

import logging
from dataclasses import dataclass, field

import httpx

from toolstitch.base.jsonio import Json, loads
from toolstitch.config.load import build_config
from toolstitch.demo.upstream import DIALECTS, demo_upstream
from toolstitch.report.log import logger
from toolstitch.server.app import create_app
from toolstitch.server.process.listener import in_background


@dataclass
class Assembled:
    """What a client has made of one stream."""

    calls: dict[int, dict[str, str]] = field(default_factory=dict)
    repairs: list[str] = field(default_factory=list)
    # Why the model was asked again.
    rejections: list[str] = field(default_factory=list)
    error: Json | None = None

    def problems(self) -> list[str]:
        found = []
        for call in self.calls.values():
            try:
                loads(call["arguments"].encode())
            except ValueError as problem:
                found.append(f"JSONDecodeError: {str(problem).partition(':')[0]}")
        if len({call["id"] for call in self.calls.values()}) < len(self.calls):
            found.append("Two calls share an id, so their results cannot be told apart")
        return found


def assemble(base_url: str, model: str) -> Assembled:
    request = {"model": model, "stream": True, "messages": [{"role": "user", "content": "Go."}]}
    reply = httpx.post(f"{base_url}/chat/completions", json=request, trust_env=False).raise_for_status()
    got = Assembled()
    for line in reply.content.split(b"\n"):
        if not line.startswith(b"data: {"):
            continue
        chunk = loads(line[6:])
        got.error = chunk.get("error")
        report = chunk.get("toolstitch", {})
        got.repairs += [repair["rule"] for repair in report.get("repairs", [])]
        got.rejections += [attempt["cause"] for attempt in report.get("attempts", []) if attempt["cause"]]
        for choice in chunk.get("choices", []):
            for entry in choice["delta"].get("tool_calls", []):
                call = got.calls.setdefault(entry.get("index", 0), {"id": "", "name": "", "arguments": ""})
                call["id"] = entry.get("id") or call["id"]
                call["name"] = entry["function"].get("name") or call["name"]
                call["arguments"] += entry["function"]["arguments"]
    return got


def compare() -> list[tuple[str, str, Assembled, Assembled]]:
    """Each dialect's name and fault, and what the client assembles without and with the proxy."""
    logger.setLevel(logging.ERROR)
    with in_background(demo_upstream()) as upstream:
        config = build_config({"upstreams": {"demo": {"base_url": f"{upstream}/v1"}}})
        with in_background(create_app(config)) as proxy:
            return [
                (model, dialect.fault, assemble(f"{upstream}/v1", model), assemble(f"{proxy}/v1", model))
                for model, dialect in DIALECTS.items()
            ]
