"""Play a turn through the supervisor, with no socket and no clock. Only this module imports the product."""

from functools import cache

from tests.conformance.outcome import parsed
from tests.support.grammar import check_grammar
from tests.support.streams import apis_of, new_supervisor, outcome
from tests.truth.draft import split
from tests.truth.intent import SCHEMAS
from toolstitch.apis.registry import APIS
from toolstitch.base.errors import ToolstitchError
from toolstitch.config.load import build_config
from toolstitch.model.api import Payload
from toolstitch.proxy.leg import UpstreamRequest, translated
from toolstitch.upstream.provider import Provider

FUNCTIONS = [{"name": name, "parameters": schema} for name, schema in SCHEMAS.items()]
TOOLS = {
    "chat": [{"type": "function", "function": function} for function in FUNCTIONS],
    "responses": [{"type": "function", **function} for function in FUNCTIONS],
    "messages": [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()],
}
# A call that no turn means again, and its result.
PAST_CALL = {"name": "sh", "arguments": '{"cmd": "pwd"}'}
RESULTS = {
    "chat": [
        {"role": "assistant", "tool_calls": [{"id": "past", "type": "function", "function": PAST_CALL}]},
        {"role": "tool", "tool_call_id": "past", "content": "/"},
    ],
    "responses": [
        {"type": "function_call", "call_id": "past", **PAST_CALL},
        {"type": "function_call_output", "call_id": "past", "output": "/"},
    ],
    "messages": [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "past", "name": "sh", "input": {"cmd": "pwd"}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "past", "content": "/"}]},
    ],
}
REQUIRED = {"chat": "required", "responses": "required", "messages": {"type": "any"}}


def request_for(route, stream, follows_results=False, requires_a_call=False):
    api, _ = apis_of(route)
    history = [{"role": "user", "content": "Go."}, *(RESULTS[api] if follows_results else ())]
    choice = {"tool_choice": REQUIRED[api]} if requires_a_call else {}
    return {"model": "m", "stream": stream, "tools": TOOLS[api], APIS[api].history_key: history, **choice}


@cache
def _policy(settings, text_calls):
    """It comes from a config, so that "defaults" are whatever a user gets."""
    quirks = {} if settings == "defaults" else {"retries": 0, "release": settings}
    upstream = {"base_url": "http://up.test/v1", "quirks": {**quirks, "text_calls": text_calls}}
    config = build_config({"upstreams": {"up": upstream}})
    _, policy = Provider("up", config.upstreams["up"], config.limits, None).rules_for("m")
    return policy


@cache
def _request_and_plan(route, stream, follows_results, requires_a_call):
    client, upstream = (APIS[name] for name in apis_of(route))
    request = request_for(route, stream, follows_results, requires_a_call)
    return request, UpstreamRequest(Payload(client, request)) if client is upstream else translated(
        client.decode(request, 0), upstream
    )


def play(turn):
    """What a plain client assembles."""
    request, plan = _request_and_plan(turn.route, turn.stream, turn.follows_results, turn.requires_a_call)
    policy = _policy(turn.settings, turn.family == "text")
    supervisor = new_supervisor(APIS[apis_of(turn.route)[0]], request, policy, now=lambda: 2)
    supervisor.facts.takes_last_key = turn.takes_last_key
    check_grammar(supervisor)
    output = []
    while not turn.replies or supervisor.asks_again:
        supervisor.begin(plan.api, plan.context(supervisor.writer_context, policy))
        draft, attempt = turn.next_reply(has_feedback=bool(supervisor.feedback)), supervisor.attempt
        output += _read(supervisor, draft)
        draft.error_code = attempt.error.code if attempt.error else ""
    supervisor.give_up()
    got = outcome(turn.route, supervisor, b"".join([*output, supervisor.take()]))
    return _past_the_mend(got, supervisor.mend) if supervisor.mend and not got.error else got


def _past_the_mend(got, mend):
    """The calls as if the live one had waited: a voided one runs nowhere, and an heir's id is not its own."""
    if mend.result == "voided":
        assert parsed(got.calls.pop(0).arguments) is None
    elif got.calls and got.calls[0].id not in [call.id for call in got.calls[1:]]:
        got.calls[0].id = "mended"
    return got


def _read(supervisor, draft):
    """Feed a reply in a few reads. In half of the replies, the patience ends after one of them."""
    rng = draft.rng("reads")
    reads = split(rng, draft.wire, 5)
    patience_ends = rng.randrange(2 * len(reads))
    for number, data in enumerate(reads):
        supervisor.feed(data)
        if number >= patience_ends and supervisor.attempt.has_call:
            supervisor.lose_patience()
            supervisor.pad_open_call()
        if supervisor.attempt.ended:
            break
        yield supervisor.take()
    draft.has_died = "connection_dropped" in draft.mix and rng.random() < 0.5
    if draft.has_died:
        supervisor.fail_attempt(ToolstitchError("upstream_truncated", "The connection died."))
    else:
        supervisor.close()
