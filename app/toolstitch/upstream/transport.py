"""What carries a request to an upstream: the seam, and the adapter that lets any httpx transport stand behind it.

httpx's request and response objects would cost a tenth of a small request, so only its errors cross the seam.
"""

from collections.abc import AsyncIterable, Callable
from dataclasses import dataclass
from typing import Protocol, Self

import httpx

from toolstitch.upstream.headers import Headers

# Is offered a read as it comes off the socket, and says whether it has dealt with it.
Shortcut = Callable[[bytes], bool]


@dataclass(slots=True)
class Outgoing:
    """A request to a transport's upstream."""

    method: str
    # The path and query, as on the wire.
    target: bytes
    # With names in lower case.
    headers: Headers
    body: bytes | AsyncIterable[bytes]
    connect_seconds: float
    # Is called before the request is sent a second time.
    on_resend: Callable[[], None] | None = None
    # The proxy asks for itself, and no client's request depends on the answer.
    is_own: bool = False


class Body(Protocol):
    """A reply's body, as it arrives. Reading raises httpx.TransportError if the connection dies."""

    # True only once nothing more will come off the connection.
    has_arrived: bool = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes: ...

    def offer_reads(self, shortcut: Shortcut | None) -> None:
        """Offer each read to the shortcut, and yield only what it leaves. It is only faster, so this may do nothing."""
        return

    async def aclose(self) -> None: ...


# A reply's status, its headers as they came, and its body.
Response = tuple[int, Headers, Body]


class Transport(Protocol):
    """The way to one upstream. It follows no redirect, keeps no cookie and undoes no content encoding."""

    async def send(self, request: Outgoing) -> Response:
        """Return once the reply's headers are in. httpx.ConnectError says that the request never left."""

    async def aclose(self) -> None: ...


AnyTransport = Transport | httpx.AsyncBaseTransport


def adapted(transport: AnyTransport, base_url: str) -> Transport:
    return _HttpxTransport(transport, base_url) if isinstance(transport, httpx.AsyncBaseTransport) else transport


class _HttpxTransport:
    def __init__(self, inner: httpx.AsyncBaseTransport, base_url: str) -> None:
        self._inner = inner
        self._base_url = httpx.URL(base_url)

    async def send(self, request: Outgoing) -> Response:
        url = self._base_url.copy_with(raw_path=request.target)
        timeouts = {"timeout": {"connect": request.connect_seconds}}
        sent = httpx.Request(request.method, url, headers=request.headers, content=request.body, extensions=timeouts)
        response = await self._inner.handle_async_request(sent)
        return response.status_code, response.headers.raw, _HttpxBody(response)

    async def aclose(self) -> None:
        await self._inner.aclose()


class _HttpxBody(Body):
    def __init__(self, response: httpx.Response) -> None:
        assert isinstance(response.stream, httpx.AsyncByteStream)
        self._response = response
        self._reads = aiter(response.stream)

    async def __anext__(self) -> bytes:
        return await anext(self._reads)

    async def aclose(self) -> None:
        await self._response.aclose()
