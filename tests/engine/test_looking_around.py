"""From a hit to its place in the conversation, and from a reference to a picture or a PDF."""

import base64
import io
import re

import pypdf
import pytest

from elbowroom._base.references import RECALL_TOOL, SEARCH_TOOL, ref_of
from tests.engine.agent import FORMATS, Agent
from tests.formats.test_media import pdf


@pytest.fixture(params=FORMATS)
def engine(request, new_engine):
    agent = Agent(request.param).user("<system-reminder>Deploys need a ticket.</system-reminder>")
    agent.user("Deploy the ledger.").run("ls", "Makefile")
    agent.reply("Trying.", [("Bash", {"command": "make deploy"}, "Exit code 2\nledger: quota exceeded")])
    agent.reply("The quota is too low.").user("Raise it.").run("ls -l", "total 4").run("pwd", "/srv")
    made = new_engine(64_000)
    made.fit(agent.request(), "s")
    return made


def test_a_hit_has_its_speaker_turn_and_time(engine):
    (hit,) = engine.search("quota exceeded", failed=True)
    assert (hit.speaker, hit.turn, hit.failed) == ("tool", 2, True)
    text = engine.call_tool(SEARCH_TOOL, {"query": "ledger", "failed": True, "since": "1h"}, session="s")
    assert re.search(r"\(result \$ make deploy, FAILED, by tool, turn 2, 20\d\d-\d\d-\d\d \d\d:\d\d\)", text)


def test_a_clients_notice_is_not_found_as_the_users(engine):
    assert [hit.snippet for hit in engine.search("deploy", role="user")] == ["Deploy the ledger."]
    assert [hit.speaker for hit in engine.search("ticket")] == ["client"]


def test_a_call_leads_to_its_result_and_its_neighbours(engine):
    (hit,) = engine.search('"make deploy"', role="assistant")
    near = engine.call_tool(RECALL_TOOL, {"ref": hit.ref, "around": 1}, session="s")
    assert "> ledger: quota exceeded" in near and "Raise it." not in near
    wide = engine.call_tool(RECALL_TOOL, {"ref": hit.ref, "around": 3}, session="s")
    marks = ["> Makefile", "> Trying.", "FAILED", f"turn 3 user ref={ref_of('Raise it.')}"]
    assert sorted(marks, key=wide.index) == marks and "/srv" not in wide


def test_a_text_without_a_place_says_so(new_engine):
    engine = new_engine()
    ref = engine.compress("alone").ref
    assert "without its place" in engine.call_tool(RECALL_TOOL, {"ref": ref, "around": 1})


def test_a_pdf_over_the_budget_is_named_and_can_be_read_in_parts(new_engine):
    source = {"type": "base64", "media_type": "application/pdf", "data": base64.b64encode(pdf(37)).decode()}
    agent = Agent().user([{"type": "document", "source": source}, {"type": "text", "text": "Summarise it."}])
    engine = new_engine(64_000)
    digest = engine.fit(agent.request()).digest
    assert "37-page document\nNOT SHOWN" in digest
    ref = re.search(r"recall ref=(\w+) to see it", digest)[1]
    heading, part = engine.tool_content(RECALL_TOOL, {"ref": ref, "page": 8}, "anthropic")
    assert "pages 36-37 of 37" in heading["text"] and part["type"] == "document"
    assert len(pypdf.PdfReader(io.BytesIO(base64.b64decode(part["source"]["data"]))).pages) == 2
    assert "only text can be passed" in engine.call_tool(RECALL_TOOL, {"ref": ref})
