"""Requests and scripted replies for turns of several attempts."""

from tests.support.streams import call, chat_stream
from tests.support.upstream import eventually

TOOL = {"name": "t", "parameters": {"type": "object", "properties": {"n": {"type": "integer"}}}}
PROMPT = [{"role": "user", "content": "SECRET-PROMPT"}]
CHAT = {"model": "m", "stream": True, "messages": PROMPT, "tools": [{"type": "function", "function": TOOL}]}
RESPONSES = {"model": "m", "stream": True, "input": PROMPT, "tools": [{"type": "function", **TOOL}]}
MESSAGES = {**CHAT, "max_tokens": 99, "tools": [{"name": "t", "input_schema": TOOL["parameters"]}]}


def one_call(arguments):
    return chat_stream(call(arguments, "t", id="c1", index=0))


GOOD = one_call('{"n":1}')
BROKEN = one_call("{n n}")
MISFIT = one_call('{"n":"SECRET-ARGUMENT"}')


def in_turn(*replies):
    """A script that answers with each in turn: a stream, or a script."""
    left = list(replies)

    def script(up):
        reply = left.pop(0)
        return up.stream(reply) if isinstance(reply, bytes) else reply(up)

    return script


def captured(folder):
    """The folder's one capture, once it is whole."""
    (file,) = eventually(lambda: [each for each in folder.glob("capture-*.json") if each.read_text().endswith("\n}\n")])
    return file
