"""Stream one request many times with the OpenAI SDK, and print the CPU seconds for each, then the last reply's text.

Usage: sdk_program.py BASE_URL PROFILE|alone COUNT < request.json
"""

import json
import sys
import time
from typing import Any

from openai import OpenAI


def _client(base_url: str, profile: str) -> OpenAI:
    if profile == "alone":
        return OpenAI(base_url=base_url, api_key="made-up")
    import toolstitch

    return OpenAI(base_url=base_url, api_key="made-up", http_client=toolstitch.http_client(profile=profile))


def _ask(client: OpenAI, request: dict[str, Any]) -> str:
    chunks = client.chat.completions.create(**request)
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def main(base_url: str, profile: str, count: int) -> None:
    client, request = _client(base_url, profile), json.load(sys.stdin)
    # The first half warms up.
    for _ in range(count):
        _ask(client, request)
    started = time.process_time()
    texts = [_ask(client, request) for _ in range(count)]
    print((time.process_time() - started) / count, texts[-1], end="")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
