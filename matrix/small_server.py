"""A self-hosted server as `toolstitch run` meets it: one model, only Chat Completions, and a hard window."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from matrix.script import ANSWER, Json, Tool, Turn
from matrix.wires import WIRES
from matrix.wires.wire import frame

MODEL = "org/small:7b"
_MOST_REQUESTS = 40
# How Claude Code and Codex ask for a summary.
_ASKS_TO_COMPACT = ("detailed summary of the conversation", "CONTEXT CHECKPOINT COMPACTION")


@dataclass
class Job:
    """What the model does: it calls `tool` with the word Paris, and then answers or calls `last_tool`."""

    tool: Tool | None
    folder: str
    last_tool: Tool | None = None
    window: int = 65536
    states_window: bool = True
    # Before that, so many turns of 5,000 tokens, each with a call that changes nothing.
    long_turns: int = 0
    idle_tool: Tool | None = None

    requests: list[Json] = field(default_factory=list)
    # Those that did not come through the proxy, and the hosts beyond loopback that were asked for.
    bypasses: int = 0
    calls_out: set[str] = field(default_factory=set)
    # "compacted" and "refused", as they happened.
    events: list[str] = field(default_factory=list)
    has_leaked: bool = False
    has_called: bool = False

    def turn(self, request: Json) -> Turn:
        if any(words in json.dumps(request["messages"][-2:]) for words in _ASKS_TO_COMPACT):
            self.events.append("compacted")
            return Turn(text="<summary>The job goes on.</summary>")
        if self.tool is None:
            # Aider takes a file as its name and a fenced block.
            return Turn(text=f"Paris.log\n```\nParis\n```\n{ANSWER}")
        offered = {tool["function"]["name"] for tool in request.get("tools", ())}
        if self.tool.name not in offered:
            # A title, or a note for the agent's memory.
            return Turn(text='{"title": "A job"}' if "response_format" in request else "A job")
        if self.long_turns and self.idle_tool:
            self.long_turns -= 1
            return Turn(text=f"{self.long_turns} " + "word " * 4000, calls=(self.idle_tool.call("Paris", self.folder),))
        call = self.tool.call("Paris", self.folder)
        if not self.has_leaked:
            # Only the proxy gets an agent past this.
            self.has_leaked = True
            return Turn(text=f'<tool_call>\n{{"name": "{call.name}", "arguments": {call.arguments}}}\n</tool_call>')
        if not self.has_called:
            self.has_called = True
            return Turn(calls=(call,))
        is_wanted = self.last_tool and self.last_tool.name in offered
        return Turn(text=ANSWER, calls=(self.last_tool.call("Paris", self.folder),) if is_wanted else ())


class _Handler(BaseHTTPRequestHandler):
    job: Job

    def do_GET(self) -> None:
        window = {"max_model_len": self.job.window} if self.job.states_window else {}
        if self.path.partition("?")[0] == "/v1/models":
            self._send(200, {"object": "list", "data": [{"id": MODEL, "object": "model", "owned_by": "me", **window}]})
        else:
            self._send(404, {"detail": "Not Found"})

    def do_CONNECT(self) -> None:
        """It is also the agent's HTTPS proxy, one that forwards nothing."""
        self.job.calls_out.add(self.path)
        self._send(403, {})

    def do_POST(self) -> None:
        job, body = self.job, self.rfile.read(int(self.headers.get("content-length", 0)))
        job.bypasses += "via" not in self.headers
        if self.path != "/v1/chat/completions":
            self._send(404, {"detail": "Not Found"})
            return
        request = json.loads(body)
        job.requests.append(request)
        tokens = len(body) // 4
        if len(job.requests) > _MOST_REQUESTS:
            self._send(400, {"error": {"message": "The job is getting nowhere."}})
        elif tokens > job.window:
            job.events.append("refused")
            message = f"request ({tokens} tokens) exceeds the available context size ({job.window} tokens)"
            self._send(400, {"error": {"type": "exceed_context_size_error", "message": message}})
        else:
            self._answer(job.turn(request), tokens, request.get("stream", False))

    def _answer(self, turn: Turn, tokens: int, is_a_stream: bool) -> None:
        written = len(turn.text) // 4 + 20
        usage = {"prompt_tokens": tokens, "completion_tokens": written, "total_tokens": tokens + written}
        if is_a_stream:
            events = WIRES["chat"].spell(turn)
            counted = (
                {**each, "usage": usage} if isinstance(each, dict) and "usage" in each else each for each in events
            )
            self._send(200, "".join(map(frame, counted)), "text/event-stream")
            return
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in turn.calls
        ]
        message = {"role": "assistant", "content": turn.text, **({"tool_calls": calls} if calls else {})}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        head = {"id": turn.id, "object": "chat.completion", "created": 1_700_000_000, "model": MODEL}
        self._send(200, {**head, "choices": [choice], "usage": usage})

    def _send(self, status: int, content: Json | str, content_type: str = "application/json") -> None:
        body = (content if isinstance(content, str) else json.dumps(content)).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("content-type", content_type)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """The job records what matters."""


@contextmanager
def serving(job: Job, port: int = 0) -> Iterator[str]:
    """Yield the server's address."""
    with ThreadingHTTPServer(("127.0.0.1", port), type("Handler", (_Handler,), {"job": job})) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
