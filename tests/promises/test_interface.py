"""A program written against a release keeps working: its imports, arguments, flags and routes."""

import json

import httpx2
import pytest

from tests.promises import dashboard, interface
from tests.promises.record import proxy_for
from tests.promises.releases import RELEASES, each, recorded
from tests.provider import Provider, Raw

METRICS = (
    "requests_total tokens_before_total tokens_after_total folds_total repairs_total recalls_total "
    "recall_hits_total recall_seconds fit_seconds "
    "open_requests upstream_errors_total retries_total faults_total"
)


@pytest.mark.parametrize(("release", "name"), each("interface.json", "callables"))
def test_every_call_that_was_valid_still_is(release, name):
    old, new = recorded(release, "interface.json")["callables"][name], interface.parameters(name)
    positional = [parameter for parameter, kind, _ in old if kind != "KEYWORD_ONLY"]
    assert [parameter for parameter, kind, _ in new if kind != "KEYWORD_ONLY"][
        : len(positional)
    ] == positional
    before, now = ({parameter: default for parameter, _, default in side} for side in (old, new))
    assert set(before) <= set(now)
    assert all(now[parameter] == default for parameter, default in before.items() if default != "required")
    assert all(parameter in before for parameter, default in now.items() if default == "required")


@pytest.mark.parametrize(("release", "name"), each("interface.json", "records"))
def test_results_keep_their_fields(release, name):
    assert set(recorded(release, "interface.json")["records"][name]) <= set(
        interface.named(name).__struct_fields__
    )


@pytest.mark.parametrize(("release", "name"), each("interface.json", "errors"))
def test_errors_are_caught_as_before(release, name):
    assert set(recorded(release, "interface.json")["errors"][name]) <= set(interface.bases(name))


@pytest.mark.parametrize(("release", "command"), each("interface.json", "commands"))
def test_commands_keep_their_flags(release, command):
    old, new = recorded(release, "interface.json")["commands"][command], interface.options(command)
    assert set(old) <= set(new)
    for name, now in new.items():
        before = old.get(name, {**now, "required": False})
        assert now["takes_value"] == before["takes_value"], name
        assert before["required"] or not now["required"], name
        assert not now["choices"] or set() < set(before["choices"]) <= set(now["choices"]), name


def test_the_proxy_keeps_its_routes_and_metrics(tmp_path):
    said = [{"role": "user", "content": "Hello."}]
    routes = {
        "/v1/messages": {"model": "claude-sonnet-4-5", "max_tokens": 100, "messages": said},
        "/v1/chat/completions": {"model": "gpt-4.1", "messages": said},
        "/v1/responses": {"model": "gpt-5", "input": said},
        "/v1/messages/count_tokens": {"model": "claude-sonnet-4-5", "messages": said},
        "/v1/responses/input_tokens": {"model": "gpt-5", "input": said},
        "/v1/responses/compact": {"model": "gpt-5", "input": said},
        "/v1/anything/else": {"input": "Hello."},
    }
    with (
        Provider() as provider,
        proxy_for(provider, tmp_path / "store.db") as url,
        httpx2.Client(base_url=url, trust_env=False, timeout=60) as http,
    ):
        provider.other = lambda seen: Raw([json.dumps({"input_tokens": 1, "output": []}).encode()])
        for route, body in routes.items():
            assert http.post(route, json=body).status_code == 200
            assert provider.requests[-1].path == route and b"Hello." in provider.requests[-1].raw
        assert http.get("/healthz").status_code == 200
        metrics = http.get("/metrics").text
    assert [name for name in METRICS.split() if f"elbowroom_{name}" not in metrics] == []


@pytest.mark.parametrize("release", RELEASES)
def test_the_dashboards_routes_keep_their_fields(release, scratch_home, tmp_path):
    (tmp_path / "library.db").write_bytes(recorded(release, "library.db"))
    today = dashboard.describe(scratch_home, tmp_path / "library.db")
    for route, fields in recorded(release, "dashboard.json").items():
        assert set(fields) <= set(today[route])
