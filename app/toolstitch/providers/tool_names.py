"""Takes an API by its name."""

from toolstitch.apis.registry import APIS
from toolstitch.providers import rewrite


def with_plain_names(request, api, quirks):
    return rewrite.with_plain_names(request, APIS[api], quirks)
