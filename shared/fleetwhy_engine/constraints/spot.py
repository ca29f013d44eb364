"""Spot or on demand."""

from dataclasses import dataclass
from typing import Self

from fleetwhy._schema.configuration import Configuration
from fleetwhy_engine.allocation import Allocation
from fleetwhy_engine.columns import Flags
from fleetwhy_engine.constraints.base import Backends, OnPlace, Pairing, Relaxation
from fleetwhy_engine.inventory.machines import Machine, Machines, ShapedMachines


def _is_spot(machine: Machine) -> bool:
    return machine.spec.spot


def _market(spot: bool) -> str:
    return "spot" if spot else "on-demand"


@dataclass(frozen=True)
class Spot(OnPlace):
    name = "spot"
    fix_cost = 13
    fleet_may_relax = True

    spot: bool

    @classmethod
    def written_in(cls, spec: Configuration, backends: Backends) -> Self | None:
        policy = spec.spot_policy
        return None if policy == "auto" else cls.shared(policy == "spot", default=policy is None)

    def met_by(self, machines: Machines) -> Flags:
        return machines.column(_is_spot).where(lambda spot: spot == self.spot)

    def wanted(self) -> str:
        return _market(self.spot)

    def found(self, allocation: Allocation, row: int) -> str:
        return _market(_is_spot(allocation.machine(row)))

    def label(self) -> str | None:
        return "spot" if self.spot else None

    def conflict_with(self, pairing: Pairing) -> str | None:
        limit = pairing.fleet.get(Spot)
        return limit.wanted() if limit and limit.spot != self.spot else None

    def loosest(self, table: ShapedMachines) -> None:
        return None

    def relax(self, spec: Configuration, allocation: Allocation, row: int) -> Relaxation:
        return Relaxation("spot_policy", "auto", "set spot_policy to auto")
