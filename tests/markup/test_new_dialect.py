"""A dialect needs no more than its line in DIALECTS, and a parser if its grammar is new."""

import runpy

import pytest

from toolstitch.apis.chat.api import CHAT
from toolstitch.library import supervisor_for
from toolstitch.markup import dialects, finder
from toolstitch.markup.dialect import Dialect, TextCall
from toolstitch.markup.families.json_calls import named_json
from toolstitch.model.context import Policy


def toy(tape):
    yield from tape.expect("@@call")
    name = yield from tape.name()
    arguments = yield from tape.json()
    yield from tape.expect("@@end")
    return [TextCall(name, arguments)]


@pytest.mark.parametrize("size", [1, 3, 100])
@pytest.mark.parametrize("dialect", [Dialect(("@@call",), toy), named_json("@@call NAME {} @@end")])
def test_a_listed_dialect_is_found_whatever_it_begins_with(monkeypatch, dialect, size):
    monkeypatch.setattr(dialects, "DIALECTS", (*dialects.DIALECTS, dialect))
    # The finder reads the list as it is imported.
    new_finder = runpy.run_path(finder.__file__)["Finder"]
    found = new_finder(supervisor_for(CHAT, {"tools": [{"function": {"name": "read"}}]}, Policy()).attempt.context)
    text = 'Hi. @@call read {"path":"a"} @@end'
    shown = "".join(found.feed(text[at : at + size]) for at in range(0, len(text), size)) + found.finish(was_cut=False)
    assert (shown, found.calls) == ("Hi. ", [("read", '{"path":"a"}')])
