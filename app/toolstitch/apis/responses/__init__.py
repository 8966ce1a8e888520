"""The OpenAI Responses API.

`read` and `write` handle replies, and share only `forms` (items and their parts) and `response` (the object around
them). `translate` takes requests to and from other APIs. `compaction` stands in for an upstream that cannot compact.
The parent package describes `request`, `view` and `marks`.
"""
