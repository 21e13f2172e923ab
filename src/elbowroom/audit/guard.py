"""Check that a fix loses nothing by accident.

Each switch is chosen on its own, but switches interact. Two rules can each go because the other has their
text, an excluded rule takes its imports with it, and a pattern can match a second file. So the set-up is
modelled again with the switches on, and compared with what reached the model before.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from elbowroom.audit.components import Changes, Component, Kind, Setup, State, Switch, weigh
from elbowroom.audit.overlap import Overlap, lines_said

_INSTRUCTIONS = (Kind.INSTRUCTIONS, Kind.RULE, Kind.MEMORY)
_SKILLS_TO_TRY = 100


class Guard:
    def __init__(
        self,
        before: Setup,
        unwanted: Collection[Component],
        overlaps: Mapping[Component, Overlap],
        setup_with: Callable[[Sequence[Switch]], Setup],
    ) -> None:
        """`unwanted` are the components whose removal is the point. A mere copy is not one of them."""
        self._before, self._unwanted, self._overlaps, self._setup_with = (
            before,
            unwanted,
            overlaps,
            setup_with,
        )

    def _lost(self, after: Setup) -> Iterator[Component]:
        states = {each.key: each.state for each in after.components if each.is_active}
        said: set[str] | None = None
        for component in self._before.components:
            if not component.is_active or component.kind is Kind.SETTING or component in self._unwanted:
                continue
            if states.get(component.key) is component.state:
                continue
            if component.kind in _INSTRUCTIONS:
                if said is None:
                    resident = (each for each in after.active(*_INSTRUCTIONS) if each.state is State.RESIDENT)
                    said = {line for each in resident for line in lines_said(each.load.text)}
                if lines_said(component.body) <= said:
                    continue
            elif overlap := self._overlaps.get(component):
                original = overlap.original
                if original.key in states or (overlap.is_whole and original in self._unwanted):
                    continue
            yield component

    def harmful(self, switches: Sequence[Switch]) -> list[tuple[Switch, str]]:
        """The switches to leave out, each with the reason. Where two clash, the copy is what stays."""
        safe: list[Switch] = []
        held: list[tuple[Switch, str]] = []

        def admit(batch: Sequence[Switch]) -> None:
            lost = next(self._lost(self._setup_with([*safe, *batch])), None)
            if lost is None:
                safe.extend(batch)
            elif len(batch) > 1:
                admit(batch[: len(batch) // 2])
                admit(batch[len(batch) // 2 :])
            elif lost in batch[0].subjects:
                held.append((batch[0], "no other copy of its text would be left"))
            else:
                held.append((batch[0], f"{lost.name} would be lost with it"))

        if switches:
            admit(sorted(switches, key=lambda each: any(one not in self._unwanted for one in each.subjects)))
        return held

    def displacing(self, switches: Sequence[Switch], changes: Changes) -> list[tuple[Switch, str]]:
        """Room in a full skill list can let a long description in, and that can push a short one out.

        Leaving one skill as it is mostly prevents this. If it does not, the fix's promise counts the loss.
        """
        bare = set(weigh(self._before).undescribed)

        def displaced(spared: Collection[Component]) -> list[Component]:
            rest = {each: load for each, load in changes.items() if each not in spared}
            return [each for each in weigh(self._before, rest).undescribed if each not in bare]

        if bare and (victims := displaced(())):
            on_the_list = [each for each in switches if any(one.bare_line for one in each.subjects)]
            for switch in on_the_list[:_SKILLS_TO_TRY]:
                if not displaced(switch.subjects):
                    return [(switch, f"{victims[0].name} would lose its description in the list")]
        return []
