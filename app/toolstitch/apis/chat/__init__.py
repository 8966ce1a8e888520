"""OpenAI Chat Completions.

`reader` hands each choice of a chunk to `choice`, which sends calls through the ledger and text through `blocks`.
`writer` turns the frames into chunks again. Both use `entries` for the form of a call, and `reply` for what a reply
has as a whole. The parent package describes the modules for requests.
"""
