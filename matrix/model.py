"""The scripted model. It reads each request as a real one would, and makes the calls that the job still needs."""

import json
import re
from dataclasses import replace

from matrix import signatures
from matrix.cells import DRIP_SECONDS, Cell, Teller
from matrix.demands import check_pairs
from matrix.mistakes import NONE
from matrix.script import ANSWER, APOLOGY, CITIES, History, Json, RejectedError, Turn
from matrix.wires import WIRES

# The programs have no limit of their own on a loop that gets nowhere.
_MOST_REQUESTS = 10
_in_the_proxys_feedback = re.compile("[Nn]othing has run|Your reply (was empty|announced)").search


def reply(cell: Cell, request: Json) -> tuple[list[Json | str], Turn, bool]:
    """The events, the turn that they spell, and whether it is the one that the cell is about."""
    wire, trace = WIRES[cell.upstream_api], cell.trace
    history = wire.history(request)
    _check(cell, request, history)
    is_first = not trace.tellers
    if is_first:
        trace.first_user_texts = history.user_texts
    teller = _teller(cell, request, history)
    trace.tellers.append(teller)

    is_told = _is_told(cell, history)
    cities = _next_cities(cell, history, is_told)
    if not cities:
        turn = Turn(text=APOLOGY if is_told and cell.manner == "apologises" else ANSWER)
        return list(wire.spell(turn)), turn, False
    errs = is_first or (cell.is_stubborn and teller == "nobody")
    mistake = cell.mistake if errs else NONE
    tool = cell.client.other_tool if mistake.has_other_tool else cell.tool
    drips = is_first and cell.part in DRIP_SECONDS
    turn = mistake.turn(*(replace(tool.call(city, cell.folder), drips=drips) for city in cities))
    if cell.part == "signatures":
        turn = signatures.signed(turn, cell.upstream_api, request)
    spell = wire.faults[mistake.stream_fault].spell if mistake.stream_fault else wire.spell
    return list((cell.demand.spell if cell.demand else spell)(turn)), turn, errs


def _check(cell: Cell, request: Json, history: History) -> None:
    if not request.get("stream"):
        raise RejectedError("The request must ask for a stream.")
    offered = {tool.get("function", tool).get("name") for tool in request.get("tools") or []}
    needed = {cell.tool.name, cell.client.other_tool.name} if cell.mistake.has_other_tool else {cell.tool.name}
    if needed - offered:
        raise RejectedError(f"The request does not offer {', '.join(needed - offered)}.")
    if len(cell.trace.tellers) >= _MOST_REQUESTS:
        raise RejectedError("The job is getting nowhere.")
    if cell.demand:
        cell.demand.check(request)
    if cell.part == "signatures":
        cell.trace.signatures = signatures.check(cell.upstream_api, request)
    # A client on its own is not blamed for sending back the ids and arguments that it was given.
    if cell.route != "direct":
        check_pairs(history)


def _next_cities(cell: Cell, history: History, is_told: bool) -> list[str]:
    done = _done(cell, history)
    left = [city for city in CITIES if city not in done]
    if cell.manner == "obeys":
        # With one call in each turn, a signed turn follows a saved one, and all early updates are of one call.
        return left[:1] if cell.part in ("signatures", *DRIP_SECONDS) else left
    # It does not look back: once the last step has worked, it takes the job for done.
    if CITIES[-1] in done:
        return []
    if not is_told:
        return left
    return [] if cell.manner == "apologises" else left[-1:]


def _done(cell: Cell, history: History) -> set[str]:
    """The cities whose call the history shows to have worked."""
    done = set()
    results = list(history.results)
    for call_id, arguments in history.calls:
        result = next((result for result in results if result[0] == call_id), None)
        if result is None:
            continue
        # Where ids repeat, the order pairs them.
        results.remove(result)
        if re.search(cell.tool.success, result[1]):
            done |= {city for city in CITIES if city in arguments or city in result[1]}
    return done


def _teller(cell: Cell, request: Json, history: History) -> Teller:
    if _in_the_proxys_feedback(json.dumps(request)):
        return "proxy"
    return "client" if _is_told(cell, history) else "nobody"


def _is_told(cell: Cell, history: History) -> bool:
    """Any failed result tells the model, and so does any further word from the user, whoever wrote it."""
    has_failure = any(not re.search(cell.tool.success, text) for _, text in history.results)
    return has_failure or history.user_texts > cell.trace.first_user_texts
