"""What kind of project this is, and what kind a component is meant for."""

from __future__ import annotations

import os
import re
from collections import deque
from typing import NamedTuple

from elbowroom.audit.files import Files

LIMIT_ENTRIES = 20_000

_LIMIT_MANIFESTS = 50
_LIMIT_MANIFEST_BYTES = 1 << 20
_NOT_OWN = {"node_modules", "vendor", "venv", "site-packages", "__pycache__", "target", "dist", "build"}
_MANIFEST = re.compile(
    r"package\.json|pyproject\.toml|requirements.*\.txt|setup\.(py|cfg)|Pipfile|environment\.ya?ml|Gemfile"
    r"|composer\.json|pom\.xml|build\.gradle(\.kts)?|pubspec\.yaml|mix\.exs"
)


class _Stack(NamedTuple):
    aliases: str  # words of a component's name that point to it
    files: str = ""  # endings of file names that show it
    packages: str = ""  # words of a manifest that show it


_JAVASCRIPT = ".js .jsx .mjs .cjs .ts .tsx .vue .svelte package.json"
_STACKS = {
    "Python": _Stack("python py pytest", ".py .ipynb pyproject.toml requirements.txt"),
    "JavaScript or TypeScript": _Stack("javascript typescript js ts nodejs bun deno", _JAVASCRIPT),
    "a web front end": _Stack(
        "frontend css html tailwind", f"{_JAVASCRIPT} .html .css .scss .erb .cshtml .razor"
    ),
    "Go": _Stack("go golang", ".go go.mod"),
    "Rust": _Stack("rust cargo", ".rs Cargo.toml"),
    "Java": _Stack("java jpa", ".java pom.xml"),
    "Kotlin": _Stack("kotlin ktor", ".kt"),
    "Gradle": _Stack("gradle", ".gradle .kts"),
    "Scala": _Stack("scala", ".scala .sbt"),
    "Android": _Stack("android", "AndroidManifest.xml .kt"),
    "Swift": _Stack("swift swiftui xcode", ".swift"),
    "C or C++": _Stack("cpp c++ cmake", ".c .h .cc .cpp .hpp .cxx CMakeLists.txt"),
    "C#": _Stack("csharp c#", ".cs .csproj"),
    "F#": _Stack("fsharp f#", ".fs .fsproj"),
    ".NET": _Stack("dotnet", ".cs .csproj .fs .fsproj .sln"),
    "PHP": _Stack("php wordpress", ".php composer.json"),
    "Ruby": _Stack("ruby", ".rb Gemfile"),
    "Perl": _Stack("perl", ".pl .pm"),
    "Dart": _Stack("dart flutter", ".dart pubspec.yaml"),
    "Elixir": _Stack("elixir", ".ex .exs"),
    "Haskell": _Stack("haskell", ".hs .cabal"),
    "Lua": _Stack("lua", ".lua"),
    "Zig": _Stack("zig", ".zig"),
    "Solidity": _Stack("solidity", ".sol"),
    "ArkTS": _Stack("arkts harmonyos", ".ets"),
    "Terraform": _Stack("terraform", ".tf"),
    "Django": _Stack("django", "manage.py", "django"),
    "FastAPI": _Stack("fastapi", packages="fastapi"),
    "Flask": _Stack("flask", packages="flask"),
    "PyTorch": _Stack("pytorch", packages="torch pytorch"),
    "React": _Stack("react", ".jsx .tsx", "react"),
    "Next.js": _Stack("nextjs", packages="next"),
    "Vue": _Stack("vue nuxt", ".vue", "vue nuxt"),
    "Svelte": _Stack("svelte sveltekit", ".svelte", "svelte"),
    "Angular": _Stack("angular", "angular.json", "angular"),
    "NestJS": _Stack("nestjs", packages="nestjs"),
    "Prisma": _Stack("prisma", ".prisma", "prisma"),
    "Laravel": _Stack("laravel", packages="laravel"),
    "Rails": _Stack("rails", packages="rails"),
    "Spring": _Stack("spring springboot", packages="springframework"),
    "Quarkus": _Stack("quarkus", packages="quarkus"),
}
_BY_ALIAS = {alias: name for name, stack in _STACKS.items() for alias in stack.aliases.split()}
# In running text or beside other words, these are just as often plain English.
_AMBIGUOUS = frozenset("go swift spring react cargo rails dart flask bun ts py js angular".split())  # noqa: SIM905
_GO_AS_A_VERB = re.compile(r"\bgo[-_ ](to|live|no|back|ahead|through)\b|[-_ ]go$")

_DOMAINS = re.compile(
    r"\b(api|graphql|database|sql|postgres\w*|mysql|redis|clickhouse|migrations?|docker|kubernetes|k8s|deploy\w*"
    r"|devops|cloud|aws|azure|gcp|security|auth\w*|compliance|network\w*|performance|accessibility|a11y|seo|ui|ux"
    r"|browser|e2e|mobile|ml|llm|video|audio|image|pdf|excel|slides|spreadsheet|email|marketing|finance|billing"
    r"|trading|legal|health\w*|medical|logistics|scientific|research|jira|slack|figma|github|gitlab|backend"
    r"|i18n|translat\w*|game|blockchain|analytics)\b"
    r"|数据库|安全|部署|性能|接口|前端|后端|翻译|金融|医疗|法律|运维",
    re.ASCII,
)


class Survey(NamedTuple):
    stacks: dict[str, str]  # each with the file that shows it
    nested_instructions: list[str]
    complete: bool


def survey(directory: str, files: Files) -> Survey:
    """Breadth first, so that a limit cuts off only the depths of a large tree."""
    endings: dict[str, str] = {}
    manifests, nested, count = [], [], 0
    pending = deque([directory])
    while pending and count < LIMIT_ENTRIES:
        try:
            entries = sorted(os.scandir(folder := pending.popleft()), key=lambda entry: entry.name)
        except OSError:
            continue  # a closed folder of the project is no part of the set-up
        count += len(entries)
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _NOT_OWN:
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
                continue
            for ending in (entry.name, os.path.splitext(entry.name)[1]):
                endings.setdefault(ending, entry.path)
            if entry.name == "CLAUDE.md" and folder != directory:
                nested.append(entry.path)
            elif _MANIFEST.fullmatch(entry.name):
                manifests.append(entry.path)
    packages: dict[str, str] = {}
    for path in reversed(manifests[:_LIMIT_MANIFESTS]):
        text = (files.read(path, _LIMIT_MANIFEST_BYTES) or b"").replace(b"\0", b"").decode("latin-1").lower()
        packages.update(dict.fromkeys(re.findall(r"[a-z]+", text), path))
    stacks = {}
    for name, stack in _STACKS.items():
        signs = [*map(packages.get, stack.packages.split()), *map(endings.get, stack.files.split())]
        if sign := next(filter(None, signs), None):
            stacks[name] = os.path.relpath(sign, directory)
    return Survey(stacks, nested, complete=not pending)


def stacks_named_by(name: str) -> list[str]:
    name = _GO_AS_A_VERB.sub("", name.lower())
    return list(dict.fromkeys(_BY_ALIAS[word] for word in re.findall(r"[a-z+#]+", name) if word in _BY_ALIAS))


def stacks_of_rule(relative_path: str) -> list[str]:
    # As a folder of rules, "web" means the front end; in a name such as web-search it does not.
    return stacks_named_by(re.sub(r"(^|/)web/", "/frontend/", relative_path))


def stacks_described_by(description: str) -> list[str]:
    words = re.findall(r"[a-z+#]+", description.lower())
    return list(
        dict.fromkeys(_BY_ALIAS[word] for word in words if word in _BY_ALIAS and word not in _AMBIGUOUS)
    )


def domain_of(text: str) -> str:
    return match[0] if (match := _DOMAINS.search(text.lower().replace("_", " "))) else ""
