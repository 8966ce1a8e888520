"""The types in which the other packages speak to each other.

A reply: an API's reader emits `events` for a writer, about blocks and each `call`, with their provider `state`. `api`
says what a wire format must provide for that. `provenance` says which attempt a frame is from, and `marks` tells a
writer where the client's history needs to show that.

A request: `facts` has what it asks for, with its `tools` and their `schema_types`. It is decoded into a `conversation`
only when it changes API.

An attempt: `context` has what its stages share, which includes the log of the repairs that `rules` lists.
"""
