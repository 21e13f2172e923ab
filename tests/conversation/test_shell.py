import pytest

from elbowroom.conversation.shell import command_kind, failing_line


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("cd api && CI=1 .venv/bin/pytest -q | tail -5", "test"),
        ("npm run test:unit", "test"),
        ("python tests/runtests.py auth", "test"),
        ("go build ./... && go test ./...", "test"),
        ("golangci-lint run", "build"),
        ("pip install pytest", "run"),
        ("If `tzname` is 'UTC', it's kept. The test sets it", "run"),
        ("rm -rf build", "run"),
        ("grep -rn 'a; pytest' tests", "look"),
        ("git log --oneline", "look"),
        ("git -C api commit -m \"$(cat <<'EOF'\nDon't; git revert\nEOF\n)\"", "commit"),
        ("git checkout -- src", "undo"),
        ("git checkout main", "look"),
        ("git restore --staged a.py", "look"),
        ("cat > run.sh <<EOF\npytest\nEOF", "edit"),
        ("cat > a.py <<'EOF'\nit's\nEOF\npytest", "test"),
        ("sed -i s/a/b/ a.py", "edit"),
        ("sleep 30; gh run list", "wait"),
        ("", "look"),
    ],
)
def test_a_command_is_known_by_its_words(command, kind):
    assert command_kind(command) == kind


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("2 failed, 10 passed", True),
        ("--- FAIL: TestPush (0.01s)", True),
        ("a.ts(3,1): error TS2304: no such name", True),
        ("ok\n" * 10_000 + "Found 3 errors in 1 file", True),
        ("    assert total == 41\nE   AssertionError: 40 is not 41", True),
        ("test result: ok. 10 passed; 0 failed", False),
        ("test_error_page PASSED", False),
    ],
    ids=range(7),
)
def test_a_failure_shows_through_a_pipe(output, failed):
    assert bool(failing_line(output)) is failed
