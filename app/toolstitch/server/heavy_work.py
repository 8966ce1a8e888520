"""Which steps of a repair are too long for the event loop, and the threads that take them."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from toolstitch.turns.supervisor import Supervisor

_HEAVY_EVENT_BYTES = 128 << 10
_HEAVY_TURN_BYTES = 256 << 10
# What may end a call or a turn, and so set off work on all that is held. A false match costs only a hand-over.
_find_ending = re.compile(
    rb'\[DONE\]|finish_reason": ?"|\.done"|response\.(?:completed|incomplete|failed)|_stop"|message_delta'
).search
# Few, since each competes with the loop for the interpreter. Not the loop's own pool, which resolves host names.
_threads = ThreadPoolExecutor(max_workers=2, thread_name_prefix="toolstitch-repair")


def is_heavy_read(supervisor: Supervisor, data: bytes) -> bool:
    if supervisor.attempt.pending_bytes + len(data) >= _HEAVY_EVENT_BYTES:
        return b"\n" in data or b"\r" in data
    if supervisor.writer_context.budget.used < _HEAVY_TURN_BYTES:
        return False
    return supervisor.attempt.reader.finished or _find_ending(data) is not None


def is_heavy_close(supervisor: Supervisor) -> bool:
    return (
        supervisor.attempt.pending_bytes >= _HEAVY_EVENT_BYTES
        or supervisor.writer_context.budget.used >= _HEAVY_TURN_BYTES
    )


async def in_thread(step: Callable[[], None]) -> None:
    """A thread cannot be stopped, so a cancellation waits for it: the caller's clean-up uses the same supervisor."""
    work = asyncio.get_running_loop().run_in_executor(_threads, step)
    try:
        await asyncio.shield(work)
    except asyncio.CancelledError:
        await asyncio.wait([work])
        raise
