"""The tools that a request offers, and their names as models misspell them and as APIs limit them."""

import hashlib
import re
from functools import lru_cache
from typing import Any

import orjson

from toolstitch.base.errors import ToolstitchError, bad_request, quoted
from toolstitch.base.jsonio import Json, dicts
from toolstitch.model.call import ToolAlias
from toolstitch.model.conversation import AssistantTurn, Conversation
from toolstitch.model.schema_types import SchemaTypes

_LONGEST = 256
_TOKENS = (
    # The words that belong to a token come first, or they would count as a second name.
    r"<\|channel\|>\s*(?:commentary|analysis|final)?(?:\s*json\b)?",
    r"<\|constrain\|>\s*json\b",
    r"\bassistant(?=<\|channel\|>|\s+to=)",
    r"\bto=(?=functions\.)",
    r"\bfunction(?=<\uff5ctool\u2581sep)",
    # Special tokens have a bar, plain or full-width, on one side at least.
    r"</?[|\uff5c][^<>\s]+>",
    r"<[^<>\s]+[|\uff5c]>",
    r"</[\w:]+(?:>|\Z)",
    # Any other opening tag may say something, as in `delete<all>`.
    r"<(?:\w+:)?(?:tool_\w+|arg_key|arg_value|function_calls?|think)>",
    r"\[(?:TOOL_CALLS|ARGS)\]",
)
_TOKEN = re.compile("|".join(_TOKENS))
_match_named_tag = re.compile(r"<?(?:function|parameter)=([^<>\s]+)>?").fullmatch
_match_counted_name = re.compile(r"(.+):[0-9]+").fullmatch

LONGEST_NAME = 64

_PREFIX = "functions."

_MOST_SHARED_BYTES = 8 << 20
_BYTES_PER_VALUE = 96
_VALUES_OF_AN_ENTRY = 8
_LARGEST_SHARED_SCHEMA = 4 << 10
_find_multipliers = re.compile(rb'"(?:\$ref|allOf|oneOf)"').search

_NO_SEPARATORS = str.maketrans("", "", "_-. \t\r\n")


def holds_a_token(text: str) -> bool:
    """Whether the text has a piece of a chat template, which a server's parser has left in it."""
    return _TOKEN.search(text) is not None


def bare_key(text: str) -> str:
    """The text less its tokens. It stays as it is if they stand between words, which may be arguments or calls."""
    if len(text) > _LONGEST:
        return text
    pieces = _TOKEN.split(text)
    words = [word for piece in pieces if (word := piece.strip())]
    if len(words) != 1:
        return text
    if tag := _match_named_tag(words[0]):
        return tag[1]
    return words[0] if len(pieces) > 1 else text


def bare_name(text: str) -> str:
    """The same for a name, which may also end in the number of its call."""
    name = bare_key(text)
    counted = _match_counted_name(name)
    return counted[1] if counted else name


def hashed_name(key: object, readable: str) -> str:
    """A name that every API takes.

    The same key gets the same name in every request, so that the history and prompt caches hold.
    """
    digest = hashlib.sha256(ascii(key).encode()).hexdigest()[:10]
    # The end of the name says what the tool does, so that is the part to keep.
    return f"t{digest}_{re.sub(r'[^A-Za-z0-9_-]', '_', readable)[-(LONGEST_NAME - 12) :]}"


def shorten_names(conversation: Conversation) -> None:
    for tool in conversation.tools:
        if len(tool.name) > LONGEST_NAME:
            conversation.aliases[_short(tool.name)] = ToolAlias(tool.kind, tool.name)
            tool.name = _short(tool.name)
    if conversation.tool_choice:
        conversation.tool_choice.name = _short(conversation.tool_choice.name)
    for entry in conversation.entries:
        for call in entry.calls if isinstance(entry, AssistantTurn) else ():
            call.name = _short(call.name)


def _short(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else hashed_name(name, name)


class ToolList:
    """A request's `tools`. An agent sends the same list every time, so requests with equal lists share one."""

    def __init__(self, listed: Any) -> None:
        self.listed = listed
        self.tools = dicts(listed)
        # What each set of rules has made of the list.
        self.rewritten: dict[object, Any] = {}

    def keep_rewritten(self, rules: object, tools: Any) -> None:
        """`tools` is None if the rules change nothing. It counts too, since inlined references multiply its size."""
        self.rewritten[rules] = tools
        _TOOL_LISTS.count(_size_of(_exact_text(tools)))


class _ToolLists:
    """The recent lists, by their whole text. It starts afresh when it is full."""

    def __init__(self) -> None:
        self._known: dict[bytes, ToolList] = {}
        self._size = 0

    def find(self, listed: Any) -> ToolList:
        text = _exact_text(listed)
        if known := self._known.get(text):
            return known
        size = _size_of(text)
        if not text or size > _MOST_SHARED_BYTES:
            return ToolList(listed)
        if self._size + size > _MOST_SHARED_BYTES:
            self._known, self._size = {}, 0
        self._size += size
        # A serialiser's output may keep a far larger buffer alive; the copy is exact.
        known = self._known[bytes(memoryview(text))] = ToolList(listed)
        return known

    def count(self, size: int) -> None:
        self._size += size
        if self._size > _MOST_SHARED_BYTES:
            self._known, self._size = {}, 0


def _size_of(text: bytes) -> int:
    return 2 * len(text) + _BYTES_PER_VALUE * (_VALUES_OF_AN_ENTRY + sum(map(text.count, b",[{")))


_TOOL_LISTS = _ToolLists()


def shared_tool_list(listed: Any) -> ToolList:
    """It may keep `listed`, which must be plain JSON and never change."""
    return _TOOL_LISTS.find(listed)


def _exact_text(value: Any) -> bytes:
    """Empty for the rare value that would not come back the same, such as a huge integer."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return b""


def _shape_of(schema: Json) -> SchemaTypes:
    """A shape counts the work done on it, which references and products can multiply. Only plain ones are shared."""
    text = _exact_text(schema)
    if not text or len(text) > _LARGEST_SHARED_SCHEMA or _find_multipliers(text):
        return SchemaTypes(schema)
    return _shared_shape(bytes(memoryview(text)))


@lru_cache(maxsize=128)
def _shared_shape(text: bytes) -> SchemaTypes:
    return SchemaTypes(orjson.loads(text))


class Tools:
    """The offered tools by name, with their schemas. It finds the tool that a misspelt name means."""

    def __init__(self) -> None:
        self.namespaces: dict[str, Tools] = {}
        self._schemas: dict[str, Any] = {}
        self._strict: set[str] = set()
        self._shapes: dict[str, SchemaTypes] = {}
        # Made for the first misspelt name.
        self._names_by_letters: dict[str, list[str]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._schemas

    def __bool__(self) -> bool:
        return bool(self._schemas)

    def add(self, name: Any, schema: Any = None, strict: Any = False) -> None:
        if isinstance(name, str) and name:
            self._schemas[name] = schema
            if strict is True:
                self._strict.add(name)

    def schema(self, name: str) -> Any:
        return self._schemas.get(name)

    def is_strict(self, name: str) -> bool:
        return name in self._strict

    def names(self) -> list[str]:
        return list(self._schemas)

    def all_names(self) -> list[str]:
        within = (f"{namespace}.{name}" for namespace, tools in self.namespaces.items() for name in tools._schemas)
        return [*self._schemas, *within]

    def within(self, namespace: str) -> "Tools":
        if namespace in self.namespaces and namespace:
            return self.namespaces[namespace]
        # OpenAI calls a top-level tool that was loaded late with its own name for a namespace.
        return self if not namespace or namespace in self._schemas else Tools()

    def shape(self, name: str) -> SchemaTypes | None:
        if name not in self._shapes and isinstance(self._schemas.get(name), dict):
            self._shapes[name] = _shape_of(self._schemas[name])
        return self._shapes.get(name)

    def needs_arguments(self, name: str) -> bool:
        shape = self.shape(name)
        return shape is not None and not shape.has_required(())

    def any_starts_with(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self._schemas)

    def resolve(self, name: str) -> str:
        """The one offered tool that `name` is a misspelling of, or else `name`."""
        if not name or name in self._schemas:
            return name
        matches = self._spelt_like(name) or self._spelt_like(bare_name(name))
        if len(matches) == 1:
            return matches[0]
        return name

    def _spelt_like(self, name: str) -> list[str]:
        if name in self._schemas:
            return [name]
        if not self._names_by_letters:
            for offered in self._schemas:
                self._names_by_letters.setdefault(_letters(offered), []).append(offered)
        spellings = {_letters(name)}
        if name.lower().startswith(_PREFIX):
            spellings.add(_letters(name[len(_PREFIX) :]))
        return [offered for letters in spellings if letters for offered in self._names_by_letters.get(letters, ())]


def no_tool_left(dropped: list[str]) -> ToolstitchError:
    """The error for a request whose every tool was dropped. The model would make up what the tools were to find."""
    kinds = ", ".join(name.removeprefix("tools.") for name in dict.fromkeys(dropped))
    return bad_request(f"This upstream cannot run {quoted(kinds, 200)}, and the request has no other tool.", "tools")


def _letters(name: str) -> str:
    return name.lower().translate(_NO_SEPARATORS)
