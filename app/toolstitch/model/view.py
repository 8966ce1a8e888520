"""What the API-neutral rules need to know of a request. No method changes its input, or rejects it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from toolstitch.base.jsonio import Json, as_text, dicts
from toolstitch.model.conversation import AssistantTurn, PastCall
from toolstitch.providers.quirks import Quirks

Change = Callable[[Json], Json]
Rename = Callable[[str], str]
# Takes the calls of one past turn, and gives as many back.
ChangeCalls = Callable[[list[PastCall]], list[PastCall]]
# What turn memory holds for a call.
Recall = Callable[[PastCall], Json]

STRAY_RESULT = "The result of an earlier tool call:"
NO_IMAGE = "[An image was left out, because this model cannot see images.]"
IMAGE_MOVED = "[The image follows the results.]"
IMAGE_ARRIVES = "An image from the tool results above:"
BETWEEN_RESULT_AND_USER = "I have the results."


class Shape(ABC):
    history_key = "messages"
    schema_key = "parameters"
    # The field of the reasoning effort, and the object that holds it unless the request itself does.
    effort_key = "effort"
    effort_holder = ""
    text_type = "text"
    image_type = "image"

    @abstractmethod
    def map_functions(self, request: Json, change: Change) -> Json:
        """Change the object that holds each function tool's name and schema."""

    @abstractmethod
    def map_calls(self, request: Json, change: ChangeCalls, result_id: Rename = str) -> Json:
        """Change each past turn's calls, and the id in each result, in the order of the history."""

    @abstractmethod
    def ids_if_orderly(self, request: Json) -> list[str] | None:
        """The ids of the past calls, if each turn's results follow it at once, in order and with no image.

        Nearly every history is so. This one quick pass then saves the several that would find nothing to change.
        """

    @abstractmethod
    def map_names(self, request: Json, rename: Rename) -> Json:
        """Change each function's name, wherever it stands."""

    @abstractmethod
    def forced_tool(self, request: Json) -> str | None:
        """The tool that must be called; "" if any will do, and None if none need be."""

    @abstractmethod
    def with_free_choice(self, request: Json) -> Json: ...

    @abstractmethod
    def with_accepted_history(self, request: Json, quirks: Quirks) -> Json:
        """Its messages with the roles, order, parts and fields that the quirks ask for."""

    @abstractmethod
    def to_remember(self, turn: AssistantTurn, encoded: list[Json], quirks: Quirks) -> list[tuple[PastCall, Json]]:
        """What turn memory is to hold for the calls of a turn. `encoded` is the turn in this API's history."""

    @abstractmethod
    def with_recalled(self, request: Json, recall: Recall, quirks: Quirks) -> Json:
        """Put back what the client dropped. It asks `recall` only about turns that lack something."""

    def without_json_schema(self, request: Json) -> tuple[Json, Any]:
        """The request asking for any JSON object, and the schema that it asked for; None if it asked for none."""
        return request, None

    def has_tools(self, request: Json) -> bool:
        return bool(request.get("tools"))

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
        """It stands last, since it may change from turn to turn, and the prefix should not."""
        entries = self.history(request)
        if entries and entries[-1].get("role") == "user":
            return self.with_history(request, [*entries[:-1], self.merged(entries[-1], {"content": note})])
        return self.with_history(request, [*entries, self.user(note)])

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

    def has_image(self, content: Any) -> bool:
        return isinstance(content, list) and bool(self.images_in(content))

    def images_in(self, content: Any) -> list[Json]:
        return [part for part in dicts(content) if part.get("type") == self.image_type]

    def with_text_for_images(self, holder: Json, key: str, text: str) -> Json:
        if not self.images_in(holder.get(key)):
            return holder
        parts = self.parts(holder[key])
        return {
            **holder,
            key: [self._for(part, text) if part.get("type") == self.image_type else part for part in parts],
        }

    def _for(self, image: Json, text: str) -> Json:
        marks = {"cache_control": image["cache_control"]} if "cache_control" in image else {}
        return {**self.text(text), **marks}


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
