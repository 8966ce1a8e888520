"""What the model is told of a rejected attempt. Its own words and the schema's are quoted, and bounded.

Feedback never speaks for the user: it approves nothing, answers no question, asks for no data to be left out, and
invites no repeat of a call that has run.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from toolstitch.base.errors import ToolstitchError, quoted
from toolstitch.base.ids import fresh_call_id
from toolstitch.model.call import CUSTOM, FUNCTION, Call, Outcome
from toolstitch.model.context import Context
from toolstitch.model.conversation import AssistantTurn, Entry, PastCall, Text, UserTurn
from toolstitch.turns.attempt import Attempt

_MOST_NAMES = 60
_MOST_EXPLAINED = 8
_EXCERPT = 300
# Many chat templates refuse two user messages in a row, or one straight after a tool's result.
_NO_REPLY = "(no reply)"
_AGAIN = "Make the call again."
_UNEXPLAINED = "Error: this call was not valid either. Nothing has run."
_SMALLER_STEPS = "Leave nothing out, but work in smaller steps: make one call for a first part now, and go on after it."
# A notice has to stand in the user's role, since many chat templates take no later system message.
_NOT_THE_USER = "[Automatic notice, not from the user. It approves nothing and answers no question.]"
_SIBLING_FAILED = "This call has not run, because another call in the same reply failed. Make it again with that one."
_UNREADABLE = f"Your tool call could not be read, so nothing has run. {_AGAIN}"
_CUT_OFF = f"Your tool call was cut off by the output token limit, so nothing has run. {_SMALLER_STEPS}"
_LOST = f"The connection was lost during your tool call, so nothing has run. {_AGAIN}"


@dataclass(frozen=True, slots=True)
class Feedback:
    """The words for one kind of fault."""

    # It follows the rejected reply, in the user's role.
    notice: str
    # If set, the reply's calls get results in place of the notice. This is for calls that show no mistake of their own.
    call_result: str = ""
    # For a call whose arguments stop early.
    cut_call_result: str = ""


WRONG_CALL = Feedback(_UNREADABLE, _UNREADABLE)
BROKEN_CALL = Feedback(
    _UNREADABLE, "Error: the calls in this reply could not be told apart. Nothing has run. Make one call at a time."
)
TOKEN_LIMIT = Feedback(
    _CUT_OFF, _CUT_OFF, f"Error: the output token limit cut this call off. Nothing has run. {_SMALLER_STEPS}"
)
CONNECTION_LOST = Feedback(
    _LOST, _LOST, f"Error: the connection was lost in the middle of this call. Nothing has run. {_AGAIN}"
)
UNREADABLE_MARKUP = Feedback(f"Your tool call could not be read, so nothing has run. Check its syntax. {_AGAIN}")
CALL_MISSING = Feedback("No tool call arrived with your reply, so nothing has run. If you meant one, make it now.")
LEAKED_CALL = Feedback("Your tool call arrived as plain text, so nothing has run. If you meant it, make a real call.")
EMPTY_REPLY = Feedback("Your reply was empty. Please respond to the last message.")
SILENT_AFTER_RESULTS = Feedback(
    "Your reply was empty. The tool calls above have already run, and must not be repeated. "
    "Take the next step if there is one, or answer in words."
)


def call_refused(error: ToolstitchError) -> Feedback:
    notice = "Your tool call was not valid, so nothing has run. Make it again, with valid JSON arguments."
    if error.upstream_fields is None:
        return Feedback(notice)
    return Feedback(f"{notice} The server said: {quoted(error.message, _EXCERPT)}")


def off_schema(problems: list[str]) -> str:
    return f"Error: the arguments do not fit the tool's schema. Nothing has run. {' '.join(problems)} {_AGAIN}"


def choice_ignored(context: Context) -> Feedback:
    return Feedback(_reminder_of_the_choice(context))


def as_history(attempt: Attempt, told: Feedback, found: dict[Call, str], used_ids: set[str]) -> list[Entry]:
    """The rejected reply and its feedback, to append to the request. The ids of its calls are added to `used_ids`."""
    context = attempt.context
    turn = AssistantTurn(list(attempt.words()))
    if told.call_result:
        calls = [call for call in attempt.reader.calls if _can_be_replayed(call)]
        mistakes = {call: mistake for call in calls if (mistake := _mistake_in(call, told, found, context))}
        mistakes |= dict.fromkeys(list(mistakes)[_MOST_EXPLAINED:], _UNEXPLAINED)
        for call in calls:
            result = mistakes.get(call, _SIBLING_FAILED) if mistakes else told.call_result
            turn.parts.append(_replayed(call, result, context, used_ids))
    if turn.calls:
        return [turn]
    if not any(isinstance(part, Text) and part.text.strip() for part in turn.parts):
        turn.parts.append(Text(_NO_REPLY))
    is_about_the_answer = context.client.wants_json and not attempt.has_call
    notice = told.notice if context.client.tools_allowed or is_about_the_answer else _reminder_of_the_choice(context)
    return [turn, UserTurn([Text(f"{_NOT_THE_USER} {notice}")])]


def _can_be_replayed(call: Call) -> bool:
    return bool(call.name) and call.kind in (FUNCTION, CUSTOM) and call.outcome is not Outcome.DROPPED


def _replayed(call: Call, result: str, context: Context, used_ids: set[str]) -> PastCall:
    call_id = call.upstream_id
    if not call_id or call_id in used_ids or call.is_legacy:
        call_id = fresh_call_id()
    used_ids.add(call_id)
    # Providers refuse a history with arguments that are no object, or with a name outside this form.
    arguments = call.reading().text or ("{}" if call.kind == FUNCTION else "")
    name = call.name
    if name not in context.facts.tools.within(call.namespace):
        name = re.sub(r"[^\w-]", "_", name[:64], flags=re.ASCII)
    return PastCall(call_id, name, arguments, call.kind, call.state, [Text(result)])


def _mistake_in(call: Call, told: Feedback, found: dict[Call, str], context: Context) -> str:
    if context.forbids(call):
        return f"This call has not run. {_reminder_of_the_choice(context)}"
    if context.is_unknown(call):
        names = _listed(context.facts.tools.all_names())
        return f"Error: there is no tool named {quoted(call.name)}. Nothing has run. Call one of these: {names}."
    if call in found:
        return found[call]
    reading = call.reading()
    if reading.is_short and told.cut_call_result:
        return told.cut_call_result
    if reading.problem or reading.is_short:
        problem = reading.problem or "they stop before the closing brace"
        return (
            f"Error: the arguments are not one valid JSON object: {problem}. Nothing has run. "
            f"You wrote {_excerpt(call.received())}. Make the call again, with valid JSON."
        )
    return ""


def _reminder_of_the_choice(context: Context) -> str:
    """What `tool_choice` allows. It is mild, since a harsh one makes small models change a good answer."""
    facts = context.facts
    if not context.client.tools_allowed:
        return "No tool can be used for this reply. Please answer in words."
    if facts.required_tool:
        return f"Please reply with a call to the tool {quoted(facts.required_tool)}."
    names = _listed(facts.allowed_names())
    if facts.requires_a_call:
        return f"Please reply with a call to one of these tools: {names}."
    return f"Only these tools can be used for this reply: {names}."


def _listed(names: Iterable[str]) -> str:
    shown = [quoted(name) for name in names]
    if len(shown) > _MOST_NAMES:
        shown[_MOST_NAMES:] = ["and the others that were offered"]
    return ", ".join(shown)


def _excerpt(text: str) -> str:
    if len(text) <= 2 * _EXCERPT:
        return repr(text)
    return f"{text[:_EXCERPT]!r} ... {text[-_EXCERPT:]!r}"
