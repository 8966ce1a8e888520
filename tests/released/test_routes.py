from functools import cache
from types import SimpleNamespace

import pytest

from tests.released.changes import expected
from tests.released.observe import RELEASES, each_recorded, recorded, running_proxy

FIRST = next(iter(RELEASES))
REPAIRS_HEADER = "x-toolstitch-repairs"


@cache
def played(release):
    """Today's answers to a release's requests, asked in its order, and what they left in the metrics and the log."""
    with running_proxy(release) as proxy:
        answers = {name: proxy.ask(**each["request"]) for name, each in recorded(release, "routes").items()}
        return SimpleNamespace(answers=answers, metrics=proxy.metrics(), log_fields=proxy.log_fields())


@pytest.fixture(scope="module")
def proxy():
    with running_proxy(FIRST) as running:
        yield running


def error_code(answer):
    error = (answer["body"] or {}).get("error") or {}
    return error.get("code") or error.get("type")


def outline(answer):
    headers = dict(answer["headers"])
    repairs = set(headers.pop(REPAIRS_HEADER, "").split(", ")) - {""}
    return answer | {
        "headers": headers,
        "repairs": repairs,
        "error": error_code(answer),
        "body": set(answer["body"] or ()),
    }


@pytest.mark.parametrize(("release", "name"), each_recorded("routes"))
def test_a_request_is_answered_as_it_was(release, name):
    then = expected(release, "routes", name, outline(recorded(release, "routes")[name]["answer"]))
    now = outline(played(release).answers[name])
    same = then.keys() & {"status", "error", "upstream_routes", "upstream_keys"}
    assert {key: now[key] for key in same} == {key: then[key] for key in same}
    assert {header: now["headers"].get(header) for header in then["headers"]} == then["headers"]
    assert now["body"] >= then["body"]
    assert now["repairs"] >= then["repairs"]


@pytest.mark.parametrize(("release", "kind"), each_recorded("names", "metrics", "log_fields"))
def test_no_metric_label_or_log_field_is_gone(release, kind):
    assert set(recorded(release, "names")[kind]) - set(getattr(played(release), kind)) == set()


def test_an_upstream_that_lists_no_models_is_named_in_a_header(proxy):
    proxy.upstream.script = lambda exchange: exchange.reply({"data": []}, 500 if "/slow/" in exchange.path else 200)
    assert proxy.client.get("/v1/models").headers["x-toolstitch-unavailable"] == "slow"


def test_a_request_that_comes_back_is_known_by_its_via(proxy):
    via = proxy.client.get("/nowhere").headers["via"]
    assert error_code(proxy.ask("GET", "/v1/models", headers={"via": via})) == "proxy_loop"


def test_a_store_that_is_down_asks_for_a_retry(tmp_path_factory):
    with running_proxy(FIRST, "--store", f"unix://{tmp_path_factory.mktemp('r')}/absent") as proxy:
        answer = proxy.ask(**recorded(FIRST, "routes")["unknown-previous"]["request"])
    assert (answer["status"], error_code(answer), answer["headers"]["retry-after"]) == (503, "store_unavailable", "1")
