"""What a request asks for, in any API."""

import json
from dataclasses import dataclass, field
from hashlib import sha256

from toolstitch.base.jsonio import Json, as_list, as_text, dicts, join_surrogates
from toolstitch.model.call import CUSTOM, Call
from toolstitch.model.tools import ToolList, Tools

# The limit for a request that wants no output, in an API that cannot be asked for none.
PREWARM_TOKENS = 1


@dataclass(slots=True)
class Survey:
    """What the one pass over a request has seen. A rewrite that would find nothing is spared a pass of its own."""

    # None if the history carries tools too.
    tool_list: ToolList | None = None
    # Each turn's calls are well formed, and their results follow at once, in order and with no image.
    is_orderly: bool = True
    # Some past call's arguments are text, which may spell anything; and may be such as a mend has left.
    has_argument_text: bool = False
    may_have_mends: bool = False
    # A message has a list of calls that is empty, or null.
    has_empty_calls: bool = False
    # It has a system message that is not the API's one system prompt.
    has_other_system: bool = False
    # It names a stored conversation or item, holds a summary, or asks for one.
    involves_storage: bool = False
    # Its history has a place where one of our marks could stand.
    may_have_marks: bool = True


@dataclass(slots=True)
class RequestFacts:
    """What a reply is checked against, read once from its request."""

    api: str
    model: str = ""
    stream: bool = True
    choices: int = 1
    include_usage: bool = False
    tools: Tools = field(default_factory=Tools)
    survey: Survey = field(default_factory=Survey, compare=False)
    # The upstream may know tools that the request does not list, such as a stored prompt's.
    has_unlisted_tools: bool = False
    # The upstream runs some tools itself, and may report them as calls under names of its own.
    has_hosted_tools: bool = False
    has_deferred_tools: bool = False
    past_call_ids: set[str] = field(default_factory=set)
    # The API can leave a call that has begun, so that no client runs it, and still end the turn well.
    can_abandon_calls: bool = False
    # The upstream adds each request to a conversation that it stores.
    changes_stored_state: bool = False
    # In an API that can store its replies: this one is to be stored; and it is to be made in the background.
    stores_reply: bool = True
    is_background: bool = False
    allows_parallel_calls: bool = True
    # The answer's text must be JSON.
    wants_json: bool = False
    # That text is repaired and checked, by this schema if there is one.
    checks_answer: bool = False
    answer_schema: Json = field(default_factory=dict)
    # The request only warms the prompt cache.
    wants_no_output: bool = False
    # The client is known to send its request again, unchanged, after an empty reply.
    repeats_an_empty_reply: bool = False
    # The client is known to take the last of two equal keys; or to take its calls from the done events alone.
    takes_last_key: bool = False
    reads_done_events: bool = False

    # The history ends in tool results, perhaps with the user's text beside or after them.
    follows_results: bool = False
    # The name and arguments of each call that those results answer, as the request has them.
    answered_calls: list[tuple[str, object]] = field(default_factory=list)
    # The same calls in a capture, which holds no history.
    answered_digests: set[str] = field(default_factory=set)

    # What `tool_choice` says. `allowed` holds the names of tools and of namespaces; None allows all.
    tools_allowed: bool = True
    allowed: set[str] | None = None
    requires_a_call: bool = False
    required_tool: str = ""

    @property
    def may_call(self) -> bool:
        return self.tools_allowed and bool(self.tools or self.tools.namespaces)

    @property
    def forces_a_call(self) -> bool:
        """Whether it names one tool that must be called, as structured output does."""
        return bool(self.required_tool) or (self.requires_a_call and len(self.allowed_names()) == 1)

    @property
    def may_be_repeated(self) -> bool:
        return self.choices == 1 and not self.changes_stored_state

    @property
    def may_defer_tools(self) -> bool:
        """The client may have tools that it loads on demand, and does not list until then."""
        # Agents that search for tools themselves name the others only in their prompts.
        return self.has_deferred_tools or "ToolSearch" in self.tools or "tool_search" in self.tools

    def expect_json(self, schema: Json, *, wants_logprobs: bool, is_prefilled: bool) -> None:
        """Note a JSON format. Log probabilities would not fit a changed text, and a prefilled answer comes in part."""
        self.wants_json = True
        self.checks_answer = self.choices == 1 and not (wants_logprobs or is_prefilled or self.wants_no_output)
        self.answer_schema = schema

    def is_hosted(self, call: Call) -> bool:
        """Whether a call only reports what the upstream ran itself, as xAI's do for its searches."""
        return self.has_hosted_tools and call.kind == CUSTOM and call.name not in self.tools.within(call.namespace)

    def allowed_names(self) -> list[str]:
        return self.tools.all_names() if self.allowed is None else sorted(self.allowed)

    def has_just_run(self, name: str, arguments: str) -> bool:
        """Whether the last results answer a call with this name and, by value, these arguments."""
        if not self.answered_digests and all(name != answered for answered, _ in self.answered_calls):
            return False
        return _digest(name, arguments) in self.digests_of_answered_calls()

    def digests_of_answered_calls(self) -> set[str]:
        return self.answered_digests | {_digest(name, as_text(arguments)) for name, arguments in self.answered_calls}


def ends_with_the_model(history: object) -> bool:
    return any(last.get("role") == "assistant" for last in dicts(as_list(history)[-1:]))


def _digest(name: str, arguments: str) -> str:
    """Equal for arguments that differ only in whitespace, key order, or the spelling of strings and numbers."""
    try:
        value = json.loads(join_surrogates(arguments).strip() or "{}", parse_float=_number)
        spelling = json.dumps([name, value], sort_keys=True)
    except (ValueError, RecursionError):
        # A custom tool takes free text.
        spelling = json.dumps([name, None, arguments])
    return sha256(spelling.encode()).hexdigest()[:16]


def _number(text: str) -> object:
    number = float(text)
    return int(number) if number.is_integer() else number
