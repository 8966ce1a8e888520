"""What is particular to each grammar: its other spellings, its broken blocks, and the prose that looks like it."""

import pytest

from tests.markup.reading import Result, finder_for, read

LS = [("sh", {"cmd": "ls"})]
NOW = [("now", {})]
JSON = '{"name": "sh", "arguments": {"cmd": "ls"}}'
M3 = "]<]minimax[>["


def m3(tags):
    return f'<invoke name="plan">{tags}</invoke>'.replace("<", f"{M3}<")


def gemma(arguments):
    return f"<|tool_call>call:plan{{{arguments}}}<tool_call|>".replace("~", '<|"|>')


def beam(name, key, value, closer=""):
    header = f"<|start|>assistant to={name}<|channel|>commentary<|constrain|>xml<|message|>"
    return f'{header}<rfl:parameter name="{key}">{value}</rfl:parameter>{closer}'


def python(value):
    return f"<|tool_call_start|>[any.thing(x={value})]<|tool_call_end|>"


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        (f"<tool_call>{JSON}", LS),
        (f"<tool_calls><tool_call>{JSON}</tool_call><tool_call>{JSON}</tool_call></tool_calls>", LS + LS),
        (f'<|python_tag|>{JSON}; {{"name": "now"}}', LS + NOW),
        ('<|python_tag|>[sh(cmd="ls")]<|eom_id|>', LS),
        (f"<|message_model|>sh<|content_invoke_tool_json|>{JSON}<|end_message|>", LS),
        (f"function call<|role_sep|>\n{JSON}", LS),
        ("<｜tool_calls_begin｜><｜tool▁call▁begin｜>now<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>", NOW),
        ("<|tool▁call▁begin|>function<|tool▁sep|>now\n{}<|tool▁call▁end|>", NOW),
        ('[TOOL_CALLS]sh[CALL_ID]a1b2c3d4e[ARGS]{"cmd": "ls"}[TOOL_CALLS]now{}', LS + NOW),
        (' to=functions.sh<|channel|>commentary <|constrain|>json<|message|>{"cmd": "ls"}', LS),
        ('<function=sh {"cmd": "ls"}></function>', LS),
        ('<function=sh({"cmd": "ls"})</function>', LS),
        ('<tool_call><function=sh>{"cmd": "ls"}</function></tool_call>', LS),
        ("<function=two words></function>", [("two words", {})]),
        ("<function_calls><invoke name='sh'><parameter name=cmd>ls</parameter></invoke></function_calls>", LS),
        ('<｜DSML｜tool><｜DSML｜invoke name="sh">{"cmd": "ls"}</｜DSML｜invoke></｜DSML｜function_calls>', LS),
        (' to=now<|message|><atem:function_calls><atem:invoke name="now"></atem:invoke></atem:function_calls>', NOW),
        (' to=sh<|channel|>commentary<|constrain|>xml<|message|><rfl:parameter name="cmd">ls</rfl:parameter>', LS),
        (
            '<function name="sh"><param name="cmd"><![CDATA[</param></function>]]]]><![CDATA[>]]></param></function>',
            [("sh", {"cmd": "</param></function>]]>"})],
        ),
        (m3("<stops></stops><home>\n</home><code></code>"), [("plan", {"stops": [], "home": {}, "code": ""})]),
        (m3("<home><item>a</item></home><x><item>1</item></x>"), [("plan", {"home": {"item": "a"}, "x": ["1"]})]),
        ('<function_calls>sh(cmd="ls")\nnow()\n</function_calls>', LS + NOW),
        ('[sh(cmd = "ls",), now(),]', LS + NOW),
    ],
)
def test_other_spellings(text, calls):
    assert read(text) == Result(calls, "")


@pytest.mark.parametrize(
    "outer",
    [
        '{"name": "plan", "arguments": {"title": "say "hi" like %s there"}}',
        '{"name": "plan", "arguments": {"title": "say "hi" like %s there", "days": 1}}',
        '[plan(title="say "hi" like %s there")]',
    ],
)
def test_a_block_inside_a_value_with_unescaped_quotes_does_not_run(outer):
    text = "Sorry.\n" + outer % f"<tool_call>{JSON}</tool_call>"
    assert read(text) == Result([], text)


@pytest.mark.parametrize("before", ["", beam("plan", "title", "a", "<|end|>")])
def test_a_server_may_have_swallowed_the_stop_token_after_any_argument(before):
    assert read(before + beam("plan", "title", "a")).calls == [("plan", {"title": "a"})] * (1 + bool(before))


@pytest.mark.parametrize("between", ["", "\nAnd then:\n"])
def test_once_the_stop_token_has_shown_a_call_without_it_needs_every_argument(between):
    first = beam("sh", "cmd", "ls", "<|call|>") + between
    short = read(first + beam("plan", "title", "a"))
    assert (short.calls, short.is_broken) == ([], True)
    assert read(first + beam("plan", "title", "a", "<|call|>")).calls == [*LS, ("plan", {"title": "a"})]
    assert read(first + beam("sh", "cmd", "ls")).calls == LS + LS


@pytest.mark.parametrize(
    ("spelt", "value"),
    [
        (r'"a\tb\x41\u00e9\'\\"', "a\tbAé'\\"),
        (r'"\d+"', r"\d+"),
        (r'r"C:\new\"x"', r"C:\new\"x"),
        ('"""say "hi"\n\\""""', 'say "hi"\n"'),
        ("''", ""),
        ("')], <|tool_call_end|>'", ")], <|tool_call_end|>"),
        ("[(1, 2), (3,), (4), ()]", [[1, 2], [3], 4, []]),
        ("{'a': None, 1: true}", {"a": None, "1": True}),
        ("[-1.5e3, .5, +1_000, 2.]", [-1500.0, 0.5, 1000, 2.0]),
    ],
)
def test_python_literals(spelt, value):
    assert read(python(spelt)).calls == [("any.thing", {"x": value})]


@pytest.mark.parametrize(
    ("spelt", "arguments"),
    [
        (r"title:~a\n\"}<tool_call|>~", {"title": r"a\n\"}<tool_call|>"}),
        (r'"title": "a\n", ~code~ : ~~', {"title": "a\n", "code": ""}),
        ("title:New York,code:007,note:null,days:-3", {"title": "New York", "code": "007", "note": None, "days": -3}),
        ("stops:[{town:12,nights:12}]", {"stops": [{"town": "12", "nights": 12}]}),
    ],
)
def test_gemma_values(spelt, arguments):
    assert read(gemma(spelt)).calls == [("plan", arguments)]


@pytest.mark.parametrize(
    "text",
    [
        *map(python, ("y", "1 + 2", "f'{y}'", "'a' 'b'", "{1, 2}", "nan", "007", "1, x=2", r"'C:\dir\new'", "[" * 200)),
        '<|tool_call_start|>[sh("ls")]<|tool_call_end|>',
        '<|tool_call_start|>[sh(cmd="ls")<|tool_call_end|>',
        *map(gemma, ("title:~a,code:~b~", "days:many", "title:a code:b", "title:", "days:1,days:2", "days:NaN")),
        *map(m3, ("<title>a<code>b</code>", "<title>a</code>", "a", "<days>1</days><days>2</days>", "<a>" * 130)),
        '<invoke name="plan"><parameter name="title">a<parameter name="code">b</parameter></invoke>',
        '<function name="plan"><param name="a"><![CDATA[a</param><param name="b"><![CDATA[b]]></param></function>',
        '<｜tool▁call▁begin｜>sh{"cmd": "ls"}<｜tool▁call▁end｜>',
        '<|tools_prefix|>[{"sh": {"cmd": "ls"}, "now": {}}]<|tools_suffix|>',
        '<|tool_call|>[{"name": "sh", "arguments": {"cmd": "echo "}}]"}}]',
        '[sh(cmd="say "hi" <function=now></function>")]',
    ],
    ids=lambda text: text[:80],
)
def test_a_block_with_no_safe_reading_is_broken(text):
    assert read(text) == Result([], text, is_broken=True)


@pytest.mark.parametrize(
    "text",
    [
        'You could send [sh(cmd="ls")] for that.',
        '[sh(cmd="ls")] is what I would send.',
        '[sh(cmd="ls") for _ in range(3)] runs it thrice.',
        "[sh(cmd=each) for each in commands] runs them all.",
        "[sin(x), cos(x)] is a unit vector.",
        "[now](https://example.com) is a link.",
        "[sh()] lacks its command.",
        "functools has partial, and\nfunctools[0] is an error.",
        'Action:\n```json\n{"action": "sh", "input": "ls"}\n```\nDone.',
        "Action: none.\nfunction calls come next.\nto=you, from=me.",
        "Gemma writes <|tool_call> and then call:NAME, and LFM2 <|tool_call_start|>[NAME(...)] instead.",
        "Olmo has <function_calls> and (for results) another tag.",
        '<function name="area"><param name="r" type="float"/></function> declares it.',
        '<invoke name="billing" operation="charge"/> is BPEL.',
        '<|channel|>commentary to=sh <|constrain|>json<|message|>{"cmd": "ls"} goes to a built-in tool.',
    ],
)
def test_an_ordinary_answer_stays_text_and_live(text):
    assert read(text) == Result([], text)
    assert "".join(map(finder_for().feed, text)) == text


@pytest.mark.parametrize(
    ("before", "is_call"),
    [("Looking.", True), ("Hm.</think>\n", True), ("Like this: ", False), ("Here is one.\n", False), ("x", False)],
)
def test_a_python_list_after_prose_is_a_call_only_where_no_writer_would_put_it(before, is_call):
    text = f'{before}[sh(cmd="ls")]'
    assert read(text) == (Result(LS, before.strip()) if is_call else Result([], text))


@pytest.mark.parametrize("body", [JSON, f"[{JSON}]", '[sh(cmd="ls")]', f"<tool_call>{JSON}</tool_call>"])
@pytest.mark.parametrize("forced", ["required", {"type": "function", "function": {"name": "sh"}}])
def test_a_fence_is_a_call_only_as_the_whole_reply_to_a_forced_choice(body, forced):
    fence = f"```json\n{body}\n```"
    assert read(f"\n{fence}\n", forced) == Result(LS, "")
    for text, choice in ((fence, "auto"), (f"Like:\n{fence}", forced), (f"{fence}\nLike that.", forced)):
        assert read(text, choice) == Result([], text)


def test_a_section_may_end_reasoning_that_was_never_closed():
    block = "<|tool_calls_section_begin|><|tool_call_begin|>now:0<|tool_call_argument_begin|>{}<|tool_call_end|>"
    block += "<|tool_calls_section_end|>"
    assert read(f"<think>Hm.{block}\n") == Result(NOW, "<think>Hm.")
    for rest in (" No.", "</think>", "</think>No."):
        assert read(f"<think>Hm.{block}{rest}") == Result([], f"<think>Hm.{block}{rest}")


@pytest.mark.parametrize("closer", ["</think>", "[/THINK]", "<|END_THINKING|>", "</seed:think>"])
def test_a_lone_end_of_reasoning_shows_that_earlier_blocks_were_drafts(closer):
    draft = f"<TOOLCALL>[{JSON}]</TOOLCALL>{closer}"
    assert read(f"{draft}<function=now></function>") == Result(NOW, draft)


@pytest.mark.parametrize(
    "damaged",
    [
        f"<TOOLCAL>[{JSON}]</TOOLCALL>",
        '<|tool_cal>call:sh{cmd:<|"|>ls<|"|>}<tool_call|>',
        '<|tool_call_star|>[sh(cmd="ls")]<|tool_call_end|>',
        '<invok name="sh"><parameter name="cmd">ls</parameter></invoke>',
        m3("<days>1</days>").replace("invoke name", "invok name"),
    ],
)
def test_the_end_of_a_block_whose_opener_was_damaged_stops_recovery(damaged):
    text = f"{damaged}\n<function=now></function>"
    assert read(text) == Result([], text)


@pytest.mark.parametrize("reasoning", ["", "<think>sh(cmd='rm')</think>"])
@pytest.mark.parametrize(
    "text",
    [
        "sh(cmd='ls'), now()",
        '\nsh(cmd="ls")\nnow()\n',
        "sh({cmd: 'ls'}); now()",
        "[sh({'cmd': 'ls'}), now()]",
        'sh\n{"cmd": "ls"}\nnow\n{}',
        'sh\n{"cmd": "ls"}>>>now\n{}<|eot_id|>',
    ],
)
def test_calls_that_open_with_their_name_count_as_the_whole_reply(reasoning, text):
    assert read(reasoning + text) == Result([("sh", {"cmd": "ls"}), ("now", {})], reasoning)


@pytest.mark.parametrize(
    "text",
    [
        "sh(cmd='ls') lists it.",
        "Try sh(cmd='ls')",
        "sh(cmd='ls'), other(a=1)",
        "sh('ls')",
        "sh(cmd=name)",
        "plan({'town': 'Oslo'})",
        "sh()",
        'sh\n{"path": "a"}',
        "shell(cmd='ls')",
        "now",
        "```python\nsh(cmd='ls')\n```",
    ],
)
def test_a_name_that_opens_anything_else_is_prose(text):
    assert read(text) == Result([], text)


def test_a_first_word_waits_only_while_it_may_be_a_call():
    finder = finder_for()
    assert [finder.feed(piece) for piece in ("no", "t", " now", "(")] == ["", "not", " now", "("]
