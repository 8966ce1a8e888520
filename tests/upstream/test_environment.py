"""What the environment says of outbound proxies and of whom to trust."""

import os
import sys

import httpx
import pytest
import trustme

from toolstitch.config.document import ConfigError
from toolstitch.config.model import Upstream
from toolstitch.upstream import network
from toolstitch.upstream.connections import transport_for
from toolstitch.upstream.network import forget_authorities

UPSTREAM = Upstream(base_url="https://127.0.0.2/v1")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    forget_authorities()
    yield
    forget_authorities()


@pytest.mark.parametrize(("scheme", "cause"), [("socks", "SOCKS"), ("socks5h", "SOCKS"), ("ftp", "not the URL")])
def test_a_proxy_that_is_not_http_is_named_without_its_password(monkeypatch, scheme, cause):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:hunter2@127.0.0.1:1")
    with pytest.raises(ConfigError, match=f"ALL_PROXY.*{cause}") as raised:
        transport_for(UPSTREAM)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("ranges", "is_direct"), [("example.test, 127.0.0.0/8", True), ("127.1.0.0/16", False)])
def test_no_proxy_takes_a_range(monkeypatch, ranges, is_direct):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", ranges)
    assert (network._outbound_proxy(httpx.URL(UPSTREAM.base_url)) is None) == is_direct


def test_a_missing_ssl_cert_file_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "none.pem"))
    with pytest.raises(ConfigError, match=r"none\.pem: SSL_CERT_FILE"):
        transport_for(UPSTREAM)


@pytest.mark.skipif(sys.platform in ("darwin", "win32"), reason="There the system's store is no file.")
def test_the_systems_authorities_are_trusted_beside_certifis(monkeypatch, tmp_path):
    trustme.CA(organization_name="Acme Inside").cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.setattr(network, "_SYSTEM_BUNDLES", (str(tmp_path / "system.pem"),))
    trusted = network._tls_context(None).get_ca_certs()
    assert "Acme Inside" in str(trusted)
    assert len(trusted) > 1
