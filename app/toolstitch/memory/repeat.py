"""Which failed request a client's request may be the repeat of.

Codex never repeats its bytes: it shuffles the keys of a map, and adds the text and reasoning of the turn that failed.
"""

import hashlib
from collections.abc import Iterator

from toolstitch.base.jsonio import Json, as_dict, dumps
from toolstitch.model.api import Api

_MOST_ADDED = 8


def fingerprint(request: Json) -> str:
    return hashlib.sha256(dumps(request, sort_keys=True)).hexdigest()


def outline(api: Api, request: Json) -> str:
    """What a request shares with its repeats. It is cheap, so that a request that repeats none needs no fingerprint."""
    history = request.get(api.history_key)
    entries = history if isinstance(history, list) else [history]
    last = next((entry for entry in reversed(entries) if not _is_the_models_words(as_dict(entry))), None)
    return fingerprint({"model": request.get("model"), "last": last})


def possible_originals(api: Api, request: Json) -> Iterator[Json]:
    """The request itself, and then with ever fewer of the model's words at its end."""
    yield request
    history = request.get(api.history_key)
    if not isinstance(history, list):
        return
    for added, entry in enumerate(reversed(history[-_MOST_ADDED:]), start=1):
        if not _is_the_models_words(as_dict(entry)):
            return
        yield {**request, api.history_key: history[:-added]}


def _is_the_models_words(entry: Json) -> bool:
    return entry.get("type") == "reasoning" or (entry.get("role") == "assistant" and not entry.get("tool_calls"))
