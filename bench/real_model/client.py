"""Ask for one turn as a streaming client does, and note what arrived."""

from dataclasses import dataclass, field

import openai

from bench.real_model.task import Call

MAX_TOKENS = 128


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    error: str | None = None


def connect(origin: str) -> openai.OpenAI:
    # A repeat by the SDK would count as a generation of the route's.
    http = openai.DefaultHttpxClient(trust_env=False, headers={"Connection": "close"})
    return openai.OpenAI(base_url=f"{origin}/v1", api_key="none", max_retries=0, http_client=http)


def ask(client: openai.OpenAI, request: dict) -> Reply:
    reply = Reply()
    calls: dict[int, Call] = {}
    try:
        stream = client.chat.completions.create(
            model="model", temperature=0, max_tokens=MAX_TOKENS, stream=True, **request
        )
        for choice in (choice for chunk in stream for choice in chunk.choices):
            reply.text += choice.delta.content or ""
            for part in choice.delta.tool_calls or []:
                call = calls.setdefault(part.index, Call())
                call.name += part.function.name or ""
                call.arguments += part.function.arguments or ""
    except openai.APIError as error:
        reply.error = str(error)
    reply.calls = list(calls.values())
    return reply
