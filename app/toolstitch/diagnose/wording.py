"""What the terminal and the page both say of an explanation or a summary."""

import json

from toolstitch.apis.registry import APIS
from toolstitch.base.jsonio import Json


def api_title(name: str) -> str:
    return APIS[name].path.replace("/", " ").title()


def has_attempts_to_tell(explanation: Json) -> bool:
    """Whether there is more to show than the stream, which is all that a reply saved by hand has."""
    return any(attempt["upstream"] or attempt["cause"] for attempt in explanation["attempts"])


def who_was_asked(attempt: Json) -> str:
    return ", ".join(filter(None, (attempt["upstream"], attempt["model"], api_title(attempt["api"]))))


def how_it_ended(attempt: Json) -> str:
    fault = attempt["cause"] or attempt["error"]
    if attempt["accepted"]:
        return f"accepted despite {fault}" if fault else "accepted"
    if attempt.get("mend", "failed") != "failed":
        return f"failed: {fault}; its live call was {attempt['mend']}"
    return f"failed: {fault}" if fault else "unfinished"


def tokens(attempt: Json) -> str:
    usage = attempt["usage"]
    return f"{usage['input_tokens']} tokens in, {usage['output_tokens']} out" if usage else "no usage stated"


def difference(explanation: Json) -> str:
    then = json.dumps(explanation["captured_otherwise"], ensure_ascii=False)
    return f"This replay ends otherwise than the capture expects: {then}"


def final_message(explanation: Json) -> str:
    """The final message as JSON, without the request that a response object echoes."""
    message = explanation["message"] or {}
    return json.dumps(message.get("output", message), indent=2, ensure_ascii=False)


MEANINGS = {
    "sound": "nothing is wrong with it now",
    "repaired": "put right on the wire",
    "saved": "put right by asking again",
    "flawed": "went out with its fault",
    "empty": "no text and no call",
    "lost": "the client got an error",
}


def columns(summary: Json) -> list[str]:
    """The outcomes to show. No sound turn is captured, but a later version may replay one as sound."""
    return [outcome for outcome, count in summary["outcomes"].items() if count or outcome != "sound"]


def headline(summary: Json) -> str:
    times = sorted(turn["time"] for turn in summary["turns"] if turn["time"])
    span = f", from {times[0]} to {times[-1]} UTC" if times else ""
    return counted(len(summary["turns"]), "captured turn") + span


def cost(summary: Json) -> str:
    attempts, tokens = (
        counted(summary["further_attempts"], "further attempt"),
        counted(summary["unused_tokens"], "token"),
    )
    return f"{attempts}; {tokens} went to attempts that were not accepted."


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}" + ("" if count == 1 else "s")


def who(row: Json) -> str:
    return " / ".join(filter(None, (row["upstream"], row["model"]))) or "unnamed"
