"""Faults in how a call's name and arguments are spelled, cut and split, on any API."""

import json
import re

from tests.conformance.outcome import parsed
from tests.truth.draft import CHAT, STREAMS, STRUCTURED, Spelled, fault, split
from tests.truth.intent import SCHEMAS


def spell(draft):
    draft.calls = [
        Spelled(call.id, call.name, call.name, dict(call.arguments), is_mistaken=bool(call.correction))
        for call in draft.intended
    ]
    # Only its schema shows what a value should be, and a mistaken call has none that fits.
    each = [(call,) for call in draft.calls if not call.is_mistaken]
    draft.apply_to_some("value", each)
    rng = draft.rng("spelling")
    style = {"separators": rng.choice(((",", ":"), (", ", ": "))), "ensure_ascii": rng.random() < 0.5}
    for call in draft.calls:
        call.text = json.dumps(call.value, **style)
    draft.apply_to_some("json", [(call,) for call in draft.calls])
    draft.apply("cut", draft)
    for call in draft.calls:
        call.fragments = split(rng, call.text)
    draft.apply_to_some("fragments", [(call,) for call in draft.calls])


def earlier_snapshot(rng, call):
    """The arguments, closed early inside their last string; None if they have no such form."""
    key = next(reversed(call.value), None)
    last = call.value.get(key)
    if call.is_cut or not isinstance(last, str) or not last:
        return None
    return json.dumps({**call.value, key: last[: rng.randrange(len(last))]})


def pasted(rng, text):
    """JSON with its backslashes not doubled. Unchanged if that would be valid, and so a sound call of other values."""
    spellings = {"\\\\": "\\", **rng.choice(({}, {"\\n": "\n", "\\t": "\t"}))}
    result = re.sub(r"\\.", lambda escape: spellings.get(escape[0], escape[0]), text)
    return result if parsed(result) is None else text


@fault("value", *STRUCTURED)
def value_of_the_wrong_type(rng, call):
    if "timeout" in call.value:
        call.value["timeout"] = str(call.value["timeout"])
    if "lines" in call.value:
        call.value["lines"] = json.dumps(call.value["lines"])


@fault("value", *STRUCTURED)
def prefix_on_the_name(rng, call):
    call.name = f"functions.{call.name}"


@fault("value", *STRUCTURED)
def token_on_the_name(rng, call):
    call.name = rng.choice(("{}<|channel|>commentary", "{}:0", "<tool_call>{}")).format(call.name)


@fault("value", *STRUCTURED)
def integer_as_a_float(rng, call):
    if isinstance(call.value.get("timeout"), int):
        call.value["timeout"] = float(call.value["timeout"])


@fault("value", *STRUCTURED)
def number_for_a_string(rng, call):
    for key in ("content", "label"):
        if call.value.get(key) == "30":
            call.value[key] = 30


@fault("value", *STRUCTURED)
def null_for_an_optional_key(rng, call):
    nulls = {key: None for key in SCHEMAS[call.tool]["properties"] if key not in call.value}
    call.value = rng.choice(({**nulls, **call.value}, {**call.value, **nulls}))


@fault("value", *STRUCTURED)
def token_on_a_key(rng, call):
    call.value = {rng.choice(("{}</arg_key>", "<arg_key>{}")).format(key): value for key, value in call.value.items()}


@fault("value", *STRUCTURED)
def under_a_wrapper_key(rng, call):
    call.value = {rng.choice(("arguments", "input")): rng.choice((call.value, json.dumps(call.value)))}


@fault("json", *STRUCTURED)
def raw_control_characters(rng, call):
    call.text = re.sub(r"\\.", lambda escape: {"\\n": "\n", "\\t": "\t"}.get(escape[0], escape[0]), call.text)


@fault("json", *STRUCTURED, is_lossy=True)
def backslashes_not_doubled(rng, call):
    call.text = pasted(rng, call.text)


@fault("json", *STRUCTURED)
def apostrophes_escaped(rng, call):
    if parsed(call.text):
        call.text = call.text.replace("'", "\\'")


@fault("json", *STRUCTURED, is_lossy=True)
def value_split_over_keys(rng, call):
    """A server's parser ends a string early, and makes a key of the rest."""
    if isinstance(call.value.get("cmd"), str) and " " in call.value["cmd"] and not call.is_mistaken:
        start, rest = call.value["cmd"].split(" ", 1)
        call.text = json.dumps({"cmd": f"{start} ", f'{rest}<|"|>,timeout': 5})


@fault("json", *STRUCTURED)
def python_literals(rng, call):
    call.text = repr(call.value)


@fault("json", *STRUCTURED)
def unquoted_keys(rng, call):
    call.text = re.sub(r'"(cmd|timeout|path|content|label|lines|dir)":', r"\1:", call.text)


@fault("json", *STRUCTURED)
def trailing_comma(rng, call):
    if call.value:
        call.text = call.text[:-1] + ",}"


@fault("json", *STRUCTURED)
def opening_brace_lost(rng, call):
    if call.value:
        call.text = call.text[rng.choice((1, 1, 2)) :]


@fault("json", *STRUCTURED)
def encoded_twice(rng, call):
    call.text = json.dumps(call.text)


@fault("json", *STRUCTURED)
def in_a_code_fence(rng, call):
    call.text = f"```json\n{call.text}\n```"


@fault("json", *STRUCTURED)
def prose_after_the_object(rng, call):
    call.text += rng.choice((" That should do it.", "\nNow I'll wait", "No", "</tool_call>"))


@fault("json", *STRUCTURED)
def nothing_for_no_arguments(rng, call):
    if not call.value:
        call.text = rng.choice(("", "null"))


def _cut(rng, draft, finish, shortest):
    call = draft.calls[-1]
    call.text = call.text[: rng.choice((shortest, rng.randint(shortest, max(shortest, len(call.text) - 1))))]
    call.is_cut = True
    draft.finish = finish


@fault("cut", *STRUCTURED, is_lossy=True)
def cut_by_a_limit(rng, draft):
    del draft.calls[rng.randint(1, len(draft.calls)) :]
    _cut(rng, draft, rng.choice(("length", "length", "content_filter")), 0)


@fault("cut", *STRUCTURED, is_lossy=True)
def closed_after_a_limit(rng, draft):
    """The server's parser closes what the limit cut, or drops the cut argument."""
    del draft.calls[rng.randint(1, len(draft.calls)) :]
    call = draft.calls[-1]
    without_the_last = json.dumps(dict(list(call.value.items())[:-1]))
    call.text = rng.choice((earlier_snapshot(rng, call) or without_the_last, without_the_last))
    call.is_cut = True
    draft.finish = "length"


# These two cut only the last call: a stream that stops between two calls is a sound stream of fewer.
@fault("cut", *CHAT, is_lossy=True)
def cut_with_an_unknown_finish(rng, draft):
    _cut(rng, draft, "server_interrupted", 0)


@fault("cut", *STRUCTURED, is_lossy=True)
def cut_with_a_normal_finish(rng, draft):
    # One character stays, since no arguments and a normal finish are a sound `{}`.
    _cut(rng, draft, "tool_calls", 1)


@fault("fragments", *STREAMS)
def open_snapshots(rng, call):
    call.fragments = ["".join(call.fragments[: count + 1]) for count in range(len(call.fragments))]


@fault("fragments", *STREAMS)
def closed_snapshots(rng, call):
    # Never for a cut call, whose last snapshot would be a sound call with other arguments.
    if snapshot := earlier_snapshot(rng, call):
        call.fragments = [snapshot, call.text]


@fault("fragments", *STREAMS)
def arguments_again(rng, call):
    if call.can_be_sent_again:
        call.fragments.append(call.text)


@fault("fragments", *STREAMS)
def placeholder_first(rng, call):
    # Cut right after it, the placeholder of a tool with no required keys is a sound call.
    if call.text or not call.is_cut or (not call.is_mistaken and SCHEMAS[call.tool]["required"]):
        call.fragments.insert(0, "{}")


@fault("fragments", *STREAMS)
def empty_last_fragment(rng, call):
    call.fragments.append("")
