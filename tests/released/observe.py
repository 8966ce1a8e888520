"""Look at a toolstitch from outside. The same code looks at each release and at today's product."""

import inspect
import json
import re
import subprocess
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import get_args, get_type_hints

import click
import httpx
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families
from redis import Redis

import toolstitch
from tests.support.process import once_started, program, serving
from tests.support.upstream import PATIENCE, eventually, scripted_upstream
from toolstitch.__main__ import main

DATA = Path(__file__).parent / "data"
# No command prints the settings that it read, so this is the one name here that is not public.
CONFIG_LOADER = "toolstitch.config.load:load_file"
CLIENT_KEY = "released-client-key"
ORIGIN = "http://localhost:3000"
UPSTREAMS = {
    "plain": {},
    "native": {"models": ["native"], "quirks": {"responses": "native"}},
    "bridged": {"models": ["bridged"], "quirks": {"responses": "bridge"}},
    "text": {"models": ["text"], "quirks": {"text_calls": True, "release": "hold"}},
    "slow": {"models": ["slow"], "timeouts": {"headers": 0.2}},
    "memory": {
        "models": ["memory"],
        "quirks": dict.fromkeys(("reasoning_content", "reasoning_details", "thought_signatures"), "restore"),
    },
}
LATER_UPSTREAMS = {
    "claude": {"models": ["claude"], "quirks": {"api": "messages"}},
    "reasoner": {"models": ["reasoner"], "quirks": {"api": "responses"}},
    "chatty": {"models": ["chatty"], "quirks": {"api": "chat"}},
    "tagged": {"models": ["tagged"], "quirks": {"api": "chat", "think_tags": True}},
    "ids": {"models": ["ids"], "quirks": {"api": "chat", "call_ids": "restore"}},
    "stateless": {"models": ["stateless"], "quirks": {"responses": "native", "stored_responses": "proxy"}},
    "hasty": {"models": ["hasty"], "timeouts": {"patience": 0.05}},
    "aliased": {"aliases": {"alias": "real"}, "models": ["real"], "quirks": {"tool_names": "plain"}},
    "to-native": {"models": ["to-native"], "fallback": [{"upstream": "native", "model": "spare"}]},
    "to-claude": {"models": ["to-claude"], "fallback": [{"upstream": "claude"}]},
}
# The proxy's configuration for each release, oldest first.
RELEASES = {
    "dcdce1d": {"server": {"client_keys": [CLIENT_KEY]}, "upstreams": UPSTREAMS},
    "6caab9d": {
        "server": {"client_keys": {"ana": CLIENT_KEY}, "capture": "captured"},
        "upstreams": UPSTREAMS | LATER_UPSTREAMS,
    },
}
# These depend on the moment, on the process or on how the body is framed.
INCIDENTAL_HEADERS = {"date", "server", "via", "connection", "content-length", "transfer-encoding"}
KEY_HEADERS = ("authorization", "x-api-key")
LAPSE_TIME = re.compile(r'(?<="until":|"value":)\d{10}\.\d+')


def recorded(release, name):
    return json.loads((DATA / release / f"{name}.json").read_text(encoding="utf-8"))


def each_recorded(name, *only):
    """(release, key) for each key of that file, or `only` some, in every release that has the file."""
    releases = [release for release in RELEASES if (DATA / release / f"{name}.json").exists()]
    return [(release, key) for release in releases for key in recorded(release, name) if key in only or not only]


def command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def command_line():
    """One line for each way to say something to a command."""
    context = click.Context(main, **main.context_settings)
    commands = {name: main.get_command(context, name) for name in main.list_commands(context)}
    lines = list(commands)
    for name, each in {"toolstitch": main, **commands}.items():
        for parameter in each.get_params(context):
            if isinstance(parameter, click.Argument):
                lines.append(f"{name} <{parameter.name}>")
                continue
            value = "" if parameter.is_flag else " VALUE..." if parameter.multiple else " VALUE"
            for flag in parameter.opts:
                lines.append(f"{name} {flag}{value}")
                lines += [f"{name} {flag}={choice}" for choice in getattr(parameter.type, "choices", ())]
                lines += [f"{name} {flag} ${parameter.envvar}"] if parameter.envvar else []
    return lines


def config_keys():
    """The path of each key, and `path=value` for each of its choices."""
    schema = json.loads(command("check", "--schema").stdout)

    def walk(node, path):
        if "$ref" in node:
            node = schema["$defs"][node["$ref"].rpartition("/")[2]]
        for option in node.get("anyOf", ()):
            yield from walk(option, path)
        for choice in node.get("enum", ()):
            yield f"{path}={choice}"
        for key, inner in node.get("properties", {}).items():
            yield f"{path}.{key}"
            yield from walk(inner, f"{path}.{key}")
        for inner in (node.get("additionalProperties"), node.get("items")):
            if isinstance(inner, dict):
                yield from walk(inner, f"{path}.*")

    return [key.removeprefix(".") for key in walk(schema, "")]


def profiles():
    return [line.split()[0] for line in command("profiles").stdout.splitlines()]


def repairs_on(page):
    return re.findall(r"^\| `([a-z-]+)` \|", page, re.MULTILINE)


def settings_in(path, loader=CONFIG_LOADER):
    load_file = resolve_name(loader)
    with chdir(path.parent):
        return load_file(Path(path.name), {}).model_dump(mode="json", exclude_unset=True)


def parameters_of(function):
    """How a caller may pass each parameter, and what it is when left out."""
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        default = "" if each.default is each.empty else f"={each.default!r}"
        position = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f" at {place}"
        yield f"{each.name}{default}: {each.kind.description}{position}"


def public_names():
    names = list(toolstitch.__all__)
    for name in ("ToolstitchError", "repair_chunks", "repair_sse"):
        names += [f"{name}({each})" for each in parameters_of(getattr(toolstitch, name))]
    for function in (toolstitch.repair_chunks, toolstitch.repair_sse):
        (options,) = get_args(get_type_hints(function)["options"])
        for option, kind in get_type_hints(options).items():
            names += [f"{function.__name__}({option})"]
            names += [f"{function.__name__}({option}={c!r})" for c in get_args(kind) if isinstance(c, str)]
    for instance in (toolstitch.repair_sse([]), toolstitch.ToolstitchError("code", "message")):
        own = set(dir(instance)) - set(dir(Exception))
        members = (each for each in own if not each.startswith("_") or each in ("__iter__", "__aiter__"))
        names += [f"{type(instance).__name__}.{each}" for each in sorted(members)]
    return names


def replay_of(capture):
    explained, repaired = json.loads(command("explain", capture, "--json").stdout), command("repair", capture)
    # The first release knew no attempts.
    attempts = [[each["upstream"], each["api"], each["cause"]] for each in explained.get("attempts", ())]
    turn = {"outcome": explained["outcome"], "attempts": attempts} if attempts else {}
    return {
        "fields": sorted(explained),
        "api": explained["api"],
        **turn,
        "calls": [[call["state"], call["name"], call["arguments"]] for call in explained["calls"]],
        "repairs": sorted({repair["rule"] for repair in explained["repairs"]}),
        "error": explained["error"] and explained["error"]["code"],
        "exit_code": repaired.exit_code,
        "repaired": repaired.stdout,
    }


def answer(exchange, reply):
    """`reply` is a stream as text, {"with_pauses": its parts}, [status, JSON], or None for silence."""
    if reply is None:
        exchange.hang()
    elif isinstance(reply, str):
        exchange.stream(reply.encode())
    elif isinstance(reply, dict):
        exchange.start()
        for part in reply["with_pauses"]:
            exchange.write(part.encode())
            time.sleep(1)
        exchange.write(b"")
    else:
        exchange.reply(reply[1], reply[0])


class Proxy:
    """A running toolstitch, with the scripted upstream behind it."""

    def __init__(self, client, upstream, served):
        self.client, self.upstream, self.served = client, upstream, served
        self.last_text = ""

    def ask(self, method, path, body=None, headers=None, reply=None):
        """`reply` is as `answer` takes it, or {"in_turn": one for each request}. The last one repeats."""
        left = list(reply["in_turn"]) if isinstance(reply, dict) and "in_turn" in reply else [reply]
        self.upstream.script = lambda exchange: answer(exchange, left.pop(0) if len(left) > 1 else left[0])
        self.upstream.requests, self.upstream.bodies = [], []
        response = self.client.request(method, path, json=body, headers=headers)
        is_json = response.content and "json" in response.headers.get("content-type", "")
        sent, self.last_text = self.upstream.requests, response.text
        shown = {name: value for name, value in response.headers.items() if name not in INCIDENTAL_HEADERS}
        return {
            "status": response.status_code,
            "headers": shown | ({"x-request-id": "any"} if "x-request-id" in shown else {}),
            "body": response.json() if is_json else None,
            "upstream_routes": sorted({f"{each.command} {each.path}" for each in sent}),
            "upstream_keys": sorted(
                {each.headers[name] for each in sent for name in KEY_HEADERS if name in each.headers}
            ),
            "upstream_body": json.loads(self.upstream.bodies[0]) if any(self.upstream.bodies[:1]) else None,
        }

    def metrics(self):
        eventually(lambda: "toolstitch_open_streams 0" in self.client.get("/metrics").text)
        families = list(text_string_to_metric_families(self.client.get("/metrics").text))
        samples = ((family.type, sample) for family in families for sample in family.samples)
        labelled = {f"{kind} {each.name}{{{','.join(sorted(each.labels))}}}" for kind, each in samples}
        return sorted(labelled | {f"{family.type} {family.name}" for family in families})

    def log_fields(self):
        # The log is written in order, so all is there once a last request's line is.
        self.client.get("/end-of-log")
        eventually(lambda: any(line.get("path") == "/end-of-log" for line in self.served.log("request")))
        lines = (line for line in self.served.log("") if line["message"] in ("listening", "request", "attempt"))
        return sorted({f"{line['message']}.{field}" for line in lines for field in line})


@contextmanager
def running_proxy(release, *flags):
    server, upstreams = RELEASES[release]["server"], RELEASES[release]["upstreams"]
    with scripted_upstream() as upstream:
        config = {
            "server": {**server, "allowed_origins": [ORIGIN]},
            "upstreams": {name: {"base_url": f"{upstream.url}/{name}", **each} for name, each in upstreams.items()},
            "limits": {"max_calls": 3},
        }
        headers = {"authorization": f"Bearer {CLIENT_KEY}"}
        with serving(*flags, config=config) as served:
            address = served.base_url.removesuffix("/v1")
            with httpx.Client(base_url=address, headers=headers, timeout=PATIENCE, trust_env=False) as client:
                yield Proxy(client, upstream, served)


@contextmanager
def running_redis():
    """Yields its URL and a client."""
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "s")
        arguments = [program("redis-server"), "--port", "0", "--unixsocket", socket, "--save", ""]
        with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, cwd=folder) as process:
            try:
                once_started(socket.exists)
                with Redis(unix_socket_path=str(socket), decode_responses=True) as client:
                    yield f"unix://{socket}", client
            finally:
                process.terminate()


def refill(redis, entries):
    """Leave only these entries in Redis. Feedback holds the time when it lapses, so that time is renewed."""
    redis.flushall()
    for key, text in entries.items():
        redis.set(key, LAPSE_TIME.sub(str(time.time() + 300.5), text))
