"""A fleet's changing size as a simulation can play it: all the machines that it ever had, and a stand-in job for each
time that GPUs were absent, not ready, or held by jobs of which there is no record."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import NamedTuple

from fleetwhy_reporter.report.machines import Fleetful, Machines, read_machines


@dataclass
class Withheld:
    since: float
    gpus: int
    until: float = inf


@dataclass
class Machine:
    model: str
    size: int
    withheld: list[Withheld] = field(default_factory=list)
    for_good: int = 0
    """The GPUs that were withheld all the time, and so need no stand-in."""

    def change(self, by: int, at: float) -> None:
        """What was taken last is given back first."""
        if by > 0:
            self.withheld.append(Withheld(at, by))
        if by < 0:
            for each in [each for each in reversed(self.withheld) if each.until == inf]:
                if each.gpus > -by:
                    self.withheld.append(replace(each, gpus=-by, until=at))
                    each.gpus += by
                    return
                each.until, by = at, by + each.gpus
                if not by:
                    return


class _State(NamedTuple):
    at: float
    machines: list[Machines]


def machines_over(had: Sequence[Fleetful], since: float, until: float, most_stand_ins: int) -> list[Machine]:
    """If it changed too often, only every second change is played, or every fourth, and so on."""
    first = next((each for each in reversed(had) if each.since <= since), None)
    later = [each for each in had if since < each.since <= until]
    start, step = _State(since, read_machines(first.machines) if first else []), len(later) // most_stand_ins + 1
    states = [_State(each.since, read_machines(each.machines)) for each in later[::step]]
    while True:
        machines = list(_played([start, *states]))
        if len(states) < 2 or sum(len(each.withheld) for each in machines) <= most_stand_ins:
            return machines
        states = states[::2]


def _played(states: Sequence[_State]) -> Iterator[Machine]:
    for model, size in sorted({(each.model, each.size) for state in states for each in state.machines}):
        there = [
            Counter({size - each.usable: each.number for each in state.machines if each[1:3] == (model, size)})
            for state in states
        ]
        machines = [Machine(model, size) for _ in range(max(each.total() for each in there))]
        by_withheld = defaultdict(list, {0: machines.copy()})
        for state, numbers in zip(states, there, strict=True):
            numbers[size] += len(machines) - numbers.total()
            _move(by_withheld, numbers, state.at)
        for machine in machines:
            lasting = [each for each in machine.withheld if (each.since, each.until) == (states[0].at, inf)]
            machine.for_good = sum(each.gpus for each in lasting)
            machine.withheld = [each for each in machine.withheld if each not in lasting]
            yield machine


def _move(by_withheld: defaultdict[int, list[Machine]], numbers: Counter[int], at: float) -> None:
    """Changes as few machines as it can, by as little. The record does not say which they were."""
    leaving = [
        (gpus, machines.pop()) for gpus, machines in sorted(by_withheld.items()) for _ in machines[numbers[gpus] :]
    ]
    arriving = [gpus for gpus in sorted(numbers) for _ in range(numbers[gpus] - len(by_withheld[gpus]))]
    for (before, machine), after in zip(leaving, arriving, strict=True):
        machine.change(after - before, at)
        by_withheld[after].append(machine)
