import runpy
import sys
from pathlib import Path

import pytest

from tests.hosts.adapters.errand import GATE_WORD, QUESTION, TASK, assert_done

EXAMPLES = Path(__file__).parents[3] / "examples"
NO_AGENTS = {EXAMPLES / "workspace.py", EXAMPLES / "small_digest.py"}


@pytest.mark.parametrize("path", sorted(set(EXAMPLES.glob("*.py")) - NO_AGENTS), ids=lambda p: p.stem)
def test_example_does_the_errand(path, provider, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [str(path), TASK, QUESTION])

    runpy.run_path(str(path))

    assert_done(provider, 8_000, most_rewrites=4)
    assert capsys.readouterr().out.endswith(f"The word is {GATE_WORD}.\n")
