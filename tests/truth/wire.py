"""Faults of the SSE framing and of the connection."""

from tests.support.streams import DONE, frame, named_frame
from tests.truth.draft import STREAMS, fault


@fault("wire", *STREAMS, "text", is_lossy=True)
def line_damaged(rng, frames):
    at = rng.randrange(1, len(frames) - 1)
    line = frames[at]
    # Part of the event always stays: a stream that lost a whole fragment is a sound stream of other arguments.
    frames[at] = rng.choice(
        (
            line[: rng.randrange(12, len(line) - 3)] + b"\n\n",
            line[rng.randrange(1, len(line) // 2) :],
            b": keep-alive" + line,
            line.replace(b'": ', b'"\n: ', 1),
            line[:-1],
            line[:-2],
        )
    )


@fault("wire", *STREAMS, "text")
def comments_and_crlf(rng, frames):
    frames[:] = [(b": ping\n\n" + each).replace(b"\n", b"\r\n") for each in frames]


@fault("wire", "chat", "text")
def done_missing(rng, frames):
    if frames[-1] == DONE:
        frames.pop()


@fault("wire", "chat", "text", is_lossy=True)
def error_instead_of_the_rest(rng, frames):
    error = {"error": rng.choice(("over_capacity", {"message": "over_capacity"}))}
    chunk = rng.choice((error, {"choices": [{"index": 0, "delta": {}}], "x_groq": error}))
    frames[rng.randrange(1, len(frames)) :] = [frame(chunk), DONE]


@fault("wire", "messages", is_lossy=True)
def message_overloaded(rng, frames):
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    frames[rng.randrange(len(frames)) :] = [named_frame(error)]


@fault("wire", "responses", is_lossy=True)
def failure_instead_of_the_rest(rng, frames):
    response = {"id": "resp_1", "status": "failed", "output": [], "error": {"message": "over_capacity"}}
    kind = rng.choice(("response.failed", "response.completed", "response.created"))
    frames[rng.randrange(len(frames)) :] = [frame({"type": kind, "response": response})]


@fault("wire", *STREAMS, "text", is_lossy=True)
def connection_dropped(rng, frames):
    del frames[rng.randint(1, len(frames)) :]
    frames[-1] = frames[-1][: rng.choice((None, rng.randrange(len(frames[-1]))))]
