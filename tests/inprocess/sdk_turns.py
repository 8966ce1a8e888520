"""Run a saved turn through the in-process clients under real SDKs. `from_wheel.py` starts this in each environment."""

import asyncio
import json
import sys
from importlib.metadata import version

import toolstitch

URL, DEAD_URL, INSTALLED_AT, *CHECKS = sys.argv[1:]
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOL = {"type": "function", "function": {"name": "weather", "description": "", "parameters": SCHEMA, "strict": True}}
MESSAGES = [{"role": "user", "content": "Go."}]
EXPECTED = [{"city": "Paris"}, {"city": "Tokyo"}]


def raises(error, work):
    try:
        work()
    except error:
        return
    sys.exit(f"FAILED: no {error.__name__}")


def check_errors(sdk, make, ask):
    """Each SDK must know the errors as its own, and keep its long default time-out."""
    assert make(URL).timeout == sdk.DEFAULT_TIMEOUT
    raises(sdk.APIConnectionError, lambda: ask(make(DEAD_URL), "m"))
    raises(sdk.APITimeoutError, lambda: ask(make(URL, timeout=0.3), "silent"))
    raises(sdk.AuthenticationError, lambda: ask(make(URL), "forbidden"))


def with_openai():
    import openai

    def make(url, **options):
        return openai.OpenAI(base_url=url, api_key="k", max_retries=0, http_client=toolstitch.http_client(), **options)

    def calls(completion):
        return [json.loads(each.function.arguments) for each in completion.choices[0].message.tool_calls]

    async def in_a_loop():
        client = openai.AsyncOpenAI(base_url=URL, api_key="k", http_client=toolstitch.async_http_client())
        async with client, client.chat.completions.stream(**ask) as stream:
            return [calls(await stream.get_final_completion()), calls(await client.chat.completions.create(**ask))]

    ask = {"model": "m", "messages": MESSAGES, "tools": [TOOL]}
    with make(URL) as client, client.chat.completions.stream(**ask) as stream:
        got = [calls(stream.get_final_completion()), calls(client.chat.completions.create(**ask))]
    check_errors(openai, make, lambda client, model: client.chat.completions.create(**{**ask, "model": model}))
    return got + asyncio.run(in_a_loop())


def with_anthropic():
    import anthropic

    def make(url, **options):
        options |= {"api_key": "k", "max_retries": 0, "http_client": toolstitch.http_client()}
        return anthropic.Anthropic(base_url=url.removesuffix("/v1"), **options)

    def calls(message):
        return [block.input for block in message.content]

    async def in_a_loop():
        http_client = toolstitch.async_http_client()
        client = anthropic.AsyncAnthropic(base_url=URL.removesuffix("/v1"), api_key="k", http_client=http_client)
        async with client, client.messages.stream(**ask) as stream:
            return [calls(await stream.get_final_message()), calls(await client.messages.create(**ask))]

    ask = {"model": "m", "max_tokens": 99, "messages": MESSAGES, "tools": [{"name": "weather", "input_schema": SCHEMA}]}
    with make(URL) as client, client.messages.stream(**ask) as stream:
        got = [calls(stream.get_final_message()), calls(client.messages.create(**ask))]
    check_errors(anthropic, make, lambda client, model: client.messages.create(**{**ask, "model": model}))
    return got + asyncio.run(in_a_loop())


def with_langchain_openai():
    from langchain_openai import ChatOpenAI

    clients = {"http_client": toolstitch.http_client(), "http_async_client": toolstitch.async_http_client()}
    model = ChatOpenAI(model="m", base_url=URL, api_key="k", **clients).bind_tools([TOOL])

    async def streamed():
        return [chunk async for chunk in model.astream("Go.")]

    streams = [list(model.stream("Go.")), asyncio.run(streamed())]
    messages = [sum(chunks[1:], chunks[0]) for chunks in streams]
    messages += [model.invoke("Go."), asyncio.run(model.ainvoke("Go."))]
    return [[call["args"] for call in message.tool_calls] for message in messages]


assert toolstitch.__file__.startswith(INSTALLED_AT), toolstitch.__file__
for name in CHECKS:
    turns = {"openai": with_openai, "anthropic": with_anthropic, "langchain-openai": with_langchain_openai}[name]()
    assert turns == [EXPECTED] * 4, turns
    print(f"{name} {version(name)}: sync and async, streamed and not")
