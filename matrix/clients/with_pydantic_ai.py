"""A pydantic-ai agent."""

import asyncio
from collections.abc import AsyncIterable

from pydantic_ai import Agent, AgentStreamEvent, RunContext, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from matrix.clients.harness import MAX_TURNS, PROMPT, Job, run_jobs


async def converse(job: Job) -> str:
    async def watch(_: RunContext[None], events: AsyncIterable[AgentStreamEvent]) -> None:
        """With a handler, `run` streams. `run_stream` would stop at the text that comes before the calls."""
        async for event in events:
            if event.event_kind == "part_start":
                job.see(getattr(event.part, "args", None))
            elif event.event_kind == "part_delta":
                job.see(getattr(event.delta, "args_delta", None))

    model = OpenAIChatModel if job.api == "chat" else OpenAIResponsesModel
    provider = OpenAIProvider(base_url=job.base_url, api_key=job.key)
    async with Agent(model(job.model, provider=provider), tools=job.tools) as agent:
        result = await agent.run(PROMPT, event_stream_handler=watch, usage_limits=UsageLimits(request_limit=MAX_TURNS))
    return result.output


run_jobs(lambda job: asyncio.run(converse(job)))
