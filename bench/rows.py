"""What is measured, in the table's order, and the goals. Measures with one label share a row, which shows the worst."""

from collections.abc import Callable

from content import calls, misfit_call, prose, steady_call
from measures import (
    CROWD_STREAMS,
    PACED_STEPS,
    RUSH_STREAMS,
    Burst,
    Capacity,
    CapacityOfTwo,
    Crowd,
    FirstChunk,
    Growth,
    Idle,
    InProcess,
    Measure,
    Paced,
    Request,
    Rush,
)
from routes import DEFAULT, HELD, LIVE, MESSAGES_ON_CHAT, RESPONSES_ON_CHAT, RETRIED, SEARCHED
from wire import WIRES, Api
from workload import Workload

_CALL, _BROKEN_CALL, _TEXT = calls(1, 6400), calls(1, 6400, broken=True), prose(1000, 1000)
_STEADY_CALL, _STEADY_TEXT = steady_call(PACED_STEPS + 6), prose(0, PACED_STEPS + 6)
_SHORT_CALL = calls(1, 20, fragment=16)
_SMALL = Workload(DEFAULT["chat"], prose(0, 5))

_PACED = [
    Paced("paced/chat/calls", "Paced: Chat call", Workload(LIVE["chat"], _STEADY_CALL), goal=3.0),
    Paced("paced/chat/tls", "Paced: Chat call, over TLS", Workload(LIVE["chat"], _STEADY_CALL), tls=True),
    Paced("paced/chat/text", "Paced: Chat text", Workload(LIVE["chat"], _STEADY_TEXT)),
    Paced("paced/responses/calls", "Paced: Responses call", Workload(LIVE["responses"], _STEADY_CALL)),
    Paced("paced/messages/calls", "Paced: Messages call", Workload(LIVE["messages"], _STEADY_CALL)),
]

_BURSTS = [
    Burst("burst/chat/calls", "Burst: Chat call", Workload(LIVE["chat"], _CALL)),
    Burst("burst/chat/held", "Burst: Chat call, held", Workload(HELD["chat"], _CALL)),
    Burst("burst/chat/broken", "Burst: Chat call, broken", Workload(LIVE["chat"], _BROKEN_CALL)),
    Burst("burst/chat/text", "Burst: Chat text and reasoning", Workload(LIVE["chat"], _TEXT), goal=1.5),
    Burst("burst/chat/searched", "Burst: Chat text, counted and searched", Workload(SEARCHED, _TEXT, counted=True)),
    Burst("burst/responses/calls", "Burst: Responses call", Workload(LIVE["responses"], _CALL)),
    Burst("burst/responses/held", "Burst: Responses call, held", Workload(HELD["responses"], _CALL)),
    Burst("burst/responses/text", "Burst: Responses text and reasoning", Workload(LIVE["responses"], _TEXT)),
    Burst("burst/responses/bridged", "Burst: Responses call, from Chat", Workload(RESPONSES_ON_CHAT, _CALL)),
    Burst("burst/messages/calls", "Burst: Messages call", Workload(LIVE["messages"], _CALL)),
    Burst("burst/messages/held", "Burst: Messages call, held", Workload(HELD["messages"], _CALL)),
    Burst("burst/messages/text", "Burst: Messages text and reasoning", Workload(LIVE["messages"], _TEXT)),
    Burst("burst/messages/bridged", "Burst: Messages call, from Chat", Workload(MESSAGES_ON_CHAT, _CALL)),
]


def _large_request(api: Api, goal: float | None = None) -> Request:
    work = Workload(DEFAULT[api], _SHORT_CALL, body_size=400_000, tools=40)
    return Request(f"request/400KB/{api}", f"Request: {api.title()}, 400 KB with 40 tools", work, goal=goal)


_REQUESTS = [
    Request("request/2KB", "Request: Chat, 2 KB", _SMALL, goal=4.0),
    _large_request("chat", goal=2.0),
    _large_request("responses"),
    _large_request("messages"),
    FirstChunk("first-chunk", "Time added before the first chunk", Workload(DEFAULT["chat"], prose(0, 10)), goal=2.5),
]

_LOAD = [
    Capacity("load/one-worker", "2 KB requests, one worker", _SMALL),
    CapacityOfTwo("load/two-workers", "2 KB requests, two workers with a core each", _SMALL),
    Rush(
        "load/rush", f"{RUSH_STREAMS:,} new streams at once, until all have begun", Workload(LIVE["chat"], _STEADY_CALL)
    ),
]


def _in_process(name: str, label: str, work: Workload) -> list[InProcess]:
    return [
        InProcess(f"sdk/{name}/alone", f"OpenAI SDK alone: {label}", work, is_alone=True),
        InProcess(f"sdk/{name}/in-process", f"With the in-process client: {label}", work),
    ]


_SDK = [
    *_in_process("2KB", "2 KB request", _SMALL),
    *_in_process("text", "2,000 chunks of text", Workload(DEFAULT["chat"], prose(0, 2000))),
]

_MEMORY = [
    Idle("memory/idle", "Memory when idle", Workload(DEFAULT["chat"], _SHORT_CALL)),
    Crowd(
        "memory/crowd", f"Memory for each of {CROWD_STREAMS:,} streams", Workload(LIVE["chat"], _STEADY_CALL), goal=70
    ),
]


def _attempts(api: Api, times: int) -> Workload:
    misfits = [misfit_call(number, 50_000) for number in range(1, times)]
    return Workload(RETRIED[api], calls(1, 50_000, fragment=64), misfits=misfits)


def _growth(name: str, sizes: str, work: Callable[[Api, int], Workload]) -> list[Growth]:
    label = f"Ten times the {name}: {sizes}"
    # "About ten times", with room for noise.
    return [Growth(f"growth/{name}/{api}", label, work(api, 1), work(api, 10), goal=12) for api in WIRES]


_GROWTH = [
    *_growth("arguments", "100 KB to 1 MB", lambda api, n: Workload(LIVE[api], calls(1, 100_000 * n, fragment=64))),
    *_growth("calls", "100 to 1,000", lambda api, n: Workload(DEFAULT[api], calls(100 * n, 400, fragment=64))),
    *_growth("tools", "100 to 1,000", lambda api, n: Workload(DEFAULT[api], _SHORT_CALL, tools=100 * n)),
    *_growth("attempts", "1 to 10", _attempts),
    *_growth("history", "400 KB to 4 MB", lambda api, n: Workload(DEFAULT[api], _SHORT_CALL, body_size=400_000 * n)),
]

MEASURES: list[Measure] = [*_PACED, *_BURSTS, *_REQUESTS, *_LOAD, *_SDK, *_MEMORY, *_GROWTH]
