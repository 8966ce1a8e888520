"""A LangChain agent. It runs asynchronously, since only then does it time the gaps in a stream."""

import asyncio

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openai import DefaultAsyncHttpxClient

from matrix.clients.harness import MAX_TURNS, PROMPT, Job, run_jobs


async def converse(job: Job) -> str:
    # Its default HTTP client is shared, and each job has an event loop of its own.
    async with DefaultAsyncHttpxClient() as http:
        model = ChatOpenAI(
            model=job.model,
            base_url=job.base_url,
            api_key=job.key,
            streaming=True,
            use_responses_api=job.api == "responses",
            http_async_client=http,
        )
        agent, limits = create_agent(model, job.tools), {"recursion_limit": 2 * MAX_TURNS}
        async for mode, data in agent.astream({"messages": [PROMPT]}, limits, stream_mode=["messages", "values"]):
            if mode == "values":
                state = data
            else:
                job.see(any(chunk["args"] for chunk in getattr(data[0], "tool_call_chunks", ())))
    return str(state["messages"][-1].text)


run_jobs(lambda job: asyncio.run(converse(job)))
