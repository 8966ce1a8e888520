"""Calls and reasoning that a model wrote as text.

Two stages stand between a reader and the writer: `think_tags` moves a think block into the reasoning, and `stage` takes
call markup out of the text. For that it runs the `finder`, which asks `position` where a block may begin and `framing`
whether the prose only quotes it. `dialects` lists every `dialect`: a parser from `families` with its markers. Parsers
read from a `tape`, and share `values`. Where nothing can be read, `lookalike` tells whether the model meant a call.
"""
