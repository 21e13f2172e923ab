import re
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elbowroom.conversation import Call, Result, runs
from elbowroom.conversation.actions import action_of
from elbowroom.conversation.outcomes import outcome_of

OPENING = "=== test session starts ===\nplatform linux\ncollected 21 items"
BACKGROUND = "Command did not complete within its 120s timeout and was moved to the background (ID: b1)."


def outcome(command, output):
    result = Result("id", output, failed=output.startswith("Exit code"))
    return outcome_of(action_of(Call("id", "Bash", {"command": command}, "")), result)


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("pytest", "21 passed in 1s"),
        ("pytest -k refund | tail -1", "4 passed, 17 deselected in 1s"),
        ("pytest -s", "Error: the card was declined\n21 passed in 1s"),
        ("pytest | head -50", "21 passed in 1s"),
        ("cargo test | tail", "test result: ok. 10 passed; 0 failed"),
        ("go test ./... 2>&1 | tail", "ok  \tshop/cart\t0.4s"),
        ("go build ./... 2>&1 | head", "(Bash completed with no output)"),
        ("golangci-lint run | tail -3 && go test ./...", "0 issues.\nok  \tshop/cart\t0.4s"),
        ("set -o pipefail; npm run check | tail -1", "> tsc --noEmit"),
        ("cd api && mix compile", ""),
        ("pytest -qq", "..s..  [100%]"),
        ("pytest > log", ""),
        ("pytest > log; tail -1 log", "21 passed in 1s"),
        ("pytest | grep passed", "21 passed in 1s"),
        ("./run_tests.sh", "all good"),
        ("node --test | tail", "ℹ pass 3\nℹ fail 0\nℹ cancelled 0\nℹ duration_ms 4"),
        ("docker compose exec -T api pytest", "3 passed in 1s"),
    ],
)
def test_a_pass_is_proven(command, output):
    found = outcome(command, output)
    assert (found.passed, found.failed, found.unknown) == (True, False, "")


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("pytest | tail -1", "2 failed, 10 passed"),
        ("pytest | tail -3", "    assert total == 41\nE   AssertionError: 40 is not 41"),
        ("go test ./... | head", "--- FAIL: TestPush (0.01s)"),
        ("go vet ./... 2>&1 | head", "vet: cart/cart.go:28:2: declared and not used: head"),
        ("npx tsc | tail", "a.ts(3,1): error TS2304: no such name"),
        ("mypy . | cat", "ok\n" * 20_000 + "Found 3 errors in 1 file"),
        ("make test", "Exit code 2\nthe flux went sideways"),
        ("timeout 9 pytest", "Exit code 124\nFAILED tests/test_a.py::test_b"),
        ("python a.py | tail", "Traceback (most recent call last):\n  f()\nKeyError: 'tax'"),
        ("bun test", " 3 pass\n 1 fail"),
        ("npx vitest run | tail", " Tests  3 passed (3)\n     Errors  1 error"),
    ],
    ids=range(11),
)
def test_a_failure_is_proven(command, output):
    found = outcome(command, output)
    assert (found.passed, found.failed) == (False, True)


@pytest.mark.parametrize(
    ("command", "output", "why"),
    [
        ("pytest", BACKGROUND, "still running"),
        ("pytest", "命令执行超时", "not seen"),
        ("pytest", "[Old tool result content cleared]", "not seen"),
        ("docker run -d shop pytest", "8f3a9c", "not seen"),
        ("npm test", "Command was cancelled by user before it could complete.", "stopped"),
        ("go test ./...", "ok  \ta\t0.1s\n[Command timed out after 180s]", "stopped"),
        ("timeout 5 go test ./... | tail", "ok  \ta\t0.1s", "not seen"),
        ("npx mocha | grep passing", "  12 passing (3s)", "not seen"),
        ("npx tsc 2>/dev/null | tail", "", "thrown away"),
        ("cargo test nothing", "test result: ok. 0 passed; 0 failed; 9 filtered out", "no tests"),
        ("pytest || echo 'All tests passed'", "All tests passed", "not seen"),
        ("pytest > new.log; cat old.log", "21 passed in 1s", "not seen"),
        ("sh -c 'make test || true'", "", "not seen"),
        ("git checkout main && pytest; git checkout -", "21 passed in 1s", "another branch"),
        ("pytest", "Exit code 143\nCommand timed out after 2m 0s", "timed out"),
        ("pytest | tail", "....\nKilled", "stopped"),
        ("pytest > log 2>&1 &", "", "background"),
        ("pytest 2>&1 | tail -5", "/bin/bash: line 1: pytest: command not found", "not found"),
        ("python -m pytest", "Exit code 1\n/usr/bin/python: No module named pytest", "not found"),
        ("pytest 2>&1 | head -3", OPENING, "not seen"),
        ("go test ./... | head -2", "ok  \ta\t0.1s\nok  \tb\t0.1s", "not seen"),
        ("go test ./... | grep ^ok", "ok  \ta\t0.1s", "not seen"),
        ("pytest > log; echo done", "done", "not seen"),
        ("pytest -q || true", "", "not seen"),
        ("pytest | grep FAILED", "Exit code 1", "another step"),
        ("pytest -k 'not refund'", "20 passed, 4 deselected in 1s", "left tests out"),
        ("go test ./... -run Nothing", "ok  \ta\t0.1s [no tests to run]", "no tests"),
        ("git stash && pytest; git stash pop", "21 passed in 1s", "stashed"),
        ("git stash && pytest; git stash pop", "1 failed in 1s", "stashed"),
        ("pytest", "The user doesn't want to proceed with this tool use.", "not allowed"),
    ],
)
def test_anything_else_is_unknown(command, output, why):
    found = outcome(command, output)
    assert (found.passed, found.failed) == (False, False)
    assert why in found.unknown


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("docker logs web", "Traceback (most recent call last):\n  f()\nKeyError: 'tax'\nINFO serving"),
        ("./list | grep stale", "Exit code 1"),
        ("git diff --stat; diff a b", "Exit code 1\n1c1"),
    ],
)
def test_an_answer_is_no_failure(command, output):
    assert not outcome(command, output).failed


def test_of_a_chain_the_final_exception_is_quoted_with_its_test():
    chain = "E   KeyError: 'c'\n\nDuring handling of the above exception, another exception occurred:\n"
    output = (
        f"___ test_a ___\n{chain}E   TypeError: no count\n___ test_b ___\n{chain}E   OSError: full\n2 failed"
    )
    assert outcome("pytest", output).headline == "test_a: TypeError: no count … 2 failed"


@pytest.mark.parametrize("words", runs._HINTS, ids=range(len(runs._HINTS)))
@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(data=st.data())
def test_a_patterns_hints_cover_whatever_it_matches(words, data):
    found = re.search(words, data.draw(st.from_regex(words, alphabet=[*string.printable, *"ℹ✓"])))
    assert any(hint in found[0] for hint in runs._HINTS[words])
