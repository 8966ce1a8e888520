"""What providers demand of a request, and the rewriting that meets it.

- `quirks` declares every setting. `profiles/` and `families/` hold their values for known providers and models.
- `rewrite` applies them to a request. It hands the history to `history`, and each tool's schema to `schemas`.
- `tool_prompt` describes the tools in words, for a server that takes none.
- `refusals` reads what a refusal names, and `cure_kinds` finds the `cures` for it. A cure sets quirks, or makes one of
  the `edits`. Both point into a request by `paths`.

The rules see a request through its API's `RequestView`, so that each is written once.
"""
