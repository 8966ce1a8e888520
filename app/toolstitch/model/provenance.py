"""Which attempt a frame is from, and the marks that keep a rejected attempt's state out of later requests.

Reasoning streams before its attempt is judged, so a client may hold state that must not go back up. A mark is written
into the reply behind it. It voids the turn's reasoning before it, and says where the reasoning after it may go. The
client sends the mark back with the rest, so no store is needed.
"""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

from toolstitch.base.ids import fresh_id
from toolstitch.base.jsonio import Json, as_dict, as_str
from toolstitch.model.call import Call
from toolstitch.model.state import ProviderState, pack, unpack

# A scope says where state may go: to the upstream that the client asks, to none, or else to the one with this digest.
OWN_UPSTREAM = "own"
NOWHERE = "none"
# Chat has no opaque field that clients send back, so there the mark is a line of the reasoning.
CHAT_MARK = "\n\n[toolstitch: another attempt]\n\n"
# The ids of a Responses mark, which clients may send in the item's place, and of a carried call's item.
MARK_PREFIX = "rs_toolstitch_"
CARRIED_PREFIX = "fc_toolstitch_"
_MARK = "mark"
# How every mark begins, so that other state need not be unpacked.
_PACKED_MARK = pack(ProviderState(_MARK, {}), {})[:40]
# What Google documents for a call that its model did not sign.
_NO_SIGNATURE = "skip_thought_signature_validator"
_is_claude = re.compile(r"claude|\b(?:opus|sonnet|haiku|fable|mythos)\b", re.IGNORECASE).search
_is_before_claude_5 = re.compile(r"(?:claude|opus|sonnet|haiku)[-_ ]?[34](?!\d)", re.IGNORECASE).search


@dataclass(slots=True)
class Provenance:
    """The attempt that a frame is from, as far as it decides where the frame's state may go."""

    # How many attempts the turn had before it.
    number: int = 0
    # Its upstream's name, if the client did not ask that one.
    fallback: str = ""
    # Its request had our feedback, which the client's history will lack.
    has_feedback: bool = False
    # Its model's signatures cover the whole conversation.
    binds: bool = False
    # The upstream's API, and its id for the reply.
    api: str = ""
    reply_id: str = ""

    @property
    def scope(self) -> str:
        if self.has_feedback and self.binds:
            return NOWHERE
        return scope_of(self.fallback)


def scope_of(fallback: str) -> str:
    if not fallback:
        return OWN_UPSTREAM
    return hashlib.sha256(fallback.encode(errors="replace")).hexdigest()[:12]


def scopes_of(upstream: str, is_fallback: bool) -> set[str]:
    """Those whose state may go to this upstream."""
    return {scope_of(upstream)} if is_fallback else {scope_of(upstream), OWN_UPSTREAM}


def binds_its_signatures(model: str) -> bool:
    """From its fifth generation on, Claude refuses thinking that comes back behind anything but what it followed."""
    return bool(_is_claude(model)) and not _is_before_claude_5(model)


def may_have_marks(body: bytes) -> bool:
    """A quick look, since every kind of mark has our name in it. This name is found sooner from the right."""
    return body.rfind(b"toolstitch") >= 0


def mark_for(scope: str) -> ProviderState:
    return ProviderState(_MARK, {"scope": scope})


def scope_in(opaque: Any) -> str:
    """The scope of the mark that a signature or `encrypted_content` holds; "" if it holds none."""
    unpacked = unpack(opaque) if as_str(opaque).startswith(_PACKED_MARK) else None
    return as_str(unpacked[0].fields.get("scope")) if unpacked else ""


def disown(call: Call) -> None:
    """Take from a call that is carried over what ties it to its rejected attempt."""
    call.native = {"id": fresh_id(CARRIED_PREFIX)}
    call.extras = unsigned(call.extras)


def unsigned(fields: Json) -> Json:
    """A Chat call's fields, with Gemini's placeholder in place of its signature if it has one."""
    extra = as_dict(fields.get("extra_content"))
    if not as_dict(extra.get("google")).get("thought_signature"):
        return fields
    return {**fields, "extra_content": {**extra, "google": {**extra["google"], "thought_signature": _NO_SIGNATURE}}}
