"""What the kinds of cure share: the phrases in which servers refuse, and short ways to write a `Cure`."""

import re
from typing import Any

from toolstitch.base.jsonio import Json
from toolstitch.providers.cures import Cure, has, presence_feature
from toolstitch.providers.refusals import Refused

NOT = r"(?:\bnot|n't|\bcannot|\bno longer)"
UNSUPPORTED = rf"unsupported|{NOT} (?:\w+ ){{0,2}}(?:support|available|enabled|implemented|accept|capable)|unavailable"
# The upstream has no use for a field, whatever its value.
UNKNOWN = (
    rf"{UNSUPPORTED}|unknown|unrecogni[sz]ed|unexpected|extra.(?:input|field|forbidden|param|argument)|deprecated"
    rf"|{NOT} (?:be )?(?:permitted|allowed|specified|recogni[sz]ed)|additional propert|no such"
)
COMPLAINT = rf"{UNKNOWN}|invalid|illegal|{NOT}|must|should|only|expected|require|range|too |exceed|wrong|bad|error"
OF_A_VALUE = r"(?<!\.)value|variant|\btag\b|must be|should be|range|only"
CONFLICT = r"\bboth\b|together|only one|same time|mutually|simultaneous|conflict|combin|incompatible|\bwith\b|\bwhen\b"
COUNT = r"maximum|at most|more than|too (?:many|long)|up to|exceed|limit"
THINKING = r"think|reason"
LIMIT = r"max\w{0,12}tokens|max(?:imum)? (?:\w+ ){0,4}tokens|(?:output|completion|generat\w+).(?:token|length|limit)"
SMALLEST_CAP = 256

is_hosted = re.compile(r"web_|file_search|image_generation|code_(?:interpreter|execution)").match


def changes(refused: Refused, cure: Cure) -> bool:
    return cure.applied(refused.sent, refused.api) is not refused.sent


def by_quirks(refused: Refused, kind: str, *if_sent: str, **quirks: Any) -> Cure:
    return Cure(kind, refused.api.name, quirks, if_sent=if_sent)


def by_edit(refused: Refused, kind: str, edit: str, *if_sent: str, values: Json | None = None) -> Cure:
    return Cure(kind, refused.api.name, edit=edit, values=values or {}, if_sent=if_sent)


def those_held(refused: Refused, *features: str) -> list[str]:
    return [feature for feature in features if has(feature, refused.api.view, refused.sent)]


def circumstances(refused: Refused, *apart_from: str) -> list[str]:
    """What else the words name, as in "only with tools". A cure is for requests that are alike in that."""
    keys = {field.key for field in refused.named if len(field.steps) == 1}
    keys |= {key for key in ("tools", "stream", "thinking") if refused.says(rf"{key.rstrip('s')}(?!_)")}
    return [presence_feature(refused.sent, key) for key in sorted(keys - {"model", *apart_from})]
