"""One reply for the client, out of one or more replies from upstreams.

The `supervisor` is the turn's state machine. Each `attempt` reads one upstream reply, and its frames go to the client's
writer, through a `hold` if they must wait, and through a `mend` if a rejected attempt's call is live. Those two release
what they kept. When an attempt has ended, `checks` looks for a fault, with `schema` for the arguments. A fault carries
its `feedback` for the model, and `retries` decides whether to ask again and keeps the sound calls. `ending` says which
attempt the turn ends as. Under a JSON format, `answer` keeps the text open until it is judged, and `answer_text` reads
it. A `correction` asks for one call under its tool's schema.
"""
