"""`llm`, with the model declared as its users declare one."""

import json
import threading

import llm

from matrix.clients.harness import MAX_TURNS, PROMPT, Job, run_jobs

_one_file = threading.Lock()


def converse(job: Job) -> str:
    model = {
        "model_id": "stitched",
        "model_name": job.model,
        "api_base": job.base_url,
        "api_key_name": "provider",
        "supports_tools": True,
        "responses": job.api == "responses",
    }
    with _one_file:
        (llm.user_dir() / "extra-openai-models.yaml").write_text(json.dumps([model]))
        conversation = llm.get_model("stitched").conversation()
    text = ""
    for event in conversation.chain(PROMPT, tools=job.tools, key=job.key, chain_limit=MAX_TURNS).stream_events():
        job.see(event.type == "tool_call_args" and event.chunk)
        text += event.chunk if event.type == "text" else ""
    return text.strip()


run_jobs(converse)
