"""Fills in the `Api` record for Messages."""

from collections.abc import Callable

from toolstitch.apis.messages.decode import decode
from toolstitch.apis.messages.encode import encode, encode_entries
from toolstitch.apis.messages.ending import error_body, mark_overflow
from toolstitch.apis.messages.marks import without_marks
from toolstitch.apis.messages.reader import MessagesReader
from toolstitch.apis.messages.request import NAME, estimate_tokens, facts_of
from toolstitch.apis.messages.view import MessagesView
from toolstitch.apis.messages.writer import MessagesWriter
from toolstitch.base.jsonio import Json, as_count, as_str
from toolstitch.model.api import Api, ModelList, OwnHeaders, has_dated_form


def _recognises(event: Json) -> bool:
    return as_str(event.get("type")).startswith(("message", "content_block_")) and "choices" not in event


def _model_list(models: list[Json], as_date: Callable[[int], str]) -> Json:
    data = [each if has_dated_form(each) else _model_entry(each, as_date) for each in models]
    first, last = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    return {"data": data, "has_more": False, "first_id": first, "last_id": last}


def _model_entry(model: Json, as_date: Callable[[int], str]) -> Json:
    return {
        "type": "model",
        "id": model["id"],
        "display_name": model.get("display_name") or model.get("name") or model["id"],
        "created_at": as_date(as_count(model.get("created"))),
        "lifecycle": "active",
    }


MESSAGES = Api(
    name=NAME,
    path="messages",
    recognises=_recognises,
    facts=facts_of,
    reader=MessagesReader,
    writer=MessagesWriter,
    view=MessagesView(),
    encode_entries=encode_entries,
    decode=decode,
    encode=encode,
    error_body=error_body,
    error_type="error",
    mark_overflow=mark_overflow,
    without_marks=without_marks,
    own_headers=OwnHeaders(
        version=(b"anthropic-version", b"2023-06-01"),
        key=b"x-api-key",
        prefix=b"anthropic-",
        query_parameters=(b"beta",),
    ),
    # Anthropic's list comes in pages of 20 unless it is asked for more.
    model_list=ModelList(_model_list, query=b"limit=1000"),
    has_required_choice=False,
    count_path="count_tokens",
    estimate_tokens=estimate_tokens,
)
