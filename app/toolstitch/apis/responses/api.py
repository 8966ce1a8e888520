"""The Responses API, put together."""

from toolstitch.apis.responses.read.reader import ResponsesReader
from toolstitch.apis.responses.request import NAME, facts_of
from toolstitch.apis.responses.translate.decode import decode
from toolstitch.apis.responses.translate.encode import encode, encode_entries
from toolstitch.apis.responses.write.writer import ResponsesWriter
from toolstitch.base.jsonio import Json, as_str
from toolstitch.model.api import Api


def _recognises(event: Json) -> bool:
    return as_str(event.get("type")).startswith("response.") or event.get("object") == "response" or "output" in event


RESPONSES = Api(
    name=NAME,
    path="responses",
    recognises=_recognises,
    facts=facts_of,
    reader=ResponsesReader,
    writer=ResponsesWriter,
    history_key="input",
    encode_entries=encode_entries,
    decode=decode,
    encode=encode,
)
