"""Who may use the proxy. It can spend its user's money, so a web page must not be able to drive it."""

import hmac
import re

from starlette.types import Scope

from toolstitch.base.errors import ToolstitchError, quoted
from toolstitch.config.document import ConfigError
from toolstitch.config.model import Config
from toolstitch.proxy.client import Downstream
from toolstitch.upstream.headers import VIA, Headers, KeyHeaders, first, secrets_of
from toolstitch.upstream.network import is_loopback

# Headers by which a reverse proxy, a tunnel or a service mesh shows that it asks for someone else.
_is_a_relays_header = re.compile(
    rb"via$|.*(?:forwarded|real-ip|client-ip|connecting-ip)|x-original-|x-envoy-|l5d-|tailscale-"
).match


def refuse_open_access(config: Config) -> None:
    server = config.server
    keyed = [name for name, upstream in config.upstreams.items() if secrets_of(upstream)]
    if keyed and not (is_loopback(server.host) or server.client_keys or server.allow_open_access):
        raise ConfigError(
            f"Anyone who can reach {server.host} could spend the key of the upstream {keyed[0]!r}. "
            "Set server.client_keys (--client-key), or server.allow_open_access (--allow-open-access) if that is meant."
        )


class Guards:
    """Checks where a request comes from, and its key."""

    def __init__(self, config: Config) -> None:
        server = config.server
        self._key_headers = KeyHeaders(config)
        self._checks_host = is_loopback(server.host) or bool(server.allowed_hosts)
        self._hosts = {_host_name(host) for host in server.allowed_hosts}
        self._origins = {origin.rstrip("/").lower().encode() for origin in server.allowed_origins}
        keys = server.client_keys
        named_keys = keys.items() if isinstance(keys, dict) else [("", key) for key in keys]
        self._names_by_key = {key.encode(): name for name, key in named_keys}
        self._shows_the_page = server.shows_the_page

    def is_for_the_page(self, scope: Scope) -> bool:
        """Whether someone on this machine asks for the page. Any other request at `/` is the proxy's to answer."""
        headers = scope["headers"]
        accept = first(headers, b"accept") or b"*/*"
        takes_html = any(kind in accept for kind in (b"text/html", b"text/*", b"*/*"))
        if not (self._shows_the_page and scope["method"] in ("GET", "HEAD") and takes_html):
            return False
        # Another site may link to the page, but not load it.
        is_own = first(headers, b"sec-fetch-site") in (b"", b"none", b"same-origin")
        is_opened = first(headers, b"sec-fetch-dest") == b"document"
        return (is_own or is_opened) and not first(headers, b"origin") and _comes_from_this_machine(scope)

    async def guard(self, downstream: Downstream) -> None:
        """Refuse a foreign page or a wrong key, and answer a browser's preflight."""
        if cors := self.check_source(downstream.headers):
            downstream.own_headers = downstream.own_headers + cors
            if downstream.method == "OPTIONS":
                await downstream.respond(200, b"", _preflight_headers(downstream.headers))
                return
        downstream.key_name, downstream.headers = self.authenticate(downstream.headers)

    def check_source(self, headers: Headers) -> Headers:
        """Refuse a foreign page or a loop. Returns the CORS headers that an allowed page needs."""
        cors: Headers = []
        for name, value in headers:
            if name == b"host" and self._checks_host:
                host = _host_name(value.decode("latin-1"))
                if not (host in ("127.0.0.1", "localhost") or host in self._hosts or is_loopback(host)):
                    message = f"The host {quoted(host)} is not allowed. Add it to server.allowed_hosts."
                    raise ToolstitchError("forbidden_host", message, status=403)
            elif name == b"origin":
                if value.lower() not in self._origins:
                    origin = quoted(value.decode("latin-1"))
                    message = f"The origin {origin} is not allowed. Add it to server.allowed_origins."
                    raise ToolstitchError("forbidden_origin", message, status=403)
                exposed = (b"access-control-expose-headers", b"*")
                cors = [(b"access-control-allow-origin", value), exposed, (b"vary", b"origin")]
            elif name == b"via" and VIA in value:
                message = "The request came back to this proxy. An upstream's base_url points at the proxy itself."
                raise ToolstitchError("proxy_loop", message, status=508)
            elif name == b"sec-fetch-site" and value.lower() in (b"cross-site", b"same-site"):
                self._check_page_with_no_origin(headers)
        return cors

    def _check_page_with_no_origin(self, headers: Headers) -> None:
        """An image, a frame or a link sends none. In CORS mode, only a desktop app can leave it out."""
        if first(headers, b"origin") or first(headers, b"sec-fetch-mode") == b"cors":
            return
        referring_origin = b"/".join(first(headers, b"referer").lower().split(b"/")[:3])
        if referring_origin not in self._origins:
            message = "A page of another site made this request. Add its origin to server.allowed_origins."
            raise ToolstitchError("forbidden_origin", message, status=403)

    def authenticate(self, headers: Headers) -> tuple[str, Headers]:
        """Check the client's key. Returns its name, and the headers without it."""
        if not self._names_by_key:
            return "", headers
        ours = {
            header: key_name
            for header, key in self._key_headers.presented(headers)
            for known, key_name in self._names_by_key.items()
            if hmac.compare_digest(key, known)
        }
        if not ours:
            message = "This proxy needs one of its server.client_keys, as `Authorization: Bearer <key>` or `x-api-key`."
            raise ToolstitchError("invalid_api_key", message, status=401)
        return next(iter(ours.values())), [(name, value) for name, value in headers if name not in ours]


def _preflight_headers(request: Headers) -> Headers:
    return [
        (b"access-control-allow-methods", b"GET, POST, PUT, PATCH, DELETE"),
        (b"access-control-allow-headers", first(request, b"access-control-request-headers")),
        (b"access-control-max-age", b"600"),
    ]


def _comes_from_this_machine(scope: Scope) -> bool:
    """Whether both ends of the connection and the `Host` are loopback's, and nothing shows a relay between."""
    headers = scope["headers"]
    # No browser speaks HTTP/1.0, but nginx does, and by default it adds no header.
    if scope["http_version"] == "1.0" or any(_is_a_relays_header(name) for name, _ in headers):
        return False
    ends = [(scope.get(end) or ("",))[0].removeprefix("::ffff:") for end in ("client", "server")]
    return all(map(is_loopback, [*ends, _host_name(first(headers, b"host").decode("latin-1"))]))


def _host_name(host: str) -> str:
    return (host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).lower()
