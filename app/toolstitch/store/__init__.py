"""The key-value store for what the proxy keeps between requests.

`scoped` has the `Store` protocol, which `memory` and `redis` implement, and `ScopedStore`, through which a request sees
only the entries of its own credential. The package `memory` decides what is stored.
"""
