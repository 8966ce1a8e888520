"""Remember what a provider wants back with its calls, and restore it when the client has dropped it."""

from toolstitch.base.jsonio import Json
from toolstitch.model.api import Api
from toolstitch.model.conversation import AssistantTurn
from toolstitch.providers import turn_memory
from toolstitch.providers.quirks import Quirks


def entries_for(api: Api, turn: AssistantTurn, own_ids: dict[str, str], quirks: Quirks) -> Json:
    return turn_memory.entries_for(api.name, turn, api.encode_entries([turn]), own_ids, quirks)


def lacking(request: Json, api: Api, quirks: Quirks) -> list[str]:
    return turn_memory.lacking(request, api.name, quirks)


def restore(request: Json, api: Api, recalled: Json, quirks: Quirks) -> Json:
    return turn_memory.restore(request, api.name, recalled, quirks)
