"""The project's memory of failed launches, which every job and fleet shares.

A setback is about one offer or one of its zones, one region that is being throttled, or one backend whose launcher is
missing or silent.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from fleetwhy._schema.job import ProviderError
from fleetwhy._schema.results import Attempt
from fleetwhy._schema.vocabulary import LAUNCHER_SILENT, NO_LAUNCHER, Outcome
from fleetwhy_engine.selection.history import NO_HISTORY, History, region_key, zone_key
from fleetwhy_selector.flow.turn import Turn
from fleetwhy_selector.state.records import JobRecord, Launch, Setback


def error_text(error: ProviderError) -> str:
    """The provider's own code and message."""
    code = None if error.code == NO_LAUNCHER else error.code
    status = f"HTTP {error.http_status}" if error.http_status else "no error text was given"
    return ": ".join(filter(None, (code, error.message))) or status


def history(turn: Turn, tried: Mapping[str, Attempt], *, retrying: bool, spent: bool) -> History:
    """A first try puts recent stock-outs last. A retry also leaves alone whatever has only just failed."""
    failed, try_last, setbacks = {}, [], turn.project.setbacks
    under_way = _launches_by_target(turn) if retrying and setbacks else Counter()
    for target, setback in setbacks.items():
        held = setback.held_until is not None and setback.held_until > turn.now
        stops_everyone = setback.attempt.code == LAUNCHER_SILENT or setback.attempt.outcome == Outcome.RATE_LIMITED
        being_tried = under_way[target] >= setback.launches_at_once
        likely_to_fail = setback.attempt.outcome == Outcome.NO_CAPACITY or setback.after_acceptance
        if (held and (retrying or stops_everyone)) or being_tried:
            failed[target] = setback.attempt
        elif retrying or (likely_to_fail and turn.now < setback.at + turn.policy.stock_out_memory):
            try_last.append(target)
    if retrying:
        try_last.sort(key=lambda target: setbacks[target].at)
    return History({**failed, **tried}, try_last, in_turn=retrying, spent=spent, own=list(tried.values()))


def _launches_by_target(turn: Turn) -> Counter[str]:
    return Counter(target for launch in turn.project.launches.values() for target in targets_of(launch))


def targets_of(launch: Launch) -> list[str]:
    return targets(launch.offer_key, launch.backend, launch.offer.region, launch.zone)


def targets(offer_key: str, backend: str, region: str, zone: str | None) -> list[str]:
    """What a setback may be about, short of the whole backend."""
    return [offer_key, region_key(backend, region), *([zone_key(offer_key, zone)] if zone else [])]


def history_of(turn: Turn, job: JobRecord) -> History:
    out_of_time = job.waiting_until is not None and job.waiting_until <= turn.now
    # Each group but the last may need a launch of its own, which is no attempt wasted.
    allowed = job.spec.max_attempts + min(len(job.earlier_launches), max(len(job.spec.groups) - 1, 0))
    spent = out_of_time or job.attempts_made >= allowed
    if not (spent or job.tried or job.earlier_launches or turn.project.setbacks):
        return NO_HISTORY
    found = history(turn, job.tried, retrying=job.waiting_since is not None, spent=spent)
    if out_of_time or job.earlier_launches:
        just_launched = [key for keys in job.earlier_launches for key in keys]
        return replace(found, out_of_time=out_of_time, just_launched=just_launched)
    return found


def note_failure(turn: Turn, offer_key: str, attempt: Attempt, *, after_acceptance: bool = False) -> str:
    """Gives what failed: the offer or its zone, a throttled region or, without a launcher, the whole backend."""
    target, policy = offer_key, turn.policy
    if attempt.code == NO_LAUNCHER:
        target = attempt.backend
    elif attempt.outcome == Outcome.RATE_LIMITED:
        target = region_key(attempt.backend, attempt.region or "")
    elif attempt.outcome == Outcome.NO_CAPACITY and attempt.availability_zone and not after_acceptance:
        target = zone_key(offer_key, attempt.availability_zone)
    times = 1
    if (earlier := turn.project.setbacks.get(target)) and not _has_recovered(turn, earlier):
        # Launches that were under way together count as one failure.
        times = earlier.times + ((earlier.held_until or 0) <= turn.now)
        after_acceptance |= earlier.after_acceptance
    held_until = turn.now + policy.back_off(times)
    turn.project.save(
        Setback(
            target=target,
            attempt=attempt,
            at=turn.now,
            times=times,
            held_until=held_until,
            forget_at=held_until + policy.stock_out_memory,
            after_acceptance=after_acceptance,
        )
    )
    return target


def _has_recovered(turn: Turn, setback: Setback) -> bool:
    return setback.launched_since > 0 and turn.now > setback.at + turn.policy.time_to_recover


def note_success(turn: Turn, launch: Launch) -> None:
    """It ends a stock-out. It does not show that throttling is over, or that the new instance will last."""
    for setback in filter(None, map(turn.project.setbacks.get, targets_of(launch))):
        if setback.after_acceptance or setback.attempt.outcome == Outcome.RATE_LIMITED:
            setback.launched_since += launch.requested_at > setback.at
            turn.project.save(setback)
            turn.wake_all = True
        else:
            clear(turn, setback.target)


def note_silence(turn: Turn, backend: str) -> None:
    earlier, policy = turn.project.setbacks.get(backend), turn.policy
    times = earlier.times + 1 if earlier and earlier.attempt.code == LAUNCHER_SILENT else 1
    error = f"the launcher for {backend} is not answering, so launches there are paused"
    turn.project.save(
        Setback(
            target=backend,
            attempt=Attempt(backend=backend, outcome=Outcome.TIMEOUT, code=LAUNCHER_SILENT, error=error),
            at=turn.now,
            times=times,
            held_until=turn.now + policy.pause if times >= policy.timeouts_before_pause else None,
            forget_at=turn.now + policy.pause + 2 * policy.launch_timeout,
        )
    )


def note_quota_freed(turn: Turn, offer_key: str) -> None:
    """An instance of this offer was released, so a job that its quota stopped need not sit out the back-off."""
    setback = turn.project.setbacks.get(offer_key)
    if setback and setback.attempt.outcome == Outcome.NO_QUOTA and not setback.after_acceptance:
        clear(turn, offer_key)


def clear(turn: Turn, target: str) -> None:
    if setback := turn.project.setbacks.get(target):
        turn.project.delete(setback)
        _offer_again(turn, target)


def lapse(turn: Turn, setback: Setback) -> None:
    project = turn.project
    is_retried = project.waiting or any(fleet.vacancies for fleet in project.fleets.values())
    if setback.held_until is not None:
        setback.held_until = None
        project.save(setback)
        _offer_again(turn, setback.target)
    elif is_retried and not _has_recovered(turn, setback):
        # Kept while anything retries, or each round would begin again at the cheapest and never reach the rest.
        setback.forget_at = turn.now + 2 * turn.policy.longest_back_off
        project.save(setback)
    else:
        clear(turn, setback.target)


def _offer_again(turn: Turn, target: str) -> None:
    """To all waiting jobs at once, so that priority decides who gets it."""
    for job in turn.project.waiting:
        if target in job.tried and job.attempts_made < job.spec.max_attempts:
            del job.tried[target]
            # A round that is under way keeps its count, or slow launches would never let it end.
            job.attempts_made = job.attempts_made if job.attempt_id else len(job.tried)
            turn.project.save(job)
    turn.wake_all = True
