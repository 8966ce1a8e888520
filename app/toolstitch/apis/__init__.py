"""The wire formats, one package for each. None imports another, and the rest of the program imports only `registry`.

Each package's `api.py` fills in the `Api` record of `model/api.py` from the same parts:

- a *reader* turns an upstream's reply into frames, and a *writer* turns frames into a client's reply;
- `request` reads what a request asks for, and `view` lets the quirks edit it in its wire form;
- `decode` and `encode` take a request to and from a `Conversation`, to cross to another API;
- `marks` takes out of a request what the proxy put into an earlier reply.
"""
