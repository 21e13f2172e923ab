"""The design's promises, over seeded random conversations."""

import copy
import re

from hypothesis import given, settings
from hypothesis import strategies as st

from elbowroom import Engine
from elbowroom._base.references import REFERENCE, ref_of
from elbowroom.store import open_store
from tests.engine.agent import (
    FORMATS,
    Agent,
    Provider,
    numbered,
    prose,
    sent,
    service_log,
    source_file,
    text_of,
)

SEEDS = st.integers(0, 5)
ODD_TEXT = st.text(st.sampled_from('a `\n\r\0\ud800汉😀<>[]{}"\\'), min_size=1, max_size=60)
CALLS = st.one_of(
    st.builds(
        lambda n, size: ("Read", {"file_path": f"m{n}.py"}, numbered(source_file(n, size))),
        SEEDS,
        st.sampled_from([2, 20, 300]),
    ),
    st.builds(
        lambda n: ("Edit", {"file_path": f"m{n}.py", "old_string": "value * 1", "new_string": "value"}, "ok"),
        SEEDS,
    ),
    st.builds(
        lambda n, size: ("Write", {"file_path": f"m{n}.py", "content": source_file(n, size)}, "ok"),
        SEEDS,
        st.sampled_from([5, 250]),
    ),
    st.builds(
        lambda n, size: ("Bash", {"command": "./serve"}, service_log(n, size)),
        SEEDS,
        st.sampled_from([3, 150]),
    ),
    st.builds(lambda text: ("Bash", {"command": text}, text), ODD_TEXT),
    st.just(("Bash", {"command": "sleep 999"}, None)),
)
STEPS = st.one_of(
    st.lists(CALLS, min_size=1, max_size=3),
    st.lists(CALLS, min_size=1, max_size=1),
    st.builds(prose, SEEDS, st.sampled_from([8, 200, 4_000])),
    ODD_TEXT,
)
AGENTS = st.builds(Agent, st.sampled_from(FORMATS), thinking=st.booleans())
BUDGETS = st.sampled_from([300, 1_000, 2_500, 8_000])
SCRIPTS = st.lists(STEPS, min_size=5, max_size=18)


def requests(agent, script):
    agent.user("Make the ledger balance.")
    yield agent.request()
    for step in script:
        if isinstance(step, str):
            agent.reply("Done so far.").user(step)
        else:
            agent.reply("Working.", step)
            if any(output is None for *_, output in step):
                agent.user("Stop that, go on.")
        yield agent.request()


def reachable(engine, text):
    found, waiting = set(), REFERENCE.findall(text)
    while waiting:
        if (ref := waiting.pop()) not in found:
            found.add(ref)
            waiting += REFERENCE.findall(engine.recall(ref))
    return found


@settings(max_examples=60)
@given(AGENTS, BUDGETS, SCRIPTS)
def test_every_request_fits_is_valid_only_grows_between_folds_and_leaves_its_input_alone(
    agent, budget, script
):
    provider = Provider(agent)
    with Engine(":memory:", budget, "o200k") as engine:
        for request in requests(agent, script):
            before = copy.deepcopy(request)
            provider.receive(engine.fit(request))
            assert request == before


@settings(max_examples=30)
@given(AGENTS, BUDGETS, SCRIPTS)
def test_a_restart_before_every_request_changes_nothing(agent, budget, script):
    provider, store = Provider(agent), open_store(":memory:")
    with Engine(":memory:", budget, "o200k") as steady:
        for request in requests(agent, script):
            expected = provider.receive(steady.fit(request))
            assert Engine(store, budget, "o200k").fit(request) == expected
    store.close()


@settings(max_examples=30)
@given(AGENTS, BUDGETS, SCRIPTS)
def test_every_output_is_in_view_or_behind_a_reference_that_recalls_it_exactly(agent, budget, script):
    with Engine(":memory:", budget, "o200k") as engine:
        for request in requests(agent, script):
            fitted = engine.fit(request)
        visible = text_of(sent(fitted))
        refs = reachable(engine, visible)
        for output in agent.outputs:
            assert engine.recall(ref_of(output)) == output
            assert output in visible or ref_of(output) in refs
        assert not re.search(r"ref=(?!er_)", visible)
