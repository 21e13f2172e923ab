import pytest

from elbowroom.conversation.shell import checks_in, command_kind, covers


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
        ("uv add pytest", "run"),
        ("pkill pytest", "run"),
        ("golangci-lint version", "run"),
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
    ("later", "earlier", "closes"),
    [
        ("pytest -q | tail -3", "python -m pytest -x", True),
        ("pytest", "pytest tests/test_a.py::test_b", True),
        ("pytest tests/test_a.py", "pytest tests/test_a.py::test_b", True),
        ("go test ./...", "go test ./cart -run TestSum -v", True),
        ("golangci-lint run | tail -3 && go test ./...", "golangci-lint run | head", True),
        ("pytest tests/test_a.py", "pytest", False),
        ("uv run pytest -n 4 --tb short > log", "pytest", True),
        ("npm run test", "npm test", True),
        ("pytest tests", "pytest tests/test_a.py", True),
        ("CACHE=/tmp go test ./...", "go test ./...", True),
        ("go test ./...", "E2E=1 go test ./...", False),
        ("go test ./cart", "go test ./cart/tax", False),
        ("pytest -k cart", "pytest", False),
        ("pytest", "pytest -m slow", False),
        ("cd ../other && pytest", "pytest", False),
        ("(cd web; npm test)", "npm test", False),
        ("docker exec old pytest", "pytest", False),
        ("tox -e docs", "pytest", False),
    ],
)
def test_a_pass_closes_only_what_it_ran_again(later, earlier, closes):
    [failed] = checks_in(earlier)
    assert any(covers(check, failed) for check in checks_in(later)) is closes
