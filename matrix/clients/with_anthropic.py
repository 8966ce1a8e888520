"""The `anthropic` package, with its own stream accumulator."""

import json
from typing import Any

from anthropic import Anthropic

from matrix.clients.harness import MAX_TURNS, MESSAGES_TOOLS, PROMPT, Job, run_jobs


def converse(job: Job) -> str:
    messages: list[Any] = [{"role": "user", "content": PROMPT}]
    request = {"model": job.model, "max_tokens": 1024, "tools": MESSAGES_TOOLS}
    with Anthropic(base_url=job.base_url.removesuffix("/v1"), api_key=job.key) as client:
        for _ in range(MAX_TURNS):
            with client.messages.stream(messages=messages, **request) as stream:
                for event in stream:
                    job.see(event.type == "input_json" and event.partial_json)
                content = stream.get_final_message().content
            results = [
                {"type": "tool_result", "tool_use_id": use.id, "content": job.execute(use.name, json.dumps(use.input))}
                for use in content
                if use.type == "tool_use"
            ]
            if not results:
                return "".join(block.text for block in content if block.type == "text")
            messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
    raise RuntimeError("Too many turns.")


run_jobs(converse)
