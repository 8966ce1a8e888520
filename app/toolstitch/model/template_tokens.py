"""Pieces of a chat template that a server's parser has left in a tool's name or an argument's key."""

import re

_LONGEST = 256
_TOKENS = (
    # The words that belong to a token come first, or they would count as a second name.
    r"<\|channel\|>\s*(?:commentary|analysis|final)?(?:\s*json\b)?",
    r"<\|constrain\|>\s*json\b",
    r"\bassistant(?=<\|channel\|>|\s+to=)",
    r"\bto=(?=functions\.)",
    r"\bfunction(?=<\uff5ctool\u2581sep)",
    # Special tokens have a bar, plain or full-width, on one side at least.
    r"</?[|\uff5c][^<>\s]+>",
    r"<[^<>\s]+[|\uff5c]>",
    r"</[\w:]+(?:>|\Z)",
    # Any other opening tag may say something, as in `delete<all>`.
    r"<(?:\w+:)?(?:tool_\w+|arg_key|arg_value|function_calls?|think)>",
    r"\[(?:TOOL_CALLS|ARGS)\]",
)
_TOKEN = re.compile("|".join(_TOKENS))
_match_named_tag = re.compile(r"<?(?:function|parameter)=([^<>\s]+)>?").fullmatch
_match_counted_name = re.compile(r"(.+):[0-9]+").fullmatch


def holds_a_token(text: str) -> bool:
    return _TOKEN.search(text) is not None


def bare_key(text: str) -> str:
    """The text less its tokens. It stays as it is if they stand between words, which may be arguments or calls."""
    if len(text) > _LONGEST:
        return text
    pieces = _TOKEN.split(text)
    words = [word for piece in pieces if (word := piece.strip())]
    if len(words) != 1:
        return text
    if tag := _match_named_tag(words[0]):
        return tag[1]
    return words[0] if len(pieces) > 1 else text


def bare_name(text: str) -> str:
    """The same for a name, which may also end in the number of its call."""
    name = bare_key(text)
    counted = _match_counted_name(name)
    return counted[1] if counted else name
