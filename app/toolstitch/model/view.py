"""A request in its own wire form, seen through operations that every API has.

A native request is edited as JSON, since decoding it would lose unknown fields. Each API's `view.py` says where things
stand in its requests, and `providers/` decides what to change. No method changes its input, or rejects it.

An *entry* is one element of the history: a message, or a Responses item. A *part* is one element of its content.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from toolstitch.base.jsonio import Json, as_text, dicts
from toolstitch.model.conversation import AssistantTurn, PastCall
from toolstitch.model.facts import RequestFacts

Change = Callable[[Json], Json]
Rename = Callable[[str], str]
# Takes the calls of one past turn, and gives as many back.
ChangeCalls = Callable[[list[PastCall]], list[PastCall]]
# What turn memory holds for a call.
Recall = Callable[[PastCall], Json]
# Takes neighbouring results. Gives them back, with the parts that the user is to say right after them.
ChangeResults = Callable[[list[Json]], tuple[list[Json], list[Json]]]


@dataclass(slots=True)
class Segment:
    """A stretch of a history that moves as one: a model's turn, one result, or anything else."""

    entries: list[Json]
    # The calls that wait for a result, each with its id.
    calls: list[tuple[str, Json]] = field(default_factory=list)
    # For a result: the id of its call.
    answers: str | None = None
    # It is what a message held beside its results.
    is_remainder: bool = False


@dataclass(frozen=True, slots=True)
class WantedState:
    """What a provider wants back with its past calls, and what to send where none is remembered."""

    reasoning_text: bool
    reasoning_details: bool
    # The text goes back as a part of the content, which has a signature of its own.
    as_part: bool
    reasoning_placeholder: str | None
    signatures: bool
    signature_placeholder: str | None

    @property
    def reasoning(self) -> bool:
        return self.reasoning_text or self.reasoning_details


class RequestView(ABC):
    """Reads and edits one API's requests. The defaults are what most of the APIs have in common."""

    history_key = "messages"
    # The field of the system prompt, unless that is a message.
    system_key = ""
    system_roles: tuple[str, ...] = ("system", "developer")
    schema_key = "parameters"
    # The field of the reasoning effort, and the object that holds it unless the request itself does.
    effort_key = "effort"
    effort_holder = ""
    text_type = "text"
    image_type = "image"
    # The field of a result's content.
    result_key = "content"
    content_may_be_null = True

    # Tools, and what is asked of the reply.

    def has_tools(self, request: Json) -> bool:
        return bool(request.get("tools"))

    @abstractmethod
    def map_functions(self, request: Json, change: Change) -> Json:
        """Change the object that holds each function tool's name and schema."""

    @abstractmethod
    def map_names(self, request: Json, rename: Rename) -> Json:
        """Change each function's name, wherever it stands."""

    @abstractmethod
    def read_choice(self, facts: RequestFacts, choice: object) -> None:
        """Note what a `tool_choice` says."""

    def forced_tool(self, request: Json) -> str | None:
        """The tool that must be called; "" if any will do, and None if none need be."""
        facts = RequestFacts("")
        self.read_choice(facts, request.get("tool_choice"))
        return facts.required_tool if facts.requires_a_call else None

    def with_free_choice(self, request: Json) -> Json:
        return {**request, "tool_choice": "auto"}

    @abstractmethod
    def without_json_schema(self, request: Json) -> tuple[Json, Any]:
        """The request asking for no schema, and the schema that it asked for; None if it asked for none."""

    def has_stop_sequences(self, request: Json) -> bool:
        return bool(request.get("stop") or request.get("stop_sequences"))

    def is_basic(self, request: Json) -> bool:
        """It has nothing that the quirk `messages: basic` keeps from a native route."""
        return True

    # The history as a whole.

    def is_whole(self, request: Json) -> bool:
        """The request spells out all of its conversation."""
        return True

    def history(self, request: Json) -> list[Json]:
        """Empty if it is malformed, which is for the upstream to say."""
        entries = request.get(self.history_key)
        return entries if isinstance(entries, list) and set(map(type, entries)) <= {dict} else []

    def with_history(self, request: Json, entries: list[Json]) -> Json:
        return {**request, self.history_key: entries} if self.history(request) else request

    def with_note(self, request: Json, note: str) -> Json:
        """Add words of the user's. They stand last, so that the cached prefix does not change with them."""
        entries = self.history(request)
        if entries and entries[-1].get("role") == "user":
            return self.with_history(request, [*entries[:-1], self.merged(entries[-1], {"content": note})])
        return self.with_history(request, [*entries, self.user(note)])

    # The system prompt.

    def is_system(self, entry: Json) -> bool:
        return entry.get("role") in self.system_roles

    def with_system_joined(self, request: Json, count: int, upstream_stores: bool) -> tuple[Json, int]:
        """Make one system prompt of the first `count` entries. Also says how many entries that prompt now takes."""
        entries = self.history(request)
        return self.with_history(request, [{**self.merged(*entries[:count]), "role": "system"}, *entries[count:]]), 1

    def as_the_users(self, system: Json) -> Json | None:
        return {**system, "role": "user"}

    def without_billing_line(self, request: Json) -> Json:
        return request

    # One entry of the model's. None means that nothing is left of it.

    def with_unsigned_calls(self, request: Json, arguments: set[str]) -> Json:
        """The request without the signatures that stand on past calls with these arguments."""
        return request

    def is_the_models(self, entry: Json) -> bool:
        return entry.get("role") == "assistant"

    @abstractmethod
    def without_reasoning_text(self, entry: Json) -> Json | None: ...

    @abstractmethod
    def without_empty_content(self, entry: Json) -> Json | None: ...

    def without_reasoning_details(self, entry: Json) -> Json:
        return entry

    def without_empty_calls(self, entry: Json) -> Json:
        return entry

    def with_reasoning_in(self, entry: Json, place: str, drops_text: bool) -> Json:
        """Move the reasoning to the place that the quirk `reasoning_field` names."""
        return entry

    def with_only_fields(self, entry: Json, by_role: Mapping[str, list[str]]) -> Json:
        """Keep the fields that the quirk `message_fields` lists. It takes an entry of any role."""
        return entry

    def in_form(self, entry: Json, rules: Collection[str]) -> Json | None:
        """Apply the quirk `message_rules`. It takes an entry of any role."""
        return entry

    # Calls and their results.

    @abstractmethod
    def map_calls(self, request: Json, change: ChangeCalls, result_id: Rename = str) -> Json:
        """Change each past turn's calls, and the id in each result, in the order of the history."""

    def past_arguments(self, request: Json) -> list[str]:
        """The arguments of the past function calls, where they are text. It is one quick pass."""
        return []

    @abstractmethod
    def is_result(self, entry: Json) -> bool: ...

    @abstractmethod
    def segments(self, entries: list[Json]) -> list[Segment]:
        """Take a history apart, so that each result can move alone."""

    def entries_of(self, segments: list[Segment]) -> list[Json]:
        """Put a history together again."""
        return [entry for segment in segments for entry in segment.entries]

    @abstractmethod
    def failed_result(self, call: Json, text: str) -> Json: ...

    def as_one_result(self, first: Json, second: Json) -> Json:
        """One result with the content of both. Two plain texts each get their own lines."""
        one, other = first.get(self.result_key), second.get(self.result_key)
        has_parts = isinstance(one, list) or isinstance(other, list)
        content = self.joined([one, other]) if has_parts else f"{as_text(one)}\n{as_text(other)}"
        flags = {key: second[key] for key in ("cache_control", "is_error") if second.get(key)}
        return {**first, **flags, self.result_key: content}

    def as_words(self, result: Json, preface: str) -> Json:
        """A user's message with a result's content."""
        return self.user(self.joined([preface, result.get(self.result_key)]))

    def map_results(self, entries: list[Json], change: ChangeResults) -> list[Json]:
        changed: list[Json] = []
        for are_results, run in groupby(entries, self.is_result):
            neighbours = list(run)
            if are_results:
                results, parts = change(neighbours)
                neighbours = [*results, self.user(parts)] if parts else results
            changed += neighbours
        return changed

    def as_one_turn(self, neighbours: list[Json]) -> list[Json]:
        """Merge neighbours of one role, as far as the API allows. Results end up apart from the user's words."""
        return [self.merged(*neighbours)] if neighbours[0].get("role") == "user" else neighbours

    # Turn memory.

    @abstractmethod
    def to_remember(self, turn: AssistantTurn, encoded: list[Json], wanted: WantedState) -> list[tuple[PastCall, Json]]:
        """What turn memory is to hold for the calls of a turn. `encoded` is the turn in this API's history."""

    @abstractmethod
    def with_recalled(self, request: Json, recall: Recall, wanted: WantedState) -> Json:
        """Put back what the client dropped. It asks `recall` only about turns that lack something."""

    # Messages and their content.

    def assistant(self, text: str) -> Json:
        return {"role": "assistant", "content": text}

    def user(self, content: Any) -> Json:
        return {"role": "user", "content": content}

    def text(self, text: str) -> Json:
        return {"type": self.text_type, "text": text}

    def parts(self, content: Any) -> list[Json]:
        if isinstance(content, list):
            return [part if isinstance(part, dict) else self.text(as_text(part)) for part in content]
        return [self.text(as_text(content))] if content else []

    def joined(self, contents: list[Any]) -> str | list[Json]:
        if any(isinstance(content, list) for content in contents):
            return [part for content in contents for part in self.parts(content)]
        return "\n\n".join(as_text(content) for content in contents if content)

    def merged(self, *messages: Json) -> Json:
        """One message with the content of all, and otherwise with the first's fields."""
        if len(messages) == 1:
            return messages[0]
        return {**messages[0], "content": self.joined([message.get("content") for message in messages])}

    def images_in(self, content: Any) -> list[Json]:
        return [part for part in dicts(content) if part.get("type") == self.image_type]

    def with_text_for_images(self, entry: Json, text: str) -> Json:
        key = self.result_key if self.is_result(entry) else "content"
        if not self.images_in(entry.get(key)):
            return entry
        return {**entry, key: [self._text_if_image(part, text) for part in self.parts(entry[key])]}

    def _text_if_image(self, part: Json, text: str) -> Json:
        if part.get("type") != self.image_type:
            return part
        cache_mark = {"cache_control": part["cache_control"]} if "cache_control" in part else {}
        return {**self.text(text), **cache_mark}


def map_list(holder: Json, key: str, change: Change) -> Json:
    """Change the objects in the list under `key`, if there is one."""
    if not isinstance(holder.get(key), list):
        return holder
    return {**holder, key: [change(each) if isinstance(each, dict) else each for each in holder[key]]}


def map_object(holder: Json, key: str, change: Change) -> Json:
    return {**holder, key: change(holder[key])} if isinstance(holder.get(key), dict) else holder


def map_text(holder: Json, key: str, change: Rename) -> Json:
    return {**holder, key: change(holder[key])} if isinstance(holder.get(key), str) else holder


def if_changed(key: str, old: str, new: str) -> Json:
    """A field to lay over a call. One that no rule touched keeps its own type, or stays absent."""
    return {} if old == new else {key: new}
