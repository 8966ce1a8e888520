"""Does a reply end in what looks like a call to an offered tool, in whatever notation?

Nothing is read here, so no dialect is listed: the model is only asked again. Every notation has the tool's name, then
arguments, and no sentence after them. What tells a call from an example is the prose that leads up to it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from toolstitch.markup.framing import Intent, intent_of, is_quoted, said_before_waiting
from toolstitch.model.context import Context
from toolstitch.model.schema_types import SchemaTypes
from toolstitch.model.tools import Tools

# These bound the work on a reply that is full of names and brackets.
_MOST_MENTIONS = 8
_MOST_TOKENS = 1000
_LONGEST_LINE = 2000
_NEARBY = 4000
_MOST_WORDS_BEFORE_ARGUMENTS = 8
_MOST_KEYS_BEFORE_ITS_OWN = 5

_CALL = r"(?:call(?:ing)?|invok(?:e|ing)|invocation|(?:use|using|run|running|execute|executing)[ _-]?(?:tool|function))"
_TOOL = rf"(?:{_CALL}|tool|function|func|fn|action|recipient|command|method)"
_ARGUMENTS = r"(?:arguments?|args?|param(?:eter)?s?|inputs?|kwargs|payload)"
_TYPE = r"(?:str(?:ing)?|int(?:eger)?|number|float|bool(?:ean)?|array|list|object|dict|any|optional|required)\b"


def _pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


# Before a name.
_find_qualifier = re.compile(
    r"(?:^[ \t]*(?:(?:(?:const|let|var) )?\w+ = )?(?:await |print\()*|\b)"
    r"(?P<owner>(?:\w+\.)*|functions:|default_api:)\Z",
    re.MULTILINE,
).search
_is_an_owner_of_tools = _pattern(r"|.*(?:tool|function|api).*").fullmatch
_find_open_tag = re.compile(r"<[^<>]*\Z").search
_find_label = _pattern(
    rf"(?:(?:{_TOOL}s?(?:[ _-]?(?:name|use|used|request|id))?|\bname|\bto)[^\w\s.,]{{0,4}} ?[:=>(\]][^\w.,]{{0,12}}"
    rf"|(?:\A|[\n\[<(])[^\w\n]*(?:\w+[_-])?{_TOOL}(?: {_TOOL})?[^\w.,]{{1,6}})\Z"
).search
_says_call = _pattern(rf"(?<![a-z]){_CALL}(?![a-z])|(?:tool|function)[ _-]?(?:call|use\b|request)").search
_says_tool = _pattern(_TOOL).search
_find_start_of_notation = re.compile(r"[{<]|\[(?![^\]]*\]\()|\Z").search
_find_fences = re.compile(r"(?:`{3,}|~{3,})([\w+-]*)").finditer
# Its end cannot be told from that of a fence inside it.
_find_markdown = re.compile(r"```(?:markdown|md)\b").search
_is_list_item = re.compile(r"\s*(?:[-*+•]|\d+[.)]) |\s*(?:#+ |\*\*)").match
_is_quote_or_table = re.compile(r"\s*(?:[-*+] )?(?:>(?!>>)|\|)").match
_is_notation = re.compile(
    rf"""\s*(?:\Z|[{{}}\[\]<"']|---|(?:- )?[a-z_][\w.-]*(?::| = ["'\d])|\W*(?i:(?:\w+ )?{_TOOL}s?)\W*\Z)|\s\s"""
).match
_is_of_a_program = re.compile(
    r"\s*(?:(?:def|class|fn|func|import|from|if|elif|for|while|with|return|async|assert|raise) |self\.|this\.)"
).match
_is_one_word = re.compile(r"\W*[a-z_]+[ (]?").fullmatch
_is_comment = re.compile(r"\s*(?:#|//)").match

# After a name.
_match_end_of_name = re.compile(r"""(?::\d+)?(\\?["'`])?""").match
_match_rest_of_a_word = re.compile(r"[.-]?\w").match
_find_sign = re.compile(r"""[:=({\[<>"\]]|--\w|\A\W*\Z""").search
_find_start_of_arguments = re.compile(r"""[\w-]*(?:=|:(?= ?\w))|[:({\[<>"'\0\n]|--\w|\Z""").search
_find_token = re.compile(
    r'''(?P<string>""".*?(?:"""|\Z)|(?<!\\)"(?:[^"\\]++|\\.)*+"?|(?<![\w\\])'(?:[^'\\\n]++|\\.)*+')'''
    r"|<(?P<tag>[^\s<>=]{1,80})[^<>\n]{0,400}>|(?P<opener>[(\[{])|(?P<closer>[)\]}])|\n",
    re.DOTALL,
).search
_find_closing_tags = re.compile(r"</([^\s<>=]{1,80})>").finditer
_match_labelled_line = _pattern(r"[\W\d]*([a-z_][\w.-]*(?: \w+)?)[^\w\s]{0,3} ?[:=]").match
_is_a_label = _pattern(rf"(?:\w+[ _])?(?:{_TOOL}|{_ARGUMENTS}|name|id)").fullmatch
_MASK = "\0"
_without_notation = re.compile(
    r"(?:#|//) .*|```\w*|\band\b"
    r"|(?<![\w.-])(?:(?:--|:)[\w-]++[ =]?[^\s\0]*|[\w.-]++[*\\\"]* ?[:=][^\0,;|]*|[\w.]++\0|[A-Z_]{3,}\b)"
).sub
_find_words = re.compile(r"[^\W\d_]+").findall
_has_words = re.compile(r"[^\W\d_]").search
_is_filler = _pattern(rf"{_ARGUMENTS}|json|code|with|the|tool|function").fullmatch
_ends_a_sentence = re.compile(r"(?:[^\W\d][.!。]|[?\N{FULLWIDTH QUESTION MARK}])[*_\s]*\Z").search
_is_applied_to_literals = re.compile(r"""\(\s*(?:[\w-]+\s*[=:]\s*)?(?:["'\[{]|-?\d)|\s*\{\s*["']""").match
_match_arguments = _pattern(rf"\W*+(?:name\W*+)?{_ARGUMENTS}\b[^\w\s]{{0,3}} ?[:=>]").match
_is_applied_to_nothing = re.compile(r"\(\s*\)|\s*\{\s*\}|\s*/>|>\s*</").match

# Anywhere in the notation.
_find_arguments = _pattern(rf"""(?<![a-z]){_ARGUMENTS}(?:[^\w\s]{{0,3}} ?[:=>]|\])""").search
_find_bindings = re.compile(
    r"(?<![\w-])(?:(?:--|(?<= ):)(?P<flag>[\w-]++)[ =]|"
    r"""(?P<key>[\w-]++)[\\"'`*]{0,3}(?: type="\w+")?(?: (?!:\w))?(?P<sign>=>?|[:>]|</))"""
    r"(?=[*\s]*(?P<value>.{0,40}))"
).finditer
_is_a_placeholder = re.compile(r"""["']?(?:\.\.\.|…|<[\w -]+>(?:["',)}]|\Z))""").match
_is_a_description = _pattern(rf"""\(?{_TYPE}|\{{\s*"(?:type|description)"|(?:the|an?) \w+ """).match
_is_a_literal = re.compile(r"""\\?["'\[{\d-]|[Tt]rue|[Ff]alse""").match
# They show a tool's definition or its result, unless the tool has such an argument.
_KEYS_OF_NO_CALL = frozenset(("properties", "required", "input_schema", "inputSchema", "result", "output", "returns"))


def ends_in_a_call(context: Context, reply: str) -> bool:
    """Whether the model seems to have meant the end of its reply as a call, and not as an example or a quotation."""
    if context.client.wants_json and not context.client.requires_a_call:
        return False
    names = _names_in(reply, context.facts.tools)
    if not names:
        return False
    text = said_before_waiting(reply)
    if "{“" in text:
        text = text.replace("“", '"').replace("”", '"')
    mentions = _mentions(text, names)
    # The first may be a call whose values name other tools.
    del mentions[_MOST_MENTIONS:-_MOST_MENTIONS]
    for mention in mentions:
        if not (mention.ends_the_reply and mention.has_arguments and mention.is_a_statement):
            continue
        intent = intent_of(mention.lead, is_fenced=mention.fence is not None)
        # In the middle of a job, a model words its own next step as advice. Code for the user would have a fence.
        is_advice = intent is Intent.ADVISES and not (context.client.follows_results and mention.is_bare_json)
        if intent is Intent.SHOWS or is_advice or mention.is_quoted:
            return False
        if intent is Intent.ACTS or not mention.needs_an_intent:
            return True
    return False


def _folded(text: str) -> str:
    """The text in one case and with one separator. Each character keeps its place."""
    return text.replace("İ", "i").lower().replace(".", "_").replace("-", "_")


def _names_in(text: str, tools: Tools) -> list[tuple[str, Tools]]:
    folded = _folded(text)
    groups = (tools, *tools.namespaces.values())
    return [(name, group) for group in groups for name in group.names() if _folded(name) in folded]


def _mentions(text: str, names: list[tuple[str, Tools]]) -> list["_Mention"]:
    """The places where a tool's name has a sign of notation close after it, in order."""
    folded, found = _folded(text), []
    for name, tools in names:
        spelling, at, count = _folded(name), len(text), 0
        while count < _MOST_MENTIONS and (at := folded.rfind(spelling, 0, at)) >= 0:
            end = at + len(name)
            is_a_word = not (text[at - 1 : at].isalnum() or text[at - 1 : at] in ("_", "-"))
            if is_a_word and not _match_rest_of_a_word(text, end) and _find_sign(text[end : end + 80]):
                found.append(_Mention(text, at, name, tools.shape(name)))
                count += 1
    return sorted(found, key=lambda mention: mention.at)


@dataclass
class _Mention:
    """A tool's name in the reply, and what stands around it."""

    text: str
    at: int
    name: str
    shape: SchemaTypes | None

    def __post_init__(self) -> None:
        before = self.text[: self.at]
        qualifier = _find_qualifier(before, max(0, self.at - 80))
        self.owner = qualifier["owner"] if qualifier else ""
        before = before[: qualifier.start()] if qualifier else before
        end = _match_end_of_name(self.text, self.at + len(self.name))
        assert end
        self.keys = self.shape.declared_keys if self.shape else set()
        self.has_quotes = bool(end[1]) and before.endswith(end[1])
        self.before = before.removesuffix(end[1] or "")
        self.after = self.text[end.end() if self.has_quotes else self.at + len(self.name) :]
        self.line = self.before[-_LONGEST_LINE:].rpartition("\n")[2]
        label = _find_label(self.before[-80:])
        self.label = label[0] if label else ""
        # The start of the tag that it stands in.
        tag = _find_open_tag(self.line)
        self.tag = tag[0] if tag else ""

    @cached_property
    def fence(self) -> re.Match[str] | None:
        """The opener of the fence that it stands in."""
        fences = list(_find_fences(self.before))
        return fences[-1] if len(fences) % 2 else None

    @cached_property
    def start(self) -> int:
        """Where the notation begins."""
        notation = _find_start_of_notation(self.line)
        assert notation
        start = len(self.before) - len(self.line) + notation.start()
        start = self.fence.start() if self.fence else min(start, len(self.before) - len(self.label.lstrip()))
        lines = self.before[:start].split("\n")
        if _has_words(lines[-1]) and not _is_one_word(lines[-1]):
            return start
        lines.pop()
        while lines and (not _has_words(lines[-1]) or _is_notation(lines[-1])):
            lines.pop()
        return len("\n".join(lines))

    @property
    def lead(self) -> str:
        """The prose before the notation, with any comments at the top of its fence."""
        comments = filter(_is_comment, self.before[self.start :].split("\n")) if self.fence else ()
        return "\n".join((self.before[: self.start], *comments))

    @property
    def is_bare_json(self) -> bool:
        return self.fence is None and self.before[self.start :].lstrip().startswith(("{", "[{"))

    @property
    def is_quoted(self) -> bool:
        if (self.fence and self.fence[1] in ("diff", "log", "console", "html")) or _find_markdown(self.before):
            return True
        before, after = self.before[-_NEARBY:], self.after[:_NEARBY]
        has_words_before = bool(_has_words(self.before, self.fence.end() if self.fence else 0))
        return bool(_is_quote_or_table(self.line)) or (has_words_before and is_quoted(before, after))

    @property
    def is_a_statement(self) -> bool:
        """It is no part of a program, and not the language of a fence."""
        if self.fence is None:
            return not _is_of_a_program(self.line)
        *lines, line = self.before[self.fence.end() :].split("\n")
        if not (lines or line):
            return self.after.lstrip().startswith("{")
        if any(map(_is_of_a_program, (*lines, line))):
            return False
        if not all(_is_notation(each) or _is_comment(each) for each in lines):
            return False
        return bool(self.label or _is_notation(line.strip()) or not _has_words(line))

    @property
    def needs_an_intent(self) -> bool:
        """Whether ordinary answers have this form too, so that the model must say that it acts."""
        words = self._words_before_arguments
        if any(not _is_filler(word) for word in words) and not _says_call(self.label):
            return True
        lead = self.lead
        if not _has_words(lead):
            return False
        if self.fence:
            is_code = self.after.startswith("(") and not (self.label or self.fence[1].startswith("tool"))
            return is_code and not _says_call(lead[-200:])
        if self.line.count("`") % 2:
            return True
        if self.label or self.before[self.start :].lstrip().startswith(("{", "<", "[")):
            return False
        is_in_a_sentence = bool(_has_words(self.line)) and not self.line.rstrip().endswith((":", ".", "!", "。"))
        return is_in_a_sentence or bool(_is_list_item(self.line))

    @property
    def has_arguments(self) -> bool:
        """Whether it is given values, or is plainly called with none."""
        bindings = list(_find_bindings(self.text, max(self.start, self.at - _NEARBY), self.at + _NEARBY))
        members = {binding["key"] for binding in bindings if binding["sign"] != "="}
        if not _KEYS_OF_NO_CALL.isdisjoint(members - self.keys):
            return False
        # A key that is far from the name belongs to something else, as in a configuration file.
        later = [binding for binding in bindings if binding.start() > self.at]
        is_applied = self.after.startswith((":", "(")) and not (self.label or self.tag)
        earlier = bindings[: len(bindings) - len(later)]
        bindings = later[:2] if is_applied else earlier + later[:_MOST_KEYS_BEFORE_ITS_OWN]
        if "description" not in self.keys and self.after.lstrip(",\"' \n").startswith("description"):
            return False
        own = [binding for binding in bindings if (binding["flag"] or binding["key"]) in self.keys]
        if own and self._is_a_stand_in(own[0]):
            return False
        return any(map(self._gives_a_value, own)) or self._is_plainly_called

    def _is_a_stand_in(self, binding: re.Match[str]) -> bool:
        value = binding["value"]
        may_describe = binding["sign"] == ":" and (value.startswith("{") or not _says_tool(self.label))
        return bool(_is_a_placeholder(value) or (may_describe and _is_a_description(value)))

    def _gives_a_value(self, binding: re.Match[str]) -> bool:
        if binding["flag"]:
            # In a fence it is a command for the user's shell.
            return self.fence is None
        if _is_a_literal(binding["value"]) or binding["sign"] in (">", "</") or self.label:
            return True
        if self.after.startswith("("):
            # In code, a bare word is a variable.
            return self.fence is None
        is_a_heading = not (_has_words(self.line) or self._words_before_arguments)
        return binding["sign"] == "=" or (is_a_heading and (bool(self.fence) or not _is_list_item(self.line)))

    @property
    def _is_plainly_called(self) -> bool:
        """It shows none of the tool's keys: there are none, or they are wrong, or the values go by their order."""
        if not (self.text.startswith(self.name, self.at) and _is_an_owner_of_tools(self.owner)):
            return False
        is_set_apart = bool(self.label) or self.has_quotes or not _has_words(self.line)
        # Any record has a name, so there the arguments must come next.
        labelled = _find_arguments(self.after[:_NEARBY]) if _says_tool(self.label) else _match_arguments(self.after)
        if _says_call(self.label) or (is_set_apart and labelled):
            return not self._words_before_arguments or bool(self.label)
        needs_none = self.shape is None or self.shape.has_required(())
        if needs_none and (_is_applied_to_nothing(self.after) or _says_tool(self.label)):
            return not self._words_before_arguments
        if self.tag == "<" or _says_tool(self.tag) or self.label.lstrip().startswith("<"):
            return self.fence is None and "</" in self.after and bool(self.keys)
        is_bracketed = bool(self.label) and self.after.startswith(("[", "("))
        return is_bracketed or bool(self.keys and _is_applied_to_literals(self.after))

    @cached_property
    def _words_before_arguments(self) -> list[str]:
        return [word for word in _find_words(_lead_in(self.after)) if word not in self.keys]

    @cached_property
    def ends_the_reply(self) -> bool:
        """Whether only notation follows it."""
        if len(self._words_before_arguments) > _MOST_WORDS_BEFORE_ARGUMENTS:
            return False
        # A tag that holds the name is read from its start, so that its content counts as a value.
        lines = _outline(self.text[len(self.before) - len(self.tag) :] if self.tag else self.after)
        first = next(lines)
        arguments = first[len(_lead_in(first)) :]
        if _ends_a_sentence(first) or _has_words(_without_notation("", arguments)):
            return False
        awaits_a_value = False
        for line in lines:
            if not (awaits_a_value or self._is_notation(line)):
                return False
            awaits_a_value = bool(_find_arguments(line)) and line.rstrip("* ").endswith(":")
        return True

    def _is_notation(self, line: str) -> bool:
        """Of a line of the outline."""
        if line.startswith(("  ", "\t")):
            return True
        if labelled := _match_labelled_line(line):
            label = labelled[1]
            return label.lower() in self.keys or bool(_is_a_label(label)) or (label.islower() and " " not in label)
        words = _find_words(_without_notation("", line))
        return not _ends_a_sentence(line) and all(map(_is_filler, words))


def _lead_in(text: str) -> str:
    """What stands between a name and its arguments."""
    start = _find_start_of_arguments(text[:200])
    assert start
    return text[: start.start()]


def _outline(text: str) -> Iterator[str]:
    """The text's lines, with one mark in the place of each string, element and pair of brackets."""
    closers: dict[str, int] | None = None
    line: list[str] = []
    at = depth = 0
    for _ in range(_MOST_TOKENS):
        token = _find_token(text, at)
        if not depth:
            line.append(text[at : token.start() if token else len(text)][:_LONGEST_LINE])
        if token is None:
            break
        at = token.end()
        if token[0] == "\n":
            if not depth:
                yield "".join(line)
                line = []
            continue
        if token["tag"]:
            if closers is None:
                closers = {closer[1]: closer.end() for closer in _find_closing_tags(text)}
            at = max(at, closers.get(token["tag"], 0))
        if not depth:
            line.append(_MASK)
        depth = depth + 1 if token["opener"] else max(0, depth - bool(token["closer"]))
    # A quote or bracket that is never closed may have swallowed prose.
    yield "".join(line) + ("more words." if _ends_a_sentence(text[-20:]) else "")
