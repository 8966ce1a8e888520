"""Find each upstream's profile, and layer the upstream's own settings over it."""

import difflib
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from toolstitch import providers
from toolstitch.base.errors import quoted
from toolstitch.config.document import QUICK_LOADER, ConfigError, Document, Location, read_document
from toolstitch.config.model import Config, Profile, Upstream
from toolstitch.config.validation import validated
from toolstitch.providers.quirks import Quirks

NO_PROFILE = "none"


def read_profile(path: Path) -> Profile:
    document = read_document(path)
    return validated(Profile, document.data, document.where)


def built_in_profiles() -> dict[str, Profile]:
    return _built_in("profiles")


def built_in_families() -> dict[str, Profile]:
    """What a model demands, whoever hosts it. Each has only `model_quirks` and their sources."""
    return _built_in("families")


@cache
def _built_in(kind: str) -> dict[str, Profile]:
    folder = Path(providers.__file__).parent / kind
    paths = sorted(folder.glob("*.yaml"))
    documents = {path.stem: Document(str(path), path.read_bytes(), {}, QUICK_LOADER) for path in paths}
    return {name: validated(Profile, each.data, each.where) for name, each in documents.items()}


def find_profile(name: str, known: dict[str, Profile], folder: Path, where: str) -> Profile:
    if name in known:
        return _with_families(known[name], where)
    if name.endswith((".yaml", ".yml")):
        return _with_families(read_profile(folder / name), where)
    close = difflib.get_close_matches(name.lower(), known, n=1)
    advice = f"Did you mean {close[0]}?" if close else f"The profiles are {', '.join(known)}."
    raise ConfigError(f"{where}: there is no profile {quoted(name)}. {advice}")


def _with_families(profile: Profile, where: str) -> Profile:
    if not profile.families:
        return profile
    known = built_in_families()
    by_model: dict[str, Quirks] = {}
    sources = dict(profile.sources)
    for name in profile.families:
        if name not in known:
            raise ConfigError(f"{where}: there is no model family {quoted(name)}. They are {', '.join(known)}.")
        by_model = _by_model(by_model, known[name].model_quirks)
        sources.update({f"{quirk} ({name})": source for quirk, source in known[name].sources.items()})
    return profile.model_copy(update={"model_quirks": _by_model(by_model, profile.model_quirks), "sources": sources})


def _by_model(earlier: dict[str, Quirks], later: dict[str, Quirks]) -> dict[str, Quirks]:
    merged = dict(earlier)
    for pattern, layer in later.items():
        merged[pattern] = merged.pop(pattern, Quirks()).overlaid(layer)
    return merged


def with_profiles(config: Config, where: Callable[[Location], str], folder: Path) -> Config:
    known = {**built_in_profiles(), **config.profiles}
    for name, profile in config.profiles.items():
        # One may be applied later, to a server that is recognised, when a mistake could no longer be reported.
        _with_families(profile, where(("profiles", name, "families")))
    upstreams = {}
    for name, upstream in config.upstreams.items():
        chosen = upstream.profile or _by_host(upstream.base_url, known)
        if chosen != NO_PROFILE:
            profile = find_profile(chosen, known, folder, where(("upstreams", name, "profile")))
            upstream = _layered(upstream, profile, chosen)
        if not upstream.base_url:
            advice = "Add it, or a profile that has one." if chosen == NO_PROFILE else f"The profile {chosen} has none."
            raise ConfigError(f"{where(('upstreams', name))}: upstreams.{name}.base_url is missing. {advice}")
        if upstream.ca_file:
            if not (folder / upstream.ca_file).is_file():
                raise ConfigError(
                    f"{where(('upstreams', name, 'ca_file'))}: {folder / upstream.ca_file} is not a file."
                )
            upstream = upstream.model_copy(update={"ca_file": folder / upstream.ca_file})
        upstreams[name] = upstream
    return config.model_copy(update={"upstreams": upstreams})


def with_recognised_profile(upstream: Upstream, name: str, own_profiles: Mapping[str, Profile]) -> Upstream:
    """An upstream that had no profile, with that of the server found behind it."""
    profile = own_profiles.get(name) or built_in_profiles()[name]
    return _layered(upstream, _with_families(profile, name), name)


def _by_host(base_url: str, known: dict[str, Profile]) -> str:
    host = urlsplit(base_url).hostname or ""
    # In reverse, so that the user's own profiles come first.
    matches = (name for name in reversed(known) if any(fnmatchcase(host, each.lower()) for each in known[name].hosts))
    return next(matches, NO_PROFILE)


def _layered(upstream: Upstream, profile: Profile, name: str) -> Upstream:
    # What the upstream sets beats the whole profile, its model patterns included.
    by_model = {pattern: layer.yielding_to(upstream.quirks) for pattern, layer in profile.model_quirks.items()}
    layered = {
        "profile": name,
        "base_url": upstream.base_url or profile.base_url,
        "api_key_header": upstream.api_key_header or profile.api_key_header,
        "quirks": profile.quirks.overlaid(upstream.quirks),
        "model_quirks": _by_model(by_model, upstream.model_quirks),
    }
    return upstream.model_copy(update=layered)
