"""Takes an API by its name."""

from toolstitch.apis.registry import APIS
from toolstitch.providers import recall


def needs_memory(api, quirks):
    return quirks.needs_memory(api)


def entries_for(api, turn, encoded, own_ids, quirks):
    return recall.entries_for(APIS[api], turn, own_ids, quirks)


def lacking(request, api, quirks):
    return recall.lacking(request, APIS[api], quirks)


def restore(request, api, recalled, quirks):
    return recall.restore(request, APIS[api], recalled, quirks)
