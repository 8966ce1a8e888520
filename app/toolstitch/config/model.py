"""The shape of the configuration. The descriptions become the docs and the JSON Schema."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import SplitResult, urlsplit

import httpx
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    PrivateAttr,
    TypeAdapter,
    WrapValidator,
    field_validator,
)

from toolstitch.base.jsonio import Json
from toolstitch.model.context import MIB, Policy
from toolstitch.providers.quirks import Quirks, Section

MEMORY_STORE = "memory"
_DEFAULTS = Policy()
_BAD_LOGIN = "is not a valid URL. In a password, write / as %2F, # as %23, ? as %3F, [ as %5B and ] as %5D"


def _split(url: str) -> SplitResult:
    """Parse a URL. Python's own errors are hidden, since they may quote a password."""
    try:
        parts = urlsplit(url.strip())
        if parts.port != 0:
            return parts
    except ValueError:
        pass
    raise ValueError(_BAD_LOGIN if "@" in url else "has no valid host and port. A port is a number from 1 to 65535")


def _base_url(url: str) -> str:
    parts = _split(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"\s", url.strip()):
        raise ValueError("must be a URL that starts with http:// or https://, such as http://localhost:8000/v1")
    if parts.fragment:
        raise ValueError("must not have a #fragment")
    try:
        httpx.URL(url.strip())
    except httpx.InvalidURL:
        raise ValueError("is not a valid URL; check its host") from None
    if parts.username is not None:
        raise ValueError("must not hold a user or password; use api_key or headers")
    path = parts.path.rstrip("/")
    if path.endswith(("/chat/completions", "/responses")):
        raise ValueError("must be the base that an SDK takes; remove /chat/completions or /responses from its end")
    return parts._replace(path=path).geturl()


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("is not a valid header name")
    return name.lower()


def _header_value(value: str) -> str:
    if not (value.strip().isascii() and value.strip().isprintable()):
        raise ValueError("must be one line of printable ASCII")
    return value.strip()


def _upstream_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII) or name == "v1":
        raise ValueError("becomes part of a URL, so it takes letters, digits, '-', '_' and '.', and cannot be 'v1'")
    return name


def _store(url: str) -> str:
    if url in ("", MEMORY_STORE):
        return MEMORY_STORE
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise ValueError("must be `memory` or a Redis URL, such as redis://localhost:6379/0")
    parts = _split(url)
    if parts.scheme == "unix":
        return url
    if "@" in url and "@" not in parts.netloc and "password=" not in parts.query:
        raise ValueError(_BAD_LOGIN)
    # The client would take any other path for database 0.
    if not re.fullmatch(r"[/\d]*", parts.path):
        raise ValueError("must end in a database's number, if in anything: redis://localhost:6379/0")
    return url


def _origin(origin: str) -> str:
    """Check an origin, and spell it as a browser does."""
    if "*" in origin:
        raise ValueError("takes no wildcard, which would let foreign pages spend your key. List each origin")
    if origin == "null":
        return origin
    parts = _split(origin)
    if "://" not in origin or parts.path.strip("/") or re.search(r"[\s,?#]", origin.strip()):
        raise ValueError("must be a scheme and a host with no path, such as http://localhost:3000")
    default_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return f"{parts.scheme}://{parts.netloc.removesuffix(default_port)}"


def _host(host: str) -> str:
    if re.search(r"[*/,\s]", host) or host.startswith("."):
        raise ValueError("must be one whole host name, with no scheme, path or wildcard, such as proxy.internal")
    return host


def _whole_size(given: Any) -> Any:
    """Refuse a size with a separator. pydantic would read `1,5GiB` as one byte."""
    if isinstance(given, str) and not re.fullmatch(r"\s*(\d+|\d*\.?\d+\s*[A-Za-z]+)\s*", given):
        raise ValueError("must be a size with no separator, such as 64MiB or 1.5GiB")
    # Kubernetes writes 512Mi.
    return re.sub("(?<=[KMGT]i)$", "B", given) if isinstance(given, str) else given


def _whole_number(given: Any) -> Any:
    """Refuse a number with a separator. pydantic would read `4.000` as 4."""
    if isinstance(given, str) and re.search(r"\.\d{3}", given):
        raise ValueError("must be a whole number with no separator, such as 4000")
    return given


def _filled(key: str) -> str:
    if not key:
        raise ValueError("must not be empty")
    return key


BaseUrl = Annotated[str, AfterValidator(_base_url)]
HeaderName = Annotated[str, AfterValidator(_header_name)]
HeaderValue = Annotated[str, AfterValidator(_header_value)]
Seconds = Annotated[float, Field(gt=0)]
Size = Annotated[ByteSize, Field(gt=0), BeforeValidator(_whole_size)]
Count = Annotated[int, Field(gt=0), BeforeValidator(_whole_number)]
ClientKey = Annotated[HeaderValue, AfterValidator(_filled)]
KeyName = Annotated[str, AfterValidator(_filled)]
_LISTED_KEYS = TypeAdapter(list[ClientKey])
_NAMED_KEYS = TypeAdapter(dict[KeyName, ClientKey])


def _client_keys(given: Any, _either_form: Any) -> list[str] | dict[str, str]:
    """Check the keys in the form that was meant, list or mapping, so that a mistake is reported once."""
    if isinstance(given, list | tuple) and not any(isinstance(each, dict) for each in given):
        return _LISTED_KEYS.validate_python(given)
    if not isinstance(given, dict):
        raise ValueError("must be a list of keys, or else `name: key` lines with no dash before them")
    named = _NAMED_KEYS.validate_python(given)
    names_by_key: dict[str, str] = {}
    for name, key in named.items():
        if names_by_key.setdefault(key, name) != name:
            raise ValueError(f"gives {names_by_key[key]!r} and {name!r} the same key. Give each its own")
    return named


class Server(Section):
    """Where the proxy listens, who may use it, and what it records."""

    host: str = Field(default="127.0.0.1", min_length=1, description="The address to listen on.")
    port: int = Field(default=8787, ge=0, le=65535, description="The port to listen on.")
    client_keys: Annotated[list[ClientKey] | dict[KeyName, ClientKey], WrapValidator(_client_keys)] = Field(
        default=[],
        description="Keys that clients must present: a list, or a mapping of names to keys. The log shows the name. "
        "They are never sent upstream.",
    )
    allow_open_access: bool = Field(
        default=False,
        description="Start off loopback with a stored key and no `client_keys`. Anyone who can connect spends it.",
    )
    allowed_hosts: list[Annotated[str, AfterValidator(_host)]] = Field(
        default=[], description="`Host` names to accept on loopback, beside loopback's own."
    )
    allowed_origins: list[Annotated[str, AfterValidator(_origin)]] = Field(
        default=[], description="Browser origins to accept, such as `http://localhost:3000`."
    )
    workers: int = Field(default=1, ge=1, le=256, description="Processes to run. More than one wants a Redis store.")
    drain_seconds: float = Field(default=25, ge=0, description="How long open streams may go on after SIGTERM.")
    capture: Path | None = Field(default=None, description="A folder for the turns that had a fault.")
    page: bool | None = Field(
        default=None,
        description="Whether a browser on this machine gets the page at `/`. Unset, it does unless there are "
        "`client_keys`. The page asks for no key.",
    )
    log_format: Literal["text", "json"] = Field(default="text", description="The form of the log on standard error.")

    @property
    def shows_the_page(self) -> bool:
        return not self.client_keys if self.page is None else self.page

    @property
    def accepted_keys(self) -> list[str]:
        return list(self.client_keys.values() if isinstance(self.client_keys, dict) else self.client_keys)


class Timeouts(Section):
    """How long the proxy waits for one upstream."""

    connect: Seconds = Field(default=10, description="Seconds to connect.")
    headers: Seconds = Field(default=600, description="Seconds to wait for the reply's headers.")
    idle: Seconds = Field(
        default=300, description="Seconds without progress once the reply has begun. Keep-alives are none."
    )
    turn: Seconds = Field(
        default=540,
        description="Seconds in which a turn's further attempts must fit. A first attempt has no total limit.",
    )
    grace: Seconds = Field(
        default=5, description="Seconds to wait for more from a stream that has finished but stays open."
    )
    heartbeat: Seconds = Field(default=15, description="Seconds of silence toward the client before a heartbeat.")
    patience: float = Field(
        default=1, ge=0, description="Seconds that `release: auto` holds a turn's first call before it streams."
    )


class Profile(Section):
    """What is known of a provider: its address and its quirks."""

    description: str = Field(default="", description="One line about the provider.")
    base_url: BaseUrl = Field(default="", description="The base URL of an upstream that sets none.")
    hosts: list[str] = Field(default=[], description="Host patterns that pick this profile by themselves.")
    api_key_header: HeaderName | None = Field(default=None, description="As for an upstream.")
    quirks: Quirks = Field(default=Quirks(), description="As for an upstream.")
    model_quirks: dict[str, Quirks] = Field(default={}, description="As for an upstream.")
    families: list[str] = Field(default=[], description="The model families whose quirks it takes.")
    sources: dict[str, str] = Field(default={}, description="What each quirk rests on.")


class Fallback(Section):
    """An upstream that takes over from another."""

    upstream: str = Field(description="The name of the upstream that takes over.")
    model: str | None = Field(default=None, min_length=1, description="The model to ask it for, if not the client's.")


class Upstream(Section):
    """One provider: its address, key, models and quirks."""

    profile: str | None = Field(
        default=None,
        description="A profile's name, its YAML file, or `none`. Without it, a known host picks its own, and a "
        "self-hosted server is recognised.",
    )
    base_url: BaseUrl = Field(default="", description="The URL that an SDK would take. A profile may bring it.")
    api_key: HeaderValue | None = Field(
        default=None, description="The key to send. Without one, the client's is passed on; see [keys](#keys)."
    )
    pass_client_key: bool = Field(
        default=False,
        description="Pass the client's key on even beside `client_keys`, or if `run` takes it for another provider's.",
    )
    pass_claude_sign_in: bool = Field(
        default=False, description="Pass a claude.ai sign-in on, though this host is not Anthropic's."
    )
    api_key_header: HeaderName | None = Field(
        default=None, description="The header for the key, if not `Authorization: Bearer`. Azure's is `api-key`."
    )
    headers: dict[HeaderName, HeaderValue] = Field(default={}, description="Headers to set on every request.")
    query: dict[str, str] = Field(
        default={}, description="Query parameters to set on every request, such as `api-version`."
    )
    models: list[str] = Field(
        default=[], description="Model patterns that `/v1` routes here. The first upstream with no list takes the rest."
    )
    aliases: dict[str, Annotated[str, Field(min_length=1)]] = Field(
        default={},
        description="From a model pattern to the name that is sent upstream. `/v1` routes those patterns here too. "
        "The first match wins.",
    )
    ca_file: Path | None = Field(default=None, description="A PEM file of authorities to trust, relative to this file.")
    timeouts: Timeouts = Timeouts()
    quirks: Quirks = Field(default=Quirks(), description="Quirks for every model.")
    model_quirks: dict[str, Quirks] = Field(default={}, description="Quirks by model pattern. Later matches win.")
    fallback: list[Fallback] = Field(
        default=[],
        description="Who takes over, in order, when this one cannot be reached, answers 429 or 5xx, or has used up "
        "its tries.",
    )
    # Patterns for the client's keys that are another provider's. Only `run` knows any, from its shell.
    _foreign_keys: tuple[str, ...] = PrivateAttr(default=())
    # By model pattern: the quirks that the user set, which a profile is later joined with.
    _own_quirks: tuple[tuple[str, Quirks], ...] = PrivateAttr(default=())

    def model_post_init(self, _context: Any, /) -> None:
        self._own_quirks = (("*", self.quirks), *self.model_quirks.items())

    def own_quirks(self, model: str) -> Quirks:
        """What the user has set for a model, apart from any profile."""
        layers = (layer for pattern, layer in self._own_quirks if fnmatchcase(model.lower(), pattern.lower()))
        return reduce(Quirks.overlaid, layers, Quirks())

    def with_own_quirks(self, quirks: Quirks) -> Self:
        """The same upstream with these quirks for every model, whatever else is set."""
        by_model = {pattern: layer.yielding_to(quirks) for pattern, layer in self.model_quirks.items()}
        changed = self.model_copy(update={"quirks": self.quirks.overlaid(quirks), "model_quirks": by_model})
        changed._own_quirks = (*self._own_quirks, ("*", quirks))
        return changed

    @property
    def foreign_keys(self) -> tuple[str, ...]:
        return self._foreign_keys

    def with_foreign_keys(self, patterns: Iterable[str]) -> Self:
        changed = self.model_copy()
        changed._foreign_keys = tuple(patterns)
        return changed

    @field_validator("api_key")
    @classmethod
    def _blank_is_absent(cls, key: str | None) -> str | None:
        return key or None

    @field_validator("fallback", mode="before")
    @classmethod
    def _entries_have_keys(cls, given: Any) -> Any:
        """Refuse bare names, which the usual advice for a list would lead to."""
        if not isinstance(given, list) or any(isinstance(entry, str) for entry in given):
            raise ValueError("must be a list of `- upstream: NAME` lines, each with a `model` if need be")
        return given


class Limits(Section):
    """The most that the proxy reads, holds and stores."""

    max_memory_bytes: Size = Field(
        default=ByteSize(512 * MIB), description="The whole proxy, with all its workers. Set it to what it may use."
    )
    max_request_bytes: Size = Field(
        default=ByteSize(64 * MIB), description="A request body that is read whole. Streamed uploads have no limit."
    )
    max_event_bytes: Size = Field(
        default=ByteSize(_DEFAULTS.max_event_bytes), description="One SSE event, or one non-streamed reply."
    )
    max_held_bytes: Size = Field(
        default=ByteSize(_DEFAULTS.max_held_bytes), description="Text, arguments and waiting events kept for one reply."
    )
    max_decompressed_bytes: Size = Field(
        default=ByteSize(256 * MIB), description="A compressed reply, once decompressed."
    )
    max_calls: Count = Field(default=_DEFAULTS.max_calls, description="Tool calls in one turn.")
    max_json_depth: int = Field(
        default=_DEFAULTS.max_json_depth, gt=0, le=200, description="Nesting in a call's arguments."
    )
    max_streams: Count = Field(default=10_000, description="Requests in progress in one worker.")
    capture_bytes: Size = Field(
        default=ByteSize(64 * MIB), description="The capture folder. The oldest files go first."
    )
    store_bytes: Size = Field(
        default=ByteSize(64 * MIB),
        description="The in-memory store, divided among the workers. The least recently used goes first.",
    )
    store_seconds: Seconds = Field(default=24 * 3600, description="How long a stored entry outlives its last use.")


class Config(Section):
    """The whole configuration file."""

    server: Server = Server()
    upstreams: dict[Annotated[str, AfterValidator(_upstream_name)], Upstream] = Field(
        min_length=1, description="Providers by name. Each is also served at `/<name>/v1`."
    )
    profiles: dict[str, Profile] = Field(default={}, description="Your own profiles, by name.")
    store: Annotated[str, AfterValidator(_store)] = Field(
        default=MEMORY_STORE, description="Where turn memory and bridged responses live: `memory`, or a Redis URL."
    )
    limits: Limits = Limits()


_VARIABLE = {"type": "string", "pattern": r"\$\{"}
_ANNOTATIONS = ("title", "description", "default")


def config_schema() -> Json:
    """The JSON Schema of the configuration file, for editors."""
    schema: Json = _as_written(Config.model_json_schema())
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "toolstitch configuration"}


def _as_written(node: Any) -> Any:
    """Allow what the loader allows beyond the model: a variable for any scalar, and a number as text."""
    if isinstance(node, list):
        return [_as_written(each) for each in node]
    if not isinstance(node, dict):
        return node
    node = {key: value if key == "default" else _as_written(value) for key, value in node.items()}
    if "$ref" in node:
        node.pop("default", None)
    if node.get("type") in ("integer", "number", "boolean") or "enum" in node:
        notes = {key: node.pop(key) for key in _ANNOTATIONS if key in node}
        return {**notes, "anyOf": [node, _VARIABLE]}
    if node.get("type") == "string" and "pattern" not in node:
        node["type"] = ["string", "number", "boolean"]
    return node
