"""Fills in the `Api` record for Chat Completions."""

from toolstitch.apis.chat.decode import decode
from toolstitch.apis.chat.encode import encode, encode_entries
from toolstitch.apis.chat.marks import without_marks
from toolstitch.apis.chat.reader import ChatReader
from toolstitch.apis.chat.request import NAME, facts_of
from toolstitch.apis.chat.view import ChatView
from toolstitch.apis.chat.writer import writer_for
from toolstitch.model.api import Api

CHAT = Api(
    name=NAME,
    path="chat/completions",
    recognises=lambda event: "choices" in event,
    facts=facts_of,
    reader=ChatReader,
    writer=writer_for,
    view=ChatView(),
    encode_entries=encode_entries,
    decode=decode,
    encode=encode,
    without_marks=without_marks,
    newer_max_tokens_key="max_completion_tokens",
    clients_act_on_overflow=False,
    signs_reasoning=False,
    may_finish_after_each_call=True,
    has_grammars=True,
)
