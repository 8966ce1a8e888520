"""The `openai` package, with its own stream accumulators."""

from typing import Any

from openai import OpenAI

from matrix.clients.by_hand import chat_loop, responses_loop
from matrix.clients.harness import CHAT_TOOLS, RESPONSES_TOOLS, Job, run_jobs


def converse(job: Job) -> str:
    client = OpenAI(base_url=job.base_url, api_key=job.key)

    def final_message(messages: list[Any]) -> Any:
        with client.chat.completions.stream(model=job.model, messages=messages, tools=CHAT_TOOLS) as stream:
            for event in stream:
                job.see(event.type == "tool_calls.function.arguments.delta" and event.arguments_delta)
            return stream.get_final_completion().choices[0].message

    def final_response(**request: Any) -> Any:
        job.sent.extend(request)
        with client.responses.stream(model=job.model, tools=RESPONSES_TOOLS, **request) as stream:
            for event in stream:
                job.see(event.type == "response.function_call_arguments.delta" and event.delta)
            return stream.get_final_response()

    with client:
        return chat_loop(job, final_message) if job.api == "chat" else responses_loop(job, final_response)


run_jobs(converse)
