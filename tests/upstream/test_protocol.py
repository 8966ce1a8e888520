"""The protocol leans on private names of aiohttp's. These fail if one of them goes, or stops being used."""

import asyncio

import httpx

from tests.support.upstream import PATIENCE
from toolstitch.config.model import Upstream
from toolstitch.upstream.aiohttp_transport import transport_for


async def reply_from(upstream):
    transport = transport_for(Upstream(base_url=upstream.url))
    return transport, await transport.handle_async_request(httpx.Request("POST", upstream.url, content=b"{}"))


async def test_chunks_arrive_whole_and_in_order_with_no_record_of_their_borders(upstream):
    pieces = [b"%d," % number for number in range(5000)]

    def script(exchange):
        exchange.start()
        exchange.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces))
        exchange.hang()

    upstream.script = script
    transport, response = await reply_from(upstream)
    body = b""
    async with asyncio.timeout(PATIENCE):
        async for data in response.stream:
            body += data
            if body.endswith(pieces[-1]):
                break
    assert body == b"".join(pieces)
    assert response.stream._response.content._http_chunk_splits is None
    await response.aclose()
    await transport.aclose()


async def test_an_unread_body_pauses_the_upstream_and_loses_nothing(upstream):
    body = bytes(range(256)) * 40_000
    upstream.streams(body)
    transport, response = await reply_from(upstream)
    protocol = response.stream._response.connection.protocol
    async with asyncio.timeout(PATIENCE):
        while protocol.transport.is_reading():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        assert response.stream._response.content.total_bytes < len(body) / 4
        assert b"".join([data async for data in response.stream]) == body
    await response.aclose()
    await transport.aclose()
