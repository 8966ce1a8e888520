"""The upstream's `tool_use` blocks, as fragments for the ledger. An index is only evidence, as in Chat."""

from collections.abc import Hashable

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json, as_text, is_blank, object_in
from toolstitch.calls.entry import LedgerEntry
from toolstitch.calls.ledger import Ledger
from toolstitch.calls.places import ARGUMENT_KEYS, find_arguments
from toolstitch.model.call import FUNCTION, CallFragment
from toolstitch.model.context import Context

_BLOCK_KEYS = frozenset(("type", "id", "name", "caller", "cache_control", *ARGUMENT_KEYS))
_NO_INPUT = ("", "{}", "[]")


class ToolUses:
    """Turns the events of `tool_use` blocks into fragments for the ledger."""

    def __init__(self, context: Context) -> None:
        self.ledger = Ledger(context, keeps_places=True)
        # A start that brought its input. It waits, since any deltas replace that input, as they do in every SDK.
        self._waiting: tuple[CallFragment, Json] | None = None
        # The calls whose blocks have begun and not stopped, by index.
        self._open: dict[Hashable, LedgerEntry] = {}
        # Those that were still open, with no delta yet, when another began on their index.
        self._overtaken: dict[Hashable, LedgerEntry] = {}
        self._has_deltas = False
        # A start with no id was taken for a repeat of the one before.
        self._has_joined_starts = False

    @property
    def has_waiting(self) -> bool:
        return self._waiting is not None

    def start(self, index: Hashable, block: Json, is_whole: bool) -> None:
        fragment = _header(index, block)
        fragment.whole = is_whole
        if self._waiting and self._waiting[0] == fragment and not fragment.id:
            message = "A `tool_use` block with no id starts twice before it stops. It may be one call or two."
            raise ToolstitchError("tool_call_ambiguous", message)
        self.take_waiting()
        self._waiting = (fragment, block)
        if is_whole or object_in(fragment.arguments) is None:
            self.take_waiting()

    def extend(self, index: Hashable, text: str) -> None:
        if self._waiting and self._waiting[0].index == index:
            if text.strip() in _NO_INPUT:
                return
            self._waiting[0].arguments = ""
        self.take_waiting()
        if text:
            self._has_deltas = True
            self.ledger.add(CallFragment(index, "", "", text, FUNCTION))
        elif call := self._open.get(index):
            call.has_had_an_empty_delta = True

    def stop(self, index: Hashable, restated: Json) -> None:
        """`restated` is a copy of the block, which some gateways add. It may be the only place with the input."""
        self.take_waiting()
        call = self._open.pop(index, None)
        overtaken = self._overtaken.get(index)
        if call is None and overtaken and (overtaken.is_empty or self._has_deltas):
            message = f"{overtaken.label} was open on one index with another, so their deltas are mixed."
            raise ToolstitchError("tool_call_ambiguous", message)
        if call is None and self._has_joined_starts:
            message = "A `tool_use` block with no id starts twice and stops twice. It may be one call or two."
            raise ToolstitchError("tool_call_ambiguous", message)
        if call is None:
            return
        # Like an empty delta, a stop shows that the call may be whole with no arguments.
        call.has_had_an_empty_delta = True
        if text := _input_in(restated):
            self.ledger.confirm(call, text)

    def is_open(self, index: Hashable) -> bool:
        return index in self._open or self._waits_on(index)

    def expects(self, index: Hashable, text: str) -> bool:
        """Whether what came as text in a call's open block is its arguments."""
        return text.lstrip().startswith("{") or (not self._waits_on(index) and self._open[index].is_mid_json)

    def take_waiting(self) -> None:
        if self._waiting is None:
            return
        (fragment, block), self._waiting = self._waiting, None
        call = self.ledger.add(fragment)
        if call is None:
            raise ToolstitchError("tool_call_invalid", "A `tool_use` block has neither an id nor a name.")
        if object_in(fragment.arguments):
            call.may_split = False
        earlier = self._open.get(fragment.index)
        if earlier is call and not fragment.id:
            self._has_joined_starts = True
        if earlier and earlier is not call and (earlier.is_empty or not earlier.may_split):
            self._overtaken[fragment.index] = earlier
            # A further object may be the earlier block's.
            call.may_split = False
        self._open[fragment.index] = call
        call.native = call.native or {key: value for key, value in block.items() if key not in ARGUMENT_KEYS}

    def note_other_content(self, index: Hashable) -> None:
        """Something that is no call has begun, so a call that is whole is over."""
        self.take_waiting()
        self._open.pop(index, None)
        self._has_joined_starts = False
        calls = self.ledger.calls
        if calls and calls[-1].is_closed and not calls[-1].arguments.in_doubt:
            self.ledger.seal(calls[-1])
            self.ledger.note_other_content()

    def _waits_on(self, index: Hashable) -> bool:
        return self._waiting is not None and self._waiting[0].index == index


def _input_in(block: Json) -> str:
    arguments = as_text(find_arguments([block]))
    return "" if arguments.strip() in _NO_INPUT else arguments


def _header(index: Hashable, block: Json) -> CallFragment:
    name = block.get("name") or ""
    if not isinstance(name, str):
        raise ToolstitchError("tool_call_invalid", "A tool call's name is not a string.")
    extras = {key: value for key, value in block.items() if key not in _BLOCK_KEYS and not is_blank(value)}
    call_id = as_text(block.get("id"))
    return CallFragment(
        index,
        call_id if call_id.strip() else "",
        name if name.strip() else "",
        _input_in(block),
        FUNCTION,
        extras or None,
    )
