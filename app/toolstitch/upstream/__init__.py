"""The way to a provider, through any `Transport` (transport.py), which may be one of httpx's.

provider.py sends a request to one configured upstream, and reply.py reads what comes back. headers.py decides which
headers and keys cross, and recognition.py which self-hosted server it is. connections.py is the transport that the
commands pass in, and network.py opens its sockets.
"""
