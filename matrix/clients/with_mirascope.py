"""Mirascope's tool loop."""

from mirascope import llm

from matrix.clients.harness import MAX_TURNS, PROMPT, Job, run_jobs


def model_name(job: Job) -> str:
    # Providers are global, so each job has a model name of its own.
    return f"openai/{job.model}-{job.key}"


def register(job: Job) -> None:
    llm.register_provider("openai", scope=model_name(job), base_url=job.base_url, api_key=job.key)


def converse(job: Job) -> str:
    model = llm.Model(f"{model_name(job)}:{'completions' if job.api == 'chat' else 'responses'}")
    response = model.stream(PROMPT, tools=[llm.tool(tool) for tool in job.tools])
    for _ in range(MAX_TURNS):
        for chunk in response.chunk_stream():
            job.see(chunk.type == "tool_call_chunk" and chunk.delta)
        if not response.tool_calls:
            return str(response.text())
        response = response.resume(response.execute_tools())
    raise RuntimeError("Too many turns.")


run_jobs(converse, register)
