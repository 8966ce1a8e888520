"""What the parts of a request may cost in tokens. The estimates err high, since a low count delays compaction."""

import math

_CHARACTERS_PER_TOKEN = 3.5
# A role, or a block's markers.
FRAME_TOKENS = 4
IMAGE_TOKENS = 1600
PDF_TOKENS = 6000


def text_tokens(text: str) -> int:
    """A character beyond ASCII is often a token of its own."""
    plain = len(text.encode("ascii", "ignore"))
    return math.ceil(plain / _CHARACTERS_PER_TOKEN) + len(text) - plain
