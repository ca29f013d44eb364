"""A request's diagnosis: each fleet's, closest first, and the one reason and outlook that stand for them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fleetwhy._schema.results import Attempt, Blocked
from fleetwhy._schema.text import nearest
from fleetwhy._schema.vocabulary import MOST_HOPEFUL_FIRST, Outlook, Reason
from fleetwhy_engine.columns import Flags, any_of
from fleetwhy_engine.diagnosis import obstacles
from fleetwhy_engine.diagnosis.findings import Findings
from fleetwhy_engine.diagnosis.fleets import FleetDiagnosis, diagnose_fleet
from fleetwhy_engine.diagnosis.offer_findings import SHORTAGES, each_once
from fleetwhy_engine.diagnosis.queue_findings import QueueFindings
from fleetwhy_engine.growth import Growth
from fleetwhy_engine.selection.candidate import Candidate
from fleetwhy_engine.selection.choice import Choice
from fleetwhy_engine.selection.selection import Selection

MOST_RESPELT = 5
"""Finding the nearest of a thousand names takes long enough that a job gets only so many."""

# Among fleets that are equally near and hopeful, what asks least of the reader leads.
_LEADING = (Reason.FLEET_NOT_FOUND, Reason.AT_CAPACITY, Reason.NO_CAPACITY, Reason.NO_QUOTA, Reason.NO_BALANCE)
_TRAILING = (Reason.FLEET_MISMATCH, Reason.NOT_A_CLUSTER, Reason.NO_INSTANCES)
_RANK = {reason: rank - len(_LEADING) for rank, reason in enumerate(_LEADING)}
_RANK |= {reason: rank + 1 for rank, reason in enumerate(_TRAILING)}


class Diagnosis(NamedTuple):
    reason: Reason
    outlook: Outlook
    fleets: list[FleetDiagnosis]
    blocked: list[Blocked]

    @property
    def obstacles(self) -> list[obstacles.Obstacle]:
        return [each for fleet in self.fleets for each in fleet.obstacles]


def diagnose(selection: Selection, *, in_detail: bool = False) -> Diagnosis:
    """For a selection that chose nothing."""
    findings = [_findings_in(selection, candidate) for candidate in selection.candidates]
    fleets = _missing_fleets(selection) if selection.request.fleets else []
    fleets += [diagnose_fleet(each, in_detail=in_detail) for each in findings]
    if selection.request.growth:
        fleets = _with_growth(fleets, selection.request.growth)
    if len(fleets) > 1:
        fleets.sort(key=_distance)
    failures = each_once(a for each in findings for a in each.offers.failures) if selection.history.failed else []
    blocking = [each.offers for each in findings if each.offers.blocked]
    listed = blocking[0].blocked if len(blocking) == 1 else _count_blocked(selection, [f.in_reach for f in blocking])
    reason, outlook = _reason_and_outlook(fleets)
    # An autoscaler's pools nearly always differ in their reasons, so the nearest speaks for them.
    return Diagnosis(
        fleets[0].reason if selection.request.growth else reason, outlook, fleets, _blocked(listed, failures)
    )


def _findings_in(selection: Selection, candidate: Candidate) -> Findings:
    ahead = selection.line.ahead
    if candidate.allowance is None and not (ahead and any(kept.fleet == candidate.name for kept in ahead)):
        return Findings(candidate)
    queue = QueueFindings(selection, candidate.name)
    return Findings(queue.candidate, queue)


def _with_growth(fleets: list[FleetDiagnosis], growths: Iterable[Growth]) -> list[FleetDiagnosis]:
    """A pool's reason is its growth's, unless its own nodes are as near and give as much hope."""
    by_name = {fleet.fleet: fleet for fleet in fleets}
    for growth in growths:
        grown = FleetDiagnosis(growth.pool, growth.reason, growth.outlook, [growth])
        first, second = sorted((by_name.get(growth.pool, grown), grown), key=lambda each: _distance(each)[:2])
        by_name[growth.pool] = first._replace(
            outlook=min(first.outlook, second.outlook, key=MOST_HOPEFUL_FIRST.index),
            obstacles=first.obstacles if first is second else [*first.obstacles, *second.obstacles],
            held_by=first.held_by or second.held_by,
        )
    return list(by_name.values())


def passed_over(selection: Selection, choice: Choice, failures: Iterable[Attempt]) -> list[Blocked]:
    """For a job that is placed after all: the launches that failed, and the cheaper offers that were blocked."""
    cheaper = []
    if choice.purchases and selection.inventory.catalog.blocked:
        row = choice.purchases[0].row
        cheaper = [any_of(each.matching_offers)[:row] for each in selection.candidates if each.vacant]
    return _blocked(_count_blocked(selection, cheaper), failures)


def _distance(fleet: FleetDiagnosis) -> tuple[bool, int, int, int]:
    match fleet.obstacles[:1]:
        case [obstacles.InstancesMismatch(misses=misses) | obstacles.OffersMismatch(misses=misses)]:
            failing = len(misses)
        case [obstacles.SettingsConflict(conflicts)]:
            failing = len(conflicts)
        case _:
            failing = 0
    return not fleet.near, MOST_HOPEFUL_FIRST.index(fleet.outlook), _RANK.get(fleet.reason, 0), failing


def _reason_and_outlook(fleets: Sequence[FleetDiagnosis]) -> tuple[Reason, Outlook]:
    if not fleets:
        return Reason.NO_FLEETS, "permanent"
    outlook = min([fleet.outlook for fleet in fleets], key=MOST_HOPEFUL_FIRST.index)
    telling = [fleet for fleet in fleets if fleet.near] or fleets
    reasons = {fleet.reason for fleet in telling} - {Reason.NOT_TRIED}
    if len(reasons) == 1:
        return reasons.pop(), outlook
    return Reason.NO_CAPACITY if reasons and reasons <= SHORTAGES else Reason.NO_FLEET_ASSIGNED, outlook


def _count_blocked(selection: Selection, per_fleet: list[Flags]) -> dict[tuple[str, str], int]:
    """An offer that several fleets share counts once."""
    if not per_fleet:
        return {}
    offers, groups = any_of(per_fleet), selection.inventory.catalog.blocked
    return {group: int(np.count_nonzero(offers & rows[: len(offers)])) for group, rows in groups.items()}


def _blocked(listed: Mapping[tuple[str, str], int], failures: Iterable[Attempt]) -> list[Blocked]:
    counts = dict(listed)
    for attempt in failures:
        counts[attempt.backend, attempt.outcome] = counts.get((attempt.backend, attempt.outcome), 0) + 1
    return [
        Blocked(backend=backend, cause=cause, offers=count)
        for (backend, cause), count in sorted(counts.items())
        if count and cause in SHORTAGES
    ]


def _missing_fleets(selection: Selection) -> list[FleetDiagnosis]:
    inventory, missing = selection.inventory, list[FleetDiagnosis]()
    for name in dict.fromkeys(name for name in selection.request.fleets if not inventory.fleets_named(name)):
        existing = inventory.fleet_names
        obstacle = obstacles.NoSuchFleet(nearest(name, existing) if len(missing) < MOST_RESPELT else None, existing)
        missing.append(FleetDiagnosis(name, Reason.FLEET_NOT_FOUND, "permanent", [obstacle]))
    return missing
