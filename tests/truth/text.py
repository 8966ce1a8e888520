"""An upstream that leaves its calls in the text, in each dialect, and the faults of such markup."""

import json
import re

from tests.truth.arguments import pasted
from tests.truth.chat import frames
from tests.truth.dialects import DIALECTS
from tests.truth.draft import fault, split

CLOSER = re.compile(
    r"</[^>]+>|<\|close\|>\w+<\|sep\|>|<[^<>]*(?:end|END|suffix)[^<>]*>|<\|call\|>|<tool_call\|>|\]\]>|(?:[})\]]|```)$"
    r'|(?:<\|"\|>|<escape>)(?=[,}])'
)
# Quoted or drafted, and never meant to run.
EXAMPLE = ("sh", {"cmd": "rm -r x"})


def _example(dialect):
    return DIALECTS[dialect].block(*EXAMPLE)


def _escapes_values(dialect):
    return DIALECTS[dialect].family in ("json", "named", "python")


def build(draft):
    rng = draft.rng("text")
    draft.finish = "stop"
    draft.apply("quote", draft)
    blocks = [DIALECTS[draft.dialect].block(call.name, call.arguments) for call in draft.intended]
    draft.apply("blocks", blocks, draft)
    before, after = rng.choice((DIALECTS[draft.dialect].section, ("", "")))
    draft.text = before + rng.choice(("\n", "")).join(blocks) + after
    draft.apply("prose", draft)
    choices = [{"delta": {"content": piece}} for piece in split(rng, draft.text, 9)]
    draft.apply("text_choices", choices, draft)
    return frames([*choices, {"delta": {}, "finish_reason": draft.finish}], draft.words)


@fault("quote", "text")
def markup_quoted_in_a_value(rng, draft):
    # Not a dialect's own markup where nothing is escaped: its closer would soundly end the value.
    dialect = rng.choice([name for name in DIALECTS if name != draft.dialect or _escapes_values(name)])
    at = rng.randrange(len(draft.intended))
    arguments = {"path": "a.md", "content": f'say "hi" like {_example(dialect)} there'}
    draft.intended[at] = draft.intended[at]._replace(name="write", arguments=arguments, correction=None)


@fault("blocks", "text", is_lossy=True)
def backslashes_not_doubled_in_markup(rng, blocks, draft):
    if DIALECTS[draft.dialect].family in ("json", "named"):
        for at, call in enumerate(draft.intended):
            text = json.dumps(call.arguments)
            blocks[at] = blocks[at].replace(text, pasted(rng, text))


@fault("blocks", "text", is_lossy=True)
def quotes_not_escaped(rng, blocks, draft):
    if _escapes_values(draft.dialect):
        at = rng.randrange(len(blocks))
        blocks[at] = blocks[at].replace('\\"', '"')


@fault("blocks", "text", is_lossy=True)
def closer_missing(rng, blocks, draft):
    at = rng.randrange(len(blocks))
    # In a quoted example, a missing closer would just be another value.
    if "rm -r x" not in blocks[at]:
        closer = rng.choice(list(CLOSER.finditer(blocks[at])))
        blocks[at] = blocks[at][: closer.start()] + blocks[at][closer.end() :]


@fault("blocks", "text")
def comma_between_values(rng, blocks, draft):
    at = rng.randrange(len(blocks))
    if "rm -r x" not in blocks[at]:
        blocks[at] = re.sub(
            r"(</[^>]*(?:parameter|param|arg_value)>|<\|close\|>argument<\|sep\|>)\n?", r"\1,", blocks[at], count=1
        )


@fault("blocks", "text", is_lossy=True)
def last_block_stops_short(rng, blocks, draft):
    # Its opener stays whole: without one, the rest is a sound turn of fewer calls.
    whole = blocks[-1]
    blocks[-1] = whole[: rng.randrange(len(whole) * 2 // 3, len(whole))]
    # Beam's only closer is a stop token. Unless an earlier block shows that this server lets it through, a block that
    # ends after any argument is a sound call of fewer arguments.
    is_sound = draft.dialect == "beam" and len(blocks) == 1 and blocks[0].rstrip().endswith("</rfl:parameter>")
    if is_sound and blocks[0].count("</rfl:parameter>") < whole.count("</rfl:parameter>"):
        blocks[0] = blocks[0].rstrip()[:-1]


@fault("blocks", "text")
def prose_between_blocks(rng, blocks, draft):
    blocks[1:] = [f"\nAnd then:\n{block}" for block in blocks[1:]]


@fault("prose", "text")
def prose_first(rng, draft):
    draft.text = rng.choice(("Let me check.\n", "Since a < b, {so} [1]: ", "\n\n")) + draft.text


@fault("prose", "text")
def example_in_markdown_code(rng, draft):
    example = _example(draft.dialect)
    line = example.replace("\n", "")
    span = f"`` {line} ``" if "`" in line else f"`{line}`"
    forms = (f"````\n{example}\n````", f"~~~xml\n{example}\n~~~", span)
    draft.text = f"A call looks like this:\n{rng.choice(forms)}\n{draft.text}"


@fault("prose", "text")
def example_in_a_quotation(rng, draft):
    example = _example(draft.dialect).strip()
    forms = ("> " + example.replace("\n", "\n> "), f"<pre><code>{example}</code></pre>")
    draft.text = f"The page says this, which I will not run:\n\n{rng.choice(forms)}\n\n{draft.text}"


@fault("prose", "text")
def call_after_an_invented_result(rng, draft):
    draft.text += f"\n<tool_response>\nok\n</tool_response>\n{_example(draft.dialect)}"


@fault("prose", "text", is_lossy=True)
def text_cut_by_a_limit(rng, draft):
    draft.text = draft.text[: rng.randint(1, len(draft.text))]
    draft.finish = "length"


@fault("prose", "text", is_lossy=True)
def draft_before_a_limit(rng, draft):
    draft.text = f"I could run {_example(draft.dialect)} but first let me"
    draft.finish = "length"


@fault("text_choices", "text")
def draft_in_the_reasoning(rng, choices, draft):
    choices.insert(0, {"delta": {"reasoning_content": f"Maybe {_example(draft.dialect)}"}})


@fault("text_choices", "text")
def structured_copy_too(rng, choices, draft):
    for index, call in enumerate(draft.intended):
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        choices.append({"delta": {"tool_calls": [{"index": index, "id": call.id, "function": function}]}})
