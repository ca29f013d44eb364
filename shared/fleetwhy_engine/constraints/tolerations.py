"""An instance's taints keep off every job that does not tolerate them, so every job has this constraint."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from fleetwhy._schema import labels
from fleetwhy._schema.configuration import Configuration
from fleetwhy._schema.envelope import written
from fleetwhy._schema.inventory import Instance
from fleetwhy._schema.job import Job
from fleetwhy._schema.text import listing
from fleetwhy_engine.allocation import Allocation
from fleetwhy_engine.columns import Flags
from fleetwhy_engine.constraints.base import Backends, OnPlace, Relaxation
from fleetwhy_engine.inventory.machines import Machine, Machines, ShapedMachines
from fleetwhy_engine.labels import PASSING_TAINTS, Taint, Toleration, other_taints


def _taints_of(machine: Machine) -> tuple[Taint, ...]:
    return other_taints(machine.spec) if isinstance(machine.spec, Instance) else ()


@dataclass(frozen=True)
class Tolerations(OnPlace):
    name = "tolerations"
    fix_cost = 15

    tolerations: tuple[Toleration, ...] = ()

    @classmethod
    def written_in(cls, spec: Configuration, backends: Backends) -> Self | None:
        if not isinstance(spec, Job):
            return None
        if not spec.tolerations:
            return cls.shared()
        listed = [Toleration(t.key, None if t.operator == "Exists" else t.value, t.effect) for t in spec.tolerations]
        return cls(tuple(listed))

    def untolerated(self, taints: Iterable[Taint]) -> list[Taint]:
        return [taint for taint in taints if not any(each.covers(taint) for each in self.tolerations)]

    def met_by(self, machines: Machines) -> Flags:
        return machines.column(_taints_of).where(lambda taints: not self.untolerated(taints))

    def wanted(self) -> str:
        return "no other taint" if self.tolerations else "no taint"

    def found(self, allocation: Allocation, row: int) -> str:
        return ",".join(map(str, self.untolerated(_taints_of(allocation.machine(row)))))

    def describe(self, allocation: Allocation, row: int, whose: str) -> str:
        return f"the job does not tolerate its taint {self.found(allocation, row)}"

    def remedy(self, allocation: Allocation, row: int, node: str) -> str:
        taints = self.untolerated(_taints_of(allocation.machine(row)))
        if passing := [each.key for each in taints if each.key.startswith(PASSING_TAINTS)]:
            return f"Find out why {node} has {listing(passing)}. That marks a node which is not fit for use for now."
        return f"If the pod belongs on {node}, add a toleration for {self.found(allocation, row)}."

    def label(self) -> None:
        return None

    def loosest(self, table: ShapedMachines) -> Self:
        """A fix never tolerates a taint that marks a node as unwell, on its way out, or of the control plane."""
        keys = {taint.key for taints in table.machines.column(_taints_of).values for taint in taints}
        more = [
            Toleration(key) for key in sorted(keys) if not ("kubernetes.io/" in key or key.startswith(PASSING_TAINTS))
        ]
        return replace(self, tolerations=(*self.tolerations, *more)) if more else self

    def relax(self, spec: Configuration, allocation: Allocation, row: int) -> Relaxation | None:
        taints = self.untolerated(_taints_of(allocation.machine(row)))
        more = [labels.Toleration(key=taint.key, value=taint.value) for taint in taints]
        if not isinstance(spec, Job) or len(spec.tolerations) + len(more) > labels.MOST_RULES:
            return None
        tolerations = [written(each) for each in (*spec.tolerations, *more)]
        return Relaxation("tolerations", tolerations, f"tolerate {listing([*map(str, taints)])}")
