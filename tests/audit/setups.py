"""Set-ups for tests and benchmarks. Each is a table of files below a home directory."""

import random
import sys
from pathlib import Path

from tests.home import slug

SERVER = Path(__file__).resolve().parents[1] / "rig" / "mcp_server.py"
SETTINGS = "project/.claude/settings.json"

_WORDS = {
    "en": "review the change and its tests before merge keep each function small report errors with context",
    "zh": "审查 代码 变更 之前 运行 测试 保持 函数 简短 报告 错误 提供 上下文 使用 中文 回答 ， 。",
    "ru": "проверь изменения и тесты перед слиянием сообщай об ошибках кратко",
}


def front(body="Body.", **fields):
    lines = "".join(f"{key}: {value}\n" for key, value in fields.items())
    return f"---\n{lines}---\n{body}\n"


def skill(name, description="Does a thing.", body="Body.", root="project/.claude", **fields):
    return {f"{root}/skills/{name}/SKILL.md": front(body, name=name, description=description, **fields)}


def agent(name, description="Does a thing.", body="Body.", root="project/.claude", **fields):
    return {f"{root}/agents/{name}.md": front(body, name=name, description=description, **fields)}


def server(tools=3, text_chars=100, **extra):
    return {"command": sys.executable, "args": [str(SERVER), str(tools), str(text_chars)], **extra}


def memory_path(home):
    return f".claude/projects/{slug(home / 'project')}/memory/MEMORY.md"


def marketplace(*names):
    """Plugins as the client records them after an install from a Git marketplace. See `plugin_root`."""
    location = "$HOME/.claude/plugins/marketplaces/shop"
    known = {"source": {"source": "github", "repo": "a/b"}, "lastUpdated": "2026-01-01T00:00:00Z"}
    installed = {
        f"{name}@shop": [{"scope": "user", "installPath": f"$HOME/{plugin_root(name)}", "version": "1"}]
        for name in names
    }
    entries = [{"name": name, "source": f"./{name}"} for name in names]
    return {
        ".claude/settings.json": {"enabledPlugins": dict.fromkeys(installed, True)},
        ".claude/plugins/known_marketplaces.json": {"shop": known | {"installLocation": location}},
        ".claude/plugins/installed_plugins.json": {"version": 2, "plugins": installed},
        ".claude/plugins/marketplaces/shop/.claude-plugin/marketplace.json": {
            "name": "shop",
            "owner": {"name": "shop"},
            "plugins": entries,
        },
        **{f"{plugin_root(name)}/.claude-plugin/plugin.json": {"name": name} for name in names},
    }


def plugin_root(name):
    return f".claude/plugins/cache/shop/{name}/1"


class Writer:
    def __init__(self, seed, language="en"):
        self.random, self.language = random.Random(seed), language

    def sentence(self, least=5, most=14):
        words = self.random.choices(_WORDS[self.language].split(), k=self.random.randint(least, most))
        return ("" if self.language == "zh" else " ").join(words)

    def page(self, lines):
        return "\n".join(
            f"## {self.sentence(2, 3)}" if n % 12 == 0 else f"- {self.sentence()}" for n in range(lines)
        )

    def library(self, root, agents, skills, commands, prefix=""):
        files = {}
        for n in range(agents):
            files |= agent(
                f"{prefix}helper-{n}", self.sentence(8, 60), self.page(20), root, tools="Read, Grep"
            )
        for n in range(skills):
            files |= skill(f"{prefix}craft-{n}", self.sentence(8, 90), self.page(20), root)
        for n in range(commands):
            files[f"{root}/commands/team/{prefix}task-{n}.md"] = front(
                self.page(5), description=self.sentence()
            )
        return files


def small(home):
    writer = Writer(1)
    return {
        "project/CLAUDE.md": writer.page(12),
        "project/app.py": "",
        **writer.library("project/.claude", 2, 3, 1),
    }


def chinese(home):
    writer = Writer(2, "zh")
    return {
        "project/CLAUDE.md": f"{writer.page(80)}\n\n参见 @./文档/规范.md 和 @文档/旧.md",
        "project/文档/规范.md": writer.page(40),
        "project/文档/旧.md": writer.page(40),
        "project/main.go": "",
        "project/.claude/rules/风格.md": writer.page(30),
        "project/.claude/rules/java/风格.md": writer.page(30),
        memory_path(home): writer.page(260),
        SETTINGS: {"language": "chinese"},
        **writer.library("project/.claude", 12, 170, 10, prefix="中"),
    }


def plugins_and_servers(home):
    writer = Writer(3)
    return {
        **marketplace("docs", "idle"),
        **writer.library(plugin_root("docs"), 4, 12, 5),
        **writer.library(plugin_root("idle"), 3, 6, 2, prefix="spare-"),
        f"{plugin_root('docs')}/.mcp.json": {"mcpServers": {"index": server(8, 900)}},
        f"{plugin_root('docs')}/CLAUDE.md": writer.page(50),
        "project/CLAUDE.md": f"{writer.page(10)}\nUse docs:craft-1.",
        "project/.mcp.json": {
            "mcpServers": {"wide": server(30, 6000), "hot": server(4, 300, alwaysLoad=True)}
        },
        ".claude/.claude.json": {"mcpServers": {"personal": server(5, 500)}},
    }


def every_scope(home):
    writer = Writer(4)
    return {
        ".claude/CLAUDE.md": f"{writer.page(10)}\n@~/notes.md",
        "notes.md": writer.page(10),
        ".claude/rules/all.md": writer.page(10),
        "CLAUDE.md": writer.page(10),
        "project/CLAUDE.md": f"{writer.page(9)}\n\n<!-- {writer.page(30)} -->\n\n@a.md `@code.md` @../far.md",
        "project/a.md": f"{writer.page(10)}\n@CLAUDE.md",
        "project/code.md": writer.page(40),
        "far.md": writer.page(40),
        "project/AGENTS.md": writer.page(40),
        "project/CLAUDE.local.md": writer.page(10).replace("\n", "\r\n"),
        "project/src/CLAUDE.md": writer.page(40),
        "project/src/lib.rs": "",
        "project/.claude/rules/scoped.md": front(writer.page(40), paths="src/**"),
        "project/.claude/rules/python.md": front(writer.page(20), globs="'*.py'"),
        "project/.claude/rules/old.md": writer.page(40),
        "project/.claude/output-styles/terse.md": front(writer.page(10), name="Terse"),
        memory_path(home): writer.page(30),
        SETTINGS: {
            "claudeMdExcludes": ["**/old.md"],
            "outputStyle": "Terse",
            "skillOverrides": {"craft-1": "off"},
        },
        **writer.library(".claude", 3, 4, 2),
        **writer.library("project/.claude", 5, 6, 3),
    }


def inline_tools(home):
    return {
        "project/.mcp.json": {"mcpServers": {"wide": server(25, 2000)}},
        "project/AGENTS.md": Writer(5, "ru").page(60),
        SETTINGS: {"env": {"ENABLE_TOOL_SEARCH": "false"}, "disableBundledSkills": True},
    }


def generated(seed):
    """A random mixture, with front matter in the many ways that people write it."""

    def build(home):
        writer = Writer(seed, random.Random(seed).choice(["en", "en", "zh", "ru"]))
        pick = writer.random.choice
        files = {
            "project/CLAUDE.md": writer.page(pick([3, 40, 200])),
            f"project/{pick(['a.py', 'a.ts'])}": "",
        }
        styles = [
            "{}",
            '"{}"',
            ">\n  {}\n  more",
            "|\n  {}",
            "Use when: {}",
            "[draft] {}",
            "{} <b> # c",
            "'{}",
        ]
        extras = [{}] * 5 + [
            {"when_to_use": "Often."},
            {"disable-model-invocation": "true"},
            {"paths": "a/*"},
        ]
        for root in (".claude", "project/.claude"):
            for _ in range(pick([0, 5, 40, 200])):
                make, name = (
                    pick([skill, skill, agent]),
                    f"{pick(['go', 'Py', 'x_y', 'tidy'])}-{pick(range(400))}",
                )
                description = pick(styles).format(writer.sentence(3, pick([20, 70, 400])))
                for path, text in make(name, description, writer.page(3), root, **pick(extras)).items():
                    files[path] = pick(["", "", "\ufeff"]) + text.replace("\n", pick(["\n", "\n", "\r\n"]))
            for n in range(pick([0, 3, 12])):
                text = writer.page(pick([2, 30]))
                scoped = pick([text, front(text, paths="[src/**]"), front(text, paths='"**"')])
                files[f"{root}/rules/{pick(['', 'ruby/', 'python/'])}{n}.md"] = scoped
                files[f"{root}/commands/{pick(['', 'a/'])}c{n}.md"] = writer.page(4)
        files[SETTINGS] = pick([{}, {}, {"skillListingBudgetFraction": 0.004}, {"autoMemoryEnabled": False}])
        files[memory_path(home)] = writer.page(pick([0, 20, 300]))
        return files

    return build


def nested_worktree(tree="project/.claude/worktrees/fix", main="project"):
    """The two have the same instructions. Only the main checkout has skills, agents and local files."""
    checked_in = {"CLAUDE.md": Writer(1).page(30), ".claude/rules/style.md": Writer(2).page(20)}
    records = f"{main}/.git/worktrees/fix"
    return {
        **{f"{folder}/{name}": text for folder in (main, tree) for name, text in checked_in.items()},
        **Writer(3).library(f"{main}/.claude", 2, 2, 2),
        **agent("denied", root=f"{main}/.claude"),
        f"{main}/CLAUDE.local.md": Writer(4).page(10),
        f"{main}/.claude/settings.local.json": {"permissions": {"deny": ["Agent(denied)"]}},
        f"{main}/.git/HEAD": "ref: refs/heads/main\n",
        f"{records}/commondir": "../..\n",
        f"{records}/gitdir": f"$HOME/{tree}/.git\n",
        f"{tree}/.git": f"gitdir: $HOME/{records}\n",
    }


def kit(folder):
    """The Markdown of a published kit's agents, skills, commands and rules. Its hooks are left behind."""

    def build(home):
        kinds = ("agents", "skills", "commands", "rules")
        paths = [path for kind in kinds for path in Path(folder, kind).rglob("*.md") if path.is_file()]
        if not paths:
            raise FileNotFoundError(f"{folder} holds no kit; .ci/tools/ecc.sh unpacks one")
        files = {f"project/.claude/{path.relative_to(folder)}": path.read_bytes() for path in paths}
        return files | {"project/app.py": ""}

    return build


WRITTEN = {each.__name__: each for each in (small, chinese, plugins_and_servers, every_scope, inline_tools)}
