"""How each proxy is configured: one worker, kept-alive upstream connections, no buffering, no debug log."""

import json
import shutil
import socket
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from builds import RELEASE, checkout_version, compiled_build, dependencies, released_build
from client import KEY
from content import Json
from routes import ROUTES, Route
from tools import ROOT, installed, pinned_version
from upstream import HOST, Address


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


class Proxy:
    name: ClassVar[str]
    title: ClassVar[str]
    health: ClassVar[str] = "/health"
    environment: Mapping[str, str] = {}
    repairs: ClassVar[bool] = False
    # One that does not is asked in the upstream's API, and so carries the same stream.
    translates: ClassVar[bool] = False
    # A slow proxy gets the same streams, but fewer of them, in fewer rounds.
    slow: ClassVar[bool] = False
    program: str

    def install(self) -> str:
        """Find or install the program, and return its version."""
        self.program = str(installed(self.name) / self.name)
        return pinned_version(self.name)

    def command(self, port: int, upstream: Address, home: Path) -> list[str]:
        raise NotImplementedError


class Toolstitch(Proxy):
    health = "/healthz"
    repairs = True
    translates = True
    # Room for the crowd of streams.
    limits: ClassVar[Json] = {"max_streams": 10_000, "max_memory_bytes": "2GiB"}

    def command(self, port: int, upstream: Address, home: Path) -> list[str]:
        address = {"base_url": f"{upstream.url}/v1"}
        upstreams = {
            route.model: {**address, "models": [route.model], "profile": route.profile, "quirks": route.quirks}
            for route in ROUTES
        }
        settings = {"server": {"host": HOST, "port": port}, "upstreams": upstreams, "limits": self.limits}
        config = home / f"{self.name}.yaml"
        config.write_text(json.dumps(settings))
        return [self.program, "-m", "toolstitch", "serve", "--config", str(config)]


class Pure(Toolstitch):
    name = "pure"
    title = "Pure"

    def install(self) -> str:
        self.program = str(dependencies() / "python")
        self.environment = {"PYTHONPATH": str(ROOT / "app")}
        return checkout_version()


class Compiled(Toolstitch):
    name = "compiled"
    title = "Compiled"

    def install(self) -> str:
        self.program = str(dependencies() / "python")
        self.environment = {"PYTHONPATH": str(compiled_build())}
        return checkout_version()


class Released(Toolstitch):
    name = "released"
    title = "Released"
    limits: ClassVar = {"max_streams": 10_000}

    def install(self) -> str:
        programs, source = released_build()
        self.program = str(programs / "python")
        self.environment = {"PYTHONPATH": str(source)}
        return RELEASE


class LiteLLM(Proxy):
    name = "litellm"
    title = "LiteLLM"
    translates = True
    health = "/health/liveliness"
    slow = True
    environment: ClassVar = {
        "DISABLE_TELEMETRY": "True",
        "HF_HUB_OFFLINE": "1",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
        "LITELLM_LOCAL_BLOG_POSTS": "True",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
        "LITELLM_LOG": "ERROR",
        "LITELLM_MODE": "PRODUCTION",
    }

    def command(self, port: int, upstream: Address, home: Path) -> list[str]:
        models = [{"model_name": route.model, "litellm_params": self._model(route, upstream)} for route in ROUTES]
        settings = {
            "model_list": models,
            "litellm_settings": {"telemetry": False},
            "general_settings": {"master_key": KEY},
        }
        config = home / "litellm.yaml"
        config.write_text(json.dumps(settings))
        flags = f"--host {HOST} --port {port} --num_workers 1 --keepalive_timeout 95"
        return [self.program, "--config", str(config), *flags.split()]

    def _model(self, route: Route, upstream: Address) -> Json:
        if route.upstream == "messages":
            return {"model": "anthropic/claude-sonnet-4-5", "api_base": upstream.url, "api_key": KEY}
        # Its provider for OpenAI would send a request of another API to the Responses route.
        provider = "openai" if route.client == route.upstream else "custom_openai"
        return {"model": f"{provider}/gpt-4o", "api_base": f"{upstream.url}/v1", "api_key": KEY}


class VllmRouter(Proxy):
    name = title = "vllm-router"
    environment: ClassVar = {"TOKIO_WORKER_THREADS": "1"}

    def command(self, port: int, upstream: Address, home: Path) -> list[str]:
        # The default policy indexes every prompt, which is of no use with one upstream.
        flags = (
            f"--host {HOST} --port {port} --prometheus-host {HOST} --prometheus-port {free_port()} "
            f"--worker-urls {upstream.url} --policy round_robin --log-level error --worker-startup-check-interval 1"
        )
        return [self.program, *flags.split()]


_NGINX = """
daemon off;
worker_processes 1;
pid nginx.pid;
error_log stderr;
events {{ worker_connections 32768; }}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    client_max_body_size 64m;
    keepalive_requests 100000;
    upstream mock {{ server {host}:{upstream_port}; keepalive 1024; keepalive_requests 100000; }}
    server {{
        listen {host}:{port} backlog=4096;
        location / {{
            proxy_pass {scheme}://mock;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_buffering off;
            proxy_request_buffering off;
        }}
    }}
}}
"""


class Nginx(Proxy):
    name = title = "nginx"

    def install(self) -> str:
        if not (program := shutil.which("nginx")):
            sys.exit("nginx is not on PATH. Install it, or leave it out with --proxies.")
        self.program = program
        return subprocess.check_output([program, "-v"], stderr=subprocess.STDOUT, text=True).split("/")[1].split()[0]

    def command(self, port: int, upstream: Address, home: Path) -> list[str]:
        config = home / "nginx.conf"
        scheme = upstream.url.partition(":")[0]
        config.write_text(_NGINX.format(host=HOST, port=port, scheme=scheme, upstream_port=upstream.port))
        return [self.program, "-p", str(home), "-c", str(config), "-e", "stderr"]


PROXIES: dict[str, type[Proxy]] = {kind.name: kind for kind in (Pure, Compiled, Released, VllmRouter, LiteLLM, Nginx)}
