"""A Strands agent."""

from typing import Any

from strands import Agent, tool
from strands.models.openai import OpenAIModel

from matrix.clients.harness import PROMPT, Job, run_jobs


def converse(job: Job) -> str:
    def watch(**event: Any) -> None:
        job.see(event.get("type") == "tool_use_stream" and event["delta"]["toolUse"]["input"])

    model = OpenAIModel(model_id=job.model, client_args={"base_url": job.base_url, "api_key": job.key})
    return str(Agent(model=model, tools=[tool(each) for each in job.tools], callback_handler=watch)(PROMPT)).strip()


run_jobs(converse)
