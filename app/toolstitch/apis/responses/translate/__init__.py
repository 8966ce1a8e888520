"""Takes a Responses request to a `Conversation` (`decode`), and back (`encode`).

Other APIs have only function tools, so `toolset` first rewrites the other kinds as functions.
"""
