"""The changes that might have cut the waiting, found from what stood in the jobs' way."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fleetwhy._schema.results import FleetListing
from fleetwhy._schema.vocabulary import Reason
from fleetwhy_engine.columns import Flags
from fleetwhy_engine.inventory.teams import limit_for
from fleetwhy_reporter.report import wording
from fleetwhy_reporter.report.answers import Remedy
from fleetwhy_reporter.report.idling import waiting_for
from fleetwhy_reporter.report.ledger import Kind, Ledger, Stretches
from fleetwhy_reporter.report.machines import Fleetful, Machines, read_machines
from fleetwhy_reporter.report.shares import rounded

MOST_REMEDIES = 8
GROWTH = 0.25
MACHINES, QUOTA, BALANCE, LIMIT, BACKFILL = "machines", "quota", "balance", "limit", "backfill"
_REMEDIED_BY: dict[str, tuple[str, ...]] = {
    Reason.AT_CAPACITY: (MACHINES, BACKFILL),
    Reason.QUEUED: (MACHINES,),
    Reason.FLEET_TOO_SMALL: (MACHINES,),
    Reason.NO_QUOTA: (QUOTA,),
    Reason.NO_BALANCE: (BALANCE,),
    Reason.AT_LIMIT: (LIMIT,),
    Reason.OVER_LIMIT: (LIMIT,),
}


class Target(NamedTuple):
    kind: str
    fleet: str | None
    """None for a limit that is on no one fleet, such as a namespace's quota."""
    team: str | None = None

    def stopped(self, waits: Stretches) -> Flags:
        return waits.where(lambda kind: self in targets_of(kind)) & (waits.gpus > 0)


@dataclass(frozen=True)
class Change:
    """A remedy, with what a simulation needs to try it."""

    target: Target
    remedy: Remedy
    more_machines: int = 0
    like: Machines | None = None
    """What they are. None if the fleet has had none."""
    limit: int | None = None


@dataclass(frozen=True)
class Fleets:
    listings: Mapping[str, FleetListing] = field(default_factory=dict)
    """As they are now."""
    had: Mapping[str, Sequence[Fleetful]] = field(default_factory=dict)

    def usual(self, ledger: Ledger, name: str) -> list[Machines]:
        """What it had for most of the time that jobs waited for it or, if none did, when it was largest."""
        sizes = [each for each in self.had.get(name, ()) if each.since < ledger.until]
        if not sizes:
            return []
        edges = np.array([*(each.since for each in sizes), ledger.until])
        seconds = np.diff(ledger.waits.any_at(waiting_for(ledger.waits, name)).area_until(edges))
        waited = defaultdict[tuple[int, str], float](float)
        for each, until, amount in zip(sizes, edges[1:].tolist(), seconds.tolist(), strict=True):
            if until > ledger.since:
                waited[each.gpus, each.machines] += amount
        _, written = max(waited, key=lambda size: (waited[size], size))
        return read_machines(written)

    def commonest(self, name: str) -> Machines | None:
        largest = max(self.had.get(name, ()), key=lambda each: (each.gpus, len(each.machines)), default=None)
        numbers = defaultdict[tuple[str, int], int](int)
        if largest:
            for each in read_machines(largest.machines):
                numbers[each.model, each.size] += each.number
        if not numbers:
            return None
        model, size = max(numbers, key=lambda shape: numbers[shape] * shape[1])
        return Machines(1, model, size, size)

    def stated_limit(self, target: Target) -> int | None:
        listing = self.listings.get(target.fleet or "")
        return limit_for(target.team or "", listing.team_gpus) if listing else None


def targets_of(kind: Kind) -> set[Target]:
    return {
        Target(remedy, fleet, kind.team if remedy == LIMIT else None)
        for fleet, reason in kind.obstacles or [(None, kind.reason)]
        for remedy in _REMEDIED_BY.get(reason, ())
        if fleet or remedy == LIMIT
    }


def hours_by_target(waits: Stretches) -> dict[Target, float]:
    """A wait counts in full for each thing that stood in its way."""
    hours = defaultdict[Target, float](float)
    for kind, gpu_hours in zip(waits.kinds, waits.of_each_kind(waits.gpu_hours), strict=True):
        if gpu_hours:
            for target in targets_of(kind):
                hours[target] += gpu_hours
    return dict(hours)


def most_held(ledger: Ledger, target: Target) -> int:
    """By a limit's team at once, which stands in for a limit that no listing states."""
    runs = ledger.runs
    its = runs.where(lambda kind: kind.team == target.team and target.fleet in (None, kind.fleet))
    return round(float(runs.summed(its, np.nan_to_num(runs.gpus) * runs.share).levels.max(initial=0)))


def changes_for(ledger: Ledger, fleets: Fleets) -> Iterator[Change]:
    """Those whose obstacles cost the most, with the first of each kind, so that no kind crowds out the rest."""
    hours = hours_by_target(ledger.waits)
    in_order = sorted(hours, key=lambda each: (-hours[each], each.kind == BACKFILL, str(each)))
    possible = [each for each in in_order if _can_change(each, fleets)]
    firsts = {each.kind: each for each in reversed(possible)}.values()
    for target in sorted(possible, key=lambda each: each not in firsts)[:MOST_REMEDIES]:
        yield _change(ledger, fleets, target, rounded(hours[target]))


def _can_change(target: Target, fleets: Fleets) -> bool:
    """A fleet or a limit that has gone cannot, and nor can backfill be turned on in another scheduler."""
    listing = fleets.listings.get(target.fleet or "")
    if target.kind == LIMIT:
        # Only the selector's listings state their limits.
        return listing is None or listing.queueing is None or fleets.stated_limit(target) is not None
    if listing is None or listing.removed:
        return False
    return target.kind != BACKFILL or listing.queueing == "first-fit"


def _change(ledger: Ledger, fleets: Fleets, target: Target, gpu_hours: float) -> Change:
    def remedy(text: str, assumed: str | None = None) -> Remedy:
        return Remedy(**target._asdict(), text=text, gpu_hours=gpu_hours, assumed=assumed)

    name, widest = target.fleet or "", int(ledger.waits.gpus[target.stopped(ledger.waits)].max())
    if target.kind == BACKFILL:
        return Change(target, remedy(wording.turn_on_backfill(name)))
    if target.kind == LIMIT:
        stated = fleets.stated_limit(target)
        limit = most_held(ledger, target) if stated is None else stated
        raised = max(2 * limit, widest)
        words = wording.raise_limit(target.team, target.fleet, limit, raised, stated=stated is not None)
        return Change(target, remedy(*words), limit=raised)
    usual, like, maximum = fleets.usual(ledger, name), fleets.commonest(name), fleets.listings[name].maximum
    size = sum(each.number for each in usual)
    for_the_widest = math.ceil((widest - sum(each.number * each.size for each in usual)) / like.size) if like else 0
    if target.kind == MACHINES:
        more = max(math.ceil(size * GROWTH), for_the_widest, 1) if like else 0
        return Change(target, remedy(wording.add_machines(name, more, like, size, maximum)), more, like)
    more = max(maximum - size if maximum is not None else max(size, for_the_widest), 1)
    return Change(target, remedy(*wording.unblock(name, more, like, quota=target.kind == QUOTA)), more, like)
