"""LiteLLM's SDK, with its own stream accumulators."""

from typing import Any

import litellm

from matrix.clients.by_hand import chat_loop, responses_loop
from matrix.clients.harness import CHAT_TOOLS, RESPONSES_TOOLS, Job, run_jobs


def register(job: Job) -> None:
    # LiteLLM fakes the Responses stream of a model that it does not know.
    facts = {"litellm_provider": "openai", "mode": "chat", "supports_native_streaming": True}
    litellm.register_model({f"openai/{job.model}": facts})


def converse(job: Job) -> str:
    settings = {"model": f"openai/{job.model}", "api_base": job.base_url, "api_key": job.key, "stream": True}

    def final_message(messages: list[Any]) -> Any:
        chunks = list(litellm.completion(messages=messages, tools=CHAT_TOOLS, **settings))
        for choice in (choice for chunk in chunks for choice in chunk.choices):
            job.see(any(call.function.arguments for call in choice.delta.tool_calls or ()))
        return litellm.stream_chunk_builder(chunks).choices[0].message

    def final_response(**request: Any) -> Any:
        for event in litellm.responses(tools=RESPONSES_TOOLS, **request, **settings):
            job.see(event.type == "response.function_call_arguments.delta" and event.delta)
        return event.response

    return chat_loop(job, final_message) if job.api == "chat" else responses_loop(job, final_response)


litellm.telemetry = False
run_jobs(converse, register)
