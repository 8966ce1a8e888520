"""The catalogue of repairs. Logs, metrics, `explain` and the docs all read it."""

from collections.abc import Callable
from enum import Enum, unique

from toolstitch.base.jsonio import Json
from toolstitch.model.call import Call, CallFragment


@unique
class Rule(Enum):
    """A repair: what was wrong, and what is done. Its public name is `slug`."""

    INDEX_MISSING = ("A call's delta has no `index`.", "It is routed by id, name and the state of the JSON.")
    INDEX_REUSED = ("A new call arrives on an earlier call's index.", "It gets an index of its own.")
    INDEX_RENUMBERED = ("Indexes are not the integers from 0, in order.", "They are counted from 0.")
    INDEX_DRIFTED = ("A call's fragments arrive on changing indexes.", "They join the call that they continue.")
    ID_MISSING = ("A call has no id.", "It gets a fresh one of nine letters and digits.")
    ID_DUPLICATE = ("A call's id is already used in this turn or the history.", "It gets a fresh one.")
    ID_CHANGED = ("The id changes between fragments of one call.", "The first id is kept.")
    IDENTITY_REPEATED = ("Later fragments repeat the id or name.", "Both are sent once.")
    TYPE_MISSING = ("A call has no usable `type`.", "It is set to `function`.")
    NAME_LATE = ("The name comes after the call's first delta.", "The call waits for it.")
    NAME_SPLIT = ("The name arrives in pieces.", "They are joined into the offered name.")
    NAME_CORRECTED = (
        "The name differs from one offered tool only by case, separators or a `functions.` prefix.",
        "It becomes that tool's name.",
    )
    TEMPLATE_TOKEN = (
        "A name or key is a declared one with a chat template's token on it, such as `</arg_key>`.",
        "The token is removed.",
    )
    CALL_REPEATED = ("A finished call is sent again.", "The copy is dropped.")
    CALL_EMPTY = ("A `tool_calls` entry, list or `function_call` is empty, or has only an id.", "It is dropped.")
    CALL_MISPLACED = (
        "A call stands beside `delta` or only inside a message, or its arguments in its name or another field.",
        "It is read from there.",
    )
    CALL_INTERLEAVED = ("Fragments of several calls alternate.", "Chat clients get the calls one after another.")
    CALL_SPLIT = ("Two different, complete objects arrive under one name.", "Each becomes a call.")
    CALL_CUT = ("A token limit or filter ended the turn on a call.", "It is never completed; the turn ends as cut.")
    CALL_PASSED = ("A call is broken or cut, and `broken_calls` is `pass`.", "It is delivered as it came.")
    CALL_IN_TEXT = ("The model wrote a call as markup in its text.", "With `text_calls`, it becomes a call.")
    REASONING_IN_TEXT = ("The text opens with a `<think>` block.", "With `think_tags`, it becomes reasoning.")
    ANSWER_IN_TEXT = ("A JSON answer stands in a fence, among words or after thinking.", "Only the JSON is kept.")

    ARGUMENTS_EMPTY = ("A call has no arguments, or `null`.", "They become `{}`.")
    ARGUMENTS_OBJECT = ("Arguments are an object, not a string.", "They become JSON text.")
    ARGUMENTS_ENCODED_TWICE = ("Arguments are JSON inside a JSON string.", "They are decoded once.")
    ARGUMENTS_FENCED = ("Arguments are inside a Markdown code fence.", "The fence is removed.")
    ARGUMENTS_PLACEHOLDER = ("`{}` or `null` comes before the real arguments.", "It is dropped.")
    ARGUMENTS_SNAPSHOTS = ("A fragment starts the arguments over.", "The final object is sent once.")
    ARGUMENTS_REPEATED = ("The finished arguments are sent again.", "The copy is dropped.")
    ARGUMENTS_RESTATED = ("A call's done copy and its deltas differ.", "The valid, fuller copy is used.")
    ARGUMENTS_WRAPPED = ("Arguments stand under a sole, undeclared `arguments` or `input`.", "That key is removed.")
    OPENING_LOST = ("Arguments lack their opening brace, but have every declared key.", "The brace is put back.")
    PROSE_TAIL = ("Prose follows an object that has the required keys.", "It is dropped.")
    CONTROL_CHARACTER = ("A string holds a raw control character.", "It is escaped.")
    UNKNOWN_ESCAPE = ("A string holds an escape that JSON lacks.", "`\\'` becomes `'`; others keep their backslash.")
    TRAILING_COMMA = ("A comma comes before a closing bracket.", "It is dropped.")
    UNQUOTED_KEY = ("A key has no quotes.", "It is quoted.")
    PYTHON_LITERAL = ("Arguments use Python's quotes, tuples, `True`, `False` or `None`.", "They become JSON.")
    VALUE_TYPE = ("A string stands where the schema allows none.", "If it parses to an allowed type, it becomes that.")
    SINGLE_VALUE = ("One value stands where the schema allows only a list.", "It becomes the list's only item.")
    WHOLE_FLOAT = ("An integer is written with a point or an exponent, as in `4500.0`.", "It becomes `4500`.")
    NUMBER_FOR_STRING = ("A number stands where the schema allows only a string.", "It is quoted as it was spelt.")
    NULL_FOR_OPTIONAL = ("An optional key is null, which its schema forbids.", "The key is left out.")

    ENVELOPE = ("An id, `object`, time or `model` is missing or changes.", "Every chunk gets the same ones.")
    ROLE = ("`role` is missing or repeated.", "It is sent once, first.")
    CHOICE = ("A choice has no `delta`, or an index that was not asked for.", "It joins the choice that was.")
    CHOICE_BROKEN = (
        "With `n` above 1, one choice has a call beyond repair, and another is sound.",
        "The broken choice loses its calls, and finishes with `length`.",
    )
    CONTENT_NOT_TEXT = ("`content` is a list or number.", "It becomes text; thinking goes to `reasoning_content`.")
    FINISH_EARLY = ("Content follows a `finish_reason`.", "One finish is sent, after all content.")
    FINISH_REASON = ("`finish_reason` is missing, foreign or at odds with the calls.", "It is set to match the turn.")
    USAGE = ("Usage is repeated, misplaced or has foreign keys.", "The last counts are sent once, in the API's form.")
    DONE_MISSING = ("A finished stream has no `[DONE]`.", "It is added.")
    REPLY_FORM = (
        "A stream was asked for and a whole reply came, or the reverse.",
        "The client gets what it asked for.",
    )

    EVENT_NUMBERING = ("Sequence numbers or output and part indexes are missing or wrong.", "They are counted from 0.")
    EVENT_MISSING = ("An opening or closing event never came.", "It is written from the item's record.")
    EVENT_EARLY = ("Argument deltas come before their item.", "They wait for it.")
    EVENT_STRAY = ("An event repeats, or belongs to no open item.", "It is dropped.")
    ITEM_ID = ("An item's id is missing, reused or changes.", "The item keeps one id of its own.")
    ITEM_TEXT = ("An item's done copy and its text deltas differ.", "Missing text is streamed; the done copy wins.")
    FINAL_OUTPUT = ("The final `output` and the streamed items differ.", "Both list the same items.")

    def __init__(self, fault: str, repair: str) -> None:
        self.fault = fault
        self.repair = repair

    @property
    def slug(self) -> str:
        return self.name.lower().replace("_", "-")

    # Enum hashes by name in Python code, which is slow for a value that is noted on every chunk.
    __hash__ = object.__hash__


class RepairLog:
    """What was repaired in one attempt. It is only a report: no decision reads it."""

    def __init__(self) -> None:
        self.entries: dict[tuple[Rule, Call | None], None] = {}
        # Told where each fragment went, and why.
        self.observer: Callable[[CallFragment, Call | None, str], object] | None = None

    def note(self, rule: Rule, call: Call | None = None) -> None:
        self.entries[rule, call] = None

    def rule_names(self) -> list[str]:
        return list(dict.fromkeys(rule.slug for rule, _ in self.entries))

    def report(self, choice: int | None = None) -> list[Json]:
        """The repairs as clients see them. `call` is the index that the client knows the call by."""
        report: dict[tuple[Rule, int | None], Json] = {}
        for rule, call in self.entries:
            if call and choice not in (None, call.choice):
                continue
            if call is None or call.position is None:
                report[rule, None] = {"rule": rule.slug}
            else:
                report[rule, call.position] = {"rule": rule.slug, "call": call.position}
        return list(report.values())
