import copy
import subprocess
import sys

import openai
import pytest

import toolstitch
from tests.support.streams import ROLE, call, chat_stream, frame, payloads, read_stream, responses_stream
from toolstitch import ToolstitchError, repair_chunks, repair_sse

BROKEN = chat_stream(call('{"n":"1"}', "t", id="c1"), call('{"n":2}', "t", id="c2"))
CUT = chat_stream(call('{"n":1', "t", index=0, id="c1"))
REQUEST = {"tools": [{"function": {"name": "t", "parameters": {"properties": {"n": {"type": "integer"}}}}}]}


async def slowly(items):
    for item in items:
        yield item


def arguments(stream):
    return [each["function"]["arguments"] for each in stream.message["tool_calls"]]


def test_the_public_names_and_no_web_framework():
    functions = ["async_http_client", "http_client", "repair_chunks", "repair_sse"]
    assert toolstitch.__all__ == ["RepairedStream", "ToolstitchError", *functions]
    frameworks = {"fastapi", "starlette", "uvicorn", "httpx", "aiohttp", "pydantic"}
    code = f"import sys, toolstitch; print({frameworks} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_chunks_are_repaired_and_the_originals_left_alone():
    chunks = payloads(BROKEN)
    before, stream = copy.deepcopy(chunks), repair_chunks(chunks, REQUEST)
    assert stream.message is None
    assert list(stream)[-1]["choices"][0]["finish_reason"] == "tool_calls"
    assert (arguments(stream), chunks) == (['{"n":1}', '{"n":2}'], before)
    assert {repair["rule"] for repair in stream.repairs} == {"index-missing", "value-type"}


def test_the_sdks_own_chunks(upstream):
    upstream.streams(BROKEN)
    with (
        openai.OpenAI(base_url=upstream.url, api_key="k") as client,
        client.chat.completions.create(model="m", messages=[], stream=True) as chunks,
    ):
        stream = repair_chunks(chunks)
        list(stream)
    assert arguments(stream) == ['{"n":"1"}', '{"n":2}']


async def test_async_bytes_and_chunks_of_either_api():
    stream = repair_sse(slowly(BROKEN[at : at + 7] for at in range(0, len(BROKEN), 7)), release="hold")
    assert len(read_stream("chat", b"".join([data async for data in stream])).calls) == 2
    item = {"type": "function_call", "name": "t", "arguments": {"n": 1}}
    stream = repair_chunks(slowly(payloads(responses_stream(output=[item]))))
    assert [event["type"] async for event in stream][-1] == "response.completed"
    assert stream.message["output"][0]["arguments"] == '{"n":1}'


def test_it_is_lazy():
    def source():
        yield ROLE
        pytest.fail("the source was read ahead")

    assert next(iter(repair_sse(source()))) == ROLE


@pytest.mark.parametrize(
    ("stream", "code"),
    [
        (lambda: repair_chunks(payloads(CUT)), "tool_call_truncated"),
        (lambda: repair_sse([CUT]), "tool_call_truncated"),
        (lambda: repair_chunks(payloads(BROKEN)[:-1]), "upstream_truncated"),
        (lambda: repair_sse([frame({"error": {"code": "quota"}})]), "quota"),
        (lambda: repair_sse([]), "upstream_invalid"),
    ],
)
def test_a_failed_turn_raises(stream, code):
    with pytest.raises(ToolstitchError) as caught:
        list(stream())
    assert caught.value.code == code


def test_misuse_is_named():
    with pytest.raises(ValueError, match="release must be"):
        repair_sse([], release="later")
    with pytest.raises(TypeError, match="unknown option"):
        repair_sse([], hold=True)
    with pytest.raises(TypeError, match="takes bytes"):
        list(repair_sse(["data: {}"]))
