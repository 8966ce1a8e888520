"""Make docs/page.png from real requests to the demo. Run it as `python -m scripts.page_picture`."""

from pathlib import Path

from openai import OpenAI

from tests.support.browser import new_tab
from tests.support.process import serving

PICTURE = Path(__file__).resolve().parent.parent / "docs/page.png"
GO = [{"role": "user", "content": "Go."}]


def ask_the_demo(base_url: str) -> None:
    with OpenAI(base_url=base_url, api_key="demo") as client:
        list(client.responses.create(model="python-literals", input="Go.", stream=True))
        for model in ("index-missing", "cut-call"):
            with client.chat.completions.stream(model=model, messages=GO) as stream:
                message = stream.get_final_completion().choices[0].message
            results = [{"role": "tool", "tool_call_id": each.id, "content": "ok"} for each in message.tool_calls]
            list(client.chat.completions.create(model=model, messages=[*GO, message, *results], stream=True))


def main() -> None:
    with serving("--demo", "--capture", "captures") as served, new_tab() as tab:
        ask_the_demo(served.base_url)
        tab.open(served.base_url.removesuffix("v1"), width=1080)
        PICTURE.write_bytes(tab.picture())
    print(f"Wrote {PICTURE}.")


if __name__ == "__main__":
    main()
