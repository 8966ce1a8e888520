"""Write one release's folder in data/ by running that release. README.md has the command."""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import toolstitch
from tests.released import observe, scenarios
from tests.support.upstream import eventually

CHECKOUT = Path(toolstitch.__file__).parents[2]
CONFIG_LOADER = "toolstitch.config.load:load_file"


class Script(NamedTuple):
    routes: dict
    captured: dict
    fill_store: Callable
    hand_out_state: Callable | None = None


SCRIPTS = {
    "dcdce1d": Script(scenarios.ROUTES, scenarios.CAPTURED, scenarios.fill_store),
    "6caab9d": Script(
        scenarios.ROUTES | scenarios.LATER_ROUTES,
        scenarios.LATER_CAPTURED,
        scenarios.fill_later_store,
        scenarios.hand_out_state,
    ),
}


def write(release, name, entries):
    """One line for each entry."""
    lines = (f" {json.dumps(key)}: {json.dumps(each, separators=(',', ':'))}" for key, each in entries.items())
    (observe.DATA / release / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def exchange(proxy, request):
    return {"request": request, "answer": proxy.ask(**request)}


def documented(page, heading):
    """The names in the first column of the first table after `heading`."""
    path = CHECKOUT / "docs" / page
    after = path.read_text(encoding="utf-8").partition(heading)[2] if path.exists() else ""
    table = after.partition("\n|")[2].partition("\n\n")[0]
    return [name for cell in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE) for name in re.findall(r"[\w-]+", cell)]


def record_names_and_routes(release):
    with observe.running_proxy(release) as proxy:
        routes = {name: exchange(proxy, each) for name, each in SCRIPTS[release].routes.items()}
        metrics, log_fields = proxy.metrics(), proxy.log_fields()
    for each in routes.values():
        del each["answer"]["upstream_body"]
    write(release, "routes", routes)
    repairs = (CHECKOUT / "docs" / "repairs.md").read_text(encoding="utf-8")
    names = {
        "command_line": observe.command_line(),
        "config_keys": observe.config_keys(),
        "profiles": observe.profiles(),
        "public_names": observe.public_names(),
        "repairs": observe.repairs_on(repairs),
        "error_codes": documented("troubleshooting.md", "## Errors from the proxy"),
        "causes": documented("retries.md", "## What is asked again"),
        "outcomes": documented("production.md", "also writes an `attempt` line"),
        "metrics": metrics,
        "log_fields": log_fields,
    }
    write(release, "names", {kind: each for kind, each in names.items() if each})


def record_configs(release):
    folder = observe.DATA / release
    shutil.copy(CHECKOUT / "config.example.yaml", folder)
    paths = sorted(folder.glob("*.yaml"))
    write(release, "configs", {path.name: observe.settings_in(path, CONFIG_LOADER) for path in paths})


def record_captures(release):
    kept = observe.DATA / release / "captures"
    kept.mkdir(exist_ok=True)
    requests = SCRIPTS[release].captured
    with tempfile.TemporaryDirectory() as folder, observe.running_proxy(release, "--capture", folder) as proxy:
        for name, each in requests.items():
            proxy.ask(**each)
            (path,) = eventually(lambda: [p for p in Path(folder).glob("*.json") if p.read_bytes().endswith(b"}\n")])
            (kept / f"{name}.json").write_bytes(path.read_bytes())
            path.unlink()
    write(release, "replays", {name: observe.replay_of(kept / f"{name}.json") for name in requests})


def record_store(release):
    with observe.running_redis() as (url, redis), observe.running_proxy(release, "--store", url) as proxy:
        script = SCRIPTS[release]
        requests = script.fill_store(proxy)
        entries = {key: redis.get(key) for key in sorted(redis.keys())}
        write(release, "redis", entries)

        def asked_with(stored, request):
            observe.refill(redis, stored)
            return exchange(proxy, request)

        write(release, "stored", {name: asked_with(entries, each) for name, each in requests.items()})
        if script.hand_out_state:
            requests = script.hand_out_state(proxy)
            write(release, "carried", {name: asked_with({}, each) for name, each in requests.items()})


if __name__ == "__main__":
    if Path(__file__).parents[2] == CHECKOUT:
        sys.exit("This would record today's product. Put the release's app/ on PYTHONPATH.")
    for record in (record_names_and_routes, record_configs, record_captures, record_store):
        record(sys.argv[1])
