"""Writes frames as a Responses reply.

`writer` hands blocks and calls to `items`, which keeps an `output` record of each. `outbox` numbers their events, and
sends them in order.
"""
