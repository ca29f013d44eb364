"""One fleet's diagnosis: its reason and outlook, and every obstacle behind them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fleetwhy._schema.text import nearest
from fleetwhy._schema.vocabulary import GPUS_HELD_FOR_GOOD, LAUNCHER_SILENT, NO_LAUNCHER, REMOVED_EARLY, Outlook, Reason
from fleetwhy_engine.columns import Integers
from fleetwhy_engine.diagnosis import mismatches, obstacles
from fleetwhy_engine.diagnosis.findings import NEAR, Findings
from fleetwhy_engine.diagnosis.holders import Holders, Holding, names_of
from fleetwhy_engine.diagnosis.obstacles import Obstacle
from fleetwhy_engine.diagnosis.unstated import left_open_by

_NOBODY = Holding()
_OF_THE_QUEUE = (Reason.OVER_LIMIT, Reason.AT_LIMIT, Reason.QUEUED)


class FleetDiagnosis(NamedTuple):
    fleet: str
    reason: Reason
    outlook: Outlook
    obstacles: Sequence[Obstacle]
    """Not only the one that gave the reason, since any of them may give the outlook."""
    groups: Sequence[str] = ()
    """The job's groups that they are about."""
    held_by: Sequence[str] = ()
    only_launches: bool = False
    causes: Sequence[str] = ()
    backfills: bool = False
    holding: Holding = _NOBODY

    @property
    def near(self) -> bool:
        return self.reason in NEAR


def diagnose_fleet(findings: Findings, *, in_detail: bool) -> FleetDiagnosis:
    """`in_detail` accounts for every instance, and not only for those that decide the reason."""
    candidate, instances, fit = findings.candidate, findings.instances, findings.fit
    if not candidate.eligible:
        return FleetDiagnosis(candidate.name, findings.reason, findings.outlook, [_why_not_eligible(findings)])
    holders = Holders(candidate, instances.held, only_in_the_way=in_detail) if len(instances.held) else None
    # With room that is kept or beyond a limit, the jobs on other instances are not what is in the way.
    if findings.queue and (findings.queue.is_over_limit or findings.queue.would_start):
        holders = None
    with_quota = _holders_of(findings, findings.using_the_quota) if findings.using_the_quota else []
    parts = _parts_to_blame(findings)
    found = [*_in_the_way(findings, holders, with_quota), *_of_the_queue(findings)]
    queue, holding = findings.queue, _holding(findings, holders)
    if queue and (queue.reason or findings.reason == Reason.OVER_LIMIT or queue.rules_out_what_is_free):
        found.insert(0 if findings.reason in _OF_THE_QUEUE else len(found), queue.obstacle())
    if in_detail and fit.total == 1 and len(candidate.rows):
        found += mismatches.of_every_other_instance(findings)
    elif (lead := _what_does_not_fit(findings, parts[0] if parts else 0)) is not None:
        found.insert(0, lead)
    return FleetDiagnosis(
        fleet=candidate.name,
        reason=findings.reason,
        outlook=findings.outlook,
        obstacles=found,
        groups=[group for part in parts if (group := fit.request.parts[part].group)],
        held_by=names_of(holding.named) if holding.named else [],
        only_launches=bool(holders and holders.names)
        and not (with_quota or (queue and queue.holders))
        and bool(fit.pool.launching[instances.serving].all()),
        holding=holding,
        causes=_causes(findings) or _held_for_good(found),
        backfills=candidate.spec.queueing == "backfill",
    )


def _holding(findings: Findings, holders: Holders | None) -> Holding:
    queue, pool, with_quota = findings.queue, findings.fit.pool, findings.using_the_quota
    if not (holders or with_quota or queue):
        return _NOBODY
    jobs = {**(queue.holders if queue else {}), **(holders.jobs if holders else {})}
    for row in with_quota:
        jobs.update(pool.holders_by_id(row))
    here = [row for row in with_quota if pool.nodes[row].fleet == findings.candidate.name]
    instances = [*(holders.instances if holders else ()), *_names(findings, here)]
    team = queue.team if queue and queue.holders else None
    return Holding.of(jobs, instances, holders.more_instances if holders else 0, team)


def _why_not_eligible(findings: Findings) -> Obstacle:
    candidate = findings.candidate
    if candidate.unverified:
        return obstacles.FleetUnverified(candidate.unverified)
    if candidate.needs_cluster:
        return obstacles.NotACluster(findings.fit.total)
    return obstacles.AboveMaximum(findings.fit.total, candidate.maximum)


def _parts_to_blame(findings: Findings) -> list[int]:
    if len(findings.fit.numbers) == 1:
        return [0]
    if findings.offers.causes:
        return sorted(findings.offers.waiting_parts)
    match findings.reason:
        case Reason.INSTANCES_MISMATCH | Reason.NO_MATCHING_OFFERS | Reason.OVER_COMMITTED:
            return findings.unserved_parts[:1]
        case Reason.FLEET_MISMATCH:
            return findings.conflicting_parts[:1]
        case Reason.FLEET_TOO_SMALL:
            return findings.short_parts
        case Reason.AT_CAPACITY | Reason.INSTANCES_UNAVAILABLE:
            lacking = min(
                (each.lacking for each in findings.candidate.assignments), key=sum, default=findings.fit.numbers
            )
            return [part for part, number in enumerate(lacking) if number]
    return []


def _what_does_not_fit(findings: Findings, part: int) -> Obstacle | None:
    fit, instances = findings.fit, findings.instances
    if findings.offers.causes:
        return None
    match findings.reason:
        case Reason.INSTANCES_MISMATCH if instances.unmatched_parts:
            return mismatches.of_instances(findings, part)
        case Reason.NO_MATCHING_OFFERS:
            return mismatches.of_offers(findings, part)
        case Reason.FLEET_MISMATCH:
            return mismatches.of_settings(findings, part)
        case Reason.OVER_COMMITTED:
            return mismatches.of_reserved_room(findings, part)
        case Reason.FLEET_TOO_SMALL:
            most = fit.total - sum(instances.if_emptied.lacking)
            if fit.request.together:
                return obstacles.TooFewForNodes(fit.total, most)
            return obstacles.TooFewForReplicas(fit.total, most, fit.request.replica)
        case Reason.NO_INSTANCES:
            return obstacles.NoInstances(is_fixed=findings.candidate.spec.nodes is None)
        case Reason.NOT_TRIED:
            return obstacles.NotTried(findings.offers.untried, fit.history.out_of_time)
    return None


def _in_the_way(findings: Findings, holders: Holders | None, with_quota: list[str]) -> Iterator[Obstacle]:
    instances, offers = findings.instances, findings.offers
    unknown = [*_not_known(findings)] if findings.reason == Reason.UNVERIFIED or findings.outlook != "permanent" else []
    failures = []
    if offers.failures:
        own = [attempt for attempt in offers.pauses if attempt in findings.fit.history.own]
        failures.append(
            obstacles.LaunchFailures(offers.failures, offers.pauses, own, offers.usable, offers.untried > 0)
        )
    yield from [*unknown, *failures] if findings.reason == Reason.UNVERIFIED else [*failures, *unknown]
    if offers.blocked:
        yield obstacles.BlockedOffers(offers.blocked, offers.usable)
    if findings.using_the_quota:
        yield obstacles.QuotaInUse(_names(findings, findings.using_the_quota), with_quota)
    if holders and holders.names and (instances.fits_once_jobs_end or instances.not_modelled):
        yield holders.obstacle()
    if clearing := instances.by_preempting:
        priority = findings.fit.request.standing.preempts_below or 0
        yield obstacles.Preemptible(clearing.node, clearing.holders, priority, instances.preempts_only_after_jobs)
    if instances.readiness_matters:
        yield _not_ready(findings)
    if not findings.can_grow and findings.candidate.spec.nodes is not None:
        yield _why_it_cannot_grow(findings)


def _of_the_queue(findings: Findings) -> Iterator[Obstacle]:
    pool, line, held = findings.fit.pool, findings.fit.line, findings.instances.held
    for kept in line.own:
        if kept.fleet == findings.candidate.name:
            yield obstacles.KeptForIt(_names(findings, list(kept.rows)), kept.at, line.now)
    if len(held) and len(late := held[(pool.first_end[held] < line.now) & ~pool.launching[held]]):
        holders = (holder for row in late.tolist() for holder in pool.holders(row))
        yield obstacles.Overrun(list({holder.name: None for holder in holders if holder.ends_at < line.now}))


def _not_known(findings: Findings) -> Iterator[Obstacle]:
    instances, backends = findings.instances, findings.fit.inventory.backends
    if (findings.can_grow or findings.may_shrink) and (problems := findings.unread_backends):
        unlisted = [name for name in problems if name and name not in backends]
        yield obstacles.UnreadBackends(
            problems, {name: meant for name in unlisted if (meant := nearest(name, backends))}
        )
    if instances.unread_usage_matters:
        errors = [findings.fit.pool.nodes[row].spec.usage_error or "" for row in instances.unread.tolist()]
        yield obstacles.UnreadUsage(_names(findings, instances.unread), list(dict.fromkeys(errors)))
    if len(instances.of_unknown_size):
        yield obstacles.UnknownSize(_names(findings, instances.of_unknown_size))
    if len(rows := instances.of_unstated_gpu):
        yield obstacles.UnstatedGpu(_names(findings, rows), left_open_by(findings.fit, rows))
    if instances.not_modelled:
        yield obstacles.NotModelled(instances.not_modelled, next(iter(_names(findings, instances.room_in_doubt)), None))
    if instances.search_was_cut_short:
        yield obstacles.SearchCutShort()


def _not_ready(findings: Findings) -> Obstacle:
    by_state: dict[str, list[str]] = defaultdict(list)
    for row in findings.instances.not_ready.tolist():
        node = findings.fit.pool.nodes[row]
        by_state[node.state].append(node.spec.name)
    return obstacles.NotReady(by_state)


def _why_it_cannot_grow(findings: Findings) -> Obstacle:
    candidate = findings.candidate
    if not findings.fit.request.may_launch:
        return obstacles.MayNotLaunch()
    shrinks = findings.launches_once_shrunk and not findings.instances.fits_once_jobs_end
    nodes = findings.fit.inventory.nodes[candidate.name].values()
    its_own = shrinks and any(node.launched or node.launching for node in nodes)
    return obstacles.Full(candidate.size, candidate.maximum, candidate.vacant, shrinks, its_own)


def _names(findings: Findings, rows: Integers | list[int]) -> list[str]:
    return [findings.fit.pool.nodes[row].spec.name for row in rows]


def _holders_of(findings: Findings, rows: list[int]) -> list[str]:
    return names_of(holder for row in rows for holder in findings.fit.pool.holders(row))


def _held_for_good(found: Sequence[Obstacle]) -> list[str]:
    lead = found[0] if found else None
    held = isinstance(lead, obstacles.OverCommitted) and any(
        s.steady and s.resource.is_accelerator for s in lead.shortages
    )
    return [GPUS_HELD_FOR_GOOD] if held else []


def _causes(findings: Findings) -> list[str]:
    """A launch that never reached the provider is known by our own code, which says more than its outcome."""
    ours, offers = (NO_LAUNCHER, LAUNCHER_SILENT, REMOVED_EARLY), findings.offers
    if not offers.failures:
        return sorted(offers.causes)
    failures = [each.code if each.code and each.code in ours else each.outcome for each in offers.failures]
    return sorted({*failures, *[cause for _, cause in offers.blocked]})
