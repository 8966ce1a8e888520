"""Calls written as elements, as in XML: mostly one for the call and one for each argument, whose value is raw text."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from toolstitch.markup.dialect import Dialect, Tail, TextCall, WillNotRunError, note_opening
from toolstitch.markup.tape import NoMatchError, Reading, Tape
from toolstitch.markup.values import Tags, json_text, object_of, read_cdata, read_key, read_object, read_value, typed
from toolstitch.model.schema_types import SchemaTypes

_ATTRIBUTE = r'\s*(\w+)\s*=\s*"([^"<>]*)"'
_find_attributes = re.compile(_ATTRIBUTE).findall
_match_key = re.compile(rf"""(?:"([^"]+)"|'([^']+)'|([^\s"']+))((?:{_ATTRIBUTE})*)""").fullmatch
_match_attributes = re.compile(rf"(?:{_ATTRIBUTE})*\s*").fullmatch
_is_ordinary_xml = re.compile(r"<\w+ name=").fullmatch
_LONGEST_ATTRIBUTES = 64
_TYPE_BY_STRING_FLAG = {"true": "string", "false": "json"}

# An element's text, or its children.
Content = str | list[tuple[str, "Content"]]

_BARS = ("｜｜", "｜", "||", "|")
_OPENERS = (*(f"<{bar}DSML" for bar in _BARS), "<DSML", "｜DSML｜", "|DSML|")
_CLOSERS = (*(f"</{bar}DSML" for bar in _BARS), "</DSML")
_match_rest_of_tag = re.compile(r"[｜|]{0,2} ?[\w.:▁-]{0,64}[｜|]{0,2}>?").match
# With one of these it is the tag of a call or an argument, which must not be passed over.
_find_inner_name = re.compile("invoke|param").search


class Element(NamedTuple):
    """The spelling of an element that has a name or key in its opening tag."""

    # What stands before and after the name or key. After a space, it is an attribute, and others may follow.
    opener: str
    opener_end: str
    closer: str

    @property
    def has_attributes(self) -> bool:
        return " " in self.opener


def xml(tag: str) -> Element:
    return Element(f"<{tag} name=", ">", f"</{tag}>")


class Values(NamedTuple):
    """How a dialect writes its arguments."""

    element: Element
    # The template puts each value on lines of its own.
    trims_newlines: bool = False
    allows_cdata: bool = False


def elements(call: Element, values: Values) -> Dialect:
    argument = values.element
    tags = Tags(argument.closer, argument.opener, (call.closer,), openers=(argument.opener, call.opener))

    def parse(tape: Tape) -> Reading[list[TextCall]]:
        name = yield from read_call_tag(tape, call, argument.opener.removesuffix("="))
        if (yield from tape.peek("{")):
            arguments = yield from read_object(tape)
        else:
            arguments = yield from read_arguments(tape, name, values, tags)
        yield from tags.end_call(tape)
        return [TextCall(name, arguments)]

    return Dialect((call.opener,), parse, tails=(tags.tail,))


def read_call_tag(tape: Tape, call: Element, argument_opener: str) -> Reading[str]:
    yield from tape.expect(call.opener)
    quote = (yield from tape.maybe('"', "'")) if call.has_attributes else ""
    name = yield from tape.name()
    yield from tape.maybe(quote)
    # Such XML may be a document that the user asked for, which is no broken block and must stay live.
    may_be_a_document = _is_ordinary_xml(call.opener) and not tape.offers(name)
    is_whole = bool((yield from tape.maybe(call.opener_end)))
    if quote and not is_whole and not may_be_a_document:
        is_whole = bool(_match_attributes((yield from tape.until(call.opener_end, _LONGEST_ATTRIBUTES))))
        tape.has_opened = tape.has_opened or not is_whole
    yield from note_opening(tape, name, argument_opener)
    if tape.has_opened and may_be_a_document:
        raise WillNotRunError
    if not is_whole:
        raise NoMatchError
    return name


def read_arguments(tape: Tape, tool: str, values: Values, tags: Tags) -> Reading[str]:
    pairs: list[tuple[str, Any]] = []
    while (yield from tape.maybe(values.element.opener)):
        key, stated_type = yield from _read_argument_tag(tape, values.element)
        if values.allows_cdata and (yield from tape.peek("<![CDATA[")):
            text = yield from read_cdata(tape, tags)
        else:
            text = yield from read_value(tape, tags)
        if values.trims_newlines:
            text = text.removeprefix("\n").removesuffix("\n")
        pairs.append((key, typed(tape, text, tape.shape(tool, key), stated_type)))
    return json_text(object_of(pairs))


def _read_argument_tag(tape: Tape, element: Element) -> Reading[tuple[str, str]]:
    """The key, and the type if one is stated."""
    inside = yield from read_key(tape, element.opener_end)
    if not element.has_attributes:
        return inside, ""
    found = _match_key(inside)
    if found is None:
        raise NoMatchError
    attributes = dict(_find_attributes(found[4]))
    stated_type = _TYPE_BY_STRING_FLAG.get(attributes.get("string", ""), attributes.get("type", ""))
    return found[1] or found[2] or found[3], stated_type


def nested_elements(token: str) -> Dialect:
    """Elements named after their keys, at every depth. A special token before each tag keeps tags out of values."""
    call = Element(f"{token}<invoke name=", ">", f"{token}</invoke>")

    def parse(tape: Tape) -> Reading[list[TextCall]]:
        name = yield from read_call_tag(tape, call, token)
        if not tape.has_opened:
            raise NoMatchError
        content = yield from _read_content(tape, token, "invoke", depth=1)
        if isinstance(content, str) and content.strip():
            raise NoMatchError
        children = [] if isinstance(content, str) else content
        return [TextCall(name, json_text(_object(tape, children, tape.shape(name))))]

    return Dialect((call.opener,), parse, tails=(Tail(f"{token}</", ("invoke>", "tool_call>")),))


def _read_content(tape: Tape, token: str, name: str, depth: int) -> Reading[Content]:
    """Reads up to the element's closer, and that too."""
    if depth > tape.max_depth:
        raise NoMatchError
    children: list[tuple[str, Content]] = []
    while True:
        text = yield from tape.until(f"{token}<")
        tag = yield from read_key(tape, ">")
        if tag == f"/{name}" and not children:
            return text
        if text.strip():
            raise NoMatchError
        if tag == f"/{name}":
            return children
        if tag.startswith(("/", "invoke ")):
            raise NoMatchError
        children.append((tag, (yield from _read_content(tape, token, tag, depth + 1))))


def _value(tape: Tape, content: Content, shape: SchemaTypes | None) -> Any:
    if isinstance(content, str):
        return _leaf(tape, content, shape)
    only_items = all(name == "item" for name, _ in content)
    if only_items and (shape is None or "array" in shape.types):
        return [_value(tape, child, shape and shape.child(at)) for at, (_, child) in enumerate(content)]
    return _object(tape, content, shape)


def _object(tape: Tape, children: list[tuple[str, Content]], shape: SchemaTypes | None) -> Any:
    return object_of((key, _value(tape, child, shape and shape.child(key))) for key, child in children)


def _leaf(tape: Tape, text: str, shape: SchemaTypes | None) -> Any:
    if shape and "string" not in shape.types and not text.strip():
        if "array" in shape.types:
            return []
        if "object" in shape.types:
            return {}
    return typed(tape, text, shape)


def key_value(prefix: str = "") -> Dialect:
    """A bare name, and then an element for each key and another for its raw value.

    `prefix` stands before the name of each tag.
    """
    opener, separator = f"<{prefix}tool_call>", f"<{prefix}tool_sep>"
    key_opener, value_opener = f"<{prefix}arg_key>", f"<{prefix}arg_value>"
    key_closer = f"</{prefix}arg_key>"
    tags = Tags(
        f"</{prefix}arg_value>",
        key_opener,
        (f"</{prefix}tool_call>",),
        openers=(key_opener, value_opener),
        other_closers=(key_closer,),
    )

    def parse(tape: Tape) -> Reading[list[TextCall]]:
        yield from tape.expect(opener)
        is_spaced = (yield from tape.ahead(1)) == " "
        name = yield from tape.name()
        yield from note_opening(tape, name, f"<{prefix}arg_", f"</{prefix}arg_", separator)
        # "<tool_call> and </tool_call>" and "<tool_call>...</tool_call>" only look like calls without arguments.
        if not tape.has_opened and (is_spaced or not name.strip(".")):
            raise NoMatchError
        yield from tape.maybe(separator)
        pairs = []
        while (yield from tape.maybe(key_opener)):
            key = yield from read_key(tape, key_closer)
            stated_type = ""
            if (yield from tape.maybe(f"<{prefix}arg_type>")):
                stated_type = yield from read_key(tape, f"</{prefix}arg_type>")
            yield from tape.expect(value_opener)
            text = yield from read_value(tape, tags)
            pairs.append((key, typed(tape, text, tape.shape(name, key), stated_type)))
        yield from tags.end_call(tape)
        return [TextCall(name, json_text(object_of(pairs)))]

    return Dialect((opener,), parse, tails=(tags.tail,))


def dsml(spellings: Sequence[Dialect]) -> Dialect:
    """DeepSeek's wrapper around calls, where each of `spellings` reads one call.

    Its tags come misspelt, cut short, doubled, or with a bar or a bracket missing.
    """
    by_opener = {opener: dialect for dialect in spellings for opener in dialect.openers}
    closers = [f"</{bar}DSML{bar}" for bar in _BARS]

    def parse(tape: Tape) -> Reading[list[TextCall]]:
        is_open = False
        while not (yield from tape.peek(*by_opener)):
            if not (yield from _skip_tag(tape, _OPENERS)):
                raise NoMatchError
            is_open = True
        tape.outer_closers.update(f"{closer}*>" for closer in closers)
        calls: list[TextCall] = []
        while (is_open or not calls) and (opener := (yield from tape.peek(*by_opener))):
            calls += yield from by_opener[opener].parse(tape)
        is_closed = yield from _skip_tag(tape, _CLOSERS)
        if is_open and not is_closed and not (yield from tape.is_over()):
            raise NoMatchError
        return calls

    tails = (*(tail for dialect in spellings for tail in dialect.tails), *map(Tail, closers))
    return Dialect(_OPENERS, parse, tails=tails)


def _skip_tag(tape: Tape, starts: tuple[str, ...]) -> Reading[bool]:
    start = yield from tape.peek(*starts)
    if not start:
        return False
    at = tape.rest.index(start) + len(start)
    while True:
        found = _match_rest_of_tag(tape.rest, at)
        assert found
        if tape.ended or found.end() < len(tape.rest) or found[0].endswith(">"):
            break
        yield
    if _find_inner_name(found[0]):
        return False
    tape.take(found.end())
    return True
