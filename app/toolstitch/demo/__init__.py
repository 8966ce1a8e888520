"""The demo, which needs no key or network.

`upstream` serves broken streams, each under a model's name. `client` plays each to a plain client, directly and
through the proxy.
"""
