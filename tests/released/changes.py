"""Where today's product is meant to differ from a release. Each change says why, and what the values are now."""

from typing import NamedTuple


class Change(NamedTuple):
    reason: str
    now: dict


# By release, file and entry.
CHANGES = {
    ("6caab9d", "routes", "second-key"): Change(
        "A key beside one of `client_keys` may be another provider's, so only `pass_client_key` sends it on.",
        {"upstream_keys": []},
    ),
    ("6caab9d", "replays", "chat-saved-by-words"): Change(
        "The model answered the feedback in words. The first attempt's sound call now survives that.",
        {
            "outcome": "flawed",
            "attempts": [["plain", "chat", "broken-call"], ["plain", "chat", "call-missing"]],
            "calls": [
                ["rejected with its attempt", "read", '{"path":"é"}'],
                ["rejected with its attempt", "read", '{"path":"a'],
                ["delivered", "read", '{"path":"é"}'],
            ],
            "delivered": ("", [("read", '{"path":"é"}')], False, []),
        },
    ),
}


def expected(release, file, name, then):
    """What the release did, with the meant changes."""
    change = CHANGES.get((release, file, name))
    if change is None:
        return then
    assert all(then[key] != value for key, value in change.now.items()), "this is no change"
    return then | change.now
