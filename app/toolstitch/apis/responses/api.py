"""Fills in the `Api` record for Responses."""

from toolstitch.apis.responses import compaction
from toolstitch.apis.responses.marks import without_marks
from toolstitch.apis.responses.read.reader import ResponsesReader
from toolstitch.apis.responses.request import NAME, estimate_tokens, facts_of, input_items, is_reference
from toolstitch.apis.responses.response import BRIDGED_PREFIX, OWN_PREFIX
from toolstitch.apis.responses.translate.decode import decode
from toolstitch.apis.responses.translate.encode import encode, encode_entries
from toolstitch.apis.responses.translate.toolset import with_function_tools
from toolstitch.apis.responses.view import ResponsesView
from toolstitch.apis.responses.write.writer import ResponsesWriter
from toolstitch.base.jsonio import Json, as_str
from toolstitch.model.api import Api, Storage


def _recognises(event: Json) -> bool:
    return as_str(event.get("type")).startswith("response.") or event.get("object") == "response" or "output" in event


RESPONSES = Api(
    name=NAME,
    path="responses",
    recognises=_recognises,
    facts=facts_of,
    reader=ResponsesReader,
    writer=ResponsesWriter,
    view=ResponsesView(),
    encode_entries=encode_entries,
    decode=decode,
    encode=encode,
    without_marks=without_marks,
    max_tokens_key="max_output_tokens",
    echoed_fields=("tools", "tool_choice", "instructions", "text", "reasoning"),
    can_stream_overflow=True,
    storage=Storage(
        own_prefix=OWN_PREFIX,
        bridged_prefix=BRIDGED_PREFIX,
        input_items=input_items,
        is_reference=is_reference,
        asks_for_compaction=compaction.asks_for_compaction,
        compaction_request=compaction.compaction_request,
        compacted=compaction.compacted,
        summary_request=compaction.summary_request,
        with_summaries_expanded=compaction.with_summaries_expanded,
    ),
    takes_stop_sequences=False,
    has_phases=True,
    has_done_events=True,
    count_path="input_tokens",
    count_fields={"object": "response.input_tokens"},
    estimate_tokens=estimate_tokens,
    with_function_tools=with_function_tools,
)
