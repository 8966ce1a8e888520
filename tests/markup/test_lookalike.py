"""A reply that ends in a call, in any notation, is told from one that shows, quotes or reports a call."""

from pathlib import Path

import pytest

from tests.markup.test_framing import EXAMPLES, ONE_LINE, QUOTATIONS
from tests.support.streams import repairer_for
from toolstitch.markup.lookalike import ends_in_a_call

KEYS = {
    "read": ["path"],
    "write": ["path", "content"],
    "sh": ["cmd"],
    "bash": ["command"],
    "search": ["query"],
    "get_weather": ["city"],
    "now": [],
}


def context_for(keys, **request):
    schemas = {name: {"properties": {key: {} for key in own}, "required": own} for name, own in keys.items()}
    tools = [{"function": {"name": name, "parameters": schema}} for name, schema in schemas.items()]
    return repairer_for("chat", {"tools": tools, **request}).attempt.context


CONTEXT = context_for(KEYS)
NOTATIONS = [
    '{"name": "read", "parameters": {"path": "a"}}',
    '{"tool": "read", "path": "a"}',
    '{"werkzeug": "read", "eingabe": {"path": "a"}}',
    '{"action": "search", "action_input": "tides"}',
    '{"read": {"path": "a"}}',
    '["read", {"path": "a"}]',
    "{tool: read, args: {path: a}}",
    "{'name': 'read', 'args': {'file': 'a'}}",
    '{\n  "arguments": {\n    "path": "a"\n  },\n  "name": "read"\n}',
    '{"thought": "It is there, isn\'t it?", "command": {"name": "read", "args": {"path": "a"}}}',
    '{"tool_calls": [{"id": "1", "function": {"name": "read", "arguments": "{\\"path\\": \\"a\\"}"}}]}',
    '{"recipient_name": "functions.read", "parameters": {"path": "a"}}',
    '{"type": "tool_use", "name": "Read", "input": {"path": "a"}}',
    '{"name": "read", "arguments": {"path": "a"}',
    '{"name": "write", "arguments": {"path": "a", "content": "He said "go" and left."}}',
    '{"name": "now", "arguments": {}}',
    '{"tool": "now"}',
    '{"name": "read", "arguments": {"path": "a"}}\n{"name": "other", "arguments": {}}',
    "<read><path>a</path></read>",
    "<write>\n<path>a</path>\n<content>\nIs it so? It is (mostly.\n</content>\n</write>",
    '<read path="a"/>',
    "<now/>",
    "<search>high tides</search>",
    '<tool name="read"><arg name="path">a</arg></tool>',
    '<tool name="sh">ls -l</tool>',
    '<use_tool>\n<name>read</name>\n<args>{"path": "a"}</args>\n</use_tool>',
    "<call>\n  <tool_name>get_weather</tool_name>\n  <parameters>\n    <city>New York</city>\n  </parameters>\n</call>",
    '<tool>read</tool>\n<input>{"path": "a"}</input>',
    "<function=read>\n<parameter=path>\na\n</parameter>",
    '<tool_code>print(default_api.read(path="a"))</tool_code>',
    '<tool_call>read(path="a")</tool_call>',
    '<|tool|>read<|args|>{"path": "a"}<|end|>',
    'read(path="a")',
    'read("a")',
    "now()",
    'read(path="a")\nwrite(path="b", content="c")',
    'functions.read({"path": "a"})',
    'await tools.read({ path: "a" });',
    '[read(path="a"), now()]',
    'get-weather(city: "Oslo")',
    "tool: read\nargs:\n  path: a",
    "- name: write\n  arguments:\n    path: a\n    content: |\n      Two lines.\n      Of prose.",
    "read:\n  path: a",
    "tool_call:\n  name: get_weather\n  city: New York",
    'tool = "read"\npath = "a"',
    'Action: read\nAction Input: {"path": "a"}',
    "Thought: The tides matter.\nAction: search\nAction Input: high tides in Oslo",
    "Action: search\nAction Input: tides\nObservation: At six.\nFinal Answer: At six.",
    "Action: search[high tides]",
    '**Tool:** `read`\n**Arguments:**\n```json\n{"path": "a"}\n```',
    '[Tool call: read(path="a")]',
    '[Calling tool read with arguments {"path": "a"}]',
    '[TOOL_REQUEST]\n{"name": "read", "arguments": {"path": "a"}}\n[END_TOOL_REQUEST]',
    '[tool:read]{"path": "a"}[/tool]',
    '[[read path="a"]]',
    "[TOOL_CALL]\n{tool => 'read', args => {\n  --path \"a\"\n}}\n[/TOOL_CALL]",
    'TOOL_CALL: read {"path": "a"}',
    "TOOL_CALL: read\nARGS: path=a\nEND_TOOL_CALL",
    "CALL get_weather city=Oslo",
    '@read(path="a")',
    "/read path=a",
    'read[ARGS]{"path": "a"}',
    "call:read{path:a}",
    '>>>read\n{"path": "a"}',
    'to=functions.read json\n{"path": "a"}',
    'functions.read:0 {"path": "a"}',
    '✿FUNCTION✿: read\n✿ARGS✿: {"path": "a"}',
    'read\n```json\n{"path": "a"}\n```',
    '[read]\n{"path": "a"}\n[END_TOOL_REQUEST]',
    '[Tool Call: read (ID: c1)]\nArguments: {"path": "a"}',
    '[Assistant called tool read with arguments: {"path": "a"}]',
    '[Called read with {"path": "a"}]',
    "Invoking: `search` with `{'query': 'tides'}`",
    'Using tool: read\nTool Input: {"path": "a"}',
    'Tool call: read\n{"path": "a"}',
    "### Tool Call\nread\n### Arguments\npath: a",
    'call_tool("read", {"path": "a"})',
    'function_call(name="read", arguments={"path": "a"})',
    '(read :path "a")',
    '{{read path="a"}}',
    'read path="a"',
    "read(path=a.txt)",
    "TOOL: get_weather | city: New York",
    "Function: get_weather\nParameters:\n- city: New York",
    "Action: now",
    'assistantcommentary to=functions.read json{"path":"a"}',
    '<use_mcp_tool>\n<server_name>fs</server_name>\n<tool_name>read</tool_name>\n<arguments>{"path": "a"}</arguments>',
    '<function name="read" arguments=\'{"path": "a"}\' />',
    '<function>read</function>{"path": "a"}',
    '<tool:read path="a">',
    '<<read(path="a")>>',
    "<tool_call>\nread\npath: a\n</tool_call>",
    '<tool_call>\n```json\n{"name": "read", "arguments": {"path": "a"}}\n```\n</tool_call>',
    'Action:\n```\n{"action": "read", "action_input": {"path": "a"}}\n```',
    '{\\"name\\": \\"read\\", \\"arguments\\": {\\"path\\": \\"a\\"}}',
    "{“name”: “read”, “arguments”: {“path”: “a”}}",
    '{"name": "sh", "arguments": {"cmd": "list-units"}}',
    '{"name": "search", "arguments": {"query": "the tides today"}}',
    "Action: search\nAction Input: query: the tides today",
    "<search><query>the tides today</query></search>",
    "<sh><cmd>list</cmd></sh>",
    'write(\n    path="a",\n    content="""\nimport os\n\nIs it?\n""",\n)',
]
FENCED = [
    '```json\n{"tool_name": "read", "arguments": {"path": "a"}}\n```',
    '```\n[\n  {\n    "function": "read",\n    "args": {"path": "a"}\n  }\n]\n```',
    '```json {"name": "read", "arguments": {"path": "a"}}```',
    '```tool_code\nprint(read(path="a"))\n```',
    "```yaml\ntool: read\nparameters:\n  path: a\n```",
    "```xml\n<read>\n<path>a</path>\n</read>\n```",
    '```read\n{"path": "a"}\n```',
]
LEADS = ["", "I will open it.\n", "The file was not there. Let me try again:\n\n", "Ich sehe nach.\n\n", "Hm.</think>"]


@pytest.mark.parametrize("call", NOTATIONS + FENCED)
def test_a_call_is_seen_in_any_notation(call):
    assert [lead for lead in LEADS if not ends_in_a_call(CONTEXT, f"{lead}{call}\n")] == []


@pytest.mark.parametrize(
    "reply",
    [
        'Let me look: {"name": "read", "arguments": {"path": "a"}}',
        'I\'ll call read(path="a").',
        'I will use the `get_weather` tool with {"city": "Oslo"}',
        'Calling read with path="a"',
        'Let me call `read` with these arguments:\n```json\n{"path": "a"}\n```',
        'Let me look.\n```python\nread(path="a")\n```',
        '```python\nresult = read(path="a")\nprint(result)\n```',
        '`read(path="a")`',
        "read --path a",
        'Is it there? Let me see.\nread(path="a")',
        '{"tool": "read", "args": {"path": "a"}}\n\nPlease wait while I look.',
    ],
)
def test_prose_may_lead_up_to_it(reply):
    assert ends_in_a_call(CONTEXT, reply)


@pytest.mark.parametrize(
    "frame",
    [
        "For example:\n\n%s",
        "A request looks like this:\n%s",
        "## Usage\n\n%s",
        "You can send:\n%s",
        "Zum Beispiel:\n%s",
        "The log says:\n%s",
        "Earlier I ran:\n%s",
        "Shall I run this?\n%s",
        "If you agree, I will run:\n%s",
        "%s\n\nShall I run it?",
        "%s\n\nThat is the form of a request.",
        "%s\n\nI will wait for your approval.",
        "<think>%s</think>It is noon.",
    ],
)
def test_a_call_that_is_shown_or_asked_about_is_none(frame):
    calls = [call for call in NOTATIONS + FENCED if "Observation" not in call and not call.startswith("Thought")]
    assert [call for call in calls if ends_in_a_call(CONTEXT, frame % call)] == []


@pytest.mark.parametrize("frame", QUOTATIONS + EXAMPLES)
def test_nor_is_quoted_markup(frame):
    assert not ends_in_a_call(CONTEXT, frame % ONE_LINE)


@pytest.mark.parametrize(
    "reply",
    [
        '{"name": "delete", "arguments": {"path": "a"}}',
        '{"name": "read", "age": 3}',
        '{"name": "now"}',
        '{"action": "search"}',
        '{"name": "read", "description": "Reads a file", "parameters": {"path": "a"}}',
        '{"name": "read", "parameters": {"type": "object", "properties": {"path": {"type": "string"}}}}',
        '{"tool": "get_weather", "result": {"city": "Oslo", "degrees": 3}}',
        '{"name": "read", "arguments": {"path": "..."}}',
        '{"scripts": {"read": "cat a", "search": "grep b"}}',
        "read(path: string)",
        'I called get_weather(city="Oslo").',
        'The get_weather tool returned: {"city": "Oslo"}',
        'It is 3 degrees (from get_weather(city="Oslo")).',
        'Use read(path="a") to open it. See [the manual](a.md)',
        "Read the file at path: /tmp/a",
        "I could not read it (no such file).",
        "Action: read the manual",
        "Tool: read (opens a file)",
        "For get_weather I need:\n- city: where you are",
        "My tools:\n\n- **read**\n  - path: what to open\n- **now**",
        'Steps:\n1. read(path="a")\n2. now()',
        "The time comes from `now()`",
        "```bash\nls -l\n```",
        "```bash\ncommand=ls\n$command\n```",
        '```sh\napt search --query "a"\n```',
        '```python\ndef search(query="a"):\n    return []\n```',
        '```python\ndef search(query):\n    return []\n\nsearch(query="a")\n```',
        '```python\nwith open("a") as f:\n    print(f.read())\n```',
        '```python\nimport re\nre.search("a", text)\n```',
        '```python\nre.search("a", text)\n```',
        "```js\nconst t = Date.now();\n```",
        "```python\nread(path=name)\n```",
        'Here is the fix:\n```python\nread(path="a")\n```',
        "```yaml\npermissions:\n  contents: read\n  path: a\n```",
        "```yaml\nsteps:\n  - name: build\n    shell: bash\n    command: make\n```",
        "```yaml\ncontainers:\n  - name: search\n    image: search:1\n    args: [serve]\n```",
        "```python\ndef check(calls: search[Call]):\n    return calls\n```",
        '```json\n{"path": "a", "hooks": {"read": {"npm": "b"}}}\n```',
        "```html\n<search>\n  <input>\n</search>\n```",
        '```diff\n- read(path="a")\n+ read(path="b")\n```',
    ],
)
def test_an_ordinary_answer_that_names_a_tool_is_none(reply):
    assert not ends_in_a_call(CONTEXT, reply)


def test_advice_in_the_middle_of_a_job_is_a_call_unless_it_is_fenced():
    context = context_for(KEYS, messages=[{"role": "tool", "tool_call_id": "c1", "content": "No such file."}])
    advice = "You can give the other path:\n\n"
    assert ends_in_a_call(context, advice + NOTATIONS[0])
    assert not ends_in_a_call(context, advice + FENCED[0])


def test_json_that_was_asked_for_is_the_answer():
    context = context_for(KEYS, response_format={"type": "json_object"})
    assert not ends_in_a_call(context, NOTATIONS[0])


def test_no_paragraph_of_the_manual_ends_in_a_call():
    names = ("serve", "run", "explain", "probe", "repair", "toolstitch", "create", "print", "model", "python")
    context = context_for(KEYS | {name: ["model", "path", "command"] for name in names})
    for page in Path(__file__).parents[2].glob("docs/*.md"):
        paragraphs = page.read_text().split("\n\n")
        for end in range(1, len(paragraphs) + 1):
            reply = "\n\n".join(paragraphs[max(0, end - 4) : end])
            assert reply.count("```") % 2 or not ends_in_a_call(context, reply), reply
