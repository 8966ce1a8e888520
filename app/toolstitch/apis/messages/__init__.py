"""The Anthropic Messages API.

`reader` hands calls to `tool_uses`, and every other block to `blocks`. `writer` sends both on through `content_blocks`.
`ending` has the forms of stop reasons, usage and errors. The parent package describes the modules for requests.
"""
