"""What the prose around markup says of it: is the model making a call, or only quoting or showing one?

These read whole strings, and only once there is markup, so they cost a plain answer nothing.
"""

import re
from enum import Enum, auto
from typing import NamedTuple

from toolstitch.markup.position import ENDS_OF_DRAFTS

# Stop tokens that also open a result. What follows one is made up.
_STOPS_BEFORE_A_RESULT = ("<|tool_response>", "<|observation|>", "<start_function_response>")
_find_result = re.compile(
    r"^[ \t]*(?:<(?:\w+:)?(?:tool|function)_(?:response|result|output)s?[ >]|<(?:result|observation)>|Observation:"
    r"|\[TOOL_RESULTS\]|<[｜|]tool[▁_]outputs?[▁_]begin|<\|(?:tool_response|observation|START_TOOL_RESULT|im_system)"
    r"|<start_function_response>|<\|im_start\|>(?:user|tool)|<\|start_header_id\|>(?:ipython|tool|user)"
    r"|<\|start\|>functions\.)",
    re.MULTILINE,
).search
_find_code = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_split_at_reasoning = re.compile("|".join(map(re.escape, ENDS_OF_DRAFTS))).split

_QUOTING_ELEMENTS = ("pre", "code", "blockquote", "q", "samp", "kbd", "tt", "td", "textarea", "example", "quote")
_PAIRS = (
    *("“”", "«»", "「」", "『』", "„“", ("<!--", "-->"), (r"<!\[CDATA\[", r"\]\]>")),
    (r"(?<!\w)\N{LEFT SINGLE QUOTATION MARK}", r"\N{RIGHT SINGLE QUOTATION MARK}(?!\w)"),
    *((rf"<{name}(?: [^<>]*)?>", f"</{name}>") for name in _QUOTING_ELEMENTS),
)
_FIND_PAIRS = [re.compile(f"(?P<opener>{pair[0]})|{pair[1]}", re.IGNORECASE).finditer for pair in _PAIRS]
# Straight marks open and close alike. One against a letter or digit, as in 5" or it's, opens nothing.
_FIND_STRAIGHT_MARKS = [
    re.compile(r'\\.|(?P<opener>(?<![A-Za-z0-9])")|(?P<closer>")').finditer,
    re.compile(r"\\.|(?P<opener>(?<!\w)')|(?P<closer>'(?!\w))").finditer,
]
# A string that is still open, as the value of a Python keyword or of a JSON key.
_ends_in_a_value = re.compile(r"""(?:\w=|":[ ]?)(['"])(?:\\.|(?!\1)[^\\\n])*\Z""").search
_find_start_of_a_value = re.compile(r"""(?:[(,] ?\w+=|["']: ?)["']""").search
_find_end_of_a_value = re.compile(r"""["'](?: ?[})]|, ?["']?\w+["']?[:=])""").search
_begins_with_a_closing_mark = re.compile(r"""["'`”»」』](?![\w`])|[ \t]*\|(?:\s|\Z)""").match
_find_fence = re.compile(r"^[ \t]*(?:```+|~~~+)(.*)$", re.MULTILINE).search

_is_mid_sentence = re.compile(r"""(?:[^\W_]|[,("'“«「*])[ \t]*\Z""").search
_match_punctuation = re.compile(r"[*_]*[,.;:!)\N{FULLWIDTH COMMA}。、]").match
_match_more_words = re.compile(r" +[a-z]+,? \w").match
_find_end_of_sentence = re.compile(r"[.!。](?:\s|\Z)").search
_find_question = re.compile(r"""\?(?=[\s"')*_]|\Z)|[\N{FULLWIDTH QUESTION MARK}؟]""").search
_find_reservation = re.compile(
    r"\b(?:(?:if|once|when|until|unless) you (?:approve|confirm|agree|say so|give)|please (?:confirm|approve)"
    r"|(?:need|await|awaiting|waiting for|wait for) your (?:approval|confirmation|permission|go-ahead)"
    r"|(?:let me know|tell me) (?:if|whether|when) (?:I (?:should|may|can)|you[\w' ]{1,12} me to (?:run|go|proceed))"
    r"|I(?: will not| won.t|(?: am|.m) not going to| refuse to)"
    r" (?:run|execute|follow|send)(?: (?:it|this|that|these|them)\b|[.:,])"
    r"|(?:is|was) (?:only|just) an example)",
    re.IGNORECASE,
).search
# Before a block, such words may lead up to a call.
_find_denial = re.compile(r"\bI (?:have|did)(?: not|n.t) (?:run|execute|follow|sen[dt])", re.IGNORECASE).search
_introduces_an_example = re.compile(
    r"(?:\b(?:for (?:example|instance)|e\.g\.|such as|(?:looks?|written|formatted) (?:like (?:this|so)|as follows)"
    r"|would look like|(?:call|request|it) would be|I would (?:send|emit|write|output)(?: \w+){0,2}"
    r"|(?:here is|here.s|this is|below is) an? (?:example|sample)\b[^.\n]*|the (?:format|syntax|markup) is)"
    r"|(?:\A|\n|\. )[#* ]*(?:as an )?(?:example|sample)(?: \w+){0,2}\**:)[*:,]*\Z",
    re.IGNORECASE,
).search
_find_placeholder = re.compile(r'"(?:name|arguments|parameters)"\s*:\s*(?:<|\{?\s*(?:\.\.\.|…))').search
_split_at_markup = re.compile(r"[>}\]]").split
_split_at_sentences = re.compile(r"(?<=[.!?])\s+(?=[A-Z])|\n").split
_NEARBY = 200

# For notation that has no markers, and so says less by itself.
_find_closing_remark = re.compile(
    r"(?:\n|(?<=[}\])>`]) )[(*_]*(?:Let me (?!know)|I(?:.ll| will) |I(?:.m| am) \w+ing|Please (?:wait|hold)|One moment"
    r"|Just a |Waiting|Awaiting|Once (?:I|the) )[^\n(){}<>=:]*\)?\Z"
).search
_find_example = re.compile(
    r"\b(?:(?:an?|another|for|some|this)(?: \w+)? (?:example|sample)s?\b(?![./]\w)|(?:example|sample)s?\W*:"
    r"|for instance|e\.g\.|hypothetical|beispiel|exemple|ejemplo|exemplo|esempio|(?:на)?пример)"
    r"|^\W*(?:example|sample|usage)s?\b|例如|示例|比如|例えば|예시",
    re.IGNORECASE | re.MULTILINE,
).search
_find_showing = re.compile(
    r"\b(?:if you|how (?:to|you|it)|show you|explain|illustrate|demonstrate|looks? like"
    r"|(?:not|never|n.t) (?:run|call))\b",
    re.IGNORECASE,
).search
_find_acting = re.compile(
    r"\b(?:(?:I|we)(?:.ll| will| need to| must| should| have to|(?:.m| am|.re| are)(?: now)? \w+ing)|let(?: me|.s| us)"
    r"|corrected (?:\w+ )?call|try again)\b(?! know)"
    r"|\A\W*(?:now,? )?(?:calling|invoking|running|executing|using|checking)\b",
    re.IGNORECASE,
).search
_find_advice = re.compile(
    r"(?i)\byou(?:.d|.ll| can| could| would| may| might| should| need| must| will| just)\b"
).search
_find_telling = re.compile(
    r"\b(?:I (?:can|could|would|might)"
    r"|format|syntax|signature|schema|usage|template|definition|snippet|script|code|config\w*|tests?|docs?|documentation"
    r"|logs?|history|says|said|reads|shows|contains|holds|has|found|return(?:s|ed)|results?|output|received|sent|wrote"
    r"|writes|called|ran|used|made|did|taken|was|were|takes|accepts|expects|requires|available|like)\b"
    r"|\A\W*(?:then,? |just |simply )?(?:run|use|try|add|put|paste|send|write|type|replace|change|save|copy)\b",
    re.IGNORECASE,
).search


class Role(Enum):
    """What the prose makes of a block of markup."""

    CALL = auto()
    # It stays text, and the turn's other blocks may still be calls.
    QUOTATION = auto()
    # The turn shows calls, or asks about them. None of its blocks is one.
    EXAMPLE = auto()


class Intent(Enum):
    """What prose says of the notation that it leads up to."""

    ACTS = auto()
    # It tells the user what they could do.
    ADVISES = auto()
    # It gives an example, reports a call, or asks about one.
    SHOWS = auto()
    UNSAID = auto()


class Lead(NamedTuple):
    """The prose before a block."""

    # Since the block before it, and since the start of the reply.
    near: str
    whole: str
    # How many backticks have opened a code span that is not closed yet.
    span: int

    @property
    def is_mid_sentence(self) -> bool:
        return bool(_is_mid_sentence(self.near[-_NEARBY:]))


def lead_of(earlier: str, near: str, span: int) -> Lead:
    """Reasoning is left out."""
    return Lead(_split_at_reasoning(near)[-1], _split_at_reasoning(earlier + near)[-1], span)


def role_of(lead: Lead, after: str, *, may_go_on: bool = False) -> Role:
    """Of whole blocks with only whitespace between them. With `may_go_on`, `after` is the start of long prose."""
    if _is_in_a_span(lead, after) or _is_in_quotes(lead.near, after) or _ends_in_a_value(lead.near):
        return Role.QUOTATION
    if _is_in_quotes(lead.whole, after) or _is_in_a_nested_fence(lead.whole, after):
        return Role.EXAMPLE
    if _begins_with_a_closing_mark(after) or (may_go_on and _is_in_quotes(lead.whole, None)):
        return Role.EXAMPLE
    if _holds_back(after) or _is_in_a_broken_value(lead.near, after):
        return Role.EXAMPLE
    is_in_a_sentence = _match_more_words(after) or (lead.is_mid_sentence and _match_punctuation(after))
    if is_in_a_sentence:
        return Role.QUOTATION if lead.near.strip() and _is_a_mention(after) else Role.EXAMPLE
    return Role.EXAMPLE if _announces_no_call(lead) else Role.CALL


def only_describes(lead: Lead, text: str, *, is_unfinished: bool) -> bool:
    """Whether markup that cannot be read was never meant as a call. `text` runs from it to the end of the reply."""
    if _is_in_quotes(lead.near.rstrip().rpartition("\n")[2], None) or _announces_no_call(lead):
        return True
    if lead.near.strip() and _find_placeholder(text[:_NEARBY]):
        return True
    ending = _split_at_markup(text)[-1].strip()
    # The last value of a call that stops short looks like prose too.
    ends_in_prose = ending.endswith((".", "!", "?", "。")) if is_unfinished else any(map(str.isalpha, ending))
    if not ends_in_prose:
        return False
    return lead.is_mid_sentence or (not is_unfinished and _holds_back(ending))


def start_of_a_result(block: str, after: str) -> int | None:
    """Where in the prose after a block the model begins to make up its result."""
    if after.strip() and block.rstrip().endswith(_STOPS_BEFORE_A_RESULT):
        return 0
    found = _find_result(_find_code.sub(lambda code: "_" * len(code[0]), after))
    return found.start() if found else None


def said_before_waiting(reply: str) -> str:
    """The reply less its reasoning, any result that the model made up, and a last remark such as "One moment"."""
    text = _split_at_reasoning(reply)[-1]
    text = text[: start_of_a_result("", text)].rstrip()
    remark = _find_closing_remark(text, max(0, len(text) - _NEARBY))
    return text[: remark.start()].rstrip() if remark and not _holds_back(remark[0]) else text


def intent_of(lead: str, *, is_fenced: bool) -> Intent:
    """Of the prose before notation that ends the reply. Its last sentence counts most."""
    lead = lead[-10 * _NEARBY :].rstrip()
    paragraph = lead.rpartition("\n\n")[2]
    sentence = _split_at_sentences(paragraph)[-1]
    asks = _find_question(sentence) or _find_reservation(paragraph) or _find_denial(sentence)
    if asks or _find_showing(sentence) or _find_example(sentence) or _announces_no_call(Lead(lead, lead, 0)):
        return Intent.SHOWS
    if _find_acting(sentence):
        return Intent.ACTS
    introduces_it = is_fenced or not _find_end_of_sentence(sentence[-1:])
    if _find_example(lead if is_fenced else paragraph) or (introduces_it and _find_telling(sentence)):
        return Intent.SHOWS
    return Intent.ADVISES if introduces_it and _find_advice(sentence) else Intent.UNSAID


def is_quoted(before: str, after: str) -> bool:
    """Whether the place between these is inside a quotation or a string."""
    return _is_in_quotes(before, after) or bool(_ends_in_a_value(before[-10 * _NEARBY :]))


def _holds_back(after: str) -> bool:
    """Whether the prose asks the user something, or says that the call is not to run."""
    prose = _find_code.sub("", after)
    return bool(_find_question(prose) or _find_reservation(prose) or _find_denial(prose))


def _announces_no_call(lead: Lead) -> bool:
    end = lead.near[-_NEARBY:].rstrip()
    return bool(_introduces_an_example(end) or _find_reservation(_split_at_sentences(end)[-1]))


def _is_a_mention(after: str) -> bool:
    """The sentence goes on to its end, so it is about the block and leads to no other."""
    line = after.partition("\n")[0]
    return bool(_find_end_of_sentence(line)) and any(map(str.isalpha, line))


def _is_in_a_span(lead: Lead, after: str) -> bool:
    """A backtick that its paragraph does not close is only a sign."""
    runs = re.findall("`+", after.partition("\n\n")[0]) if lead.span else []
    return runs.count("`" * lead.span) % 2 == 1


def _is_in_a_broken_value(before: str, after: str) -> bool:
    """Whether its line opens a string value before it and ends one after it. Unescaped quotes may stand between."""
    return bool(_find_start_of_a_value(before.rpartition("\n")[2]) and _find_end_of_a_value(after.partition("\n")[0]))


def _is_in_a_nested_fence(before: str, after: str) -> bool:
    """A bare fence inside another seems to close it. The one after the block then seems to open code of no language."""
    next_fence = _find_fence(after)
    return bool(next_fence and not next_fence[1].strip() and _find_fence(before))


def _is_in_quotes(before: str, after: str | None) -> bool:
    """Whether a quotation opens before, and closes after. With None, it need not close."""
    before = _find_code.sub("", before)
    for find in _FIND_PAIRS:
        depth = 0
        for mark in find(before):
            depth = depth + 1 if mark["opener"] else max(0, depth - 1)
        if not depth:
            continue
        if after is None:
            return True
        marks = [bool(mark["opener"]) for mark in find(after)]
        if marks.count(False) > marks.count(True):
            return True
    for find in _FIND_STRAIGHT_MARKS:
        is_open = False
        for mark in find(before):
            if mark.lastgroup:
                is_open = not is_open and mark.lastgroup == "opener"
        if is_open and (after is None or sum(bool(mark.lastgroup) for mark in find(after)) % 2):
            return True
    return False
