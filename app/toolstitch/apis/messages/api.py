"""The Messages API, put together."""

from toolstitch.apis.messages.decode import decode
from toolstitch.apis.messages.encode import encode, encode_entries
from toolstitch.apis.messages.ending import error_body, mark_overflow
from toolstitch.apis.messages.reader import MessagesReader
from toolstitch.apis.messages.request import NAME, facts_of
from toolstitch.apis.messages.writer import MessagesWriter
from toolstitch.base.jsonio import Json, as_str
from toolstitch.model.api import Api


def _recognises(event: Json) -> bool:
    return as_str(event.get("type")).startswith(("message", "content_block_")) and "choices" not in event


MESSAGES = Api(
    name=NAME,
    path="messages",
    recognises=_recognises,
    facts=facts_of,
    reader=MessagesReader,
    writer=MessagesWriter,
    history_key="messages",
    encode_entries=encode_entries,
    decode=decode,
    encode=encode,
    error_body=error_body,
    mark_overflow=mark_overflow,
)
