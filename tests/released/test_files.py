"""The releases' configurations and captures."""

import json

import pytest

from tests.released.changes import expected
from tests.released.observe import DATA, RELEASES, command, each_recorded, recorded, replay_of, settings_in
from tests.support.streams import WHOLE_READERS, read_stream


def leaves(value, path=()):
    if not isinstance(value, dict):
        return {path: value}
    return {at: leaf for key, inner in value.items() for at, leaf in leaves(inner, (*path, key)).items()}


@pytest.mark.parametrize(("release", "name"), each_recorded("configs"))
def test_a_config_means_what_it_meant(release, name):
    assert command("check", DATA / release / name).exit_code == 0
    then, now = leaves(recorded(release, "configs")[name]), leaves(settings_in(DATA / release / name))
    assert {path: now.get(path) for path in then} == then


@pytest.mark.parametrize("release", RELEASES)
def test_every_key_is_in_the_config(release):
    def has(value, path):
        if not path:
            return True
        if path[0] != "*":
            return path[0] in value and has(value[path[0]], path[1:])
        return any(has(inner, path[1:]) for inner in (value.values() if isinstance(value, dict) else value))

    keys = [key for key in recorded(release, "names")["config_keys"] if "=" not in key]
    config = recorded(release, "configs")["every-key.yaml"]
    assert [key for key in keys if not has(config, key.split("."))] == []


def with_delivery(replay):
    """Adds what a client makes of the output of `repair`."""
    output, api = replay["repaired"], replay["api"]
    whole = json.loads(output) if output.startswith("{") else None
    if whole and whole.get("error"):
        return replay | {"delivered": whole["error"].get("code")}
    got = WHOLE_READERS[api](whole) if whole else read_stream(api, output.encode())
    calls = [(call.name, call.arguments) for call in got.calls]
    return replay | {"delivered": (got.text, calls, bool(got.error), got.malformed)}


@pytest.mark.parametrize(("release", "name"), each_recorded("replays"))
def test_a_capture_replays_as_it_did(release, name):
    then = expected(release, "replays", name, with_delivery(recorded(release, "replays")[name]))
    now = with_delivery(replay_of(DATA / release / "captures" / f"{name}.json"))
    same = then.keys() - {"fields", "repairs", "repaired"}
    assert {key: now[key] for key in same} == {key: then[key] for key in same}
    for key in ("fields", "repairs"):
        assert set(now[key]) >= set(then[key])


@pytest.mark.parametrize(("release", "name"), each_recorded("replays"))
def test_a_capture_is_explained_in_the_terminal_and_as_a_page(release, name):
    for flags in ((), ("--html",)):
        explained = command("explain", DATA / release / "captures" / f"{name}.json", *flags)
        assert explained.exit_code == 0
        assert all(rule in explained.stdout for rule in recorded(release, "replays")[name]["repairs"])


@pytest.mark.parametrize("release", RELEASES)
def test_a_folder_of_captures_is_summed_up(release):
    assert json.loads(command("explain", DATA / release / "captures", "--json").stdout)["unread"] == []
