"""All that the proxy does with a request, for any transport. Nothing here knows ASGI or sockets.

A transport hands `Proxy.serve` (proxy.py) a `Request` and a `Client` (client.py), and gets a `TurnReport` back.

    proxy.py             finds the request's route, runs it in a relay, and reports how it ended
    turn.py              the loop: ask an upstream, ask it again, fall back, remember, deliver
    leg.py               one upstream's part in a turn, and the request in its API and with its quirks
    remedies.py          what to change when an upstream refuses a request
    learning.py          the cures that were learnt for an upstream, and the search for more
    relay.py             one request's cancellation, timers and upstream connection
    pump.py              one reply's bytes, from the upstream through the supervisor to the client

The loop works with client.py (what the client asked), routing.py (whom to ask, and in which API),
stored_responses.py (a conversation that the client only names), timers.py and memory_limit.py.

routes.py, models.py and passthrough.py serve the routes that are no turn.
"""
