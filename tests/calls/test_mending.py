"""Arguments are cut at every place, mended with other arguments, and read by parsers of every habit."""

import json
import random

import jiter
import pytest

from toolstitch.base.jsonio import join_surrogates
from toolstitch.calls import mending

KEYS = ["a", "b", "path", 'q"\\', "é😀"]
SCALARS = [
    None,
    True,
    False,
    0,
    -12,
    1.5e-7,
    2.5e30,
    10**25,
    "",
    "rm -r build/cache",
    'x  \n"\\ ]},',
    "é😀\u2028",
    "\\ud83d",
]
STYLES = [{}, {"separators": (",", ":")}, {"indent": 1}, {"ensure_ascii": False}]


def any_value(rng, depth):
    kind = rng.random()
    if depth and kind < 0.25:
        return any_object(rng, depth - 1)
    if depth and kind < 0.5:
        return [any_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return rng.choice(SCALARS)


def any_object(rng, depth=2):
    return {key: any_value(rng, depth) for key in rng.sample(KEYS, rng.randrange(4))}


def varied(rng, value):
    """What a model might write the second time."""
    if rng.random() < 0.15:
        return any_value(rng, 1)
    if isinstance(value, dict):
        keys = rng.sample(list(value), len(value)) if rng.random() < 0.3 else value
        return {key: varied(rng, value[key]) for key in keys if rng.random() < 0.95}
    if isinstance(value, list):
        return [varied(rng, item) for item in value if rng.random() < 0.9]
    return value


def code_units(text):
    """As JavaScript counts, so that a cut can fall inside a character."""
    data = text.encode("utf-16-le")
    return "".join(chr(int.from_bytes(data[at : at + 2], "little")) for at in range(0, len(data), 2))


def cuts(seeds):
    for seed in seeds:
        rng = random.Random(seed)
        first = any_object(rng)
        second = varied(rng, first)
        second = second if isinstance(second, dict) else any_object(rng)
        text, accepted = code_units(json.dumps(first, **rng.choice(STYLES))), json.dumps(second, **rng.choice(STYLES))
        for end in range(1, len(text)):
            yield join_surrogates(text[:end]), accepted


def merged(old, new):
    """As Go does it: objects and the items of a list are decoded into the old ones, and null changes nothing."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {**old, **{key: merged(old.get(key), value) for key, value in new.items()}}
    if isinstance(old, list) and isinstance(new, list):
        return [*map(merged, old, new), *new[len(old) :]]
    return old if new is None else new


def merging(pairs):
    members = {}
    for key, value in pairs:
        members[key] = merged(members.get(key), value)
    return members


def first_wins(pairs):
    return dict(reversed(pairs))


def read(text, hook=dict):
    try:
        return json.loads(join_surrogates(text), object_pairs_hook=hook)
    except ValueError:
        return None


def same(value, text):
    # Python takes 0 for false.
    return json.dumps(value, sort_keys=True) == json.dumps(json.loads(text), sort_keys=True)


def repairs_of(text):
    """What readers of partial JSON make of it: jiter's, and one that drops the stray ending and closes the rest."""
    yield read(text.removesuffix(mending.VOID_ENDING) + "}")
    for mode in ("on", "trailing-strings"):
        try:
            yield jiter.from_json(join_surrogates(text).encode(), partial_mode=mode)
        except ValueError:
            continue


@pytest.mark.parametrize("is_padded", [False, True])
def test_a_mended_call_parses_to_the_accepted_arguments_or_not_at_all(is_padded):
    seen = {"continued": 0, "restated": 0, "neither": 0}
    for cut, accepted in cuts(range(250)):
        sent = cut + mending.padding(cut) * is_padded
        assert read(sent) is None
        rest, restated = mending.continuation(sent, accepted), mending.restatement(sent, accepted)
        if rest is not None:
            # It is all that a client gets whose parser is not known.
            assert all(same(read(sent + rest, hook), accepted) for hook in (dict, merging, first_wins)), sent
        if restated is not None:
            whole = join_surrogates(sent + restated)
            assert all(same(read(whole, hook), accepted) for hook in (dict, merging)), whole
            assert same(jiter.from_json(whole.encode()), accepted)
            assert read(whole[:-1]) is None
            assert same(read(mending.unmended(whole), first_wins), accepted)
        if is_padded and mending.padding(cut) and mending.continuation(cut, accepted) is not None:
            assert rest is not None or restated is not None, sent
        seen["continued" if rest is not None else "restated" if restated else "neither"] += 1
    assert min(seen.values()) > 500, seen


def test_a_voided_call_does_not_parse_and_a_repair_finds_no_value_in_it():
    for sent, _ in cuts(range(250)):
        void = sent + mending.nulling(sent) + mending.VOID_ENDING
        assert all(read(void[:end]) is None for end in range(len(sent), len(void) + 1))
        for repaired in repairs_of(void):
            assert set(repaired.values()) <= {None}, void
        assert mending.may_be_mended(void) and mending.unmended(void) == "{}"


@pytest.mark.parametrize(
    ("sent", "accepted", "tail"),
    [
        ('{"city": "Pa', '{"city": "Rome"}', '", "city": "Rome"}'),
        ('{"a": "\\ud83d', '{"a": 1}', '\\udc00", "a": 1}'),
        ('{"a": [{"b": tr', '{"a": [{"b": false}]}', 'ue}], "a": [{"b": false}]}'),
        ('{"a": {"b": 1, ', '{"a": {"b": 2}}', '"b": null}, "a": {"b": 2}}'),
        ('{"a": 1, "b": "x', '{"b": "y"}', None),
        ('{"a": "x', '{"a": null}', None),
        ('{"a": {"b": "x', '{"a": {"c": "y"}}', None),
        ('{"a": [{"b": 1}, {"b": 2', '{"a": [{"b": 3}]}', None),
        ('{"pa', '{"b": 1}', None),
    ],
)
def test_a_call_is_restated_only_where_no_key_goes_stale(sent, accepted, tail):
    assert mending.restatement(sent, accepted) == tail


def test_whitespace_inside_a_string_is_no_match():
    assert mending.continuation('{"a":"x\\', '{"a": "x  \\n"}') is None


def test_past_arguments_keep_their_spelling():
    restated = '{"n": 1, "s": "a, "  , "s": "b", "n": 1.10}'
    assert mending.may_be_mended(restated) and mending.unmended(restated) == '{"s": "b", "n": 1.10}'
    for plain in ('{"a": {"a": 1}}', '{"a": "a"', "[1]", ""):
        assert mending.unmended(plain) == plain
