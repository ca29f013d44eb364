"""A fleet launches only machines whose CPUs and GPUs divide into its blocks."""

from dataclasses import dataclass
from typing import Self

from fleetwhy._schema.configuration import Configuration
from fleetwhy._schema.inventory import Fleet
from fleetwhy_engine.allocation import Allocation
from fleetwhy_engine.columns import Flags, flags
from fleetwhy_engine.constraints.base import Backends, OnHardware
from fleetwhy_engine.inventory.shapes import Shape, Sharing


@dataclass(frozen=True)
class Blocks(OnHardware):
    name = "blocks"

    blocks: int | str

    @classmethod
    def written_in(cls, spec: Configuration, backends: Backends) -> Self | None:
        return cls(spec.blocks) if isinstance(spec, Fleet) and spec.sharing == "blocks" and spec.blocks != 1 else None

    def met_by(self, allocation: Allocation) -> Flags:
        return flags(Shape(shape.type, Sharing(self.blocks)).divisible for shape in allocation.shapes.rows)

    def wanted(self) -> str:
        return str(self.blocks)

    def found(self, allocation: Allocation, row: int) -> str:
        return str(allocation.shape(row).type)

    def describe(self, allocation: Allocation, row: int, whose: str) -> str:
        return f"{self.found(allocation, row)} does not divide into {whose}blocks ({self.blocks})"
