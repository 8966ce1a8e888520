"""The page at `/`: what this process has done, and each captured turn. It is loaded when a browser first asks for it.

Everything that comes from a client, an upstream or the configuration goes through `text`. An error's message is never
shown outside a capture, since it may quote a prompt.
"""

import asyncio
import base64
import hashlib
import json
import os
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

from starlette.responses import HTMLResponse
from starlette.types import Scope

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.redaction import Secrets
from toolstitch.diagnose import wording
from toolstitch.diagnose.explanation import explain
from toolstitch.diagnose.page import STYLE, bar, outcome_badge, short_sections, text, title_of, totals
from toolstitch.diagnose.saved import read_saved
from toolstitch.memory.lessons import Lesson
from toolstitch.model.rules import Rule
from toolstitch.report.turn import TurnOutcome
from toolstitch.server.metrics import Ended
from toolstitch.upstream.headers import first
from toolstitch.upstream.provider import Provider

if TYPE_CHECKING:
    from toolstitch.server.app import Service

_STYLE = STYLE + files(__package__).joinpath("page.css").read_text(encoding="utf-8")
_SCRIPT = files(__package__).joinpath("page.js").read_text(encoding="utf-8")


def _source(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"


_HEADERS = {
    "content-security-policy": (
        f"default-src 'none'; script-src {_source(_SCRIPT)}; style-src {_source(_STYLE)}; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}
# Without one, the browser would ask the proxy for /favicon.ico, and the log would count a failure.
_ICON = (
    "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E"
    "%3Crect width='16' height='16' rx='3' fill='%2317805c'/%3E"
    "%3Cpath d='M3 11l3-6m.5 6l3-6m.5 6l3-6' stroke='white' stroke-width='1.5'/%3E%3C/svg%3E"
)
_is_a_capture_id = re.compile(r"\d{8}-\d{6}-\d{6}-[0-9a-f]{4}", re.ASCII).fullmatch
# Any other part of a base URL's path may be a token or an account.
_is_a_common_segment = re.compile(r"|v\d\d?(?:alpha|beta)?\d?|api|openai|anthropic|inference|engines").fullmatch
_FAULTS = {rule.slug: rule.fault.replace("`", "") for rule in Rule}
_MEANINGS = {**wording.MEANINGS, "sound": "nothing was wrong"}
_HINTS = {
    "not_found": "Check the client's base URL.",
    "model_not_found": "No upstream takes this model.",
    "invalid_api_key": "The client sent none of the proxy's keys.",
}
_LONGEST_NAME = 64
_MOST_MODELS_WITH_LESSONS = 20
# A replay competes with the streams for the interpreter, so there is one at a time.
_replays = ThreadPoolExecutor(max_workers=1, thread_name_prefix="toolstitch-page")


async def page_for(service: "Service", scope: Scope) -> HTMLResponse:
    """The overview, or with `?turn=ID` that captured turn."""
    asked = parse_qs(scope["query_string"].decode("latin-1")).get("turn")
    if asked:
        folder = service.settings.capture
        return await asyncio.get_running_loop().run_in_executor(_replays, _captured_turn, folder, asked[0])
    address = f"{scope['scheme']}://{first(scope['headers'], b'host').decode('latin-1')}"
    return _document("toolstitch", [*_Overview(service, address).parts(), f"<script>{_SCRIPT}</script>"])


def _document(title: str, parts: list[str], status: int = 200) -> HTMLResponse:
    body = "\n".join(parts)
    return HTMLResponse(
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<link rel="icon" href="{_ICON}"><title>{text(title)}</title><style>{_STYLE}</style></head>\n'
        f"<body>\n{body}\n</body></html>\n",
        status,
        _HEADERS,
    )


def _captured_turn(folder: Path | None, turn_id: str) -> HTMLResponse:
    back = '<p><a href="/">Back to the overview</a></p>'

    def missing(why: str) -> HTMLResponse:
        return _document("No such turn", [back, f'<h1>No such turn</h1><p class="error">{text(why)}</p>'], 404)

    if folder is None:
        return missing("Captures are off. Start the proxy with --capture DIR to keep the turns that have a fault.")
    if not _is_a_capture_id(turn_id):
        return missing("This is not the id of a captured turn.")
    file = folder / f"capture-{turn_id}.json"
    try:
        explanation = explain(read_saved(file.read_bytes()))
    except FileNotFoundError:
        return missing("Its capture is not in the folder: it is still being written, was dropped, or has made room.")
    except OSError as error:
        return missing(f"Its capture cannot be read: {error.strerror}.")
    except ToolstitchError as error:
        return missing(f"Its capture cannot be read. {error.message}")
    title = title_of(explanation)
    heading = f"<h1>{title} {outcome_badge(explanation['outcome'])}</h1>"
    return _document(title, [back, heading, _note(f"<code>{text(file.name)}</code>"), *short_sections(explanation)])


class _Overview:
    """The overview's HTML. page.js keeps each element whose id is still there, so an id must stay with its subject."""

    def __init__(self, service: "Service", address: str) -> None:
        self._service = service
        self._activity = service.activity
        self._settings = service.settings
        self._address = address
        self._upstreams = list(service.proxy.routes.upstreams.values())
        stored = (secret for upstream in self._upstreams for secret in upstream.secrets)
        self._secrets = Secrets([*stored, *self._settings.accepted_keys])

    def parts(self) -> list[str]:
        sections = {
            "top": self._top(),
            "totals": self._totals(),
            "urls": self._base_urls(),
            "start": [] if self._activity.counts else self._how_to_start(),
            "upstreams": self._upstream_table(),
            "models": self._models(),
            "latest": self._latest(),
        }
        shown = (f'<section id="{name}">{"".join(parts)}</section>' for name, parts in sections.items() if parts)
        return ['<p id="gone" class="error" role="alert" hidden></p>', f'<main id="overview">{"".join(shown)}</main>']

    def _top(self) -> list[str]:
        proxy, workers = self._service.proxy, self._settings.workers
        state = f"{wording.counted(len(proxy.relays), 'request')} in progress" if proxy.relays else "ready"
        if proxy.is_draining:
            state = "shutting down"
        parts = [f'<h1>toolstitch <span class="state">{state}</span></h1>']
        if workers > 1:
            parts.append(
                f'<p class="warning">This page covers one of {workers} workers, process {os.getpid()}, and a refresh '
                'may reach another. <a href="/metrics">The metrics</a> add up all of them.</p>'
            )
        return parts

    def _base_urls(self) -> list[str]:
        urls = {"OpenAI clients: Chat Completions, Responses": "/v1", "Anthropic clients: Messages": ""}
        shown = (f"<div>{_note(who)}{self._url(path)}</div>" for who, path in urls.items())
        return ["<h2>Base URLs</h2>", f'<div class="urls">{"".join(shown)}</div>']

    def _how_to_start(self) -> list[str]:
        key = "The client's key is passed on to an upstream that has none stored."
        if self._settings.client_keys:
            key = "The client's key must be one of the proxy's <code>client_keys</code>."
        return [
            "<p>Most SDKs take them from the environment:</p>",
            f"<pre>export OPENAI_BASE_URL={text(self._address)}/v1\n"
            f"export ANTHROPIC_BASE_URL={text(self._address)}</pre>",
            _note(key),
        ]

    def _url(self, path: str) -> str:
        return f'<code class="url">{text(self._address + path)}</code>'

    def _totals(self) -> list[str]:
        activity = self._activity
        if not activity.counts:
            return ["<p><b>No turn has come yet.</b> Give a client a base URL below, and its turns will show here.</p>"]
        every = sum(activity.counts.values(), Counter[str]())
        headline = f"{wording.counted(every.total(), 'turn')} since {_clock(activity.began_at)}."
        if activity.unused_tokens:
            cost = {"further_attempts": activity.further_attempts, "unused_tokens": activity.unused_tokens}
            headline += f" {wording.cost(cost)}"
        elif activity.further_attempts:
            headline += f" {wording.counted(activity.further_attempts, 'further attempt')}."
        return [f"<p>{headline}</p>", totals({outcome: every[outcome] for outcome in TurnOutcome}, _MEANINGS)]

    def _upstream_table(self) -> list[str]:
        rows = {f"upstream-{each.name}": self._upstream(each) for each in self._upstreams}
        return ["<h2>Upstreams</h2>", _table({"Upstream": "", "Profile": "", "Learnt": "wide"}, rows)]

    def _upstream(self, upstream: Provider) -> list[str]:
        settings = upstream.settings
        about = f"<b>{text(upstream.name)}</b> <code>{self._name(_without_credentials(settings.base_url))}</code>"
        facts = ["key stored"] if settings.api_key else []
        if settings.models:
            facts.append(f"takes {self._name(', '.join(settings.models))}")
        if upstream.fallback:
            facts.append(f"falls back to {text(', '.join(other.name for other, _ in upstream.fallback))}")
        about += _note("; ".join(facts))
        if len(self._upstreams) > 1:
            about += f'<p class="note">To pick it by URL: {self._url(f"/{upstream.name}/v1")}</p>'
        profile = _quiet("none recognised")
        if settings.profile:
            how = "recognised" if upstream.recogniser else "from the settings"
            profile = f"<b>{text(settings.profile)}</b> {_quiet(how)}"
        return [about, profile, self._learnt(upstream) or _quiet("nothing so far")]

    def _learnt(self, upstream: Provider) -> str:
        known = self._service.proxy.lessons.known_of(upstream)
        by_model = {model: list(dict.fromkeys(map(self._lesson, each))) for model, each in known.items() if each}
        for (api, model), until in upstream.missing_routes.items():
            if until > time.monotonic():
                by_model.setdefault(model, []).append(f"no {wording.api_title(api)} route, so it is translated")
        latest = list(by_model.items())[-_MOST_MODELS_WITH_LESSONS:]
        lines = [f'<p class="note"><b>{self._name(model)}</b>: {"; ".join(each)}</p>' for model, each in latest]
        if left_out := len(by_model) - len(latest):
            lines.append(_note(f"and more, for {wording.counted(left_out, 'other model')}"))
        return "".join(lines)

    def _lesson(self, lesson: Lesson) -> str:
        cure = lesson.cure
        changes = [f"{name}: {json.dumps(value)}" for name, value in cure.quirks.items()]
        if window := cure.values.get("window"):
            changes.append(f"window: {window}")
        return text(cure.kind) + (f" (<code>{self._name(', '.join(changes))}</code>)" if changes else "")

    def _models(self) -> list[str]:
        counts = self._activity.counts
        if not counts:
            return []
        most = max(each.total() for each in counts.values())
        rows = {}
        for key, outcomes in counts.items():
            who = self._who(*key) if key else _quiet("other models")
            in_order: dict[str, int] = {outcome: outcomes[outcome] for outcome in TurnOutcome}
            numbers = [f"{count:,}" if count else "" for count in in_order.values()]
            rows[f"model-{hash(key):x}"] = [who, bar(in_order, most), *numbers]
        columns = {"Model": "who", "Turns": "share", **{outcome.value: "count" for outcome in TurnOutcome}}
        return ["<h2>By model</h2>", _table(columns, rows)]

    def _latest(self) -> list[str]:
        latest = self._activity.latest
        if not latest:
            return []
        rows = {f"turn-{hash(each.at):x}-{each.number}": self._turn(each) for each in reversed(latest)}
        columns = {
            "Time": "time",
            "Outcome": "result",
            "Model": "",
            "Calls": "",
            "What happened": "wide",
            "Took": "took",
        }
        parts = ["<h2>Latest turns</h2>", _table(columns, rows)]
        if not self._settings.capture:
            parts.append(_note("With <code>--capture DIR</code>, each turn that had a fault opens here in full."))
        return parts

    def _turn(self, turn: Ended) -> list[str]:
        unfinished = "left" if turn.error == "client_disconnected" else "refused"
        calls = ", ".join(map(self._name, turn.tools))
        if left_out := turn.call_count - len(turn.tools):
            calls += f" and {left_out} more"
        return [
            _clock(turn.at),
            outcome_badge(turn.outcome or unfinished),
            self._who(turn.upstream, turn.model),
            calls and f"<code>{calls}</code>",
            " ".join(self._what_happened(turn)),
            f"{turn.seconds:.1f} s" if turn.seconds >= 1 else f"{turn.seconds * 1000:.0f} ms",
        ]

    def _what_happened(self, turn: Ended) -> list[str]:
        told = []
        if turn.error == "client_disconnected":
            told.append("The client left before the end.")
        elif turn.error:
            status = f", status {turn.upstream_status}" if turn.upstream_status >= 300 else ""
            told.append(f"<b>{text(turn.error)}</b>{status}. {_HINTS.get(turn.error, '')}")
        if turn.attempts > 1:
            told.append(f"{turn.attempts} attempts{':' if turn.causes else '.'}")
        told += [f'<span class="tag cause">{text(cause)}</span>' for cause in turn.causes]
        told += [f'<span class="tag" title="{text(_FAULTS[rule])}">{text(rule)}</span>' for rule in turn.repairs]
        told += [f'<span class="tag cure">cure: {text(kind)}</span>' for kind in turn.cures]
        if turn.capture and self._settings.capture:
            turn_id = turn.capture.removeprefix("capture-").removesuffix(".json")
            told.append(f'<a href="/?turn={text(turn_id)}">explain</a>')
        return told

    def _who(self, upstream: str, model: str) -> str:
        name = self._name(model) or _quiet("no model")
        return f"{name} {_quiet(f'on {text(upstream)}')}" if upstream and len(self._upstreams) > 1 else name

    def _name(self, name: str) -> str:
        """Foreign text, short enough for a cell. A key that was put in a name's place is taken out."""
        name = self._secrets.redact_json(name)
        if len(name) <= _LONGEST_NAME:
            return text(name)
        return f'<span title="{text(name)}">{text(name[:_LONGEST_NAME])}…</span>'


def _table(kinds_by_title: dict[str, str], rows_by_id: dict[str, list[str]]) -> str:
    """A table whose cells know their column, which a narrow screen needs to lay each row out as a card."""
    columns = [f'class="{kind}" data-title="{title}"' for title, kind in kinds_by_title.items()]
    head = "".join(f"<th {column}>{title}</th>" for column, title in zip(columns, kinds_by_title, strict=True))
    rows = []
    for name, row in rows_by_id.items():
        cells = "".join(f"<td {column}>{cell}</td>" for column, cell in zip(columns, row, strict=True))
        rows.append(f'<tr id="{text(name)}">{cells}</tr>')
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table>"


def _note(html: str) -> str:
    return html and f'<p class="note quiet">{html}</p>'


def _quiet(html: str) -> str:
    return f'<span class="quiet">{html}</span>'


def _clock(at: float) -> str:
    """A time in this machine's zone, with its day if that is not today."""
    then = time.localtime(at)
    return time.strftime("%H:%M:%S" if then[:3] == time.localtime()[:3] else "%b %d, %H:%M", then)


def _without_credentials(base_url: str) -> str:
    url = urlsplit(base_url)
    path = "/".join(part if _is_a_common_segment(part) else "…" for part in url.path.split("/"))
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{path}"
