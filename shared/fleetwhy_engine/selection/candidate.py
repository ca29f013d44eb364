"""One request against one fleet."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fleetwhy._schema.inventory import Fleet
from fleetwhy._schema.results import Attempt
from fleetwhy_engine.columns import NO_ROWS, Flags, Integers, any_of
from fleetwhy_engine.constraints.base import Constraint, Pairing
from fleetwhy_engine.inventory.pool import KnownFleet
from fleetwhy_engine.lazy import lazy
from fleetwhy_engine.matching import Match
from fleetwhy_engine.selection.assignments import Assignment, assign
from fleetwhy_engine.selection.fit import Fit
from fleetwhy_engine.selection.fleet_offers import FleetOffers
from fleetwhy_engine.selection.line import gpus_taken
from fleetwhy_engine.selection.orders import Orders


class TopUp(NamedTuple):
    """What existing instances take, perhaps nothing, and for each part the offers that could supply the rest."""

    assignment: Assignment
    offers: Sequence[Flags]


class Candidate:
    """Lists have an item for each part of the request. `instead` stands in for the fleet's settings."""

    def __init__(self, fit: Fit, fleet: KnownFleet, instead: Fleet | None = None) -> None:
        self.fit, self.unverified, self.name = fit, fleet.unverified, fleet.spec.name
        self.spec, self._is_trial = instead or fleet.spec, instead is not None
        request, limits = fit.request, self.spec.nodes
        self.size = len(fit.inventory.nodes[self.name])
        self.rows = fit.pool.rows_of.get(self.name, NO_ROWS) if request.may_reuse else NO_ROWS
        self.allowance = fit.allowances.get(self.name)
        if self.allowance and len(self.rows):
            # Such an instance is of no use, and yet is no mismatch.
            within = [match.fits & (gpus_taken(match) <= self.allowance.on_each) for match in fit.on_instances]
            self.rows = self.rows[(any_of(within) | ~fit.fits)[self.rows]]
        self.maximum = limits.high if limits else None
        self.needs_cluster = request.together and self.spec.placement != "cluster"
        self.above_maximum = request.together and self.maximum is not None and fit.total > self.maximum
        self.eligible = not (self.needs_cluster or self.above_maximum or fleet.unverified)
        self.launches = self.eligible and limits is not None and request.may_launch
        """It would launch for this request if it had room."""
        self.vacant = 0
        if self.launches:
            self.vacant = fit.total if self.maximum is None else max(self.maximum - self.size, 0)

    @lazy
    def offers(self) -> FleetOffers:
        catalog = self.fit.inventory.catalog
        return FleetOffers(catalog, self.spec) if self._is_trial else catalog.for_fleet(self.spec, FleetOffers)

    @lazy
    def on_offers(self) -> list[Match]:
        return self.fit.on_offers(self.offers)

    @lazy
    def orders(self) -> Orders:
        return Orders(self.on_offers, one_to_an_instance=self.fit.request.together or self.fit.total == 1)

    @lazy
    def conflicts(self) -> list[list[tuple[Constraint, str]]]:
        """The constraints that the fleet's own settings exclude, each with what the fleet launches instead."""
        offers, request, found = self.offers, self.fit.request, []
        by_request = offers.sharing.by_request
        shared = by_request or (offers.sharing.blocks != 1 and not request.together)
        for part in request.parts:
            pairing = Pairing(part.want, offers.want, shared, by_request)
            found.append(
                [(each, instead) for each in part.want.constraints if (instead := each.conflict_with(pairing))]
            )
        return found

    @lazy
    def matching_offers(self) -> list[Flags]:
        """Those that satisfy both job and fleet, usable or not, whether or not the fleet has room."""
        nothing = self.fit.inventory.catalog.nothing
        if not self.launches:
            return [nothing] * len(self.fit.numbers)
        matching = [
            nothing if conflicts else self.on_offers[part].fits & self.offers.allowed
            for part, conflicts in enumerate(self.conflicts)
        ]
        if allowance := self.allowance:
            return [
                each & (gpus_taken(match) <= allowance.on_each)
                for each, match in zip(matching, self.on_offers, strict=True)
            ]
        return matching

    @lazy
    def failed_offers(self) -> dict[int, list[Attempt]]:
        """An offer that ran out in a zone has failed only if it has in every zone that may be used."""
        failures = self.fit.failures
        failed = {row: [attempt] for row, attempt in failures.of_offers.items()}
        for row, by_zone in failures.in_zones.items():
            zones = [zone.lower() for zone in self.zones_for(row) or ()]
            if zones and by_zone.keys() >= set(zones):
                failed.setdefault(row, []).extend(by_zone[zone] for zone in zones)
        return failed

    @lazy
    def untried(self) -> Flags:
        """Usable offers, matching or not, that have not failed."""
        failures = self.fit.failures
        if not failures.in_zones:
            return failures.untried
        untried = failures.untried.copy()
        untried[list(self.failed_offers)] = False
        return untried

    @lazy
    def untried_offers(self) -> list[Flags]:
        return [matching & self.untried for matching in self.matching_offers]

    def zones_for(self, row: int) -> list[str] | None:
        """Where the offer may be launched for this job in this fleet. None if anywhere."""
        machine = self.fit.inventory.catalog.machines.rows[row]
        constraints = (*self.on_offers[0].want.on_place, *self.offers.want.on_place)
        limits = [zones for each in constraints if (zones := each.zones_on(machine)) is not None]
        if not limits:
            return None
        return [zone for zone in limits[0] if all(zone.lower() in map(str.lower, zones) for zones in limits[1:])]

    @lazy
    def assignments(self) -> list[Assignment]:
        """What its instances can take now."""
        if not (self.eligible and len(self.rows)):
            return []
        return assign(self.fit, self.rows, self.untried_offers if self.vacant else None, emptied=False)

    @lazy
    def top_ups(self) -> list[TopUp]:
        """The ways in which a launch now would complete the request."""
        if not self.vacant:
            return []
        return self.top_ups_of(self.assignments if self.fit.total > 1 else [], self.untried_offers)

    def top_ups_if_emptied(self, rows: Integers, offers: Sequence[Flags]) -> list[TopUp]:
        return self.top_ups_of(assign(self.fit, rows, offers, emptied=True), offers) if self.vacant else []

    def top_ups_of(self, assignments: Sequence[Assignment], offers: Sequence[Flags]) -> list[TopUp]:
        machines, found = self.fit.inventory.catalog.machines, []
        for assignment in (*assignments, *self._from_nothing(assignments, offers)):
            lacking, location = assignment.lacking, assignment.location
            here = [each & machines.in_location(location) for each in offers] if location else offers
            supplied = all(np.count_nonzero(each) for each, number in zip(here, lacking, strict=True) if number)
            if supplied and self.orders.fewest_instances(lacking, here) <= self.vacant:
                if len(lacking) == 1 and lacking[0]:
                    here = [self.orders.within(self.vacant, lacking, here[0])]
                found.append(TopUp(assignment, here))
        return found

    def _from_nothing(self, assignments: Sequence[Assignment], offers: Sequence[Flags]) -> list[Assignment]:
        """Launching all of it. One offer is in one location already; for groups, each location is tried."""
        numbers = self.fit.numbers
        if not self.fit.request.together:
            return [] if assignments else [Assignment({}, numbers)]
        if len(numbers) == 1:
            return [Assignment({}, numbers)]
        locations, begun = self.fit.inventory.catalog.machines.locations, {each.location for each in assignments}
        offered = [locations.values[each] for each in np.unique(locations.index[offers[0]]).tolist()]
        return [Assignment({}, numbers, location) for location in offered if location not in begun]
