"""Every quirk, with its default. The descriptions become the docs and the JSON Schema."""

from collections.abc import Set
from functools import cache
from typing import Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator

# The names that a configuration may use. A new API is registered here, too.
ApiName = Literal["chat", "responses", "messages"]
DEFAULT_API_NAME = "chat"
SchemaRule = Literal[
    "object_root",
    "no_root_union",
    "inline_refs",
    "any_of",
    "no_booleans",
    "typed_branches",
    "prefix_items",
    "anchored_patterns",
    "no_unicode_classes",
    "short_repeats",
]
MessageRule = Literal["text_as_string", "typed_items", "no_nulls", "readable_reasoning"]
# Each API has its own names for parameters, so outside `api_quirks` these speak of Chat's.
_FOR_CHAT = frozenset(("allow_params", "rename_params", "set_params", "forced_params"))


class Section(BaseModel):
    """A part of the configuration file."""

    # pydantic 2.9 reserves every name that starts with `model_`, and warns of `model_quirks`.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=())


class RequestQuirks(Section):
    """The quirks that rewrite a request."""

    schema_rules: list[SchemaRule] = Field(default=[], description="The rules for rewriting each tool's schema.")
    drop_schema_keywords: list[str] = Field(
        default=[], description="Keywords to remove from tool schemas. `const` becomes `enum`."
    )
    drop_tool_fields: list[str] = Field(default=[], description="Fields to remove from each tool, such as `strict`.")
    tool_names: Literal["keep", "plain"] = Field(
        default="keep",
        description="At most 64 letters, digits, `_` and `-`, with no leading digit. Calls come back under the "
        "client's names.",
    )
    empty_tools: Literal["keep", "omit"] = Field(
        default="keep", description="Omit `tools: []`, `tool_calls: []`, and `tool_choice` without tools."
    )
    forced_choice: Literal["keep", "auto"] = Field(
        default="keep", description="`auto` asks for a forced call in words, and asks again if none comes."
    )
    system_messages: Literal["keep", "single"] = Field(
        default="keep", description="One leading system message; later system and developer messages become user ones."
    )
    billing_line: Literal["keep", "drop"] = Field(
        default="keep", description="Messages only: remove Claude Code's billing line, which defeats prefix caches."
    )
    tool_results: Literal["keep", "paired"] = Field(
        default="keep",
        description="Follow each call at once with one result. A missing one says so, a second joins the first, "
        "and a stray one becomes user text.",
    )
    role_order: Literal["keep", "alternate"] = Field(
        default="keep", description="Merge neighbours of one role, and put an assistant's line between result and user."
    )
    images: Literal["keep", "user_only", "placeholder"] = Field(
        default="keep", description="Move images from tool results to a user message, or replace all with a note."
    )
    message_rules: list[MessageRule] = Field(default=[], description="The rules for the form of each message.")
    message_fields: dict[Literal["system", "user", "assistant", "tool", "tool_call"], list[str]] = Field(
        default={},
        description="Chat only: by role, the fields to keep beside `role` and `content`; under `tool_call`, those "
        "beside `id`, `type` and `function`.",
    )
    assistant_content: Literal["keep", "not_null", "not_empty"] = Field(
        default="keep",
        description='Turn null content into `""`, or the reverse. `not_empty` also removes an empty message.',
    )
    history_arguments: Literal["keep", "object"] = Field(
        default="keep",
        description="Repair past arguments that are no JSON object, or wrap them as `raw_arguments`.",
    )
    call_ids: Literal["keep", "nine_characters", "max_40", "max_64", "word_characters", "kimi", "restore"] = Field(
        default="keep",
        description="The form for past ids; others are hashed. `kimi` renames all to `functions.<name>:<n>`. "
        "`restore` sends back the upstream's own.",
    )
    reasoning_content: Literal["keep", "restore", "drop"] = Field(
        default="keep", description="The reasoning of past turns: put it back if the client dropped it, or remove it."
    )
    reasoning_placeholder: str | None = Field(
        default=None, description="With `restore`: the reasoning to send when none is remembered."
    )
    reasoning_field: Literal["keep", "reasoning", "thinking_part"] = Field(
        default="keep", description="Chat only: send `reasoning_content` as `reasoning`, or as a part of the content."
    )
    reasoning_details: Literal["keep", "restore", "drop"] = Field(
        default="keep", description="The same for `reasoning_details`, with each block's fragments joined."
    )
    thought_signatures: Literal["keep", "restore"] = Field(
        default="keep", description="Put `extra_content.google.thought_signature` back on its call."
    )
    signature_placeholder: str | None = Field(
        default=None, description="With `restore`: the signature for a turn's first call when none is remembered."
    )
    efforts: dict[str, str | None] = Field(
        default={}, description='Reasoning efforts to replace, as `old: new`. `"*"` is any other; null sends none.'
    )
    effort_without_thinking: Literal["keep", "drop"] = Field(
        default="keep", description="`drop` sends no effort when `thinking` is disabled."
    )
    json_schema: Literal["keep", "json_object"] = Field(
        default="keep", description="Ask for any JSON object, and give the reply's schema in words. It is not checked."
    )
    drop_params: list[str] = Field(
        default=[],
        description="Parameters to remove: a name, or a path such as `tools.*.strict`. `*:web_search` is each element "
        "of that type or role.",
    )
    allow_params: list[str] = Field(
        default=[], description="The only ones to send, beside the model, history, tools, their choice and `stream`."
    )
    rename_params: dict[str, str] = Field(default={}, description="Top-level parameters to rename, as `old: new`.")
    set_params: dict[str, JsonValue] = Field(default={}, description="Top-level parameters to set.")
    forced_params: dict[str, JsonValue] = Field(default={}, description="Those to set only when a call is forced.")
    upstream_streaming: bool = Field(
        default=True, description="`false` asks for no stream when tools are offered, and builds one, with heartbeats."
    )

    @property
    def restores_reasoning(self) -> bool:
        return "restore" in (self.reasoning_content, self.reasoning_details)

    def without(self, names: Set[str]) -> Self:
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set - names})


class Quirks(RequestQuirks):
    """Every quirk: those that rewrite a request, and those for routing and for reading the reply."""

    retries: int = Field(
        default=2,
        ge=0,
        le=10,
        description="How often a turn that would fail is asked again. Each further attempt is billed.",
    )
    learn: bool = Field(
        default=True, description="Cure a refused request by the refusal's words, and [remember the cure](learning.md)."
    )
    release: Literal["auto", "live", "hold"] = Field(
        default="auto",
        description="`auto` holds calls so that the turn can be saved, but lets a slow first call stream. "
        "`live` streams arguments as they arrive. `hold` sends no call until the turn has ended well.",
    )
    broken_calls: Literal["error", "pass"] = Field(
        default="error",
        description="`pass` delivers a named call with broken or cut arguments as it came, in place of an error.",
    )
    final_message: Literal["calls", "always", "never"] = Field(
        default="calls", description="When a Chat stream's finish chunk carries the repaired message."
    )
    api: ApiName | None = Field(
        default=None,
        description="The one API in which the upstream is asked, whatever the client speaks. Unset, the client's own "
        "is tried first, and then Chat.",
    )
    max_tokens: int | None = Field(
        default=None, gt=0, description="The most tokens that the model can write. A higher limit is lowered to it."
    )
    carry: list[Literal["prefill", "top_k", "prompt_cache_key", "user_id"]] = Field(
        default=[], description="What a translated request keeps, of the things that most providers refuse."
    )
    thinking: Literal["budget", "adaptive"] = Field(
        default="budget",
        description="How a Messages upstream is told another API's reasoning effort. With `adaptive`, a request "
        "that is translated to any API also loses `temperature` and `top_p`.",
    )
    responses: Literal["auto", "native", "bridge"] = Field(
        default="auto",
        description="How `/responses` is served. `auto` is native until the upstream shows that it has no such route. "
        "With `native`, a Messages client is also asked there before Chat.",
    )
    messages: Literal["auto", "basic"] = Field(
        default="auto",
        description="`basic` is for a Messages route that knows no documents and no tools with a dated type. A "
        "request that has any is translated.",
    )
    stored_responses: Literal["upstream", "proxy", "either"] = Field(
        default="upstream",
        description="`proxy` is for a native Responses route that stores nothing: the proxy keeps the conversation, "
        "and compacts it. `either` also lets the upstream answer for an id that the proxy does not hold.",
    )
    function_tools_only: bool = Field(
        default=False,
        description="Send custom and namespace tools to a native Responses route as functions, and undo that.",
    )
    hosted_tools: Literal["drop", "keep"] = Field(
        default="drop", description="With `function_tools_only`: what becomes of tools such as `web_search`."
    )
    text_calls: bool = Field(
        default=False,
        description="Recover calls that the model wrote as markup. This turns text into execution. Unset, it is turned "
        "on for a model whose server proves to have no parser; `false` forbids that.",
    )
    grammars: bool = Field(
        default=False,
        description="The server holds a Chat reply to `response_format`, so a call with wrong syntax or types is "
        "[asked for under its tool's schema](retries.md#under-the-tools-schema).",
    )
    think_tags: bool = Field(
        default=False, description="Move a `<think>` block that opens the text, or its like, into the reasoning."
    )
    tools_by_prompt: bool = Field(
        default=False,
        description="For a server that refuses or ignores `tools`: describe them in the prompt, and read calls from "
        "the text. The upstream is then asked in Chat, whatever `api` says.",
    )
    api_quirks: dict[ApiName, RequestQuirks] = Field(
        default={}, description="Request quirks that hold only when the upstream is asked in that API."
    )

    # Lists have no hash. By identity, a cache finds what it has worked out for these quirks, and misses equal ones.
    __hash__ = object.__hash__

    @field_validator("max_tokens", mode="before")
    @classmethod
    def _has_no_separator(cls, given: object) -> object:
        """`8.000` would be read as 8."""
        if isinstance(given, str) and "." in given:
            raise ValueError("must be a whole number with no separator, such as 8000")
        return given

    def overlaid(self, layer: "Quirks") -> "Quirks":
        """These quirks, with those that `layer` sets on top."""
        below = self.yielding_to(layer)
        by_api = {**below.api_quirks, **layer.api_quirks}
        for api in below.api_quirks.keys() & layer.api_quirks.keys():
            by_api[api] = below.api_quirks[api].model_copy(update=_set_in(layer.api_quirks[api]))
        return below.model_copy(update={**_set_in(layer), **({"api_quirks": by_api} if by_api else {})})

    def yielding_to(self, layer: "Quirks") -> "Quirks":
        """These quirks without those that `layer` sets, for every API or for one."""
        names = layer.model_fields_set - {"api_quirks"}
        kept = self.without(names)
        if not self.api_quirks:
            return kept
        by_api = {}
        for api, own in self.api_quirks.items():
            for_all = names if api == DEFAULT_API_NAME else names - _FOR_CHAT
            by_api[api] = own.without(for_all | layer.api_quirks.get(api, RequestQuirks()).model_fields_set)
        return kept.model_copy(update={"api_quirks": by_api})

    def upstream_apis(self, client: str) -> tuple[str, ...]:
        """The APIs in which the upstream is asked for a client of that API, in the order that they are tried."""
        return _upstream_apis(self.api, self.responses, self.tools_by_prompt)[client]

    def without_effect(self) -> list[str]:
        """Say which settings another one overrides."""
        overridden = []
        if self.tools_by_prompt and self.api not in (None, DEFAULT_API_NAME):
            overridden.append(f"`api: {self.api}` has no effect, since `tools_by_prompt` asks the upstream in Chat")
        unset = _upstream_apis(self.api, "auto", self.tools_by_prompt)
        if self.responses != "auto" and len(unset["responses"]) == 1:
            asked = _upstream_apis(None, self.responses, False)["responses"]
            cause = "tools_by_prompt" if self.tools_by_prompt else "api"
            if asked != unset["responses"]:
                overridden.append(f"`responses: {self.responses}` has no effect, since `{cause}` chooses the API")
        return overridden

    def on(self, api: str) -> "Quirks":
        """The quirks for a request in the API of that name."""
        changes = (
            {}
            if api == DEFAULT_API_NAME
            else {name: getattr(_NONE, name) for name in _FOR_CHAT & self.model_fields_set}
        )
        for name, own in self.api_quirks.items():
            if name == api:
                changes.update(_set_in(own))
        return self.model_copy(update=changes) if changes else self


_NONE = RequestQuirks()


@cache
def _upstream_apis(api: str | None, responses: str, tools_by_prompt: bool) -> dict[str, tuple[str, ...]]:
    """Join the three quirks that choose an API into one table, by the client's API."""
    only = DEFAULT_API_NAME if tools_by_prompt else api
    if only:
        return dict.fromkeys(get_args(ApiName), (only,))
    table = {client: tuple(dict.fromkeys((client, DEFAULT_API_NAME))) for client in get_args(ApiName)}
    if responses != "auto":
        table["responses"] = ("responses",) if responses == "native" else (DEFAULT_API_NAME,)
    if responses == "native":
        # OpenAI's newer models take tools with reasoning only there.
        table["messages"] = ("messages", "responses", DEFAULT_API_NAME)
    return table


def _set_in(quirks: RequestQuirks) -> dict[str, object]:
    return {name: getattr(quirks, name) for name in quirks.model_fields_set}
