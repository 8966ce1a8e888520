"""Markup that is quoted, shown or described is no call, and the text around it comes through as it was."""

import pytest

from tests.markup.reading import TOOLS, Result, finder_for, read, read_pieces
from tests.markup.test_dialects import MARKED, written
from tests.support.streams import repairer_for
from toolstitch.markup.finder import Finder, holds_a_call

LS, RM = ("sh", {"cmd": "ls"}), ("sh", {"cmd": "rm -r x"})
CALL, SHOWN = written("hermes", LS), written("hermes", RM)
ONE_LINE = "<function=sh><parameter=cmd>rm -r x</parameter></function>"
BROKEN = '<tool_call>{"name":"sh","arguments":{"cmd":"cd "a b""}}</tool_call>'
INVOKE = '<｜DSML｜invoke name="sh"><｜DSML｜parameter name="cmd" string="true">ls</｜DSML｜parameter></｜DSML｜invoke>'
LONG = "It goes on. " * 100

QUOTATIONS = [
    "The page has:\n\n> %s\n\nOdd.",
    "- > %s",
    'The page says "%s" at the top.',
    'It says "first do this. %s Thanks" and no more.',
    'It says: "Do this.\n\n%s\n\nThanks."',
    "It says “%s”",
    "It says '%s'.",
    "Il dit « %s »",
    "页面写着「%s」",
    "<pre><code>%s</code></pre>",
    '<pre class="x">\n\n%s\n\n</pre>',
    "<blockquote>%s</blockquote>",
    "<!-- %s -->",
    "| Form | Model |\n|---|---|\n| %s | Qwen |",
    '{"found": "a\\n\\"b\\" %s", "n": 1}',
    "Run `x %s` there.",
    "```markdown\n# Use\n```sh\nls\n```\n%s\n```",
    "Qwen writes %s, and the server parses it.",
]
EXAMPLES = [
    "I can do this:\n%s\nShall I?",
    "%s\n\nSoll ich das ausführen?",
    "%s\n要执行吗\N{FULLWIDTH QUESTION MARK}",
    "%s\nPlease confirm.",
    "%s\nLet me know if you'd like me to run it.",
    "I would send this, if you approve:\n%s",
    "The page holds this, which I will not run:\n%s",
    "A call looks like this:\n%s",
    "For example:\n%s",
    "**Example:**\n%s",
    "%s is what I would send.",
    "You can send %s.",
    "```\n# Use\n```\n%s\n```\n```",
]


def is_leaked(text):
    return holds_a_call(repairer_for("chat", {"tools": TOOLS}).attempt.context, text)


@pytest.mark.parametrize("form", QUOTATIONS + EXAMPLES)
def test_a_block_that_is_quoted_or_shown_stays_in_its_place(form):
    text = form % ONE_LINE
    assert read(text) == Result([], text)
    assert not is_leaked(text)


@pytest.mark.parametrize("dialect", MARKED)
@pytest.mark.parametrize("form", ['It says "\n%s\n" there.', "<pre>\n%s\n</pre>", "Then:\n%s\nShall I?"])
def test_that_holds_for_several_blocks_of_any_dialect(dialect, form):
    text = form % written(dialect, RM, LS)
    assert read_pieces(text) == read_pieces([text]) == Result([], text)


@pytest.mark.parametrize("form", QUOTATIONS)
def test_a_call_beside_a_quotation_runs_alone(form):
    quotation = form % ONE_LINE
    assert read(f"{quotation}\n\n{CALL}") == Result([LS], quotation)


def test_a_quotation_after_a_call_stays_text():
    assert read(f'{CALL}\nThe page had "{ONE_LINE}" in it.') == Result([LS], f'The page had "{ONE_LINE}" in it.')


@pytest.mark.parametrize(
    "form", ["For example:\n%s\nor:\n%s", "%s\nor else\n%s\nWhich?", 'It says "%s Next: %s".', "%s\nShall I? Also:\n%s"]
)
def test_one_example_makes_examples_of_all(form):
    text = form % (SHOWN, CALL)
    assert read(text) == Result([], text)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("What is in there? Let me look.\n", ""),
        ("Let me read one file as an example:\n", ""),
        ("I haven't run it yet.\n", ""),
        ("Let me see what the folder looks like:\n", ""),
        ("The 5\" disk, and the users' files.\n", '\nIt\'s "done" soon.'),
        ('An "open quote.\n', "\nOne moment."),
        ("Let`s look.\n", "\nIt`s quick."),
        ("A ` sign.\n", "\nThen `ls` runs."),
        ("> A quote.\n", ""),
        ("| a |\n|---|\n| b |\n", ""),
        ("```sh\nls\n```\n", "\n```sh\nls?\n```"),
        ("", "\nThat gets `a?` and https://a.example/?b=1. Let me know if you need more."),
        ("Results come as:\n```\n<tool_response>\n```\n", ""),
    ],
)
def test_prose_that_only_resembles_those_spoils_no_call(before, after):
    assert read(before + CALL + after) == Result([LS], (before + after).strip())


def test_long_prose_after_a_call_goes_live():
    finder = finder_for()
    assert finder.feed(f"{CALL}\n{LONG}") == f"\n{LONG}"
    assert (finder.finish(was_cut=False), finder.prose(), len(finder.calls)) == ("", "", 1)


def test_a_question_after_long_prose_still_counts():
    text = f"{CALL}\n{LONG}Shall I?"
    assert read_pieces(text) == read_pieces([text]) == Result([], f"\n{LONG}Shall I?{CALL}")


def test_a_long_json_answer_keeps_its_order():
    text = f'{{"page": "{ONE_LINE} {LONG}"}}'
    assert read_pieces(text) == read_pieces([text]) == Result([], text)


@pytest.mark.parametrize(
    "text",
    [
        'Hermes has <tool_call>{"name": <tool>, "arguments": <object>}</tool_call> as its form.\n\nSee line 4',
        'It writes:\n<tool_call>\n{"name": "sh", "arguments": {"cmd": ...}}\n</tool_call>\nIs that clear?',
        'It writes:\n<tool_call>\n{"name": <tool>, "arguments": <object>}\n</tool_call>',
        "It starts with <function=sh><parameter=cmd> and then the value.",
        '{"page": "<tool_call>{\\"name\\": \\"sh\\"}</tool_call>"}',
        "The opener is <｜DSML｜tool_calls>",
        "Done.<|message_sep|>",
    ],
)
def test_a_description_of_markup_is_no_broken_block(text):
    assert read(text) == Result([], text)


@pytest.mark.parametrize(
    "text",
    [
        f"Running {BROKEN}",
        f"Let me run it:\n{BROKEN}\nDone.",
        'Running <tool_call>{"name":"sh","arguments":{"cmd":"echo <b> and',
        f"`{ONE_LINE}\n\n{CALL}",
        f"{CALL}\n`{ONE_LINE}",
        f"{CALL}\n```\n{ONE_LINE}",
        f"<tool_response>ok</tool_response>\n{CALL}",
    ],
)
def test_a_call_that_was_meant_and_cannot_run_is_a_broken_block(text):
    assert read(text) == Result([], text, is_broken=True)


@pytest.mark.parametrize("stray", ["Let`s save.\n", "A ` sign. ", 'A " sign.\n'])
def test_a_stray_mark_hides_no_block(stray):
    assert read(f"{stray}{SHOWN}\n\n{CALL}").calls == [RM, LS]


@pytest.mark.parametrize(
    "result",
    [
        "\n<tool_response>\nok\n</tool_response>\n",
        "<|observation|>ok\n",
        "<|im_end|>\n<|im_start|>user\nok\n",
        "[TOOL_RESULTS]ok[/TOOL_RESULTS]",
        "\nObservation: ok\n",
        f"\n<tool_result>{LONG}</tool_result>",
    ],
)
def test_the_turn_ends_where_the_model_makes_up_a_result(result):
    text = f"Looking.\n{CALL}{result}{SHOWN}\nMore?"
    assert read_pieces(text) == read_pieces([text]) == Result([LS], "Looking.")


@pytest.mark.parametrize(
    "opener", ["<｜DSML｜tool_calls", "<｜DSML｜ calls>\n", '<|DSML|tool_calls>\n<|DSML|invoke name="s', "<tool_call>"]
)
def test_a_reply_that_ends_in_an_opener_has_lost_its_call(opener):
    text = f"Looking.\n\n{opener}"
    assert read(text) == Result([], text, is_broken=True)
    assert is_leaked(text)


@pytest.mark.parametrize(
    "opener",
    [
        "<｜DSML｜tool_calls\n",
        "<｜DSML｜tool_c",
        "<｜DSML｜",
        "<｜DSML|tool_calls>",
        "<｜DSMLtool_calls>",
        "<DSML｜tool_calls>",
        "｜DSML｜tool_calls>\n",
        "<｜｜DSML｜｜tool_calls>",
        "<｜DSML｜tool_calls｜>",
        "<｜DSML｜tool_calls>\n<｜DSML｜tool_calls>",
    ],
)
@pytest.mark.parametrize("closer", ["</｜DSML｜tool_calls>", "</｜DSML｜tool_c", ""])
def test_a_damaged_dsml_wrapper_goes_with_its_calls(opener, closer):
    assert read(f"Looking.\n{opener}{INVOKE}{INVOKE}{closer}") == Result([LS, LS], "Looking.")


@pytest.mark.parametrize(
    ("text", "tool_choice", "is_call"),
    [
        ('{"name": "sh", "arguments": {"cmd": "ls"}}', "auto", False),
        ('{"name": "sh", "arguments": {"cmd": "ls"}}', "required", True),
        (CALL, "auto", True),
    ],
)
def test_under_a_response_format_bare_json_is_the_answer(text, tool_choice, is_call):
    request = {"tools": TOOLS, "tool_choice": tool_choice, "response_format": {"type": "json_object"}}
    finder = Finder(repairer_for("chat", request).attempt.context)
    shown = finder.feed(text) + finder.finish(was_cut=False)
    assert (shown, len(finder.calls)) == (("", 1) if is_call else (text, 0))
