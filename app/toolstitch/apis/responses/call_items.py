"""Write calls as output items."""

from toolstitch.apis.responses.aliases import InputReader, payload
from toolstitch.apis.responses.facts import NAME
from toolstitch.apis.responses.forms import ARGUMENTS_DELTA, CALL_FORMS, CUSTOM_CALL, FUNCTION_CALL
from toolstitch.apis.responses.outbox import Outbox
from toolstitch.apis.responses.output import Item
from toolstitch.base.jsonio import as_str
from toolstitch.model.call import CUSTOM, FUNCTION, Call, Outcome
from toolstitch.model.events import CallEnd


class CallItems:
    def __init__(self, outbox: Outbox) -> None:
        self.items: dict[Call, Item] = {}
        self.started: list[Call] = []
        self._outbox = outbox

    def keep_place(self, call: Call) -> None:
        # Another API's calls have no place among the items until they start.
        if call.source == NAME:
            self.items[call] = self._outbox.add(_item_for(call, is_pending=True))

    def start(self, call: Call) -> None:
        self.started.append(call)
        if call not in self.items:
            self.items[call] = self._outbox.add(_item_for(call, is_pending=False))
            return
        self.items[call].is_pending = False
        # What waits behind a held call opens after its end, since Mirascope takes no text inside one.
        self._outbox.advance(as_far_as=self.items[call])

    def text(self, call: Call, text: str) -> None:
        item = self.items[call]
        item.sent.append(text)
        if item.shown_type == FUNCTION_CALL:
            self._send_delta(item, FUNCTION, text)
        elif item.type == CUSTOM_CALL:
            self._send_delta(item, CUSTOM, text)
        elif item.shown_type == CUSTOM_CALL and call.outcome is None:
            item.input_reader = item.input_reader or InputReader()
            self._send_delta(item, CUSTOM, item.input_reader.feed(text))

    def end(self, event: CallEnd) -> None:
        call = event.call
        is_delivered = event.outcome in (Outcome.DONE, Outcome.PASSED)
        item = self.items.pop(call, None)
        if item is None:
            return
        if item.sent and (event.contradicts_deltas or not is_delivered):
            self._send_delta(item, FUNCTION, item.unparsable_tail())
        if is_delivered:
            self._send_done(item, call)
            self._outbox.close(item)
            self._outbox.advance()
        else:
            self._outbox.withdraw(item)

    def _send_delta(self, item: Item, kind: str, text: str) -> None:
        if not text:
            return
        event_type = ARGUMENTS_DELTA if kind == FUNCTION else f"{CALL_FORMS[kind].event}.delta"
        event = {"type": event_type, "item_id": item.id, "delta": text, "output_index": item.position}
        if item.position is None:
            self._outbox.emit(item, event)
        else:
            self._outbox.send(event)

    def _send_done(self, item: Item, call: Call) -> None:
        if item.shown_type == FUNCTION_CALL:
            name = call.declared_name
            done = {"type": f"{CALL_FORMS[FUNCTION].event}.done", "name": name, "arguments": call.text}
        elif item.shown_type == CUSTOM_CALL:
            done = {"type": f"{CALL_FORMS[CUSTOM].event}.done", "input": self._finish_input(item, call)}
        else:
            return
        self._outbox.emit(item, {**done, "item_id": item.id})

    def _finish_input(self, item: Item, call: Call) -> str:
        if call.alias is None:
            return call.text
        whole = str(payload(call, call.alias))
        self._send_delta(item, CUSTOM, (item.input_reader or InputReader()).rest_of(whole))
        return whole


def _item_for(call: Call, is_pending: bool) -> Item:
    item_id = as_str(call.native.get("id")) if call.source == NAME else ""
    if call.source == NAME and "type" in call.native:
        return Item(call.native["type"], call.native, item_id, call, is_pending=is_pending)
    body = {"namespace": call.namespace} if call.source == NAME and call.namespace else {}
    return Item(CALL_FORMS[call.kind].item_type, body, item_id, call, is_pending=is_pending)
