"""What the releases are asked. Only record.py reads this: the tests take each request from the data."""

import json
import re

from tests.released.observe import ORIGIN

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
TOOL = {
    "name": "read",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}, "n": {"type": "integer"}}},
}
USER = {"role": "user", "content": "Go."}
WHOLE, CUT = '{"path":"é"}', '{"path":"a'
EMPTY_LIST = [200, {"object": "list", "data": []}]
SIGNATURE = {"google": {"thought_signature": "U0lH"}}
DETAILS = [{"type": "reasoning.encrypted", "data": "REVUQUlMUw==", "index": 0}]


def sse(events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events)


def chat_reply(*deltas, finish="tool_calls"):
    envelope = {"id": "r1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    choices = [{"delta": delta} for delta in ({"role": "assistant"}, *deltas)]
    choices += [{"delta": {}, "finish_reason": finish}] if finish else []
    stream = sse({**envelope, "choices": [{"index": 0, **choice}]} for choice in choices)
    return stream + ("data: [DONE]\n\n" if finish else "")


def call(arguments, call_id="c1", name="read", **fields):
    function = {"name": name, "arguments": arguments}
    return {"tool_calls": [{"id": call_id, "type": "function", "function": function, **fields}]}


def responses_reply(*arguments, before=()):
    """Its calls share one call id."""
    item = {"type": "function_call", "call_id": "c1", "name": "read"}
    items = [*before, *({**item, "id": f"f{at}", "arguments": each} for at, each in enumerate(arguments))]
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m"}
    first = {"type": "response.created", "response": {**response, "status": "in_progress", "output": []}}
    done = [{"type": "response.output_item.done", "output_index": at, "item": each} for at, each in enumerate(items)]
    last = {"type": "response.completed", "response": {**response, "status": "completed", "output": items}}
    return sse([first, *done, last])


def messages_reply(*blocks, is_cut=False):
    """Each block is its start, and then its deltas."""
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    events = [{"type": "message_start", "message": {**message, "usage": {"input_tokens": 5, "output_tokens": 0}}}]
    for index, (start, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    stop = "tool_use" if blocks[-1][0]["type"] == "tool_use" else "end_turn"
    last = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 2}}
    return sse(events[:-1] if is_cut else [*events, last, {"type": "message_stop"}])


def tool_use(arguments, call_id="c1"):
    start = {"type": "tool_use", "id": call_id, "name": "read", "input": {}}
    return start, {"type": "input_json_delta", "partial_json": arguments}


def in_turn(*replies):
    return {"in_turn": replies}


def request(method, path, reply=EMPTY_LIST, body=None, **headers):
    return {"method": method, "path": path, "body": body, "headers": headers, "reply": reply}


def chat(reply, model="plain", path=CHAT, **fields):
    body = {"model": model, "messages": [USER], "tools": [{"type": "function", "function": TOOL}], **fields}
    return request("POST", path, reply, body)


def responses(reply, model, path=RESPONSES, **fields):
    body = {"model": model, "input": [USER], "tools": [{"type": "function", **TOOL}], **fields}
    return request("POST", path, reply, body)


def messages(reply, model, path=MESSAGES, **fields):
    tool = {"name": TOOL["name"], "input_schema": TOOL["parameters"]}
    return request(
        "POST", path, reply, {"model": model, "max_tokens": 99, "messages": [USER], "tools": [tool], **fields}
    )


def with_headers(each, headers):
    return {**each, "headers": headers}


def result(call_id):
    return {"type": "function_call_output", "call_id": call_id, "output": "done"}


GOOD, BROKEN, TEXT = chat_reply(call(WHOLE)), chat_reply(call(CUT)), chat_reply({"content": "Hi"}, finish="stop")
TWO_ITEMS = responses_reply(WHOLE, '{"path":"b"}')
THOUGHTFUL = chat_reply(
    {"reasoning_content": "Hmm, é."}, {"reasoning_details": DETAILS}, call(WHOLE, extra_content=SIGNATURE)
)
BARE_FRAGMENT = {"tool_calls": [{"index": 0, "function": {"arguments": '"}'}}]}
TOO_LONG = [400, {"error": {"message": "This model's maximum context length is 8 tokens."}}]
MARKUP = '<tool_call>\n{"name": "read", "arguments": {"path": "a"}}\n</tool_call>'
PAST_CALL = {"role": "assistant", **call("{}")}
DOWN, NO_ROUTE = [503, {"error": {"message": "Down."}}], [404, {"detail": "Not Found"}]
GATEWAY_HEADER = "cf-aig-authorization"
LIVE = {"x-toolstitch-release": "live"}
# Messages takes no such id.
ODD_ID = "functions.read:0"
THINKING = {"type": "thinking", "thinking": "", "signature": ""}, {"type": "thinking_delta", "thinking": "Hmm, é."}
SIGNED = messages_reply(
    (*THINKING, {"type": "signature_delta", "signature": "U0lH"}),
    ({"type": "redacted_thinking", "data": "UkVE"},),
    tool_use(WHOLE),
)
USE, BROKEN_USE = messages_reply(tool_use(WHOLE)), messages_reply(tool_use(CUT))
SAID = messages_reply(({"type": "text", "text": ""}, {"type": "text_delta", "text": "Hi"}))
ITEM, BROKEN_ITEM = responses_reply(WHOLE), responses_reply(CUT)
REASONED = responses_reply(
    WHOLE, before=[{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "RU5D"}]
)
COUNTED = GOOD.replace('"tool_calls"}]', '"tool_calls"}], "usage": {"prompt_tokens": 5, "completion_tokens": 2}')

ROUTES = {
    **{f"{m} {path}": request(m, path) for path in ("/healthz", "/readyz") for m in ("GET", "HEAD")},
    "metrics": request("GET", "/metrics"),
    "chat": chat(GOOD),
    "chat-streamed": chat(GOOD, stream=True),
    "chat-by-name": chat(GOOD, path=f"/text{CHAT}"),
    "responses": responses(TWO_ITEMS, "native"),
    "responses-streamed": responses(TWO_ITEMS, "native", stream=True),
    "responses-by-name": responses(TWO_ITEMS, "any", path=f"/native{RESPONSES}"),
    "bridge": responses(GOOD, "bridged"),
    "bridge-streamed": responses(GOOD, "bridged", stream=True),
    "models": request("GET", "/v1/models"),
    "models-by-name": request("GET", "/native/v1/models"),
    "models-all-down": request("GET", "/v1/models", [500, {}]),
    "one-model": request("GET", "/v1/models/native"),
    "embeddings": request("POST", "/v1/embeddings", body={"model": "native", "input": "a"}),
    "files": request("DELETE", "/v1/files/f1?a=b"),
    "cancel": request("POST", "/native/v1/responses/resp_1/cancel"),
    "preflight": request("OPTIONS", CHAT, origin=ORIGIN),
    "allowed-origin": request("GET", "/v1/files", origin=ORIGIN),
    "cut-call": chat(BROKEN),
    "nameless-call": chat(chat_reply(call(WHOLE, name=""))),
    "ambiguous-fragment": chat(chat_reply(call(CUT, index=0), call(CUT, "c2", index=0), BARE_FRAGMENT)),
    "too-many-calls": chat(chat_reply(*(call(f'{{"n":{n}}}', f"c{n}", index=n) for n in range(4)))),
    "cut-body": chat(chat_reply({"content": "Hi"}, finish=None)),
    "not-json": chat("data: {oops}\n\ndata: [DONE]\n\n"),
    "failed-turn": chat(chat_reply(finish="error")),
    "silence": chat(None, "slow"),
    "upstream-refusal": chat([429, {"error": {"message": "Slow down.", "code": "rate_limit_exceeded"}}]),
    "too-long": responses(TOO_LONG, "bridged"),
    "unknown-previous": responses(GOOD, "bridged", previous_response_id="resp_gone"),
    "unknown-item": responses(GOOD, "bridged", input=[{"type": "item_reference", "id": "gone"}]),
    "background": responses(GOOD, "bridged", background=True),
    "no-route": request("GET", "/nowhere"),
    "dot-segment": request("GET", "/v1/%2e%2e/files"),
    "not-an-object": request("POST", CHAT, body=[]),
    "not-labelled": request("POST", CHAT),
    "wrong-key": request("GET", "/v1/models", authorization="Bearer other"),
    "foreign-host": request("GET", "/v1/models", host="other.test"),
    "foreign-origin": request("GET", "/v1/models", origin="http://other.test"),
    "websocket": request("GET", RESPONSES, upgrade="websocket"),
}
CAPTURED = {
    # Its repairs need the tools and the history in the capture.
    "chat-good": chat(chat_reply(call('{"n":"1",}'), call(WHOLE, "c2")), stream=True, messages=[USER, PAST_CALL]),
    "chat-whole": chat(GOOD),
    "chat-text-calls": chat(chat_reply({"content": MARKUP}, finish="stop"), "text", stream=True),
    "chat-failed": chat(BROKEN, stream=True),
    "chat-refused": chat([429, {"error": {"message": "Slow down.", "code": "rate_limit_exceeded"}}], stream=True),
    "responses-good": responses(TWO_ITEMS, "native", stream=True),
    "responses-failed": responses(responses_reply(CUT), "native", stream=True),
    "bridged-good": responses(GOOD, "bridged", stream=True),
    "bridged-failed": responses(BROKEN, "bridged", stream=True),
}
LATER_ROUTES = {
    "messages": messages(USE, "claude"),
    "messages-streamed": messages(USE, "claude", stream=True),
    "messages-by-name": messages(USE, "any", path=f"/claude{MESSAGES}?beta=true"),
    "messages-over-chat": messages(GOOD, "chatty"),
    "messages-over-responses": messages(ITEM, "reasoner", stream=True),
    "messages-finds-chat": messages(in_turn(NO_ROUTE, GOOD), "memory"),
    "messages-cut-call": messages(BROKEN_USE, "claude"),
    "messages-too-long": messages(TOO_LONG, "chatty"),
    "messages-wrong-key": with_headers(messages(USE, "claude"), {"authorization": "Bearer other"}),
    "messages-models": request("GET", "/v1/models", **{"anthropic-version": "2023-06-01"}),
    "chat-over-messages": chat(USE, "claude"),
    "chat-over-responses": chat(ITEM, "reasoner"),
    "responses-over-messages": responses(USE, "claude"),
    "count-tokens": messages([200, {"input_tokens": 7}], "claude", path=f"{MESSAGES}/count_tokens"),
    "count-tokens-estimated": messages(NO_ROUTE, "chatty", path=f"{MESSAGES}/count_tokens"),
    "compact": responses([200, {"object": "response.compaction", "output": []}], "native", path=f"{RESPONSES}/compact"),
    "compact-by-summary": responses(TEXT, "bridged", path=f"{RESPONSES}/compact"),
    "compact-nothing": responses(TEXT, "bridged", path=f"{RESPONSES}/compact", input=[]),
    "saved": chat(in_turn(BROKEN, COUNTED)),
    "saved-after-a-repair": chat(in_turn(chat_reply(call('{"n":"1",}'), call(CUT, "c2")), COUNTED)),
    "saved-after-an-error": chat(in_turn(sse([{"error": {"message": "Down.", "type": "server_error"}}]), COUNTED)),
    "fallback": chat(in_turn(DOWN, USE), "to-claude"),
    "alias": chat(GOOD, "alias"),
    "live": with_headers(chat(BROKEN, stream=True, user="live"), LIVE),
    "unknown-release": with_headers(chat(GOOD), {"x-toolstitch-release": "never"}),
    "dropped-field": messages(GOOD, "chatty", top_k=5),
    "traced": with_headers(chat(GOOD), {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}),
    "second-key": with_headers(chat(GOOD), {"x-api-key": "another-key"}),
}
ODD_TOOL = {"type": "function", "function": {**TOOL, "name": "fs.read"}}
SLOW_CALL = chat_reply(call(CUT, index=0), finish=None)
LATER_CAPTURED = {
    **{name: CAPTURED[name] for name in ("chat-good", "chat-text-calls", "chat-refused", "bridged-failed")},
    "chat-saved": chat(in_turn(BROKEN, chat_reply(call('{"n":[]}')), COUNTED), stream=True),
    "chat-saved-whole": chat(in_turn(chat_reply(call(WHOLE, name="other")), GOOD)),
    "chat-saved-by-words": chat(in_turn(chat_reply(call(WHOLE), call(CUT, "c2")), TEXT), stream=True),
    "chat-token-limit": chat(in_turn(chat_reply(call(CUT), finish="length"), GOOD), stream=True),
    "chat-live": chat(
        {"with_pauses": [SLOW_CALL, chat_reply(BARE_FRAGMENT, call('{"n":"1"}', "c2", index=1))]}, "hasty", stream=True
    ),
    "chat-live-failed": chat({"with_pauses": [SLOW_CALL, chat_reply()]}, "hasty", stream=True),
    "chat-silence": chat(None, "slow", stream=True),
    "chat-renamed": chat(chat_reply(call('{"n":"1"}', name="fs_read")), "alias", tools=[ODD_TOOL], stream=True),
    "chat-fallback": chat(in_turn(DOWN, SIGNED), "to-claude", stream=True),
    "chat-fallback-after-tries": chat(in_turn(BROKEN, BROKEN, BROKEN, GOOD), "to-native", stream=True),
    "responses-saved": responses(in_turn(BROKEN_ITEM, REASONED), "native", stream=True),
    "responses-too-long": responses(TOO_LONG, "bridged", stream=True),
    "responses-summary": responses(
        in_turn(chat_reply(finish="error"), TEXT), "bridged", input=[USER, {"type": "compaction_trigger"}], stream=True
    ),
    "messages-saved": messages(in_turn(BROKEN_USE, SIGNED), "claude", stream=True),
    "messages-whole": messages(messages_reply(tool_use('{"n":"1",}')), "claude"),
    "messages-live-failed": with_headers(messages(BROKEN_USE, "claude", stream=True), LIVE),
    "messages-over-chat": messages(in_turn(BROKEN, THOUGHTFUL), "chatty", stream=True),
}


def fill_store(proxy):
    """Returns the requests that need what was stored."""

    def body_of(each):
        return proxy.ask(**each)["body"]

    # More items than one stored block holds.
    history = [{"role": "user", "content": str(number)} for number in range(34)]
    first = body_of(responses(THOUGHTFUL, "bridged", input=history))
    second = body_of(responses(TEXT, "bridged", previous_response_id=first["id"], input=[result("c1")]))
    references = [{"type": "item_reference", "id": item["id"]} for item in first["output"]]
    unstored = body_of(responses(THOUGHTFUL, "bridged", store=False, include=["reasoning.encrypted_content"]))
    # Only `encrypted_content` is left to carry the reasoning.
    carried = [
        {**item, "summary": [], "content": []} if item["type"] == "reasoning" else item for item in unstored["output"]
    ]
    body_of(chat(THOUGHTFUL, "memory"))
    forgetful = [USER, {"role": "assistant", **call(WHOLE)}, {"role": "tool", "tool_call_id": "c1", "content": "done"}]
    native = body_of(responses(TWO_ITEMS, "native"))
    results = [result(item["call_id"]) for item in native["output"]]
    # The upstream names this response too late, so the client knows it by an id of the proxy's.
    renamed = body_of(responses(responses_reply(WHOLE).replace("resp_1", "", 1).replace("resp_1", "resp_2"), "native"))
    return {
        "get": request("GET", f"{RESPONSES}/{first['id']}"),
        "previous-response": responses(TEXT, "bridged", previous_response_id=first["id"], input=[result("c1")]),
        "chain-of-two": responses(TEXT, "bridged", previous_response_id=second["id"]),
        "item-references": responses(TEXT, "bridged", input=[USER, *references, result("c1")]),
        "encrypted-content": responses(TEXT, "bridged", store=False, input=[USER, *carried, result("c1")]),
        "turn-memory": chat(TEXT, "memory", messages=forgetful),
        "id-map": responses(responses_reply(), "native", previous_response_id=native["id"], input=results),
        "response-id-map": responses(responses_reply(), "native", previous_response_id=renamed["id"]),
        "owner": request("GET", f"{RESPONSES}/{native['id']}"),
        # Last, as the others need what it removes.
        "delete": request("DELETE", f"{RESPONSES}/{second['id']}"),
    }


def fill_later_store(proxy):
    """The same, with the kinds of entry that came with 6caab9d."""

    def body_of(each):
        return proxy.ask(**each)["body"]

    def continued(reply, model, first, **headers):
        """The request that goes on from a response."""
        previous = body_of(with_headers(responses(first, model), headers))["id"]
        return with_headers(responses(reply, model, previous_response_id=previous, input=[result("c1")]), headers)

    def without_reasoning(reply, model, first):
        body_of(chat(first, model))
        results = {"role": "tool", "tool_call_id": "c1", "content": "done"}
        return chat(reply, model, messages=[USER, {"role": "assistant", **call(WHOLE)}, results])

    def repeated(build, model, broken, good):
        body_of(with_headers(build(broken, model, stream=True), LIVE))
        return build(good, model, stream=True)

    def item_in(response_id, reply=ITEM):
        return reply.replace("resp_1", response_id)

    requests, nothing = fill_store(proxy), responses_reply()
    saved = continued(nothing, "native", in_turn(item_in("resp_3", BROKEN_ITEM), item_in("resp_4")))
    # The history has this id already, so the client gets another.
    past = [USER, PAST_CALL, {"role": "tool", "tool_call_id": "c1", "content": "done"}]
    renamed = body_of(chat(GOOD, "ids", messages=past))["choices"][0]["message"]
    done = {"role": "tool", "tool_call_id": renamed["tool_calls"][0]["id"], "content": "done"}
    return requests | {
        "forward": saved,
        "forward-get": request("GET", f"{RESPONSES}/{saved['body']['previous_response_id']}"),
        "forward-to-a-fallback": continued(nothing, "to-native", in_turn(DOWN, item_in("resp_5"))),
        "forward-to-a-held-history": continued(TEXT, "to-claude", in_turn(DOWN, USE)),
        "held-for-a-native-route": continued(nothing, "stateless", item_in("resp_6", REASONED)),
        "behind-a-gateway": continued(TEXT, "bridged", GOOD, **{GATEWAY_HEADER: "gateway-key"}),
        "signed-by-messages": without_reasoning(SAID, "claude", SIGNED),
        "signed-by-responses": without_reasoning(nothing, "reasoner", REASONED),
        "restored-call-id": chat(TEXT, "ids", messages=[USER, renamed, done]),
        "feedback-chat": repeated(chat, "plain", BROKEN, GOOD),
        "feedback-responses": repeated(responses, "native", BROKEN_ITEM, ITEM),
        "feedback-messages": repeated(messages, "claude", BROKEN_USE, USE),
    }


def hand_out_state(proxy):
    """Returns the requests in which a client sends back packed state, or an encoded call id."""

    def by_responses(first, model, reply=TEXT):
        output = proxy.ask(**responses(first, model, store=False))["body"]["output"]
        # Only the packed state is left to carry the reasoning.
        items = [{**item, "summary": [], "content": []} if item["type"] == "reasoning" else item for item in output]
        return responses(reply, model, store=False, input=[USER, *items, result("c1")])

    def sent_back(content, model, reply):
        results = [{"type": "tool_result", "tool_use_id": content[-1]["id"], "content": "done"}]
        history = [USER, {"role": "assistant", "content": content}, {"role": "user", "content": results}]
        return messages(reply, model, messages=history)

    def by_messages(first, model, reply=TEXT):
        content = proxy.ask(**messages(first, model))["body"]["content"]
        return sent_back([{**each, "thinking": ""} if "thinking" in each else each for each in content], model, reply)

    only_extras = chat_reply(call(WHOLE, extra_content=SIGNATURE))
    tagged = chat_reply({"content": "<think>Hmm, é.</think>"}, call(WHOLE))
    summary = proxy.ask(**responses(TEXT, "bridged", path=f"{RESPONSES}/compact"))["body"]["output"]
    proxy.ask(**messages(in_turn(messages_reply(THINKING, is_cut=True), USE), "claude", stream=True))
    (mark,) = re.findall(r"toolstitch\.1\.[\w=-]+", proxy.last_text)
    broken_off = [{"type": "thinking", "thinking": "Hmm, é.", "signature": mark}, tool_use(WHOLE)[0]]
    return {
        "responses-from-chat": by_responses(THOUGHTFUL, "chatty"),
        "responses-from-call-fields": by_responses(only_extras, "chatty"),
        "responses-from-messages": by_responses(SIGNED, "claude", SAID),
        "responses-from-think-tags": by_responses(tagged, "tagged"),
        "summary": responses(TEXT, "bridged", store=False, input=[*summary, USER]),
        "summary-to-a-native-route": responses(responses_reply(), "native", store=False, input=[*summary, USER]),
        "messages-from-chat": by_messages(THOUGHTFUL, "chatty"),
        "messages-from-call-fields": by_messages(only_extras, "chatty"),
        "messages-from-responses": by_messages(REASONED, "reasoner", responses_reply()),
        "messages-from-think-tags": by_messages(tagged, "tagged"),
        "messages-broken-off": sent_back(broken_off, "claude", SAID),
        "foreign-call-id": by_messages(chat_reply(call(WHOLE, ODD_ID)), "chatty"),
        "own-call-id": by_messages(messages_reply(tool_use(WHOLE, ODD_ID)), "claude", SAID),
    }
