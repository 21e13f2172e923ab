import pytest

from elbowroom import Engine
from elbowroom.cli import main
from tests.dashboard import serving
from tests.replay import samples


def test_an_imported_hit_has_its_project_date_speaker_and_title(site, scratch_home):
    serving.write_transcripts(scratch_home)
    assert main(["import"]) == 0
    answer = site.ask("search", q="needle_in_log")
    (hit,) = answer["hits"]
    assert (hit["project"], hit["speaker"], hit["session"]) == ("/src/app", "tool", "s1")
    assert hit["time"] == pytest.approx(samples.START, abs=900)
    assert answer["titles"] == {"s1": site.ask("session", key="store:s1")["title"]}
    assert site.ask("search", q="needle_in_log", project="/src/tool")["hits"] == []


@pytest.mark.parametrize("scope", [{}, {"session": "live"}])
def test_a_hit_hides_a_secret_and_its_original_is_exact(site, scope):
    output = f"deployed with {serving.KEY}"
    messages = samples.conversation(samples.exchange(1, output, command=f"ship {serving.KEY}"))
    with Engine() as engine:
        engine.archive({"messages": messages}, "live")
    (hit,) = site.ask("search", q="deployed", **scope)["hits"]
    assert (hit["snippet"], hit["label"]) == ("deployed with [secret]", "$ ship [secret]")
    assert site.ask("text", ref=hit["ref"])["text"] == output


def test_a_session_is_searched_under_the_name_that_the_proxy_gave_it(site, scratch_home):
    serving.run_behind_proxy(scratch_home, "proxy-0123456789abcdef")
    serving.fill_archive()
    answer = site.ask("search", q="compute", session="run")
    assert {hit["session"] for hit in answer["hits"]} == {"proxy-0123456789abcdef"}
    assert set(answer["titles"].values()) == {samples.ASK}
