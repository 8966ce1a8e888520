"""Every way that models write calls as text: a family's parser, with markers. The search derives from this list."""

from toolstitch.markup.dialect import Dialect, Place, Tail, TextCall
from toolstitch.markup.families.addressed import addressed, addressed_elements, addressed_json
from toolstitch.markup.families.elements import Element, Values, dsml, elements, key_value, nested_elements, xml
from toolstitch.markup.families.gemma import gemma
from toolstitch.markup.families.json_calls import call_under_its_name, json_calls, named_json
from toolstitch.markup.families.python_calls import python_calls
from toolstitch.markup.families.unmarked import BARE_JSON, BARE_PYTHON, NAMED, fenced, to_the_end
from toolstitch.markup.tape import NoMatchError, Reading, Tape

Markers = str | tuple[str, ...]


def between(
    opener: Markers, body: Dialect, closer: Markers, *, needs_opener: bool = True, needs_closer: bool = True
) -> Dialect:
    """One or more of `body` between two markers. A tuple gives a marker's spellings, and `*` stands for any word."""
    openers, closers = _spellings(opener), _spellings(closer)

    def parse(tape: Tape) -> Reading[list[TextCall]]:
        is_open = yield from _skip_one(tape, openers)
        if needs_opener and not is_open:
            raise NoMatchError
        tape.outer_closers.update(closers)
        calls = yield from body.parse(tape)
        while is_open and (yield from tape.peek(*body.openers)):
            calls += yield from body.parse(tape)
        is_closed = yield from _skip_one(tape, closers)
        if is_open and needs_closer and not is_closed and not (yield from tape.is_over()):
            raise NoMatchError
        return calls

    starts = tuple(map(_fixed_start, openers))
    if not needs_opener:
        starts += body.openers
    tails = tuple(Tail(_fixed_start(each)) for each in closers if each.startswith("<"))
    return Dialect(starts, parse, tails=body.tails + tails)


def section(opener: Markers, body: Dialect, closer: Markers) -> Dialect:
    """A wrapper around calls that have markers of their own, and so can do without it."""
    return between(opener, body, closer, needs_opener=False)


def after(opener: Markers, body: Dialect, closer: Markers = ()) -> Dialect:
    return between(opener, body, closer, needs_closer=False)


def _spellings(markers: Markers) -> tuple[str, ...]:
    return (markers,) if isinstance(markers, str) else markers


def _fixed_start(marker: str) -> str:
    return marker.partition("*")[0]


def _skip_one(tape: Tape, markers: tuple[str, ...]) -> Reading[bool]:
    for marker in markers:
        start, star, end = marker.partition("*")
        if (yield from (tape.maybe_around_a_word(start, end) if star else tape.maybe(marker))):
            return True
    return False


_JSON = json_calls()
_PYTHON = python_calls()


def _tag(name: str, body: Dialect) -> Dialect:
    return between(f"<{name}>", body, f"</{name}>")


def _optional_tag(name: str, body: Dialect) -> Dialect:
    return section(f"<{name}>", body, f"</{name}>")


def _invoke(prefix: str) -> Dialect:
    return elements(xml(f"{prefix}invoke"), Values(xml(f"{prefix}parameter")))


_JSON_BETWEEN_MARKERS = (
    # Hermes, LongCat, Hunyuan and Apriel, K2 Horizon, Nemotron
    _optional_tag("tool_calls", _tag("tool_call", _JSON)),
    _tag("longcat_tool_call", _JSON),
    _tag("tool_calls", _JSON),
    _optional_tag("ifm|tool_calls", _tag("ifm|tool_call", _JSON)),
    _tag("TOOLCALL", _JSON),
    # Granite 3 and 20B, Phi-4-mini and FireFunction, Llama 3, Mistral before its name moved out of the JSON
    after("<|tool_call|>", _JSON, "<|/tool_call|>"),
    after("<function_call>", _JSON, "</function_call>"),
    after("functools", json_calls(begins='[{"')),
    after("<|python_tag|>", _JSON),
    after(("[TOOL_CALLS][TOOL_CALLS]", "[TOOL_CALLS]"), _JSON, "[/TOOL_CALLS]"),
    # Command R7B and R+, Apertus, InternLM, GigaChat, Inkling
    between("<|START_ACTION|>", _JSON, "<|END_ACTION|>"),
    after("Action:", between(("```json", "```"), json_calls(begins='[{"tool_name"'), "```")),
    between("<|tools_prefix|>", json_calls(read_call=call_under_its_name), "<|tools_suffix|>"),
    between("<|action_start|>", after("<|plugin|>", _JSON), "<|action_end|>"),
    between(
        "<|message_sep|>",
        after(("function call<|role_sep|>", "<|function_call|>"), _JSON),
        "<|message_sep|>",
        needs_opener=False,
        needs_closer=False,
    ),
    between(
        ("<|message_model|>*<|content_invoke_tool_json|>", "<|content_invoke_tool_json|>"), _JSON, "<|end_message|>"
    ),
    # Models of other families, when a prompt asks them for JSON
    _tag("dots_function_call", _JSON),
    _tag("function_calls", _JSON),
    between("<|tool_call_start|>", _JSON, "<|tool_call_end|>"),
)


def _deepseek(call: str, bar: str) -> Dialect:
    """The distilled models misspell the first marker."""
    openers = tuple(f"<{bar}tool{gap}calls{gap}begin{bar}>" for gap in ("▁", "_", " ", "\\_"))
    grammar = f"<｜tool▁call▁begin｜> {call} <｜tool▁call▁end｜>".replace("｜", bar)
    return section((*openers, f"<{bar}tool▁calls{bar}>"), named_json(grammar), f"<{bar}tool▁calls▁end{bar}>")


def _plamo(name: str, inside: str) -> str:
    return f"<|plamo:begin_{name}:plamo|> {inside} <|plamo:end_{name}:plamo|>"


_KIMI_K2 = named_json("<|tool_call_begin|> NAME <|tool_call_argument_begin|> {} <|tool_call_end|>")
_PLAMO_ARGUMENTS = _plamo("tool_arguments", "<|plamo:constrain|>? json? <|plamo:msg|>? {}")
_PLAMO = named_json(_plamo("tool_request", f"{_plamo('tool_name', 'NAME')} {_PLAMO_ARGUMENTS}"))
_NAME_THEN_JSON = (
    # DeepSeek V3 and V3.1, Kimi K2, Mistral, gpt-oss, PLaMo
    *(_deepseek("function <｜tool▁sep｜> NAME ```json? {} ```?", bar) for bar in "｜|"),
    *(_deepseek("NAME <｜tool▁sep｜> {}", bar) for bar in "｜|"),
    section("<|tool_calls_section_begin|>", _KIMI_K2, "<|tool_calls_section_end|>").at(Place.ANSWER_OR_REASONING),
    named_json("[TOOL_CALLS] [TOOL_CALLS]? NAME [CALL_ID]ID? [ARGS]? {} [/TOOL_CALLS]?"),
    addressed_json(),
    section("<|plamo:begin_tool_requests:plamo|>", _PLAMO, "<|plamo:end_tool_requests:plamo|>"),
    # Llama's function tag, with the slips that its models make around the object
    _optional_tag("tool_call", named_json("<function= NAME >? =? (? {} )? >? </function>")),
)

_QWEN = elements(
    Element("<function=", ">", "</function>"), Values(Element("<parameter=", ">", "</parameter>"), trims_newlines=True)
)
_QWEN_WRAPPERS = ("tool_call", "seed:tool_call", "zyphra_tool_call")
_INVOKE_WRAPPERS = ("minimax:tool_call", "dots_function_call", "function_calls", "tool_calls", "tool_call")
_DSML = tuple(f"{bar}DSML{bar}{space}" for bar in ("｜｜", "｜", "||", "|") for space in ("", " "))
_STEP = between("function<｜tool_sep｜>", _invoke("steptml:"), (), needs_opener=False, needs_closer=False)
_MUSE = _optional_tag("atem:function_calls", _invoke("atem:"))
_KIMI_K3 = elements(
    Element("<|open|>call tool=", "<|sep|>", "<|close|>call<|sep|>"),
    Values(Element("<|open|>argument key=", "<|sep|>", "<|close|>argument<|sep|>")),
)
_M3 = "]<]minimax[>["
_AN_ELEMENT_FOR_EACH_ARGUMENT = (
    # Qwen, Seed-OSS and ZAYA
    between(
        tuple(f"<{name}>" for name in _QWEN_WRAPPERS),
        _QWEN,
        tuple(f"</{name}>" for name in _QWEN_WRAPPERS),
        needs_opener=False,
        needs_closer=False,
    ),
    # GLM and Hunyuan v3, K2 Horizon
    _optional_tag("tool_calls", key_value()),
    _optional_tag("ifm|tool_calls", key_value("ifm|")),
    # DeepSeek V3.2 to V4.1, whose wrapper has had three names and is often misspelt
    dsml([_invoke(prefix) for prefix in _DSML]),
    # MiniMax M2 and dots, MiniMax M3, Step 3
    section(
        tuple(f"<{name}>" for name in _INVOKE_WRAPPERS), _invoke(""), tuple(f"</{name}>" for name in _INVOKE_WRAPPERS)
    ),
    section(f"{_M3}<tool_call>", nested_elements(_M3), f"{_M3}</tool_call>"),
    section(
        "<｜tool_calls_begin｜>", section("<｜tool_call_begin｜>", _STEP, "<｜tool_call_end｜>"), "<｜tool_calls_end｜>"
    ),
    # Muse with and without its header, Beam, MiniCPM, Kimi K3
    addressed(_MUSE),
    _MUSE,
    addressed_elements(Values(xml("rfl:parameter"), trims_newlines=True)),
    elements(xml("function"), Values(xml("param"), allows_cdata=True)),
    section("<|open|>tools<|sep|>", _KIMI_K3, "<|close|>tools<|sep|>"),
)

_OTHER_NOTATIONS = (
    # LFM2, Llama 4 and 3.2, Olmo 3
    between("<|tool_call_start|>", _PYTHON, "<|tool_call_end|>"),
    between("<|python_start|>", _PYTHON, "<|python_end|>"),
    after("<|python_tag|>", BARE_PYTHON),
    _tag("function_calls", _PYTHON),
    # Gemma 4, FunctionGemma
    between("<|tool_call>", gemma('<|"|>'), "<tool_call|>").at(Place.ANSWER_OR_REASONING),
    between("<start_function_call>", gemma("<escape>"), "<end_function_call>"),
)

_MARKED = (*_JSON_BETWEEN_MARKERS, *_NAME_THEN_JSON, *_AN_ELEMENT_FOR_EACH_ARGUMENT, *_OTHER_NOTATIONS)
DIALECTS = (
    *_MARKED,
    to_the_end(BARE_JSON).at(Place.REPLY_START),
    to_the_end(BARE_PYTHON).at(Place.REPLY_START),
    to_the_end(BARE_PYTHON).at(Place.AGAINST_A_SENTENCE),
    *(fenced(dialect).at(Place.FORCED_REPLY_START) for dialect in (BARE_JSON, BARE_PYTHON, *_MARKED)),
)
# It opens with an offered tool's name, which no search for markers can find. So it is tried at a reply's first word.
AT_THE_FIRST_WORD = to_the_end(NAMED).at(Place.REPLY_START)
