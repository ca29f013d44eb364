"""The choice. It reads an inventory and changes nothing.

The service, `plan`, `doctor` and the check of a suggested fix all ask a `Selection`.
"""

from collections.abc import Mapping

import numpy as np

from fleetwhy._schema.inventory import Fleet
from fleetwhy_engine.columns import NO_ROWS
from fleetwhy_engine.gates.base import Gate
from fleetwhy_engine.inventory.inventory import Inventory
from fleetwhy_engine.inventory.nodes import Node
from fleetwhy_engine.inventory.teams import gpus_held, limit_for
from fleetwhy_engine.lazy import lazy
from fleetwhy_engine.request import Request
from fleetwhy_engine.selection.assignments import Assignment
from fleetwhy_engine.selection.candidate import Candidate
from fleetwhy_engine.selection.choice import Choice, Placement, Purchase
from fleetwhy_engine.selection.demands import placement_of
from fleetwhy_engine.selection.fit import Fit
from fleetwhy_engine.selection.history import NO_HISTORY, History, zone_key
from fleetwhy_engine.selection.line import Allowance, Allowances, Line, with_fewest_gpus
from fleetwhy_engine.selection.orders import Order, rank_of
from fleetwhy_engine.selection.packing import Load

_FIRST_IN_LINE = Line()


class Selection:
    """One request against an inventory as it stands.

    `instead` stands in for the settings of the fleet of its name, and `allowances` for what the team's limits leave.
    """

    def __init__(
        self,
        inventory: Inventory,
        request: Request,
        history: History | None = None,
        instead: Fleet | None = None,
        *,
        line: Line = _FIRST_IN_LINE,
        allowances: Allowances | None = None,
    ) -> None:
        self.inventory, self.request, self.history, self.line = inventory, request, history or NO_HISTORY, line
        self._instead = instead
        self.fit = Fit(inventory, request, self.history, line, self._allowances() if allowances is None else allowances)

    def _allowances(self) -> Allowances:
        if (team := self.request.team) is None or not (limits := self.inventory.pool.team_limits):
            return {}
        if self._instead and self._instead.name in limits:
            limits = {**limits, self._instead.name: self._instead.team_gpus}
        held = self.inventory.pool.team_gpus
        left = {
            fleet: max(limit - held(fleet, team), 0)
            for fleet, team_gpus in limits.items()
            if (limit := limit_for(team, team_gpus)) is not None
        }
        return {fleet: Allowance(gpus, gpus) for fleet, gpus in left.items()}

    @lazy
    def candidates(self) -> list[Candidate]:
        """The fleets that are considered, by name."""
        inventory, instead, names = self.inventory, self._instead, self.request.fleets
        named = sorted({name for asked in names for name in inventory.fleets_named(asked)})
        return [
            Candidate(self.fit, inventory.fleets[name], instead if instead and instead.name == name else None)
            for name in (named if names else inventory.fleet_names)
        ]

    def choose(self) -> Choice | None:
        return None if self.shut_gates else self.choose_but_for_gates()

    @property
    def shut_gates(self) -> list[Gate]:
        return [gate for gate in self.request.gates if gate.is_shut]

    def choose_but_for_gates(self) -> Choice | None:
        choice = self._room() or self._launch()
        if choice is None or (allowance := self.fit.allowances.get(choice.fleet)) is None:
            return choice
        held = self.gpus_of(choice)
        if sum(gpus for gpus, _ in held) <= allowance.in_all:
            return choice
        most_on_one = min(max(gpus // replicas for gpus, replicas in held), allowance.on_each)
        narrower = {**self.fit.allowances, choice.fleet: allowance.narrowed(most_on_one)}
        again = Selection(
            self.inventory, self.request, self.history, self._instead, line=self.line, allowances=narrower
        )
        return again.choose_but_for_gates()

    def gpus_of(self, choice: Choice) -> list[tuple[int, int]]:
        """What it would hold of each instance, and for how many replicas."""
        pool = self.fit.pool
        taken = [(pool.table.shape(pool.row_of[node.key]), placement) for node, placement in choice.existing]
        if choice.purchases:
            offers = next(each for each in self.candidates if each.name == choice.fleet).on_offers[0].table
            taken += [(offers.shape(each.row), placement) for each in choice.purchases for placement in each.placements]
        return [(gpus_held(shape, placement.share), placement.replicas) for shape, placement in taken]

    def _room(self) -> Choice | None:
        if not (self.request.may_reuse and self.fit.pool.nodes):
            return None
        if sum(map(np.count_nonzero, self.fit.with_room)) < (self.fit.total if self.request.together else 1):
            return None
        loads = self._tightest_fit() if self.fit.total == 1 else self._cheapest_assignment()
        if not loads:
            return None
        existing = self._placements(loads)
        return Choice(existing[0][0].fleet, existing, [])

    def _tightest_fit(self) -> dict[int, Load]:
        pool, room = self.fit.pool, self.fit.with_room[0]
        if self.request.fleets:
            named = np.sort(np.concatenate([NO_ROWS, *(candidate.rows for candidate in self.candidates)]))
            rows = named[room[named]]
        else:
            rows = room.nonzero()[0]
        if len(rows) > 1:
            price = pool.table.machines.price
            rows = rows[: rows.searchsorted(price.searchsorted(price[rows[0]], "right"))]
            return {int(rows[pool.free_gpus(rows).argmin()]): (1,)}
        return dict.fromkeys(rows.tolist(), (1,))

    def _cheapest_assignment(self) -> dict[int, Load]:
        pool = self.fit.pool

        def rank(assignment: Assignment) -> tuple[float, int, list[int]]:
            rows = np.array(sorted(assignment.loads))
            return round(pool.table.machines.price[rows].sum(), 9), pool.free_gpus(rows).sum(), rows.tolist()

        complete = [each for candidate in self.candidates for each in candidate.assignments if not any(each.lacking)]
        return min(complete, key=rank).loads if complete else {}

    def _launch(self) -> Choice | None:
        if self.history.spent or not self.request.may_launch or not self.inventory.catalog.any_usable:
            return None
        last, options = self.fit.failures.rows_to_try_last(), []
        for candidate in self.candidates:
            for assignment, offers in candidate.top_ups:
                if candidate.allowance and candidate.allowance.frugal and self.request.together and len(offers) > 1:
                    # One bound on every instance cannot make one group's machines smaller than another's.
                    offers = [*map(with_fewest_gpus, candidate.on_offers, offers)]
                if orders := candidate.orders.cheapest(assignment.lacking, offers, candidate.vacant, last):
                    options.append((orders, candidate, assignment))
        if not options:
            return None
        orders, candidate, assignment = min(options, key=lambda option: rank_of(option[0]))
        existing = self._placements(assignment.loads)
        return Choice(candidate.name, existing, [self._purchase(candidate, order, existing) for order in orders])

    def _placements(self, loads: Mapping[int, Load]) -> list[tuple[Node, Placement]]:
        fit = self.fit
        return [
            (fit.pool.nodes[row], placement_of(load, self.request.parts, fit.on_instances, row))
            for row, load in loads.items()
        ]

    def _purchase(self, candidate: Candidate, order: Order, beside: list[tuple[Node, Placement]]) -> Purchase:
        by_load = {
            load: placement_of(load, self.request.parts, candidate.on_offers, order.row) for load in set(order.loads)
        }
        return Purchase(order.row, [by_load[load] for load in order.loads], self._zone(candidate, order.row, beside))

    def _zone(self, candidate: Candidate, row: int, beside: list[tuple[Node, Placement]]) -> str | None:
        """Of those allowed: not one that has failed, if possible none to try last, and then that of the other nodes."""
        if (zones := candidate.zones_for(row)) is None:
            return None
        offer_key, history = self.inventory.catalog.keys[row], self.history
        in_use = {(node.spec.availability_zone or "").lower() for node, _ in beside if self.request.together}

        def rank(zone: str) -> tuple[bool, int, bool]:
            key = zone_key(offer_key, zone)
            lateness = history.try_last.index(key) if key in history.try_last else -1
            return key in history.failed, lateness, zone.lower() not in in_use

        return min(zones, key=rank)
