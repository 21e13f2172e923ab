"""The last step before a view is saved refuses one that breaks a promise."""

import pytest
from msgspec import structs

from elbowroom import ElbowroomError, Engine
from elbowroom.engine import pipeline

CALL = {"type": "tool_use", "id": "c1", "name": "Bash", "input": {"command": "ls"}}
HISTORY = [
    {"role": "user", "content": "Look around."},
    {"role": "assistant", "content": [CALL]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "a.py"}]},
]


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda entries: entries[:-1], "out of place"),
        (lambda entries: (entries[0], entries[2]), "out of place"),
        (lambda entries: entries[1:], "changes what was sent"),
        (lambda entries: (*entries[:2], structs.replace(entries[2], tokens=9_000)), "over its budget"),
    ],
)
def test_a_broken_view_is_refused_and_not_saved(monkeypatch, damage, complaint):
    engine, extend = Engine(":memory:", 4_000), pipeline.extend
    engine.fit({"messages": HISTORY[:1]}, format="anthropic")

    def damaged(*arguments):
        draft = extend(*arguments)
        return structs.replace(draft, view=structs.replace(draft.view, entries=damage(draft.view.entries)))

    with monkeypatch.context() as patch, pytest.raises(ElbowroomError, match=complaint):
        patch.setattr(pipeline, "extend", damaged)
        patch.setattr(pipeline, "fold_reason", lambda *_: None)
        engine.fit({"messages": HISTORY})
    assert engine.fit({"messages": HISTORY}).request["messages"] == HISTORY


def test_a_fold_that_is_given_up_calls_nobody():
    calls = []
    engine = Engine(
        ":memory:", 64_000, summarizer=lambda *_: calls.append(1), before_fold=lambda *_: calls.append(2)
    )
    assert not engine.fit({"messages": HISTORY}, fold=True).folded
    assert not calls
