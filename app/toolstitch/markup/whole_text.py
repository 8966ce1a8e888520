"""Calls in text that is already whole, and that is not the answer: reasoning, or a provider's error."""

from toolstitch.markup.dialect import TextCall
from toolstitch.markup.finder import Finder
from toolstitch.model.context import Context


def calls_in(context: Context, text: str) -> list[TextCall]:
    return _read(Finder(context), text)


def calls_that_end(context: Context, reasoning: str) -> list[TextCall]:
    """Those that nothing follows but whitespace. Earlier ones are drafts."""
    return _read(Finder(context, is_reasoning=True), reasoning)


def _read(finder: Finder, text: str) -> list[TextCall]:
    finder.feed(text)
    finder.finish(was_cut=False)
    return finder.calls
