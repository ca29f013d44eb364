"""What to do about a job that has not started, the best thing first."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from fleetwhy._schema.results import Decision, Fix, Rejection
from fleetwhy._schema.text import listing
from fleetwhy._schema.vocabulary import Outcome, Reason, State
from fleetwhy_engine.wording import units
from fleetwhy_engine.wording.reasons import FOR_CAUSE, REASONS

_MOST_ADVICE = 4

_NO_RESIZING = " The machines are large enough, and resizing them will not help."
_BEING_LAUNCHED = "Wait: the room is taken by launches for other jobs, none of which runs yet."
_STILL_STARTING = "Wait for the matching instances to come up."
_MAY_SHRINK = "Wait for the fleet to let an instance go, or remove one yourself."
_WOULD_WAIT = "Add `retry: true`, so that it waits instead of failing."
_RETRY = "Submit it again with `retry: true`, so that it waits instead of failing."
_RETRY_LONGER = "Submit it again with a longer `retry.duration`."
_RESUBMIT = "cancel it and submit it again after this change"
_HIGHER_PRIORITY = "Wait for the jobs ahead, or cancel it and submit it again with a higher `priority`."

# These say only to change the job or a fleet, and a fix says how.
_SAID_BY_A_FIX = {
    REASONS[reason].advice
    for reason in (
        *(Reason.FLEET_NOT_FOUND, Reason.NOT_A_CLUSTER, Reason.FLEET_TOO_SMALL, Reason.NOT_TRIED, Reason.OVER_LIMIT),
        *(Reason.OVER_COMMITTED, Reason.NO_INSTANCES, Reason.INSTANCES_MISMATCH, Reason.FLEET_MISMATCH),
        Reason.NO_MATCHING_OFFERS,
    )
}

# What is left of the advice to wait, for a job that no longer can.
_ONCE_ENDED: dict[str, str | None] = {
    _STILL_STARTING: None,
    _MAY_SHRINK: None,
    REASONS[Reason.AT_CAPACITY].advice: None,
    REASONS[Reason.QUEUED].advice: "Give it a higher `priority`.",
    REASONS[Reason.AT_LIMIT].advice: "Ask the limit's owner to raise it. More machines will not help.",
    FOR_CAUSE[Outcome.NO_CAPACITY]: "Try another region or backend.",
    FOR_CAUSE[Outcome.RATE_LIMITED]: None,
    FOR_CAUSE[Outcome.PROVIDER_ERROR]: None,
    FOR_CAUSE[Outcome.TIMEOUT]: "Check the backend's launcher, if launches keep timing out.",
}


class Step(NamedTuple):
    lead: str
    text: str
    fix: Fix | None = None

    def __str__(self) -> str:
        return f"{self.lead}: {self.text}"


def steps_for(decision: Decision, advice: Sequence[str], *, ended: bool, in_our_queue: bool) -> list[Step]:
    """A job in our queue cannot be edited, so a change to it means submitting another."""
    steps = [*_steps_of_fixes(decision, ended, in_our_queue)] if decision.fixes else []
    for line in advice:
        # Another's remedy may begin with a name.
        going_on = line if line == decision.remedy else line[:1].lower() + line[1:]
        steps.append(Step("Or", going_on) if steps else Step("What to do", line))
    return steps


def _steps_of_fixes(decision: Decision, ended: bool, in_our_queue: bool) -> Iterator[Step]:
    for lead, fix in zip(_leads(decision.fixes, ended, in_our_queue), decision.fixes, strict=True):
        yield Step(lead, f"{fix.text if decision.followed else units.in_mib(fix.text)}.", fix)


def _leads(fixes: Sequence[Fix], ended: bool, in_our_queue: bool) -> Iterator[str]:
    resubmitting = False
    for position, fix in enumerate(fixes):
        was_resubmitting, resubmitting = resubmitting, in_our_queue and bool(fix.job)
        if position == 0 and ended:
            yield "Submit it with this change, checked when it failed"
        elif position == 0:
            yield f"To start now, {_RESUBMIT}" if resubmitting else "To start now"
        elif resubmitting == was_resubmitting:
            yield "Or"
        else:
            yield f"Or {_RESUBMIT}" if resubmitting else "Or, while it keeps its place"


def advice_for(decision: Decision, shown: Sequence[Rejection], *, ended: bool, in_our_queue: bool) -> list[str]:
    """What the fixes do not say."""
    if decision.remedy:
        return [decision.remedy]
    if not shown:
        return _for_reason(decision.reason or "")
    # Beside a fleet that may free up or has the hardware, advice to change the job for another would mislead.
    telling = [each for each in shown if each.near or each.outlook == "transient"] or shown
    lines = dict.fromkeys(chain.from_iterable(map(_for_fleet, telling)))
    advice = [line for line in lines if not (decision.fixes and line in _SAID_BY_A_FIX)][:_MOST_ADVICE]
    hopeful = decision.outlook == "transient"
    if ended:
        again = [_RETRY_LONGER if decision.waiting_until else _RETRY] * hopeful
        return [*again, *filter(None, (_ONCE_ENDED.get(line, line) for line in advice))]
    if in_our_queue:
        advice = [_HIGHER_PRIORITY if line == REASONS[Reason.QUEUED].advice else line for line in advice]
    would_fail = hopeful and decision.state == State.FAILED and not decision.observed
    return [*_about_holders(telling), *advice, *[_WOULD_WAIT] * would_fail]


def _about_holders(telling: Sequence[Rejection]) -> Iterator[str]:
    held = [each for each in telling if _is_held(each)]
    if holders := list(dict.fromkeys(name for each in held if not each.only_launches for name in each.held_by)):
        jobs = holders[0] if len(holders) == 1 else f"jobs that hold the room, such as {listing(holders[:2])}"
        # Only these words of a detail make anyone think of a larger machine.
        yield f"Wait, or stop {jobs}." + _NO_RESIZING * any("is short of" in each.detail for each in held)
    elif held:
        yield _BEING_LAUNCHED


def _is_held(rejection: Rejection) -> bool:
    return bool(rejection.held_by) and rejection.outlook == "transient" and rejection.reason != Reason.AT_LIMIT


def _for_fleet(rejection: Rejection) -> Iterator[str]:
    yield from filter(None, map(FOR_CAUSE.get, rejection.causes))
    if rejection.reason == Reason.UNVERIFIED or not (rejection.causes or _is_held(rejection)):
        if rejection.outlook == "transient" and rejection.reason == Reason.INSTANCES_UNAVAILABLE:
            yield _STILL_STARTING
        elif rejection.outlook == "transient" and rejection.reason in REASONS and not rejection.near:
            yield _MAY_SHRINK
        else:
            yield from _for_reason(rejection.reason)


def _for_reason(reason: str) -> list[str]:
    """A reason of a later release has its detail, and no advice that we could vouch for."""
    return [REASONS[reason].advice] if reason in REASONS else []
