import gc
import os
import ssl
from contextlib import ExitStack

import httpx
import pytest
import respx
from hypothesis import HealthCheck, settings

from tests.support.upstream import PATIENCE, scripted_upstream, with_no_list
from toolstitch.config.load import build_config
from toolstitch.server.app import create_app
from toolstitch.server.process.listener import in_background

common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", derandomize=True, max_examples=300, **common)
settings.register_profile("deep", max_examples=10_000, **common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


# The proxy speaks plain HTTP here, and reading the trusted roots costs more than most tests do.
TRUSTS_NOBODY = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def pytest_collection_finish():
    """Spare each full collection a walk over the thousands of collected tests."""
    gc.freeze()


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith("TOOLSTITCH_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def upstream():
    with scripted_upstream() as server:
        yield server


@pytest.fixture
def start_proxy(upstream):
    """Start the proxy on a real socket in front of `upstream`; returns a client whose base URL ends in /v1."""
    with ExitStack() as stack:

        def start(top=None, **settings):
            config = {"upstreams": {"up": {"base_url": upstream.url, **settings}}, **(top or {})}
            app = create_app(build_config(config))
            address = stack.enter_context(in_background(app))
            client = stack.enter_context(httpx.Client(base_url=f"{address}/v1", timeout=PATIENCE, verify=TRUSTS_NOBODY))
            client.address, client.server, client.service = address, app.state.service, app.state.service.proxy
            return client

        yield start


@pytest.fixture
def mock():
    return respx.Router(assert_all_called=False)


@pytest.fixture
def mocked_proxy(mock):
    """The application with respx for its upstreams and no socket."""

    def start(top=None, **settings):
        config = {"upstreams": {"up": {"base_url": "http://up.test/v1", **settings}}, **(top or {})}
        app = create_app(build_config(config), lambda _: with_no_list(mock.async_handler))
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost/v1")
        client.server, client.service = app.state.service, app.state.service.proxy
        return client

    return start
