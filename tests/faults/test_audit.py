"""Known faults of similar tools, as they would show in the audit."""

from tests.audit.scratch import attachment, project
from tests.audit.setups import SETTINGS, Writer, agent, server, skill

__all__ = ["project"]


def test_inflated_savings(project):
    """Hiding a skill from a full list lets other descriptions in, so next to nothing is saved."""
    project.write(*(skill(f"python-{n}", "x" * 200) for n in range(200)), {"project/app.py": ""})
    project.write(*(skill(f"java-{n}", "x" * 200, Writer(n).page(100)) for n in range(20)))
    report = project.audit()
    assert report["fix"]["switches"] == 20
    assert report["fix"]["saves_chars"] < 200 and report["fix"]["descriptions_restored"] >= 20
    assert all(finding["saves_chars"] < 200 for finding in report["findings"])


def test_assumed_schema(project):
    """A hook's output is not in its settings, so it is unknown and not nothing."""
    project.write(
        {SETTINGS: {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "greet"}]}]}}}
    )
    assert project.audit()["estimated"]
    assert "output is unknown" in project.run()[1]
    project.log_session(
        attachment("hook_success", hookEvent="SessionStart") | {"rendered": [{"content": "Hello."}]}
    )
    assert project.audit()["resident_chars"] == len("Hello.")


def test_failure_shown_as_success(project):
    """A server that does not start is not a server with no tools."""
    servers = {"gone": {"command": str(project.home / "missing")}, "fine": server()}
    project.write({"project/.mcp.json": {"mcpServers": servers}})
    report = project.audit("--probe")
    assert [each["state"] for each in report["components"]] == ["not loaded", "deferred"]
    assert "'gone' did not start" in report["warnings"][0]


def test_silent_omission(project):
    """The short report says how much it leaves out, and the long one has it all."""
    project.write(*(agent(f"spare-{n}") for n in range(40)))
    assert "and 37 more" in project.run()[1]
    verbose = project.run("--verbose")[1]
    assert all(f"spare-{n}:" in verbose for n in range(40))
