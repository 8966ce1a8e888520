"""The way to a provider, through any `httpx.AsyncBaseTransport`.

provider.py sends a request to one configured upstream, and reply.py reads what comes back. headers.py decides which
headers and keys cross. aiohttp_transport.py is the transport that the commands pass in.
"""
