"""Moved to headers.py."""

from toolstitch.upstream.headers import CLAUDE_SIGN_IN, STAND_IN_KEY, key_in

__all__ = ["CLAUDE_SIGN_IN", "STAND_IN_KEY", "key_in"]
