"""The proxy as an HTTP server. All that it does with a request is in `proxy/`; this adds what a socket needs.

app.py is the FastAPI application, with the health checks and `/metrics` (metrics.py). For every other path it
calls `Proxy.serve`, behind guards.py. page.py is what a browser gets at `/`.
process/ listens, starts workers, reloads and drains.
"""
