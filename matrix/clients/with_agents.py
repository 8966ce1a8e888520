"""The OpenAI Agents SDK."""

import asyncio

from agents import Agent, OpenAIChatCompletionsModel, OpenAIResponsesModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from matrix.clients.harness import MAX_TURNS, PROMPT, Job, run_jobs


async def converse(job: Job) -> str:
    model = OpenAIChatCompletionsModel if job.api == "chat" else OpenAIResponsesModel
    async with AsyncOpenAI(base_url=job.base_url, api_key=job.key) as client:
        agent = Agent(name="weather", model=model(job.model, client), tools=[function_tool(tool) for tool in job.tools])
        result = Runner.run_streamed(agent, PROMPT, max_turns=MAX_TURNS)
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.function_call_arguments.delta":
                job.see(event.data.delta)
    return str(result.final_output)


set_tracing_disabled(True)
run_jobs(lambda job: asyncio.run(converse(job)))
