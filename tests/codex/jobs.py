"""Real Codex does whole jobs through the proxy. The ordinary test run leaves this out: see docs/contributing.md."""

import json
import tempfile
import time
from pathlib import Path

import pytest

from tests.codex.agent import ROOT, Codex
from tests.codex.provider import RefusedError, Reply, provider
from toolstitch.server.app import Service

ROUTES = {"bridge": ("chat/completions", {}), "native": ("responses", {"profile": "llamacpp"})}
CONTEXT = 100_000


@pytest.fixture(params=ROUTES)
def codex_on(request, upstream, start_proxy):
    route, settings = ROUTES[request.param]
    # Codex wants its home outside the system's temporary folder.
    (ROOT / ".tools").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=ROOT / ".tools") as folder:

        def start(model, **more):
            upstream.script = provider(model, route)
            proxy = start_proxy(**settings, **more)
            proxy.service.observers.append(start.reports.append)
            return Codex(Path(folder), f"{proxy.address}/v1", upstream.url.removesuffix("/v1"))

        start.reports = []
        yield start


def shell(command, **more):
    return Reply(tool="exec_command", arguments={"cmd": command}, **more)


@pytest.mark.parametrize("name", ["toolstitch", "openai"])
def test_a_tool_loop_with_a_saved_turn_takes_one_socket(codex_on, upstream, monkeypatch, name):
    def model(seen):
        if not any("first-step" in result for result in seen.results):
            is_first_attempt = len(seen.results) == 0
            return Reply(tool="exec_command", arguments={}) if is_first_attempt else shell("echo first-step | tee log")
        if len(seen.results) == 1:
            return shell("echo second-step | tee -a log")
        return Reply(f"{seen.text.count('Do two steps.')} task, {len(seen.results)} results.")

    # A turn over HTTP would now fail.
    monkeypatch.delattr(Service, "__call__")
    codex = with_provider(codex_on(model), name)
    codex.settings["model_providers.toolstitch.supports_websockets"] = True
    assert codex.run("Do two steps.") == "1 task, 2 results."
    assert codex.read("log") == "first-step\nsecond-step\n"
    reports = codex_on.reports
    assert [report.status for report in reports if report.status != 200] == [101]
    assert [report.outcome == "saved" for report in reports if report.outcome] == [True, False, False]
    assert not any(b'"previous_response_id"' in body for body in upstream.bodies)


def test_codex_goes_on_after_an_error_on_its_socket(codex_on, upstream):
    codex = codex_on(lambda seen: Reply("Done.") if seen.results else shell("echo once >> log"))
    answer, refusals = upstream.script, []

    def fails_after_the_call(exchange):
        if b"Process exited" in exchange.body and not any(report.status == 503 for report in codex_on.reports):
            refusals.append(exchange.reply({"error": {"message": "Busy.", "code": 503}}, 503))
        else:
            answer(exchange)

    upstream.script = fails_after_the_call
    codex.settings["model_providers.toolstitch.supports_websockets"] = True
    assert (codex.run("Do it."), codex.read("log")) == ("Done.", "once\n")
    assert refusals


def test_heartbeats_keep_codex_on_its_socket_while_the_upstream_is_silent(codex_on):
    def model(seen):
        time.sleep(6)
        return Reply("At last.")

    codex = codex_on(model, timeouts={"heartbeat": 0.2})
    codex.settings["model_providers.toolstitch.supports_websockets"] = True
    codex.settings["model_providers.toolstitch.stream_idle_timeout_ms"] = 4000
    assert codex.run("Think.") == "At last."
    assert [report.status for report in codex_on.reports if report.status != 200 or report.error] == [101]


@pytest.mark.parametrize("namespace", ["multi_agent_v1", "collaboration"])
def test_a_sub_agent_gets_its_task_and_reports_back(codex_on, namespace):
    is_v2 = namespace == "collaboration"

    def child(seen):
        return Reply("The count is 4242.") if seen.results else shell("echo counted >> child.txt")

    def parent(seen):
        if "The count is 4242." in seen.text:
            return Reply("My helper found 4242.")
        if not seen.results:
            own = {"task_name": "counter", "fork_turns": "none"} if is_v2 else {}
            return Reply(tool=f"{namespace}__spawn_agent", arguments={"message": "Count the beans.", **own})
        if len(seen.results) > 3:
            return Reply("No report came.")
        whom = {} if is_v2 else {"targets": [json.loads(seen.results[0])["agent_id"]]}
        return Reply(tool=f"{namespace}__wait_agent", arguments={"timeout_ms": 20_000, **whom})

    def model(seen):
        if "Delegate this." in seen.text:
            return parent(seen)
        return child(seen) if "Count the beans." in seen.text else Reply("I was given no task.")

    codex = codex_on(model)
    codex.settings = {"features.multi_agent_v2": is_v2}
    assert codex.run("Delegate this.") == "My helper found 4242."
    assert codex.read("child.txt") == "counted\n"


def after_a_summary(seen):
    """Only the summary holds this word, and the history that it replaced must be gone."""
    assert not any("first-step" in result for result in seen.results)
    return Reply("Both steps are done.") if seen.results else shell("echo second >> steps.txt")


def with_provider(codex, name):
    """Under its built-in provider Codex sends a `compaction_trigger`. Under any other it asks for a summary itself."""
    codex.settings = {"model_context_window": CONTEXT, "model_provider": name, "openai_base_url": codex.base_url}
    return codex


@pytest.mark.parametrize("name", ["toolstitch", "openai"])
def test_a_full_context_is_compacted_and_the_job_goes_on(codex_on, name):
    def model(seen):
        if not seen.tools:
            return Reply("Notes: halfway." if "first-step" in seen.text else "Nothing happened.")
        if "Notes: halfway." in seen.text:
            return after_a_summary(seen)
        if seen.results:
            return Reply("Nothing was compacted.")
        return shell("echo first-step | tee -a steps.txt", prompt_tokens=CONTEXT - 1000)

    codex = with_provider(codex_on(model), name)
    assert codex.run("Do two steps.") == "Both steps are done."
    assert codex.read("steps.txt") == "first-step\nsecond\n"


@pytest.mark.parametrize("name", ["toolstitch", "openai"])
def test_an_overflow_in_the_providers_words_leads_to_compaction(codex_on, name):
    def model(seen):
        if not seen.tools:
            return Reply("Notes: halfway.")
        if "Notes: halfway." in seen.text:
            return after_a_summary(seen)
        if seen.results:
            raise RefusedError("Please reduce the length of the messages or completion.")
        return shell("echo first-step | tee -a steps.txt")

    codex = with_provider(codex_on(model), name)
    # Codex ends this turn, and compacts before the next.
    assert "context window" in codex.run("Do two steps.")
    assert codex.run("resume", "--last", "Go on.") == "Both steps are done."
    assert codex.read("steps.txt") == "first-step\nsecond\n"
