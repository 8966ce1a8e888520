"""What real SDKs keep of a retry. The ordinary test run leaves this out, since it needs the matrix's clients."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from matrix.install import NODE, NODE_MODULES, TOOLS
from tests.codex.agent import ROOT, Codex
from tests.support.scripts import PATIENT
from tests.support.streams import DONE, ROLE, call, chunk

HERE = Path(__file__).parent
COUNTS = {"toolstitch_retries": 1, "toolstitch_extra_input_tokens": 130, "toolstitch_extra_output_tokens": 5}


def model_that_needs_telling(exchange):
    """Its first call is cut, its second is whole, and after the result it is done."""
    if "/chat/" not in exchange.path:
        exchange.reply({"detail": "Not Found"}, 404)
        return
    last = exchange.json["messages"][-1]
    name = exchange.json["tools"][0]["function"]["name"]
    if last["role"] != "tool":
        said, finish, used = call('{"cmd":"ec', name, index=0, id="c1"), "tool_calls", (100, 5)
    elif last["tool_call_id"] == "c1":
        said, finish, used = call('{"cmd":"echo"}', name, index=0, id="c2"), "tool_calls", (130, 7)
    else:
        said, finish, used = chunk({"content": "Done."}), "stop", (200, 2)
    usage = {"prompt_tokens": used[0], "completion_tokens": used[1], "total_tokens": sum(used)}
    exchange.stream(ROLE + said + chunk(finish=finish, usage=usage) + DONE)


@pytest.fixture
def address(upstream, start_proxy):
    upstream.script = model_that_needs_telling
    return start_proxy(timeouts=PATIENT).address


def kept_by(program, script, address, home):
    environment = {"HOME": str(home), "LITELLM_LOCAL_MODEL_COST_MAP": "True", "DO_NOT_TRACK": "1"}
    command = [program, shutil.copy(HERE / script, home), address]
    run = subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True, timeout=500)
    assert run.returncode == 0, run.stderr
    printed = json.loads(run.stdout.splitlines()[-1])
    # LangChain warns of all that it cannot add, and so also of the nulls that OpenAI's SDK puts in any details.
    warnings = [each for each in printed["warnings"] if "NoneType" not in each]
    assert [each for each in warnings if "usage" in each.lower() or "toolstitch" in each] == []
    return printed["kept"]


def assert_each_has(kept, expected):
    assert {name: {key: got.get(key) for key in expected[name]} for name, got in kept.items()} == expected


@pytest.mark.timeout(600)
def test_python_sdks_keep_the_counts_or_pass_them_by(address, tmp_path):
    kept = kept_by(TOOLS / "python/bin/python", "with_python.py", address, tmp_path)
    with_counts = (
        *("openai: chat", "openai: chat, usage apart", "openai: responses", "langchain: invoke"),
        *("anthropic: stream", "anthropic: beta stream", "anthropic: whole", "litellm: openai"),
    )
    # These keep only the fields that they know.
    one_turn = {"input_tokens": 100, "output_tokens": 7}
    in_litellm = {"prompt_tokens": 100, "completion_tokens": 7}
    expected = {
        **dict.fromkeys(with_counts, COUNTS),
        "openai: header": {"x-toolstitch-retries": "1"},
        "langchain: two added": {key: 2 * count for key, count in COUNTS.items()},
        **{key: {**COUNTS, "input_tokens": 300} for key in ("pydantic_ai: chat", "pydantic_ai: responses")},
        **dict.fromkeys(("langchain: chat stream", "langchain: responses stream"), one_turn),
        **{key: {"input_tokens": 300} for key in ("agents: chat", "agents: responses")},
        **dict.fromkeys(("litellm: openai stream", "litellm: anthropic", "litellm: anthropic stream"), in_litellm),
    }
    assert_each_has(kept, expected)


@pytest.mark.timeout(600)
def test_node_sdks_keep_the_counts_or_pass_them_by(address, tmp_path):
    (tmp_path / "node_modules").symlink_to(NODE_MODULES)
    kept = kept_by(NODE, "with_node.mjs", address, tmp_path)
    with_counts = ("openai: chat", "openai: responses", "anthropic: stream")
    expected = dict.fromkeys((*with_counts, "ai: compatible", "ai: responses", "ai: anthropic"), COUNTS)
    assert_each_has(kept, {**expected, "ai: chat": {"prompt_tokens": 100, "completion_tokens": 7}})


def test_codex_finishes_its_job_after_a_usage_with_the_counts(address, upstream):
    # Codex wants its home outside the system's temporary folder.
    with tempfile.TemporaryDirectory(dir=ROOT / ".tools") as folder:
        assert Codex(Path(folder), f"{address}/v1", upstream.url.removesuffix("/v1")).run("Go.") == "Done."
    asked = [json.loads(body).get("messages") for body in upstream.bodies]
    assert [messages[-1].get("tool_call_id") for messages in asked if messages] == [None, "c1", "c2"]
