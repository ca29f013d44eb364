"""Changes that might let a job start: a few near misses from each fleet, and settings that hold it back."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from fleetwhy._schema.job import MOST_ATTEMPTS, Job
from fleetwhy._schema.text import nearest
from fleetwhy._schema.vocabulary import REMOVED_EARLY, Outcome
from fleetwhy_engine.columns import Flags, Integers
from fleetwhy_engine.constraints.base import Constraint, Relaxation, Want
from fleetwhy_engine.constraints.memory import MemorySize
from fleetwhy_engine.diagnosis.diagnosis import MOST_RESPELT
from fleetwhy_engine.fixes.changes import Change
from fleetwhy_engine.matching import Match
from fleetwhy_engine.selection.assignments import Assignment, load_of
from fleetwhy_engine.selection.candidate import Candidate
from fleetwhy_engine.selection.selection import Selection

_NEAR_MISSES_A_FLEET = 4
_MOST_PARTS = 4
# On the scale of a constraint's `fix_cost`.
_RESPELLING, _MORE_ATTEMPTS, _LAUNCHING, _LARGER_FLEET = 0, 10, 12, 14


class Idea(NamedTuple):
    change: Change
    candidate: Candidate | None = None
    price: float = 0


def respelt_fleets(selection: Selection) -> Iterator[Idea]:
    inventory, named = selection.inventory, selection.request.fleets
    missing = islice((name for name in named if not inventory.fleets_named(name)), MOST_RESPELT)
    if respelt := {name: meant for name in missing if (meant := nearest(name, inventory.fleet_names))}:
        fleets = list(dict.fromkeys(respelt.get(name, name) for name in named))
        change = Change()
        change.add(Relaxation("fleets", fleets, f"set fleets to [{', '.join(fleets)}]"), _RESPELLING)
        yield Idea(change)


def more_attempts(selection: Selection, job: Job) -> Iterator[Idea]:
    # More requests are no cure for throttling, or for instances that do not last.
    failures = selection.history.failed.values()
    if failures and all(each.outcome == Outcome.RATE_LIMITED or each.code == REMOVED_EARLY for each in failures):
        return
    if (more := min(2 * job.max_attempts, MOST_ATTEMPTS)) > job.max_attempts and not selection.history.out_of_time:
        change = Change()
        change.add(Relaxation("max_attempts", more, f"raise max_attempts to {more}"), _MORE_ATTEMPTS)
        yield Idea(change)


def near_instances(selection: Selection, job: Job) -> Iterator[Idea]:
    fit = selection.fit
    if not np.count_nonzero(fit.pool.open):
        return
    for match in fit.on_instances[:_MOST_PARTS]:
        within_reach = fit.room_for(_loosest(match, job)) & ~match.fits
        if not np.count_nonzero(within_reach):
            continue
        for candidate in filter(lambda each: each.eligible, selection.candidates):
            rows = candidate.rows[within_reach[candidate.rows]]
            for row in _near_misses(rows, _failures(match, rows)):
                change = Change()
                change.accept(job, _failed_by(match, row), match.allocation, row)
                yield Idea(change, candidate, fit.pool.nodes[row].spec.price)


def near_offers(selection: Selection, job: Job, below_minimum: Collection[str]) -> Iterator[Idea]:
    if not selection.inventory.catalog.any_usable:
        return
    within_reach: dict[Match, Integers] = {}
    failures = selection.fit.failures
    for candidate in selection.candidates:
        if candidate.spec.nodes is None or candidate.needs_cluster or candidate.unverified:
            continue
        for part, match in enumerate(candidate.on_offers[:_MOST_PARTS]):
            if (rows := within_reach.get(match)) is None:
                rows = within_reach[match] = (_loosest(match, job).fits & failures.untried).nonzero()[0]
            if failures.in_zones:
                rows = rows[candidate.untried[rows]]
            if len(rows):
                # A fleet below its minimum would spend wider limits on its own instances first.
                yield from _in_fleet(candidate, job, part, rows, may_widen=candidate.name not in below_minimum)


def _in_fleet(candidate: Candidate, job: Job, part: int, rows: Integers, *, may_widen: bool) -> Iterator[Idea]:
    match, limits, spec = candidate.on_offers[part], candidate.offers.match, candidate.spec
    lacking = min((each.lacking for each in _assignments(candidate)), key=sum, default=candidate.fit.numbers)
    # What fits the fleet as it is costs no change to it, so those offers are looked at first.
    allowed = candidate.offers.allowed[rows]
    inside = rows[allowed]
    is_full = candidate.maximum is not None and candidate.maximum < candidate.size + sum(lacking)
    if may_widen and len(inside) < len(rows) and not (is_full and len(inside)):
        fixed = [line for line, constraint in enumerate(limits.tested) if not constraint.fleet_may_relax]
        outside = rows[~allowed]
        rows = np.concatenate((inside, outside[~limits.failures(outside)[fixed].any(axis=0)] if fixed else outside))
        failures = np.concatenate((_failures(match, rows), limits.failures(rows)))
    else:
        rows, failures = inside, _failures(match, inside)
    for row in _near_misses(rows, failures):
        change = Change()
        change.accept(job, _failed_by(match, row), match.allocation, row)
        change.accept(spec, limits.failed_by(row), limits.allocation, row)
        if not candidate.fit.request.may_launch:
            change.add(Relaxation("creation_policy", "reuse-or-create", "drop creation_policy: reuse"), _LAUNCHING)
        needed = candidate.size + _instances_for(candidate, lacking, part, row)
        if spec.nodes and candidate.maximum is not None and candidate.maximum < needed:
            bounds = f"{spec.nodes.low}..{needed}"
            change.add(Relaxation("nodes", bounds, f"set nodes to {bounds}"), _LARGER_FLEET, fleet=spec.name)
        yield Idea(change, candidate, candidate.fit.inventory.catalog.offers[row].price)


def _assignments(candidate: Candidate) -> list[Assignment]:
    """One job that was not placed has no room anywhere."""
    return candidate.assignments if candidate.fit.total > 1 else []


def _instances_for(candidate: Candidate, lacking: tuple[int, ...], part: int, row: int) -> int:
    """With this offer for one part, and at worst an instance each for the others."""
    if candidate.fit.total == 1 or not lacking[part]:
        return sum(lacking)
    offers = candidate.fit.inventory.catalog.nothing.copy()
    offers[row] = True
    of_part = candidate.orders.fewest_instances(load_of(part, lacking[part], len(lacking)), [offers] * len(lacking))
    return sum(lacking) - lacking[part] + of_part


def _loosest(match: Match, job: Job) -> Match:
    """With every small change made at once. What does not match this is beyond a fix."""
    # A merge patch would replace the list of groups, and their commands with it, so their resources stay.
    fixed = match.want.on_hardware if job.groups else []
    want = Want(*(each if each in fixed else each.loosest(match.table) for each in match.want))
    return Match(match.table, want, whole=match.allocation.whole)


def _failures(match: Match, rows: Integers) -> Flags:
    failures = match.failures(rows)
    return failures if match.over_committed is None else np.concatenate((failures, [match.is_over_committed(rows)]))


def _failed_by(match: Match, row: int) -> list[Constraint]:
    """Where the platform's reserve is in the way, asking for slightly less memory may be enough."""
    failed, memory = match.failed_by(row), match.want.get(MemorySize)
    return [*failed, memory] if memory and match.is_over_committed(np.array([row]))[0] else failed


def _near_misses(rows: Integers, failures: Flags) -> Iterator[int]:
    """The cheapest machine for each way of missing, fewest failures first, leaving out ways that only add to one."""
    for _ in range(_NEAR_MISSES_A_FLEET):
        if not len(rows):
            return
        best = int(failures.sum(axis=0, dtype=np.uint8).argmin())
        yield int(rows[best])
        if not np.count_nonzero(its_own := failures[:, best]):
            return
        other = ~failures[its_own].all(axis=0)
        rows, failures = rows[other], failures[:, other]
