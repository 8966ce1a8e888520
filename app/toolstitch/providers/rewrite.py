"""Rewrite a request for a provider's demands."""

from toolstitch.base.jsonio import Json
from toolstitch.model.api import Api
from toolstitch.providers import adapt as by_name
from toolstitch.providers import tool_names
from toolstitch.providers.carrying import fit_to as fit_to
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.token_cap import with_token_cap as with_token_cap


def adapt(request: Json, api: Api, quirks: Quirks) -> Json:
    return by_name.adapt(request, api.name, quirks)


def with_plain_names(request: Json, api: Api, quirks: Quirks) -> tuple[Json, dict[str, str]]:
    return tool_names.with_plain_names(request, api.name, quirks)
