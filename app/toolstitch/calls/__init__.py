"""Which call a delta belongs to, what its arguments are, and when it may go out. It is the same for every API.

A reader gives fragments to the `ledger`, which keeps an `entry` for each call. `matcher` decides which call a fragment
belongs to, and `twins` finds copies. An entry's `arguments` are read by the JSON `scanner`; `places` finds them where
they do not belong, and `compare` says when two texts mean the same. At the end `verdict` judges each call, and
`release` makes the events that let it go.
"""
