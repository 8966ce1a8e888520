"""What the upstreams sent in one exchange, and how each reply ended. A capture is made from this."""

from dataclasses import dataclass, field

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.supervisor import Supervisor


@dataclass(slots=True)
class RecordedReply:
    # 0 if none came.
    status: int = 0
    body: bytearray = field(default_factory=bytearray)
    is_closed: bool = False
    # A failure that no byte of the body shows.
    failure: Json | None = None


class Recording:
    def __init__(self, supervisor: Supervisor, request_bytes: int, room: int) -> None:
        self.supervisor = supervisor
        self.replies: dict[Attempt, RecordedReply] = {}
        # The memory that it keeps alive.
        self.size = request_bytes
        # The turn ended by its attempts, and not from outside, as by a shutdown.
        self.ran_its_course = False
        self._room = room

    @property
    def is_too_large(self) -> bool:
        return self._room < 0

    def begin_attempt(self) -> None:
        self.replies[self.supervisor.attempt] = RecordedReply()

    def note_status(self, status: int) -> None:
        self._reply.status = status

    def add(self, data: bytes) -> None:
        self._room -= len(data)
        if not self.is_too_large:
            self._reply.body += data
            self.size += len(data)

    def note_close(self) -> None:
        self._reply.is_closed = True

    def note_failure(self, error: ToolstitchError, was_refused: bool) -> None:
        # A copy, since the error is reworded on its way to the client.
        self._reply.failure = {**error_fields(error), "was_refused": was_refused}

    @property
    def _reply(self) -> RecordedReply:
        return self.replies[self.supervisor.attempt]


def error_fields(error: ToolstitchError) -> Json:
    return {"code": error.code, "message": error.message, "status": error.status}
