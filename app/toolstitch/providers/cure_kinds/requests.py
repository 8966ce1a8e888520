"""Cures for how an upstream is asked: in which API, with which output limit, and whether with tools or a stream."""

from collections.abc import Iterator

from toolstitch.base.jsonio import as_list, as_text
from toolstitch.base.upstream_errors import least_room, numbers_in, read_crowding, speaks_of_overflow
from toolstitch.providers.cure_kinds.common import (
    COMPLAINT,
    CONFLICT,
    COUNT,
    LIMIT,
    NOT,
    SMALLEST_CAP,
    UNKNOWN,
    UNSUPPORTED,
    by_edit,
    by_quirks,
)
from toolstitch.providers.cures import Cure, has, has_all, presence_feature, value_feature
from toolstitch.providers.edits import room_in
from toolstitch.providers.refusals import Refused, text_size
from toolstitch.providers.rewrite import LIMIT_KEYS, output_limit

# The output limit.

# Some servers want the sum to stay below the window.
_MARGIN = 16


def limit_size(refused: Refused) -> Iterator[Cure]:
    asked = output_limit(refused.sent)
    words = refused.words.replace(as_text(refused.sent.get("model")), "") if refused.says(r"-\d") else refused.words
    is_named = refused.says(LIMIT)
    if not asked or not (is_named or asked in numbers_in(words) or refused.says("requested")):
        return
    if crowding := read_crowding(words, asked):
        window, prompt = crowding.window, crowding.prompt
        size = text_size(refused.sent)
        limit = window - prompt - _MARGIN if prompt else room_in(window, size)
        if not prompt and limit >= asked:
            limit = max(asked // 2 if asked > window // 4 else asked // 4, least_room(window))
        if limit >= least_room(window):
            yield by_edit(
                refused, "output-limit", "fit_window", values={"window": window, "limit": limit, "size": size}
            )
        return
    if not is_named or refused.says("budget") or (speaks_of_overflow(words) and refused.says("prompt|input|messages")):
        return
    is_excluded = refused.says(r"exclusive|(?:less|fewer|smaller) than \W?\d|(?:below|<) \d")
    caps = [number - is_excluded for number in numbers_in(words) if number != refused.status]
    if cap := max((cap for cap in caps if SMALLEST_CAP <= cap < asked - is_excluded), default=0):
        features = [presence_feature(refused.sent, "stream")] if refused.says("stream") else []
        yield by_quirks(refused, "output-limit", *features, max_tokens=cap)
    elif refused.says(r"too (?:large|high|big|many)|exceed"):
        # With no number to go by, a guess must not hold for anyone who asks for less.
        features = [value_feature(key, asked) for key in LIMIT_KEYS if refused.sent.get(key) == asked]
        yield from (by_quirks(refused, "output-limit", *features, max_tokens=cap) for cap in (16384, 8192, 4096))


def limit_name(refused: Refused) -> Iterator[Cure]:
    names = (refused.api.max_tokens_key, refused.api.newer_max_tokens_key)
    if not all(names) or not refused.says(UNKNOWN + "|instead|" + CONFLICT):
        return
    for field in refused.named:
        if field.path in names:
            yield by_quirks(refused, "parameter-name", rename_params={field.path: names[field.path == names[0]]})


# How the upstream is asked.


def other_api(refused: Refused) -> Iterator[Cure]:
    routes = {"responses": r"/responses|responses (?:api|endpoint)", "chat": r"chat.completions"}
    asked, view = refused.asked, refused.client_api.view
    features = ["has tools"] if refused.says("tool") and asked.get("tools") else []
    features += ["effort"] if refused.says("effort") and has("effort", view, asked) else []
    features += [f"has {field.path}" for field in refused.named if asked.get(field.path) and field.key != "model"]
    own_route = routes.get(refused.api.name, "/messages")
    is_the_models = not refused.named or [field.path for field in refused.named] == ["model"]
    is_closed = is_the_models and refused.says(
        rf"\bmodel\b.{{0,80}}(?:{UNSUPPORTED}|{NOT} accessible).{{0,30}}(?:{own_route})"
    )
    for api, route in routes.items():
        is_advised = refused.says(rf"\b(?:use|only|try|via|through)\b[^.]{{0,60}}(?:{route})")
        if api != refused.api.name and (is_advised or is_closed):
            yield Cure("api", refused.api.name, {"api": api}, if_asked=tuple(features))


_TOOL_USE = r"(?:tools|functions|(?:tool|function)[ _-](?:use|usage|call(?:ing|s)?))\b(?!\.\w)"
_NO_TOOLS = (
    rf"(?:{NOT} (?:\w+ )?support|that supports?|no support for|{NOT} capable of)\W{{1,3}}(?:\w+\W+){{0,2}}{_TOOL_USE}"
    rf"|{_TOOL_USE}\W{{1,3}}(?:\w+ ){{0,3}}(?:{UNSUPPORTED}|disabled|requires? --)|tool.call.parser"
    rf"|(?:unsupported|unknown|unrecognized) (?:\w+\W+){{0,3}}tools\b(?!\.\w)|tools\W+extra inputs"
)
_SOME_TOOLS = r"parallel|multiple|strict|built.?in|hosted|\btype\b|schema|response.format|mime|json mode|tools\.\d"
_FEWEST_TOOLS = 8


def no_tools(refused: Refused) -> Iterator[Cure]:
    is_of_some = refused.says(_SOME_TOOLS)
    if refused.sent.get("tools") and refused.says(_NO_TOOLS) and not is_of_some:
        features = (
            ("functions", "has stream") if refused.says("stream") and refused.sent.get("stream") else ("functions",)
        )
        yield Cure("tools-by-prompt", refused.api.name, {"tools_by_prompt": True}, if_asked=features)
    elif refused.says(r"tool.?config|\btools\b", r"must|require|without|missing"):
        features = ("lacks tools", "past calls")
        if has_all(features, refused.api.view, refused.sent):
            yield Cure("past-calls-as-text", refused.api.name, {"tools_by_prompt": True}, if_asked=features)


def too_many_tools(refused: Refused) -> Iterator[Cure]:
    """In the prompt, the model still has them all."""
    count = len(as_list(refused.sent.get("tools")))
    most = max((number for number in numbers_in(refused.words) if _FEWEST_TOOLS <= number < count), default=0)
    if most and refused.says(r"\b(?:tools|functions|function.declarations)\b(?!\.\w)", COUNT):
        yield Cure("tools-by-prompt", refused.api.name, {"tools_by_prompt": True}, if_asked=(f"over {most} tools",))


def streaming(refused: Refused) -> Iterator[Cure]:
    # A server's own stream may have broken, which it tells in much the same words.
    is_ruled_out = rf"{UNKNOWN}|{NOT}" if refused.status < 500 else rf"{UNSUPPORTED}|{NOT} (?:be )?(?:use|allowed)"
    if refused.says(r"\bstream(?:ing)?\b", is_ruled_out) and not refused.says(r"non.?stream|stream_options"):
        if refused.says("tool|function"):
            yield by_quirks(refused, "no-stream", upstream_streaming=False)
        elif refused.sent.get("stream") is True and [field.path for field in refused.named] in ([], ["stream"]):
            yield by_quirks(refused, "no-stream", "has stream", drop_params=["stream", "stream_options"])
    if refused.says(r"only supports? stream|stream(?:ing)?\W+(?:mode )?(?:is required|only)"):
        yield by_edit(refused, "required-value", "set", values={"stream": True})


def beta_flags(refused: Refused) -> Iterator[Cure]:
    # One of them says how the client has signed in.
    flags = [flag for flag in refused.betas if not flag.startswith("oauth")]
    if flags and refused.says(r"\bbeta", COMPLAINT):
        yield Cure("beta-flag", refused.api.name, betas=tuple(filter(refused.has_word, flags)) or tuple(flags))
