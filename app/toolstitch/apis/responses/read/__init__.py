"""Reads a Responses reply into frames.

`reader` takes each event, and `items` applies it to the `upstream_item` that `tracker` finds for it: calls go to the
ledger, and text to `texts`. `misplaced` finds calls that stand in the wrong place. At the end, `final_output` settles
the streamed items against the response's own list.
"""
