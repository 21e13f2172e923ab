"""One audit: read the set-up, weigh it, judge it, and report."""

from __future__ import annotations

import heapq
import os
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import islice

from elbowroom import tokens
from elbowroom._base.home import codex_home
from elbowroom._base.masking import masked
from elbowroom.audit import claude, codex, markdown
from elbowroom.audit.checks import Problem, run_checks, score_checks, score_of
from elbowroom.audit.claude.place import Place, fatal_flaw
from elbowroom.audit.components import (
    CLIENTS,
    Catalogue,
    Component,
    Kind,
    Load,
    Options,
    Scales,
    Server,
    Setup,
    State,
    Switch,
    after_compaction,
    assume_all,
    saving,
    weigh,
)
from elbowroom.audit.files import Files, Json
from elbowroom.audit.fix import switched
from elbowroom.audit.guard import Guard
from elbowroom.audit.history import PastSessions, read_past_sessions
from elbowroom.audit.needs import Bucket, Ground, Need, find_surplus, sort_into_buckets
from elbowroom.audit.overlap import OverlapFinder
from elbowroom.audit.project import survey
from elbowroom.audit.report import (
    VERSION,
    Action,
    ComponentReport,
    Finding,
    FixPromise,
    Part,
    Report,
    Subject,
)
from elbowroom.configfiles.claude import settings_paths
from elbowroom.cost.rate import Rate, rate_of_use
from elbowroom.errors import BadInput
from elbowroom.models import ModelTable

_FILES_WITH_SECTIONS = 10
_TOP_ACTIONS = 3


def _identity(component: Component) -> tuple[str, ...]:
    return component.kind, component.name, component.description, component.body


def _actions(findings: list[Finding]) -> Iterator[Action]:
    """A finding about components that an earlier action has already dealt with makes no new action."""
    dealt_with: set[tuple[str, str]] = set()
    for finding in findings:
        subjects = {(subject.name, subject.path) for subject in finding.subjects}
        if not subjects or not subjects <= dealt_with:
            dealt_with |= subjects
            first = finding.subjects[0].name if subjects else finding.path
            lead = "Start with" if len(subjects) > 1 else "See"
            where = f" {lead} {first}." if first and first not in finding.advice else ""
            yield Action(finding.advice + where, finding.saves_tokens, finding.saves_usd)


def _switches(problems: list[Problem]) -> list[Switch]:
    return [switch for problem in problems for switch in problem.switches]


class Audit:
    def __init__(self, directory: str | os.PathLike[str], options: Options) -> None:
        for folder in (directory, *options.plugin_dirs):
            if not os.path.isdir(folder):
                raise BadInput(f"{os.fspath(folder)} is not a directory")
        if options.client not in CLIENTS:
            raise BadInput(f"unknown client {options.client!r}; choose {' or '.join(CLIENTS)}")
        self.directory, self.options = os.path.realpath(directory), options
        self._files = Files()
        self._scales: dict[str, Scales] = {}
        self._probed: dict[tuple[str, str], Catalogue] = {}
        self._survey = survey(self.directory, self._files)
        has_past = options.client == "claude-code" and not options.project_only
        self._past = read_past_sessions(self.directory) if has_past else PastSessions()

        self._setup = setup = self._read()
        self._weights = weigh(setup)
        self._own_scales = self._scales_for(setup, options.models)
        self._resident = self._own_scales.total(self._weights.loads.values())
        self._on_use = {each: self._own_scales.on_use(each) for each in setup.components}
        self._finder = OverlapFinder()
        self._overlaps = self._finder.find(setup, options.thresholds.overlap_percent)
        self._needs = sort_into_buckets(setup, self._survey, self._past, self._overlaps, options)
        self._spared: list[Subject] = []
        self._last_switched: tuple[Json, Setup] | None = None
        self._problems = [
            *self._safe_surplus(),
            *run_checks(setup, self._weights, self._overlaps, options.thresholds),
        ]
        self.switches = _switches(self._problems)

    def _safe_surplus(self) -> list[Problem]:
        """What can go. A component whose removal would lose something else counts as needed."""
        while True:
            problems = find_surplus(self._setup, self._needs, self._overlaps, self._past, self.options)
            if self.options.project_only:
                return problems
            switches = _switches(problems)
            subjects = (subject for switch in switches for subject in switch.subjects)
            unwanted = {each for each in subjects if self._needs[each].ground is not Ground.REPEATS}
            guard = Guard(self._setup, unwanted, self._overlaps, self._setup_with)
            changes = {each: load for one in problems if one.switches for each, load in one.changes.items()}
            held = guard.harmful(switches) or guard.displacing(switches, changes)
            spared = {each: reason for switch, reason in held for each in switch.subjects}
            if not spared:
                return problems
            for component, reason in spared.items():
                self._needs[component] = Need(Bucket.SOMETIMES, [reason])
                self._spared.append(Subject(component.name, component.path, reason))

    def _setup_with(self, switches: Sequence[Switch]) -> Setup:
        local = self._files.json(settings_paths(self.directory)["local"]) or {}
        settings = switched({} if fatal_flaw(local) else local, switches)[0]
        if self._last_switched is None or self._last_switched[0] != settings:
            self._last_switched = settings, self._read(settings)
        return self._last_switched[1]

    @cached_property
    def rate(self) -> Rate | None:
        if self.options.project_only:
            return None
        return rate_of_use(self.options.client, self.directory, self.options.models)

    def _usd(self, tokens: int) -> float | None:
        return self.rate.usd(tokens) if self.rate else None

    def _catalogues(self, servers: list[Server]) -> list[Catalogue]:
        if not self.options.probe:
            return [self._past.catalogue(server) for server in servers]
        if new := [each for each in servers if (each.path, each.name) not in self._probed]:
            from elbowroom.audit.probe import probe_all  # the SDK is slow to import

            answers = probe_all(new, self.directory, self.options.probe_seconds)
            self._probed.update(zip(((each.path, each.name) for each in new), answers, strict=True))
        return [self._probed[each.path, each.name] for each in servers]

    def _read(self, local: Json | None = None) -> Setup:
        if self.options.client == "codex":
            return codex.read_setup(self.directory, self._files, self.options, self._catalogues)
        place = Place(self.directory, self._files, self.options, local)
        return claude.read_setup(
            place, self._catalogues, self._survey.nested_instructions, self._past.hook_output
        )

    def _read_project_alone(self) -> Setup:
        options = Options(self.options.client, project_only=True)
        if options.client == "codex":
            return codex.read_setup(self.directory, self._files, options, assume_all)
        return claude.read_setup(Place(self.directory, self._files, options), assume_all)

    def _scales_for(self, setup: Setup, models: ModelTable) -> Scales:
        tokenizer = models.tokenizer(setup.model)
        return self._scales.setdefault(tokenizer, Scales(partial(tokens.count, tokenizer=tokenizer)))

    @property
    def warnings(self) -> list[str]:
        return list(self._files.warnings)

    def _other_clients(self) -> list[str]:
        folders = [os.path.join(self.directory, ".codex")]
        if not self.options.project_only:
            folders.append(codex_home())
        if self.options.client == "codex" or not any(map(os.path.isdir, folders)):
            return []
        return ["Codex is set up here too, and loads other files: `--client codex` audits those."]

    def promise(self) -> FixPromise:
        """The set-up is modelled again under the new settings, so knock-on effects are included."""
        if not self.switches or self.options.project_only:
            return FixPromise(spared=self._spared)
        setup = self._setup_with(self.switches)
        after = weigh(setup)
        saved = saving(self._resident, self._own_scales.total(after.loads.values()))
        bare_before, bare_after = ({each.key for each in one.undescribed} for one in (self._weights, after))
        listed = {each.key for each in after.loads if each.state is State.LISTED}
        return FixPromise(
            switches=len(self.switches),
            saves_chars=saved.chars,
            saves_tokens=saved.tokens,
            descriptions_restored=len((bare_before - bare_after) & listed),
            descriptions_lost=len(bare_after - bare_before),
            saves_usd=self._usd(saved.tokens),
            saves_usd_a_month=self.rate.usd_a_month(saved.tokens) if self.rate else None,
            score_after=score_of(score_checks(setup, self._own_scales, self._finder)),
            spared=self._spared,
        )

    def _finding(self, problem: Problem) -> Finding:
        scales = self._own_scales
        after = scales.resident(self._setup, problem.changes) if problem.changes else self._resident
        saved, built_in = saving(self._resident, after), scales.size(Load(framing=problem.built_in_chars))
        saved_tokens = max(saved.tokens + built_in.tokens, 0)
        heaviest_first = sorted(problem.subjects, key=lambda each: (-each.load.chars, -each.lines))
        subjects = [Subject(each.name, each.path, problem.subjects[each]) for each in heaviest_first]
        return Finding(
            check=problem.check,
            message=problem.message,
            advice=problem.advice,
            path=problem.path or (subjects[0].path if len(subjects) == 1 else ""),
            subjects=subjects,
            saves_chars=max(saved.chars + built_in.chars, 0),
            saves_tokens=saved_tokens,
            saves_on_use_tokens=sum(map(scales.sampled, problem.excess)),
            fixable=bool(problem.switches),
            saves_usd=self._usd(saved_tokens),
        )

    def _parts(self, component: Component, with_sections: bool) -> list[Part]:
        if with_sections:
            return [
                Part(title, self._own_scales.tokens(text))
                for title, text in markdown.sections(component.body)
            ]
        return [Part(tool.name, self._own_scales.definition(tool.definition)) for tool in component.tools]

    def _component(self, component: Component, is_undescribed: bool, with_sections: bool) -> ComponentReport:
        size = self._own_scales.size(self._weights.loads.get(component, Load()))
        need, overlap = self._needs[component], self._overlaps.get(component)
        return ComponentReport(
            kind=component.kind.value,
            name=component.name,
            scope=component.scope.value,
            state=(State.NAME_ONLY if is_undescribed else component.state).value,
            path=component.path,
            note="the list has no room for its description"
            if is_undescribed
            else component.cut or component.note,
            lines=component.lines,
            resident_chars=size.chars,
            resident_tokens=size.tokens,
            on_use_tokens=self._on_use[component],
            estimated=component.estimated,
            bucket=need.bucket.value,
            evidence=need.evidence,
            after_compaction=after_compaction(component, self.options.client),
            copies=component.copies,
            parts=self._parts(component, with_sections),
            repeated_lines=list(map(masked, overlap.lines)) if overlap else [],
        )

    def _components(self) -> list[ComponentReport]:
        """A shadowed file with the same text as the one that loads is counted once, as a copy of it."""
        loaded = {_identity(each): each for each in self._setup.components if each.is_active}
        distinct = []
        for component in self._setup.components:
            original = loaded.get(_identity(component), component)
            if original is component or component.is_active or not component.body:
                distinct.append(component)
            elif component.path not in original.copies:
                original.copies.append(component.path)
        heaviest: set[Component] = set()
        for is_resident in (True, False):
            files = (
                each for each in distinct if each.is_active and (each.state is State.RESIDENT) is is_resident
            )
            heaviest.update(heapq.nlargest(_FILES_WITH_SECTIONS, files, key=lambda each: len(each.body)))
        undescribed = set(self._weights.undescribed)
        return [
            self._component(each, each in undescribed, each in heaviest and each.kind is not Kind.SERVER)
            for each in distinct
        ]

    def report(self) -> Report:
        components = self._components()
        findings = sorted(
            map(self._finding, self._problems),
            key=lambda each: (-each.saves_tokens, -each.saves_on_use_tokens),
        )
        project = self._read_project_alone()
        checks = project_checks = score_checks(project, self._scales_for(project, ModelTable()), self._finder)
        if not self.options.project_only:
            checks = score_checks(self._setup, self._own_scales, self._finder)
        # Identical copies under other names count once.
        on_use = {(each.body, each.deferred): size for each, size in self._on_use.items() if size}
        return Report(
            version=VERSION,
            directory=self.directory,
            client=self.options.client,
            model=self._setup.model,
            window=self._setup.window,
            resident_chars=self._resident.chars,
            resident_tokens=self._resident.tokens,
            on_use_tokens=sum(on_use.values()),
            estimated=any(each.estimated for each in components),
            sessions_read=self._past.sessions,
            score=score_of(checks),
            score_checks=checks,
            components=components,
            findings=findings,
            actions=list(islice(_actions(findings), _TOP_ACTIONS)),
            fix=self.promise(),
            advice=[*self._setup.advice, *self._other_clients()],
            warnings=self.warnings,
            project_score=score_of(project_checks),
            rate=self.rate,
            resident_usd=self._usd(self._resident.tokens),
        )
