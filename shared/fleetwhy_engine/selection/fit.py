"""A request against a project's instances and offers, before any one fleet is looked at."""

from functools import partial

import numpy as np

from fleetwhy_engine.columns import NO_ROWS, Flags, Floats, any_of, flags
from fleetwhy_engine.constraints.base import Want
from fleetwhy_engine.constraints.tolerations import Tolerations
from fleetwhy_engine.inventory.inventory import Inventory
from fleetwhy_engine.inventory.pool import Pool
from fleetwhy_engine.inventory.shapes import Sharing
from fleetwhy_engine.lazy import lazy
from fleetwhy_engine.matching import Match
from fleetwhy_engine.request import Request
from fleetwhy_engine.selection.fleet_offers import FleetOffers
from fleetwhy_engine.selection.history import Failures, History
from fleetwhy_engine.selection.line import Allowances, Line, gpus_taken


class Fit:
    """Lists have an item for each part of the request."""

    def __init__(
        self, inventory: Inventory, request: Request, history: History, line: Line, allowances: Allowances
    ) -> None:
        self.inventory, self.request, self.history = inventory, request, history
        self.line, self.allowances = line, allowances
        self.numbers = request.numbers
        self.total = sum(self.numbers)
        self._on_offers: dict[tuple[Sharing, tuple[str, ...]], list[Match]] = {}

    @lazy
    def pool(self) -> Pool:
        return self.inventory.pool

    @lazy
    def failures(self) -> Failures:
        return Failures(self.history, self.inventory.catalog)

    @lazy
    def on_instances(self) -> list[Match]:
        table, whole = self.pool.table, self.request.together
        matching = [(part.want, partial(Match, table, part.want, whole=whole)) for part in self.request.parts]
        if not self.line.waits:
            return [match() for _, match in matching]
        return [table.shapes.remembered((Match, want, whole), match) for want, match in matching]

    def on_offers(self, offers: FleetOffers) -> list[Match]:
        """Fleets that share out their machines alike, and keep to the same zones, have the same."""
        key = (offers.sharing, offers.zones)
        if (matches := self._on_offers.get(key)) is None:
            table, wants = self.inventory.catalog.table(offers.sharing), [part.want for part in self.request.parts]
            if offers.zones:
                wants = [Want(*(constraint.within_zones(offers.zones) for constraint in want)) for want in wants]
            matches = self._on_offers[key] = [Match(table, want, whole=self.request.together) for want in wants]
        return matches

    def take_matches_from(self, other: "Fit") -> None:
        """It must be of the same request and inventory."""
        self.on_instances, self._on_offers = other.on_instances, other._on_offers

    @lazy
    def fits(self) -> Flags:
        """The instances that some part fits."""
        return any_of([match.fits for match in self.on_instances])

    @lazy
    def if_unstated_suits(self) -> "Fit | None":
        """With whatever is not stated of an instance's GPU taken to suit. None if that changes nothing."""
        if not self.pool.table.shapes.any_gpu_unstated:
            return None
        request = self.request
        parts = tuple(
            part._replace(want=Want(*(each.unless_unstated() for each in part.want))) for part in request.parts
        )
        if parts == request.parts:
            return None
        return Fit(self.inventory, request._replace(parts=parts), self.history, self.line, self.allowances)

    @lazy
    def ready(self) -> Flags:
        """A node that is cordoned or not ready is ready to a pod that tolerates that."""
        pool, tolerations = self.pool, self.request.parts[0].want.get(Tolerations)
        ready = pool.ready
        if tolerations and tolerations.tolerations and any(pool.status_taints.values):
            ready = ready | pool.status_taints.where(
                lambda taints: bool(taints) and not tolerations.untolerated(taints)
            )
        if rows := [pool.row_of[key] for key in self.history.just_launched if key in pool.row_of]:
            ready = ready.copy()
            ready[rows] |= pool.provisioning[rows]
        return ready

    @lazy
    def doubted(self) -> Flags | None:
        """The instances where something that is not modelled may keep the request off."""
        doubts = self.request.doubts
        if doubts is None or not (doubts.everywhere or doubts.by_node):
            return None
        names = {name for name, _ in doubts.by_node}
        return flags(bool(doubts.everywhere) or node.spec.name in names for node in self.pool.nodes)

    @lazy
    def with_room(self) -> list[Flags]:
        rooms = [self.room_for(match) for match in self.on_instances]
        return rooms if self.doubted is None else [room & ~self.doubted for room in rooms]

    def room_for(self, match: Match) -> Flags:
        """The ready instances, whose usage is known, that could take one of it now."""
        pool, allocation, shapes = self.pool, match.allocation, match.table.shapes
        if self.line.asked is not None:
            self.line.asked.append((match, self.request))
        room = match.fits_beside_jobs & pool.trusted & self.ready
        if self.line.ahead or self.allowances:
            self._close(room, match)
        if self.request.together or not np.count_nonzero(room):
            return room & pool.idle
        room &= pool.free_blocks >= (allocation.blocks.take(pool.table.shape_index) if shapes.any_split else 1)
        for resource, need in allocation.needs.items():
            if shapes.limit(resource) and (not isinstance(need, int) or need):
                room &= pool.free(resource) >= allocation.need_on_each(resource)
        return room

    @lazy
    def short_of_room(self) -> Floats:
        """How far each instance is from having room for a part that it fits."""
        pool, lacks = self.pool, []
        for match in self.on_instances:
            blocks = match.allocation.blocks[pool.table.shape_index] if pool.table.shapes.any_split else 1
            lack = np.maximum(1 - pool.free_blocks / blocks, 0) + match.part_lacking(pool.free)
            if match.on_neighbours:
                lack += ~match.fits_beside_jobs
            lacks.append(lack if len(self.numbers) == 1 else np.where(match.fits, lack, np.inf))
        nearest: Floats = lacks[0] if len(lacks) == 1 else np.min(lacks, axis=0)
        return nearest

    def _close(self, room: Flags, match: Match) -> None:
        """Takes out what is kept for jobs ahead, and what would take the team past a limit."""
        shares_one = self.total == 1 and not self.request.together
        for kept in self.line.closed:
            if not (shares_one and kept.spare and match.fits_in(kept.spare, kept.rows[0])):
                room[list(kept.rows)] = False
        for fleet, allowance in self.allowances.items():
            rows = self.pool.rows_of.get(fleet, NO_ROWS)
            room[rows] &= gpus_taken(match)[rows] <= allowance.on_each

    def frugally(self, fleet: str) -> Allowances:
        return {**self.allowances, fleet: self.allowances[fleet]._replace(frugal=True)}
