"""LlamaIndex's function agent."""

import asyncio

from llama_index.core.agent.workflow import AgentStream, FunctionAgent
from llama_index.llms.openai_like import OpenAILike

from matrix.clients.harness import MAX_TURNS, PROMPT, Job, run_jobs


async def converse(job: Job) -> str:
    model = OpenAILike(
        model=job.model, api_base=job.base_url, api_key=job.key, is_chat_model=True, is_function_calling_model=True
    )
    run = FunctionAgent(llm=model, tools=job.tools).run(PROMPT, max_iterations=MAX_TURNS)
    async for event in run.stream_events():
        if isinstance(event, AgentStream) and event.raw:
            calls = (call for choice in event.raw["choices"] for call in choice["delta"]["tool_calls"] or ())
            job.see(any(call["function"]["arguments"] for call in calls))
    return str(await run)


run_jobs(lambda job: asyncio.run(converse(job)))
