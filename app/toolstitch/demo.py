"""The demo, which needs no key or network.

Its upstream serves broken Chat streams, each under a model's name. `compare` plays each to a plain client, directly and
through the proxy.
"""

import logging
from dataclasses import dataclass, field
from typing import Any

import httpx
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from toolstitch.base import sse
from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json, as_dict, as_str, dicts, dumps, loads
from toolstitch.config.load import build_config
from toolstitch.report.log import logger
from toolstitch.server.app import create_app
from toolstitch.server.process.listener import in_background


@dataclass(frozen=True)
class BrokenStream:
    """One fault, and the `tool_calls` entries that show it."""

    fault: str
    entries: list[Json]
    finish: str = "tool_calls"
    # What the model sends once it is told of its mistake.
    when_told: list[Json] | None = None


def _entry(arguments: Any, name: str = "", **identity: Any) -> Json:
    named = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return {**identity, **(named if name else {"function": {"arguments": arguments}})}


# Each is asked for by its name, as the model.
DIALECTS = {
    "index-missing": BrokenStream(
        "Parallel calls carry no index",
        [
            _entry('{"city":"Paris"}', "get_weather", id="call_1"),
            _entry('{"city":"Tokyo"}', "get_weather", id="call_2"),
        ],
        finish="stop",
    ),
    "index-reused": BrokenStream(
        "Every call is on index 0",
        [
            _entry('{"city":"Paris"}', "get_weather", index=0, id="call_1"),
            _entry('{"command":', "run", index=0, id="call_2"),
            _entry('"date"}', index=0),
        ],
    ),
    "id-shared": BrokenStream(
        "Two calls have one id",
        [
            _entry('{"city":"Paris"}', "get_weather", index=0, id="call_1"),
            _entry('{"city":"Tokyo"}', "get_weather", index=1, id="call_1"),
        ],
    ),
    "snapshots": BrokenStream(
        "Each fragment repeats the arguments so far",
        [
            _entry('{"city":', "get_weather", index=0, id="call_1"),
            _entry('{"city":"Par', index=0),
            _entry('{"city":"Paris"}', index=0),
        ],
    ),
    "python-literals": BrokenStream(
        "The arguments are Python, not JSON",
        [_entry("{'city': 'Paris', ", "get_weather", index=0, id="call_1"), _entry("'metric': True}", index=0)],
    ),
    "cut-call": BrokenStream(
        "A command stops short, yet the turn ends normally",
        [_entry('{"command":"rm -r build', "run", index=0, id="call_1")],
        when_told=[_entry('{"command":"rm -r build/cache"}', "run", index=0, id="call_2")],
    ),
}


def demo_upstream() -> FastAPI:
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})

    @app.get("/v1/models")
    async def models() -> Json:
        listed = [{"id": name, "object": "model", "created": 0, "owned_by": "toolstitch"} for name in DIALECTS]
        return {"object": "list", "data": listed}

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        body = as_dict(loads(await request.body()))
        model = as_str(body.get("model"))
        if model not in DIALECTS:
            error = ToolstitchError("model_not_found", f"The demo's models are {', '.join(DIALECTS)}.", status=404)
            return JSONResponse({"error": error.to_dict()}, error.status)
        results = [each for each in dicts(body.get("messages"))[-1:] if each.get("role") == "tool"]
        return Response(_stream(model, results[0] if results else None), media_type="text/event-stream")

    return app


def _stream(model: str, result: Json | None) -> bytes:
    def chunk(delta: Json, finish: str | None = None) -> bytes:
        envelope = {"id": "chatcmpl-demo", "object": "chat.completion.chunk", "created": 1, "model": model}
        return sse.frame(dumps({**envelope, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}))

    dialect = DIALECTS[model]
    entries = dialect.entries
    if result is not None:
        was_told = as_str(result.get("content")).startswith("Error")
        entries = (dialect.when_told or []) if was_told else []
    deltas: list[Json] = [{"tool_calls": [entry]} for entry in entries]
    ending = chunk({}, dialect.finish if entries else "stop")
    return b"".join(
        (chunk({"role": "assistant"}), *map(chunk, deltas or [{"content": "Done."}]), ending, sse.DONE_FRAME)
    )


# A client that assembles calls as most SDKs do: by index, joining whatever arrives.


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
