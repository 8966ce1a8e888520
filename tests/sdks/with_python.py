"""Print what each Python SDK keeps of a turn's retries. `retries.py` starts this in the matrix's environment."""

import asyncio
import json
import sys
import warnings

import agents
import anthropic
import litellm
import openai
import pydantic_ai
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

ADDRESS = sys.argv[1]
AT = {"base_url": f"{ADDRESS}/v1", "api_key": "k"}
SCHEMA = {"type": "object", "properties": {"cmd": {"type": "string"}}, "required": ["cmd"]}
SH = {"name": "sh", "description": "", "parameters": {**SCHEMA, "additionalProperties": False}, "strict": True}
GO = [{"role": "user", "content": "Go."}]
CHAT = {"model": "m", "messages": GO, "tools": [{"type": "function", "function": SH}]}
RESPONSES = {"model": "m", "input": "Go.", "tools": [{"type": "function", **SH}]}
MESSAGES = {"model": "m", "max_tokens": 99, "messages": GO, "tools": [{"name": "sh", "input_schema": SCHEMA}]}
WITH_USAGE = {"stream_options": {"include_usage": True}}


def sh(cmd: str) -> str:
    """Run a command."""
    return "ran"


def with_openai():
    with openai.OpenAI(**AT) as client:
        for name, options in (("chat", {}), ("chat, usage apart", WITH_USAGE)):
            with client.chat.completions.stream(**CHAT, **options) as stream:
                yield name, stream.get_final_completion().usage.model_dump()
        with client.responses.stream(**RESPONSES) as stream:
            yield "responses", stream.get_final_response().usage.model_dump()
        yield "header", dict(client.chat.completions.with_raw_response.create(**CHAT).headers)


def with_anthropic():
    with anthropic.Anthropic(base_url=ADDRESS, api_key="k") as client:
        for name, messages in (("stream", client.messages), ("beta stream", client.beta.messages)):
            with messages.stream(**MESSAGES) as stream:
                yield name, stream.get_final_message().usage.output_tokens_details.model_dump()
        yield "whole", client.messages.create(**MESSAGES).usage.model_dump()


def with_langchain():
    model = ChatOpenAI(model="m", stream_usage=True, **AT)
    yield "invoke", model.invoke("Go.", tools=CHAT["tools"]).response_metadata["token_usage"]
    yield "two added", model.generate([[HumanMessage("Go.")]] * 2, tools=CHAT["tools"]).llm_output["token_usage"]
    for name, each in (("chat", model), ("responses", ChatOpenAI(model="m", use_responses_api=True, **AT))):
        first, *others = each.bind_tools(CHAT["tools"]).stream("Go.")
        yield f"{name} stream", sum(others, first).usage_metadata


def with_pydantic_ai():
    async def watch(_, events):
        async for _ in events:
            pass

    async def run(model):
        async with pydantic_ai.Agent(model("m", provider=OpenAIProvider(**AT)), tools=[sh]) as agent:
            usage = (await agent.run("Go.", event_stream_handler=watch)).usage
        return {**usage.details, "input_tokens": usage.input_tokens}

    yield "chat", asyncio.run(run(OpenAIChatModel))
    yield "responses", asyncio.run(run(OpenAIResponsesModel))


def with_agents():
    async def run(model):
        async with openai.AsyncOpenAI(**AT) as client:
            agent = agents.Agent(name="a", model=model("m", client), tools=[agents.function_tool(sh)])
            result = agents.Runner.run_streamed(agent, "Go.")
            async for _ in result.stream_events():
                pass
        return {"input_tokens": result.context_wrapper.usage.input_tokens}

    agents.set_tracing_disabled(True)
    yield "chat", asyncio.run(run(agents.OpenAIChatCompletionsModel))
    yield "responses", asyncio.run(run(agents.OpenAIResponsesModel))


def with_litellm():
    litellm.telemetry = False
    for name, base in (("openai", AT["base_url"]), ("anthropic", ADDRESS)):
        ask = {**CHAT, "model": f"{name}/m", "api_base": base, "api_key": "k"}
        yield name, litellm.completion(**ask).usage.model_dump()
        chunks = list(litellm.completion(**ask, stream=True, **WITH_USAGE))
        yield f"{name} stream", litellm.stream_chunk_builder(chunks).usage.model_dump()


kept = {}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for sdk in (with_openai, with_anthropic, with_langchain, with_pydantic_ai, with_agents, with_litellm):
        kept |= {f"{sdk.__name__.removeprefix('with_')}: {name}": value for name, value in sdk()}
print(json.dumps({"kept": kept, "warnings": [str(each.message) for each in caught]}))
