"""Every job that a client is put through, and the short list that CI runs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from matrix.cells import DRIP_SECONDS, Cell, Part, Route
from matrix.demands import DEEPSEEK, GEMINI
from matrix.mistakes import (
    BEFORE_A_CHANGE,
    BEFORE_AN_APOLOGY,
    BEFORE_ONE_REPEAT,
    DEAD_CONNECTION,
    GOOD_THEN_BROKEN,
    NONE,
    OFF_SCHEMA,
    SPARE_OFF_SCHEMA,
    WHILE_SIGNING,
    Mistake,
    mistakes,
    stream_faults,
)
from matrix.roster import PATCH, Client
from matrix.script import Api
from matrix.signatures import CLAUDE


def all_cells(client: Client) -> list[Cell]:
    cells = list(_loops(client))
    for api in client.apis:
        for upstream_api in dict.fromkeys((api, "chat")):
            cells += _pairing(client, api, upstream_api)
        cells += [*_disobedience(client, api), *_signatures(client, api)]
    return cells


def is_in_the_subset(cell: Cell) -> bool:
    """Each of these ends in the same way however long the machine stalls."""
    # Crush needs micromamba, and a stall can join the updates of a call that drips.
    if cell.client.name == "crush" or cell.part in DRIP_SECONDS:
        return False
    if cell.part == "loops":
        return True
    is_native = cell.api == cell.upstream_api
    if cell.part == "changes":
        return is_native and bool(cell.client.driver)
    if cell.part in ("disobedience", "signatures"):
        return _is_worth_its_time(cell)
    if cell.route == "direct":
        return cell.part == "sound" and not cell.is_slow and bool(cell.client.driver)
    if cell.client.driver and not cell.is_slow:
        return cell.is_stubborn or cell.part == "sound"
    # A program takes seconds to start, so it gets the one job that asks most of it.
    return cell.mistake is GOOD_THEN_BROKEN and cell.is_stubborn and cell.is_slow and is_native


def _is_worth_its_time(cell: Cell) -> bool:
    """Node's libraries are the cheapest to run, so they get every job. Both routes of a job are in, or neither."""
    client = cell.client
    if cell.mistake is DEAD_CONNECTION:
        # Only a program repeats such a request directly, and Codex starts soonest.
        return client.name == "codex"
    if client.driver and client.environment == "node":
        return True
    if client.name in ("claude-code", "opencode", "qwen-code"):
        return False
    if cell.part == "signatures":
        is_its_own_provider = cell.api == cell.upstream_api and (cell.model == CLAUDE) == (cell.api == "messages")
        return is_its_own_provider and cell.mistake is OFF_SCHEMA
    return cell.mistake is SPARE_OFF_SCHEMA


def _pairing(client: Client, api: Api, upstream_api: Api) -> Iterator[Cell]:
    def cells(part: Part, mistake: Mistake, is_stubborn: bool, is_slow: bool) -> Iterator[Cell]:
        routes: list[Route] = ["direct", "proxy"] if api == upstream_api else ["proxy"]
        for route in routes:
            yield Cell(part, client, api, upstream_api, mistake, route, client.tool, is_stubborn, is_slow)

    for is_slow in (False, True):
        yield from cells("sound", NONE, False, is_slow)
    for mistake, is_stubborn, is_slow in product(mistakes(upstream_api), (False, True), (False, True)):
        yield from cells("mistakes", mistake, is_stubborn, is_slow)
    for fault in stream_faults(upstream_api):
        yield from cells("stream faults", fault, True, False)
    for mistake in BEFORE_A_CHANGE:
        yield from cells("changes", mistake, False, True)
    for part in DRIP_SECONDS:
        yield from cells(part, NONE, False, True)


def _disobedience(client: Client, api: Api) -> Iterator[Cell]:
    for manner, its_mistakes in (("apologises", BEFORE_AN_APOLOGY), ("repeats one call", BEFORE_ONE_REPEAT)):
        for mistake, route in product(its_mistakes, ("direct", "proxy")):
            yield Cell("disobedience", client, api, api, mistake, route, client.tool, manner=manner)


def _signatures(client: Client, api: Api) -> Iterator[Cell]:
    # The last is Claude behind a gateway that speaks the client's API.
    providers = dict.fromkeys([("chat", "scripted"), ("responses", "scripted"), ("messages", CLAUDE), (api, CLAUDE)])
    for (upstream_api, model), mistake in product(providers, WHILE_SIGNING):
        for route in ("direct", "proxy") if api == upstream_api else ("proxy",):
            yield Cell("signatures", client, api, upstream_api, mistake, route, client.tool, model=model)


def _loops(client: Client) -> Iterator[Cell]:
    bridged = Cell("loops", client, "responses", "chat", stream_faults("chat")[0], "proxy", client.tool)
    if client.name == "openai-python":
        yield replace(bridged, must_send="previous_response_id")
    if client.name == "ai-sdk-openai":
        yield replace(bridged, must_send="item_reference")
    if client.name == "codex":
        # Codex chooses its tools by the model's name.
        yield replace(bridged, tool=PATCH, model="gpt-5.5")
    # These drop both vendor fields, which their direct cells prove.
    if client.name in ("langchain", "ai-sdk-openai"):
        for demand, route in product((GEMINI, DEEPSEEK), ("direct", "proxy")):
            yield Cell("loops", client, "chat", "chat", NONE, route, client.tool, demand=demand)
