"""What every other package stands on. Nothing here knows of tool calls.

`sse` turns bytes into events and back, with `jsonio` for their JSON. `errors` has the one error type, and
`upstream_errors` reads an upstream's errors into it. `ids` reads and makes ids, and `redaction` removes keys from text.
"""
