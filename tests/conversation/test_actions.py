import pytest

from elbowroom.conversation import Call, Result
from elbowroom.conversation.actions import action_of
from elbowroom.conversation.outcomes import outcome_of


def action(name, **arguments):
    return action_of(Call("id", name, arguments, ""))


@pytest.mark.parametrize(
    ("found", "kind", "paths"),
    [
        (action("Read", file_path="a.py"), "read", ("a.py",)),
        (action("str_replace_editor", command="view", path="a.py"), "read", ("a.py",)),
        (action("mcp__fs__write_file", path="a.py", content=""), "write", ("a.py",)),
        (action("edit", path="a.py", oldText="a", newText="b"), "edit", ("a.py",)),
        (
            action("shell", command=["bash", "-lc", "cd x && nl -ba 'my file.py' | sed -n '5,9p'"]),
            "read",
            ("x/my file.py",),
        ),
        (action("Bash", command="cat > a.py <<'EOF'\nx = 1\nEOF"), "write", ("a.py",)),
        (action("Bash", command="rg -n todo | head"), "search", ()),
        (action("Bash", command="cat a.py > b.py"), "run", ()),
        (action("update_plan", plan=[]), "plan", ()),
        (action("book_flight", city="Oslo"), "other", ()),
    ],
)
def test_a_call_is_known_by_what_it_does(found, kind, paths):
    assert (found.kind, found.paths) == (kind, paths)


@pytest.mark.parametrize(
    ("command", "output", "failed"),
    [
        ("cargo test | tail", "error[E0425]: cannot find value `x`", True),
        ("go test ./...", "--- FAIL: TestSum (0.00s)", True),
        ("npx tsc", "a.ts(3,1): error TS2304: Cannot find name", True),
        ("./deploy", "Exit code 3\nno route to host", True),
        ("./deploy", '{"output": "no route", "exit_code": 1}', True),
        ("tracker close 7 --reason 'all tests pass'", "Closed: 2 errors fixed", False),
        ("pip install pytest", "Successfully installed pytest, with 1 error ignored", False),
        ("pytest", "12 passed, 0 failed", False),
        ("cat notes.txt", "Error: this is only a file's text", False),
        ("grep -r FAILED .", "a.log:FAILED test_x", False),
    ],
)
def test_a_failure_is_told_from_text_that_only_speaks_of_one(command, output, failed):
    assert outcome_of(action("Bash", command=command), Result("id", output)).failed is failed
