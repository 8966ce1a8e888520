"""What JSON text will take in memory once it is parsed: each `[],` takes 3 bytes as text, and about 90 then."""

from toolstitch.base.errors import ToolstitchError

# The text, and its strings at one byte for a character.
TEXT_FACTOR = 2.5
_BYTES_PER_VALUE = 96
_BYTES_PER_MARK = 16
_SMALL = 4096
_ALWAYS_ALLOWED = 1 << 20
_LIMIT_BYTES_PER_VALUE = 64
_STEP = 1 << 16
# Outside strings, one of `[{,:` comes before each key and each value.
_OTHER_BYTES = bytes(set(range(256)) - set(b'"[{,:'))


def parsed_size(body: bytes, max_request_bytes: int) -> int:
    """Estimate the memory of a body and its value. Refuses one that is small as text but has too many values."""
    if len(body) < _SMALL:
        return int(len(body) * TEXT_FACTOR)
    size = text_size(body)
    most = max(_ALWAYS_ALLOWED, max_request_bytes // _LIMIT_BYTES_PER_VALUE)
    marks = len(body.translate(None, _OTHER_BYTES))
    # An ordinary history has few marks even with those in its strings, and is spared the exact count.
    if marks <= min(most, len(body) // 8):
        return size + marks * _BYTES_PER_MARK
    values = _count_values(body, most)
    if values > most:
        message = (
            f"The request body has more than {most} JSON keys and values. "
            f"To allow more, set limits.max_request_bytes to {_LIMIT_BYTES_PER_VALUE} bytes for each."
        )
        raise ToolstitchError("limit_exceeded", message, status=413)
    return size + values * _BYTES_PER_VALUE


def text_size(body: bytes) -> int:
    """The part of `parsed_size` that is text. A wide string keeps its UTF-8 form too, once it has been written."""
    width = _character_width(body)
    return int(len(body) * (TEXT_FACTOR + (width if width > 1 else 0)))


def _character_width(body: bytes) -> int:
    """Python stores a whole string at the width of its widest character."""
    if b"\xf0" in body:
        return 4
    if b"\\u" in body:
        return 4 if b"\\ud8" in body or b"\\uD8" in body else 2
    return 1 if body.isascii() else 2


def _count_values(body: bytes, most: int) -> int:
    """Stops once there are more than `most`."""
    fingerprints = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _OTHER_BYTES)
    values = 0
    quotes = 0
    for start in range(0, len(fingerprints), _STEP):
        pieces = fingerprints[start : start + _STEP].split(b'"')
        outside_strings = pieces[quotes % 2 :: 2]
        values += sum(map(len, outside_strings))
        quotes += len(pieces) - 1
        if max(values, quotes // 2) > most:
            break
    return max(values, quotes // 2)
