"""The way to a provider, through any `httpx.AsyncBaseTransport`.

provider.py sends a request to one configured upstream, and reply.py reads what comes back. headers.py decides which
headers and keys cross, and recognition.py which self-hosted server it is. aiohttp_transport.py is the transport that
the commands pass in.
"""
