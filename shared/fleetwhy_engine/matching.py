"""One want against every machine of a table. What each constraint answered is kept, so no cause is thrown away."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeVar

import numpy as np

from fleetwhy_engine.allocation import Allocation, Need
from fleetwhy_engine.columns import Flags, Floats, Integers
from fleetwhy_engine.constraints.base import Constraint, OnHardware, OnPlace, Want
from fleetwhy_engine.constraints.neighbours import OnNeighbours
from fleetwhy_engine.inventory.machines import Machines, ShapedMachines
from fleetwhy_engine.inventory.room import Room
from fleetwhy_engine.lazy import lazy
from fleetwhy_engine.resources import Resource

T = TypeVar("T")


class Match:
    """With `whole` the want takes all of a machine's blocks."""

    def __init__(self, table: ShapedMachines, want: Want, *, whole: bool = False) -> None:
        self.table, self.want = table, want
        self._answers: dict[object, Any] = {}
        needs: dict[Resource, Need] = {}
        for constraint in want.on_hardware:
            if need := constraint.needs(table.shapes):
                needs[need[0]] = need[1]
        self.allocation = allocation = Allocation(table, needs, whole=whole)
        self.by_shape: list[tuple[OnHardware, Flags]] = []
        """The constraints that a machine here can fail, each with the shapes that meet it."""
        self.by_row: list[tuple[OnPlace, Flags]] = []
        large_enough = table.shapes.every
        for constraint in want.on_hardware:
            if (met := constraint.met_by(allocation)) is not None:
                self.by_shape.append((constraint, met))
                large_enough = large_enough & met
        for place in want.on_place:
            if (met := table.machines.remembered(place, partial(_meeting, table.machines, place))) is not None:
                self.by_row.append((place, met))
        self._large_enough_if_alone = large_enough
        self._over_committed_shapes = self._short_beside_reserved(large_enough)
        if self._over_committed_shapes is not None:
            large_enough = large_enough & ~self._over_committed_shapes
        self._large_enough = large_enough
        self.fits = self._rows_of(large_enough)
        """The machines that would take it if no job ran on them."""

    def _short_beside_reserved(self, large_enough: Flags) -> Flags | None:
        shapes = self.table.shapes
        if not shapes.reserved_somewhere:
            return None
        short = np.zeros_like(large_enough)
        for resource, need in self.allocation.needs.items():
            if resource in shapes.reserved_somewhere:
                short |= shapes.unreserved(resource) < need
        return short & large_enough

    def _rows_of(self, shapes: Flags) -> Flags:
        index, how_many = self.table.shape_index, np.count_nonzero(shapes)
        if not how_many:
            return np.zeros(len(index), dtype=np.bool_)
        rows = shapes.take(index) if how_many < len(shapes) else self.table.machines.every.copy()
        for _, met in self.by_row:
            rows &= met
        return rows

    @lazy
    def on_neighbours(self) -> list[OnNeighbours]:
        return [each for each in self.want.on_place if isinstance(each, OnNeighbours)]

    @lazy
    def in_the_right_place(self) -> Flags:
        """Whatever their size, and whatever runs."""
        fixed = [met for constraint, met in self.by_row if not isinstance(constraint, OnNeighbours)]
        return reduce(operator.and_, fixed, self.table.machines.every)

    @lazy
    def fits_if_alone(self) -> Flags:
        """The machines that would take it if nothing at all ran anywhere."""
        return self._large_enough_if_alone.take(self.table.shape_index) & self.in_the_right_place

    @lazy
    def fits_beside_jobs(self) -> Flags:
        """Room apart, the machines that would take it with the jobs where they are. A job may attract or repel it."""
        if not self.on_neighbours:
            return self.fits
        machines = self.table.machines
        rows = self._large_enough.take(self.table.shape_index) & self.in_the_right_place
        for each in self.on_neighbours:
            rows &= machines.remembered(("now", each), partial(each.met_now_by, machines))
        return rows

    @lazy
    def over_committed(self) -> Flags | None:
        """The machines that match, but not beside what the platform reserves. None if it reserves nothing."""
        return None if self._over_committed_shapes is None else self._rows_of(self._over_committed_shapes)

    def is_over_committed(self, rows: Integers) -> Flags:
        """Whatever else they fail."""
        if self._over_committed_shapes is None:
            return np.zeros(len(rows), dtype=np.bool_)
        return self._over_committed_shapes[self.table.shape_index[rows]]

    @lazy
    def tested(self) -> list[Constraint]:
        """The constraints that a machine here can fail."""
        return [*(constraint for constraint, _ in self.by_shape), *(constraint for constraint, _ in self.by_row)]

    def failures(self, rows: Integers) -> Flags:
        """A line for each of `tested`, and in it whether each of the rows fails."""
        met = self._met_by_shapes.take(self.table.shape_index.take(rows), axis=1)
        if self.by_row:
            met = np.concatenate((met, [by_row.take(rows) for _, by_row in self.by_row]))
        return ~met

    @lazy
    def _met_by_shapes(self) -> Flags:
        lines = [met for _, met in self.by_shape]
        return np.array(lines, dtype=np.bool_).reshape(len(lines), len(self.table.shapes.rows))

    def remembered(self, work_out: "Callable[[Match], T]") -> T:
        """Every fleet asks the same of one match."""
        if work_out not in self._answers:
            self._answers[work_out] = work_out(self)
        answer: T = self._answers[work_out]
        return answer

    def fits_in(self, room: Room, row: int) -> bool:
        """Whether that much of a machine that it fits is enough for one of it."""
        needs = self.allocation.needs_on(row)
        enough = (room.free(each) >= need for each, need in needs.items() if self.table.shapes.limit(each))
        return room.free_blocks >= self.allocation.blocks_on(row) and all(enough)

    def part_lacking(self, there: Callable[[Resource], Integers], rows: Integers | slice = slice(None)) -> Floats:
        """For each row, the parts of each need that it lacks, added up. `there` gives what the rows have."""
        lack = np.zeros(len(self.table.shape_index[rows]))
        for resource, need in self.allocation.needs.items():
            if self.table.shapes.limit(resource) and (not isinstance(need, int) or need):
                needed = self.allocation.need_on_each(resource, rows)
                lack += np.maximum(needed - there(resource), 0) / np.maximum(needed, 1)
        return lack

    def failed_by(self, row: int) -> list[Constraint]:
        shape = self.table.shape_index[row]
        on_hardware = [constraint for constraint, met in self.by_shape if not met[shape]]
        return [*on_hardware, *(constraint for constraint, met in self.by_row if not met[row])]


def _meeting(machines: Machines, constraint: OnPlace) -> Flags | None:
    """None if they all do."""
    met = constraint.met_by(machines)
    return None if met.all() else met
