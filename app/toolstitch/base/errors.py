"""The one error type, and its wire form."""

from enum import Enum
from typing import Any


class Origin(Enum):
    """Whose fault an error is. Decisions read this and the code, never the message."""

    CLIENT = "client"
    UPSTREAM = "upstream"
    MODEL = "model"
    PROXY = "proxy"


class ToolstitchError(Exception):
    """A request or a turn that cannot be delivered. `code` is stable; `message` is for people."""

    def __init__(
        self,
        code: Any,
        message: str,
        *,
        status: int = 502,
        param: str | None = None,
        upstream_fields: dict[str, Any] | None = None,
        remedy: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.status = status
        self.param = param
        # Set when the upstream reported the error itself, so that its other fields survive.
        self.upstream_fields = upstream_fields
        # The quirks that would have avoided it.
        self.remedy = remedy or {}
        # Its code is no longer the upstream's, so the upstream's own reply cannot stand for it.
        self.is_recoded = False
        # The client acts on it only as an event, so a stream is begun for it.
        self.is_told_in_the_stream = False
        self.origin = _origin_of(code, status, is_reported=upstream_fields is not None)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.code, self.message), self.__dict__

    def name_upstream(self, name: str) -> "ToolstitchError":
        """Say in our own messages, once, which upstream they are about."""
        prefix = f"Upstream {quoted(name)}: "
        if name and self.upstream_fields is None and not self.message.startswith(prefix):
            self.message = prefix + self.message
        return self

    def invite_a_repeat(self) -> None:
        """Put it in the words that agents retry on. A numeric status would make Qwen Code wait for a minute."""
        self.message = f"Server error: {self.message}"
        self.status = 502
        if self.upstream_fields is not None:
            self.upstream_fields = {}
            self.code = self.code if isinstance(self.code, str) else "upstream_error"

    def to_dict(self) -> dict[str, Any]:
        """The error object in OpenAI's shape."""
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        fields = {"type": kind, "param": self.param, **(self.upstream_fields or {})}
        return {**fields, "message": self.message, "code": self.code}


def _origin_of(code: Any, status: int, is_reported: bool) -> Origin:
    if is_reported or str(code).startswith("upstream_"):
        return Origin.UPSTREAM
    if str(code).startswith("tool_call_"):
        return Origin.MODEL
    if status < 500:
        return Origin.CLIENT
    return Origin.PROXY


def bad_request(message: str, param: str | None = None, code: str = "invalid_request") -> ToolstitchError:
    return ToolstitchError(code, message, status=400, param=param)


def unsupported(field: str, what: str, advice: str = "") -> ToolstitchError:
    message = f"`{field}`: {what} cannot be served from an upstream of another API. {advice}"
    return bad_request(message.strip(), field, "unsupported_parameter")


def over_limit(what: str, setting: str, value: int, status: int = 502) -> ToolstitchError:
    return ToolstitchError("limit_exceeded", f"{what} is over the limit of {value} (limits.{setting}).", status=status)


def quoted(text: object, most: int = 80) -> str:
    """Foreign text, made short and printable for a message."""
    shown = str(text)
    return repr(shown if len(shown) <= most else shown[:most] + "...")


def printable(text: object) -> str:
    """The text with its control characters escaped."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))
