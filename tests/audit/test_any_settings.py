"""Whatever a known key holds, there is a report."""

import copy
import json

import pytest

from elbowroom.audit import audit_json
from tests.audit.setups import SETTINGS, agent, marketplace, plugin_root, skill

WRONG = [None, 10**400, float("nan"), "", "\0", "\ud800", "x" * 5000, [[]], {"": []}]
ROOT = plugin_root("kit")
FILES = {
    **marketplace("kit"),
    f"{ROOT}/.claude-plugin/plugin.json": {
        "name": "kit",
        "skills": "./skills",
        "agents": ["./agents"],
        "commands": {"c": {"source": "./c.md"}},
        "mcpServers": "./servers.json",
    },
    "project/.claude/settings.local.json": {
        "autoMemoryDirectory": "a",
        "deniedMcpServers": [{"serverUrl": "b"}],
    },
    SETTINGS: {
        "permissions": {"deny": ["Read(a)"]},
        "hooks": {"SessionStart": [{"hooks": [{"command": "a"}]}]},
        "claudeMdExcludes": ["a"],
        "env": {"SLASH_COMMAND_TOOL_CHAR_BUDGET": "9"},
        "skillListingMaxDescChars": 9,
        "model": "opus",
    },
    "project/.mcp.json": {"mcpServers": {"a": {"command": "a", "args": ["b"]}}},
    ".claude/.claude.json": {"skillUsage": {"s": {"usageCount": 1, "lastUsedAt": 1}}},
}


def with_one_wrong_value(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for wrong in (*WRONG, *with_one_wrong_value(value[key])):
            changed = copy.copy(value)
            changed[key] = wrong
            yield changed


@pytest.mark.parametrize("path", FILES)
def test_no_value_stops_the_audit(project, path):
    project.write(FILES, skill("s"), agent("a"), skill("t", root=ROOT), {"project/CLAUDE.md": "Hi."})
    for values in with_one_wrong_value(FILES[path]):
        project.write({path: json.dumps(values)})
        assert "s" in [each["name"] for each in audit_json(project.path)["components"]], values
