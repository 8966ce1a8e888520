"""Find the model patterns that can never take effect, because another always wins."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from toolstitch.base.errors import quoted
from toolstitch.config.document import Location
from toolstitch.config.model import Config, Upstream

# One character, one wildcard, or one set in brackets.
_parts_of = re.compile(r"\[!?+.[^\]]*\]|.", re.DOTALL).findall


def hidden_patterns(config: Config) -> Iterator[tuple[Location, str]]:
    """Yield the place of each hidden pattern, and a warning. Give it no profiles, whose patterns may be overridden."""
    yield from _in_routing(config)
    for name, upstream in config.upstreams.items():
        yield from _in_aliases(name, upstream)
        yield from _in_model_quirks(name, upstream)


def covers(wide: str, narrow: str) -> bool:
    """Whether `wide` is sure to match every name that `narrow` does."""
    parts = _parts_of(narrow.lower())
    # How many of those parts `wide` may have used up so far.
    places = {0}
    for own in _parts_of(wide.lower()):
        if own == "*":
            places = set(range(min(places), len(parts) + 1))
        else:
            places = {at + 1 for at in places if at < len(parts) and _covers_part(own, parts[at])}
        if not places:
            return False
    return len(parts) in places


def _covers_part(wide: str, narrow: str) -> bool:
    if narrow == "*":
        return False
    is_literal = len(narrow) == 1 and narrow != "?"
    return wide in ("?", narrow) or (is_literal and fnmatchcase(narrow, wide))


def _in_routing(config: Config) -> Iterator[tuple[Location, str]]:
    earlier: list[tuple[str, str]] = []
    for name, upstream in config.upstreams.items():
        own: dict[Location, str] = {("models", at): pattern for at, pattern in enumerate(upstream.models)}
        own |= {("aliases", pattern): pattern for pattern in upstream.aliases}
        for place, pattern in own.items():
            for other, wide in earlier:
                if covers(wide, pattern):
                    problem = f"/v1 never sends {quoted(pattern)} to {name}: {quoted(wide)} of {other} comes first."
                    yield ("upstreams", name, *place), f"{problem} Move {name} up, or reach it at /{name}/v1."
                    break
        earlier += [(name, pattern) for pattern in own.values()]


def _in_aliases(name: str, upstream: Upstream) -> Iterator[tuple[Location, str]]:
    patterns = list(upstream.aliases)
    for at, pattern in enumerate(patterns):
        if wide := next((each for each in patterns[:at] if covers(each, pattern)), None):
            problem = f"the alias {quoted(pattern)} is never used, since {quoted(wide)} comes first. Move it up."
            yield ("upstreams", name, "aliases", pattern), problem


def _in_model_quirks(name: str, upstream: Upstream) -> Iterator[tuple[Location, str]]:
    layers = list(upstream.model_quirks.items())
    for at, (pattern, own) in enumerate(layers):
        place = ("upstreams", name, "model_quirks", pattern)
        for wide, later in layers[at + 1 :]:
            in_both = (own.model_fields_set & later.model_fields_set) - {"api_quirks"}
            lost = sorted(key for key in in_both if getattr(later, key) != getattr(own, key))
            if lost and covers(wide, pattern):
                problem = f"{quoted(pattern)} never sets {', '.join(lost)}, since {quoted(wide)} comes later and wins."
                yield place, f"{problem} Move it down."
        alias = next((each for each in upstream.aliases if covers(each, pattern)), None)
        if alias and not any(fnmatchcase(sent.lower(), pattern.lower()) for sent in upstream.aliases.values()):
            problem = f"{quoted(pattern)} never matches, since the alias {quoted(alias)} renames those models first."
            yield place, f"{problem} Use the name that goes upstream, {quoted(upstream.aliases[alias])}."
