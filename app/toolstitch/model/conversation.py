"""A request in no API's form. A request is decoded into one only when it changes API."""

import hashlib
from collections import deque
from dataclasses import dataclass, field

from toolstitch.base.errors import bad_request
from toolstitch.base.jsonio import Json, as_dict, as_str, dicts, is_blank, without
from toolstitch.model.call import FUNCTION, ToolAlias
from toolstitch.model.state import PLAIN, ProviderState

INTERRUPTED = "The call was interrupted and has no result."
STRAY_RESULT = "The result of an earlier tool call:"
# Fields that guard safety. The first is OpenAI's, and the others are Mistral's and Google's.
GUARDS = ("moderation", "guardrails", "safe_prompt", "safety_settings")
# The terms on which a request runs: its guards, its price and its cache. Chat and Responses name them alike.
TERMS = (
    *GUARDS, "safety_identifier", "service_tier", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options",
)  # fmt: skip


@dataclass(slots=True)
class Text:
    """Words, from either side."""

    text: str
    # Of the model's words, if it said: `commentary` or `final_answer`. Stored digests are of a repr without it.
    phase: str = field(default="", repr=False)


@dataclass(slots=True)
class Image:
    """An image in a message or a result."""

    # A web address or a data URL.
    url: str
    detail: str = ""


@dataclass(slots=True)
class File:
    """A document."""

    # A data URL, bare base64, or a web address.
    data: str
    name: str = ""
    # For a web address: the client's field that holds it.
    url_field: str = field(default="", repr=False)


@dataclass(slots=True)
class Audio:
    """A recording that is sent inline."""

    # Base64.
    data: str
    format: str


Content = Text | Image | File | Audio


@dataclass(slots=True)
class Reasoning:
    """The model's reasoning, with whatever its provider needs to take it back."""

    text: str
    state: ProviderState | None = None


@dataclass(slots=True)
class PastCall:
    """A call with its result, so that no encoder can part the two."""

    id: str
    name: str
    arguments: str
    kind: str = FUNCTION
    state: ProviderState | None = None
    # Empty if the client never sent one.
    result: list[Content] = field(default_factory=list)

    @property
    def result_text(self) -> str:
        return text_of(self.result) if self.result else INTERRUPTED


@dataclass(slots=True)
class UserTurn:
    """What the user said between two of the model's turns."""

    content: list[Content]


@dataclass(slots=True)
class AssistantTurn:
    """One turn of the model's, in the order that it was written."""

    parts: list[Text | Reasoning | PastCall] = field(default_factory=list)

    @property
    def calls(self) -> list[PastCall]:
        return [part for part in self.parts if isinstance(part, PastCall)]


Entry = UserTurn | AssistantTurn


@dataclass(slots=True)
class Tool:
    """A tool that the model may call."""

    name: str
    description: str = ""
    # A function's schema, or a custom tool's format.
    parameters: Json = field(default_factory=dict)
    strict: bool = False
    kind: str = FUNCTION


@dataclass(slots=True)
class ToolChoice:
    """Whether the model may or must call a tool."""

    # auto, none or required.
    mode: str = "auto"
    # The one tool that is required.
    name: str = ""


@dataclass(slots=True)
class Conversation:
    """A whole request: its history, its tools and its settings."""

    model: str = ""
    system: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    tool_choice: ToolChoice | None = None
    parallel_calls: bool | None = None
    stream: bool = False
    max_tokens: int | None = None
    effort: str = ""
    # The client wants its last entry, an assistant's, continued.
    ends_with_prefill: bool = False
    # `{"type": "json_object"}`, or `{"type": "json_schema"}` with `name`, `schema`, `description` and `strict`.
    output_format: Json = field(default_factory=dict)
    # `temperature` and the like, under their Chat names.
    sampling: Json = field(default_factory=dict)
    # The fields of `TERMS`. An encoder carries or refuses a guard and a tier.
    terms: Json = field(default_factory=dict)
    # Messages' id of the end user, which stands for a `safety_identifier`.
    user_id: str = ""
    verbosity: str = ""
    # The client wants to see a summary of the reasoning.
    wants_summary: bool = False
    aliases: dict[str, ToolAlias] = field(default_factory=dict)
    # The fields and tools that were left out, and that do not change the answer's meaning.
    dropped: list[str] = field(default_factory=list)
    # The client's names for the settings above, where they differ.
    field_names: dict[str, str] = field(default_factory=dict)

    # What the quirks say of the upstream. The cap is the most that the model can write, if that is known.
    token_cap: int = 0
    thinks_adaptively: bool = False
    carry: tuple[str, ...] = ()
    # A quirk decides the form of past ids, so an encoder leaves them alone.
    keeps_call_ids: bool = False

    def field_name(self, setting: str) -> str:
        return self.field_names.get(setting, setting)

    def accepted_sampling(self) -> Json:
        """The sampling fields, less those that a model refuses while it reasons. They are noted as dropped."""
        is_fixed = self.thinks_adaptively and self.effort != "none"
        refused = [key for key in ("temperature", "top_p") if is_fixed and key in self.sampling]
        self.dropped += refused
        return without(self.sampling, *refused)

    def accepted_terms(self) -> Json:
        """The terms for Chat or Responses. Claude Code always names its user, which most servers have no field for."""
        if not self.user_id:
            return dict(self.terms)
        if "user_id" not in self.carry:
            self.dropped.append("metadata")
            return dict(self.terms)
        # OpenAI takes 64 characters, and asks for a hash.
        digest = hashlib.sha256(self.user_id.encode(errors="replace")).hexdigest()
        return {**self.terms, "safety_identifier": digest}


def messages_in(request: Json) -> list[Json]:
    """The history of a Chat or Messages request."""
    messages = dicts(request.get("messages"))
    if not messages or messages != request["messages"]:
        raise bad_request("`messages` must be a list of messages, and not empty.", "messages")
    return messages


def required_text(holder: Json, key: str, field: str) -> str:
    """A string that must be there. `field` is the holder's place in the request."""
    if text := as_str(holder.get(key)):
        return text
    raise bad_request(f"`{field}.{key}` is missing.", f"{field}.{key}")


def terms_in(request: Json) -> Json:
    """The terms that a Chat or Responses request sets."""
    terms = {key: request[key] for key in TERMS if request.get(key) and not is_blank(request[key])}
    # Its other keys are Responses' own, and `prewarm` becomes a token limit.
    options = as_dict(terms.pop("prompt_cache_options", None))
    if shared := {key: options[key] for key in ("mode", "ttl") if options.get(key)}:
        terms["prompt_cache_options"] = shared
    return terms


def text_of(content: list[Content], separator: str = "\n") -> str:
    return separator.join(part.text for part in content if isinstance(part, Text))


def media_in(content: list[Content]) -> list[Content]:
    return [part for part in content if not isinstance(part, Text)]


class History:
    """Builds a conversation's history in an order that strict providers accept, whatever order the client kept.

    Adjacent reasoning, text and calls become one assistant turn, and each result joins its call.
    """

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._turn: AssistantTurn | None = None
        self._call_states: dict[str, ProviderState] = {}
        self._turn_calls: dict[str, deque[PastCall]] = {}
        # Ids may repeat between turns; a result belongs to the latest turn that has its id.
        self._awaiting: dict[str, deque[PastCall]] = {}

    def add_system(self, content: list[Content]) -> None:
        """A later one stays in place as a user's, since moving it would change the cached prefix."""
        if self._conversation.entries or media_in(content):
            self.add_user(content)
        else:
            self._conversation.system.append(text_of(content))

    def add_user(self, content: list[Content]) -> None:
        self._turn = None
        self._conversation.entries.append(UserTurn(content))

    def add_text(self, text: str) -> None:
        self._assistant().parts.append(Text(text))

    def add_reasoning(self, reasoning: Reasoning, call_fields: Json | None = None) -> None:
        """`call_fields` holds the provider's extra fields for the turn's calls, by id."""
        if reasoning.state and reasoning.state.source == PLAIN:
            reasoning = Reasoning(as_str(reasoning.state.fields.get("text")))
        self._assistant().parts.append(reasoning)
        if reasoning.state is None:
            return
        for call_id, fields in (call_fields or {}).items():
            state = ProviderState(reasoning.state.source, as_dict(fields))
            self._call_states[call_id] = state
            for call in self._turn_calls.get(call_id, ()):
                call.state = state

    def add_call(self, call: PastCall) -> None:
        self._assistant().parts.append(call)
        call.state = call.state or self._call_states.get(call.id)
        self._awaiting[call.id] = self._turn_calls.setdefault(call.id, deque())
        self._awaiting[call.id].append(call)

    def add_result(self, call_id: str, content: list[Content]) -> None:
        self._turn = None
        content = content or [Text("")]
        calls = self._awaiting.get(call_id)
        if not calls:
            # Providers reject a result with no call, but the model should still see it.
            self.add_user([Text(STRAY_RESULT), *content])
            return
        calls[0].result.extend(content)
        if len(calls) > 1:
            calls.popleft()

    def _assistant(self) -> AssistantTurn:
        if self._turn is None:
            self._turn = AssistantTurn()
            self._turn_calls = {}
            self._call_states = {}
            self._conversation.entries.append(self._turn)
        return self._turn
