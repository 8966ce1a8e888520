"""The capture format: what is recorded of a turn, how that is written, and how any version is read."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from typing import Annotated, Any, get_type_hints

from pydantic import AfterValidator, BaseModel, Field, PlainValidator, ValidationError, create_model

from toolstitch.apis.registry import APIS
from toolstitch.base.errors import ToolstitchError, bad_request
from toolstitch.base.jsonio import Json, as_dict, as_str, as_text, loads, without
from toolstitch.base.redaction import Secrets
from toolstitch.base.upstream_errors import status_error, tell_overflow_in_the_stream
from toolstitch.capture.replay import Saved, SavedAttempt
from toolstitch.model.call import ToolAlias
from toolstitch.model.context import Policy
from toolstitch.model.facts import RequestFacts
from toolstitch.model.tools import Tools
from toolstitch.report.turn import TurnReport
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.supervisor import Supervisor


@dataclass(slots=True)
class RecordedReply:
    """What an upstream sent in one attempt, and how that ended."""

    # 0 if none came.
    status: int = 0
    body: bytearray = field(default_factory=bytearray)
    is_closed: bool = False
    # A failure that no byte of the body shows.
    failure: Json | None = None


class Recording:
    """The replies of one turn as they arrive. A capture is made from this."""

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


# A request as a capture holds it: only what the core reads of it, in one form for every API, and so no prompt.

_OTHER_FIELDS = ("api", "tools", "survey", "answered_calls")
_PLAIN_FIELDS = [each.name for each in fields(RequestFacts) if each.name not in _OTHER_FIELDS]


class _Tool(BaseModel):
    name: str
    namespace: str | None = None
    parameters: Any = None
    strict: bool = False


def facts_as_json(facts: RequestFacts) -> Json:
    values = {name: getattr(facts, name) for name in _PLAIN_FIELDS}
    values["answered_digests"] = facts.digests_of_answered_calls()
    tools = [
        {"name": name, "namespace": namespace, "parameters": scope.schema(name), "strict": scope.is_strict(name)}
        for namespace, scope in ((None, facts.tools), *facts.tools.namespaces.items())
        for name in scope.names()
    ]
    return {
        **{name: sorted(value) if isinstance(value, set) else value for name, value in values.items()},
        "tools": tools,
    }


@cache
def facts_model() -> type[BaseModel]:
    """Checks what `facts_as_json` wrote. A fact that an older capture lacks has its default."""
    hints, defaults = get_type_hints(RequestFacts), RequestFacts("")
    plain: dict[str, Any] = {name: (hints[name], getattr(defaults, name)) for name in _PLAIN_FIELDS}
    return create_model("Facts", tools=(list[_Tool], []), **plain)


def facts_from(api: str, checked: Any) -> RequestFacts:
    """`checked` is an instance of `facts_model`."""
    facts = RequestFacts(api, **{name: getattr(checked, name) for name in _PLAIN_FIELDS})
    for tool in checked.tools:
        scope = facts.tools if tool.namespace is None else facts.tools.namespaces.setdefault(tool.namespace, Tools())
        scope.add(tool.name, tool.parameters, tool.strict)
    return facts


# Join the strings that a streamed reply sends in fragments, whether or not the turn could be read to its end.

_OWNER_FIELDS = ("index", "output_index", "content_index", "summary_index", "item_id", "id")
# The closing quote is optional, since a body may be cut.
_find_fields = re.compile(rb'"(\w{1,64})"\s*:\s*"((?:[^"\\\n]++|\\.)*+)').finditer


def joined_strings(body: bytes) -> Iterator[bytes]:
    """Each field's values in order: of the whole body, damaged events included, and of each choice, call or item."""
    strings: dict[object, list[bytes]] = defaultdict(list)
    for found in _find_fields(body):
        strings[found[1]].append(found[2])
    for line in body.splitlines():
        try:
            event = loads(line.removeprefix(b"data:"), allow_nan=True)
        except ValueError:
            continue
        for place, text in _strings_in(event, ()):
            strings[place].append(text.encode(errors="surrogatepass"))
    return map(b"".join, strings.values())


def _strings_in(value: Any, place: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, list):
        for inner in value:
            yield from _strings_in(inner, place)
    elif isinstance(value, dict):
        owner = next((as_text(value[name]) for name in _OWNER_FIELDS if name in value), "")
        for name, inner in value.items():
            yield from _strings_in(inner, (*place, owner, name))


# The capture format: every attempt of one turn, with all that a replay needs. docs/diagnose.md has it.

VERSION_KEY = "toolstitch_capture"
VERSION = 2
# One each second, for a day.
_MOST_PADDINGS = 86_400


def new_capture(report: TurnReport, recording: Recording, secrets: Secrets) -> bytes | None:
    """None if a reply spells out a secret in pieces, where it cannot be found to redact."""
    # The report says what happened. Only what a replay is set up with, and is compared to, comes from the supervisor.
    supervisor = recording.supervisor
    request = facts_as_json(supervisor.facts)
    turn = {
        "api": supervisor.facts.api,
        "outcome": str(report.outcome),
        "error": supervisor.error and _turn_error(supervisor.error, recording),
        "expect": what_the_client_got(supervisor),
        "paddings": supervisor.mend.paddings if supervisor.mend else 0,
        "has_fallback": supervisor.attempt.context.has_fallback,
        "policy": asdict(supervisor.policy),
        "request": request,
    }
    attempts = []
    for attempt, told in zip(supervisor.attempts, report.attempts, strict=True):
        reply = recording.replies[attempt]
        body = secrets.redact(bytes(reply.body))
        if secrets and any(map(secrets.are_in, joined_strings(body))):
            return None
        entry = {**without(told, "tools", "upstream_message"), **_course_of(attempt, reply)}
        earlier_request, request = request, facts_as_json(attempt.context.facts)
        if request != earlier_request:
            entry["request"] = request
        # Bytes that are not UTF-8 become escapes that turn back into the same bytes.
        attempts.append({**secrets.redact_json(entry), "body": body.decode(errors="surrogateescape")})
    capture = {VERSION_KEY: VERSION, **secrets.redact_json(turn), "attempts": attempts}
    return json.dumps(capture, indent=1).encode() + b"\n"


def what_the_client_got(supervisor: Supervisor) -> Json:
    """It leaves out the ids that are made anew on each run."""
    if supervisor.error:
        return {"error": supervisor.error.code}
    calls = supervisor.attempt.calls
    return {"calls": [[call.id if call.id == call.upstream_id else None, call.name, call.text] for call in calls]}


def _turn_error(error: ToolstitchError, recording: Recording) -> Json:
    return {
        **error_fields(error),
        "is_interruption": not recording.ran_its_course,
        "is_recoded": error.is_recoded,
        "is_told_in_the_stream": error.is_told_in_the_stream,
    }


def _course_of(attempt: Attempt, reply: RecordedReply) -> Json:
    context = attempt.context
    live_after = None
    if attempt.opened_at is not None:
        # In lines, since redaction moves the bytes.
        lines = reply.body[: attempt.opened_at].splitlines(keepends=True)
        live_after = sum(line.endswith((b"\n", b"\r")) for line in lines)
    return {
        "policy": asdict(context.policy),
        "aliases": {name: alias._asdict() for name, alias in context.aliases.items()},
        "shown_model": context.shown_model,
        "is_summary": context.is_summary,
        "status": reply.status,
        "live_after": live_after,
        "is_closed": reply.is_closed,
        "failure": reply.failure,
    }


# The failures that no byte of a version 1 body shows.
_OUTSIDE_THE_BODY = ("upstream_truncated", "upstream_timeout", "upstream_unreachable", "shutting_down")


def _api_name(name: str) -> str:
    if name not in APIS:
        raise ValueError(f"must be one of {', '.join(sorted(APIS))}")
    return name


def _body(text: Any) -> bytes:
    if not isinstance(text, str):
        raise ValueError("must be a string")
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeError:
        raise ValueError("holds half of a character") from None


def _policy(stored: Any) -> Policy:
    """Check each field by the type of its default, since the compiled build erases Policy's annotations."""
    if not isinstance(stored, dict):
        raise ValueError("must be an object")
    defaults = asdict(Policy())
    known = {name: stored[name] for name in defaults if name in stored}
    for name, value in known.items():
        if type(value) is not type(defaults[name]):
            raise ValueError(f"{name} has the wrong type")
    return Policy(**known)


_Policy = Annotated[Policy, PlainValidator(_policy)]
_ApiName = Annotated[str, AfterValidator(_api_name)]
_Body = Annotated[bytes, PlainValidator(_body)]
_Facts = Annotated[Any, AfterValidator(facts_model().model_validate)]


class _Failure(BaseModel):
    code: Any
    message: str
    status: int = 502
    was_refused: bool = False
    is_interruption: bool = False
    is_recoded: bool = False
    is_told_in_the_stream: bool = False

    def as_error(self) -> ToolstitchError:
        return ToolstitchError(self.code, self.message, status=self.status)


class _Attempt(BaseModel):
    api: _ApiName
    body: _Body
    upstream: str = ""
    policy: _Policy = Policy()
    request: _Facts = None
    aliases: dict[str, ToolAlias] = {}
    shown_model: str = ""
    is_summary: bool = False
    status: int = 200
    live_after: int | None = None
    is_closed: bool = True
    failure: _Failure | None = None


class _Version2(BaseModel):
    api: _ApiName
    request: _Facts
    attempts: list[_Attempt] = Field(min_length=1)
    policy: _Policy = Policy()
    paddings: int = Field(0, ge=0, le=_MOST_PADDINGS)
    has_fallback: bool = False
    error: _Failure | None = None
    expect: Json | None = None


class _Version1(BaseModel):
    api: _ApiName
    body: _Body


def from_capture(capture: Json) -> Saved:
    version = capture[VERSION_KEY]
    if type(version) is not int or version < 1:
        raise bad_request(f"The capture's `{VERSION_KEY}` must be a version number, such as {VERSION}.")
    if version > VERSION:
        raise bad_request(f"This capture has the format version {version}. Upgrade toolstitch.")
    try:
        saved = _from_version_1(capture) if version == 1 else _from_version_2(_Version2.model_validate(capture))
    except ValidationError as error:
        raise bad_request(_first_problem(error)) from None
    saved.is_a_capture = True
    return saved


def _first_problem(error: ValidationError) -> str:
    detail = error.errors()[0]
    place = ".".join(map(str, detail["loc"]))
    problem = detail["msg"].removeprefix("Value error, ").replace("Input should", "must")
    problem = {"missing": "must be given", "model_type": "must be an object", "too_short": "must not be empty"}.get(
        detail["type"], problem
    )
    return f"The capture's `{place}` {problem}."


def _from_version_2(capture: _Version2) -> Saved:
    saved = Saved(APIS[capture.api], facts_from(capture.api, capture.request), [], capture.policy)
    saved.paddings = capture.paddings
    saved.has_fallback = capture.has_fallback
    saved.expect = capture.expect
    request = capture.request
    for each in capture.attempts:
        request = each.request or request
        saved.attempts.append(_saved_attempt(each, facts_from(each.api, request)))
    error = capture.error
    if error and error.is_interruption:
        saved.interruption = error.as_error()
    if error and error.is_recoded:
        saved.error_filters.append(saved.api.mark_overflow)
    if error and error.is_told_in_the_stream:
        saved.error_filters.append(tell_overflow_in_the_stream)
    return saved


def _saved_attempt(each: _Attempt, facts: RequestFacts) -> SavedAttempt:
    attempt = SavedAttempt(APIS[each.api], facts, each.body, each.policy, each.upstream, each.aliases)
    attempt.shown_model = each.shown_model
    attempt.is_summary = each.is_summary
    attempt.live_after = each.live_after
    attempt.is_closed = each.is_closed
    if each.status >= 300:
        attempt.body = b""
        attempt.failure = status_error(each.status, each.body)
        attempt.was_refused = True
    if each.failure:
        attempt.failure = each.failure.as_error()
        attempt.was_refused = each.failure.was_refused
    return attempt


def _from_version_1(capture: Json) -> Saved:
    """It holds one reply and its request, both in the upstream's API."""
    checked = _Version1.model_validate(capture)
    api = APIS[checked.api]
    defaults, stored = Policy(), as_dict(capture.get("policy"))
    names = [each.name for each in fields(Policy) if type(stored.get(each.name)) is type(getattr(defaults, each.name))]
    policy = Policy(**{name: stored[name] for name in names})
    facts = api.facts(as_dict(capture.get("request")))
    attempt = SavedAttempt(api, facts, checked.body, policy, as_str(capture.get("upstream")))
    error, status = as_dict(capture.get("error")), capture.get("status")
    if isinstance(status, int) and status >= 300:
        attempt.body = b""
        attempt.failure = status_error(status, checked.body)
        attempt.was_refused = True
    elif error.get("code") in _OUTSIDE_THE_BODY:
        attempt.failure = ToolstitchError(error["code"], as_str(error.get("message")))
    return Saved(api, facts, [attempt], policy, expect=as_dict(capture.get("expect")) or None)
