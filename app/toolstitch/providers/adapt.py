"""Takes an API by its name."""

from toolstitch.apis.registry import APIS
from toolstitch.providers import rewrite


def adapt(request, api, quirks):
    return rewrite.adapt(request, APIS[api], quirks)
