"""Takes a job one step on: onto an instance, into a launch, or to a verdict."""

from collections.abc import Iterable
from typing import Any

from fleetwhy._schema.results import Blocked, Decision, KeptRoom
from fleetwhy._schema.vocabulary import State
from fleetwhy_engine.diagnosis.diagnosis import diagnose, passed_over
from fleetwhy_engine.fixes.search import find_fixes
from fleetwhy_engine.request import Request
from fleetwhy_engine.selection.choice import Choice
from fleetwhy_engine.selection.selection import Selection
from fleetwhy_engine.wording.holders import rejection_with_holders
from fleetwhy_engine.wording.requests import request_label
from fleetwhy_selector.flow import announcing
from fleetwhy_selector.flow.early_removals import remember_effort
from fleetwhy_selector.flow.launching import new_name, request_launch
from fleetwhy_selector.flow.setbacks import history_of
from fleetwhy_selector.flow.turn import Turn
from fleetwhy_selector.state.records import JobRecord, Verdict
from fleetwhy_selector.state.rejections import Rejections


def selection_for(turn: Turn, job: JobRecord, request: Request | None = None) -> Selection:
    """Every job passes the queue here, whether it is new or is woken. `request` is for one that is not kept."""
    project = turn.project
    ticket = project.ticket(job, request)
    line = project.queue.line_for(ticket, turn.now)
    return Selection(project.inventory, ticket.request, history_of(turn, job), line=line)


def decide(turn: Turn, job: JobRecord) -> None:
    selection = selection_for(turn, job)
    if not try_to_start(turn, job, selection):
        turn_away(turn, job, selection)


def try_to_start(turn: Turn, job: JobRecord, selection: Selection) -> bool:
    if choice := selection.choose():
        start(turn, job, selection, choice)
    return choice is not None


def start(turn: Turn, job: JobRecord, selection: Selection, choice: Choice) -> None:
    blocked = passed_over(selection, choice, job.tried.values())
    if choice.purchases:
        _launch(turn, job, choice, blocked)
    else:
        for node, placement in choice.existing:
            turn.book(job, node.key, placement)
        place(turn, job, blocked)


def place(turn: Turn, job: JobRecord, blocked: Iterable[Blocked]) -> None:
    """The job's bookings are made."""
    remember_effort(turn, job)
    launched = {key for keys in job.earlier_launches for key in keys}
    for booking in job.bookings:
        booking.launched |= booking.node in launched
    job.waiting_since = job.waiting_until = job.resting_until = job.verdict = None
    job.tried, job.attempts_made, job.rests, job.earlier_launches = {}, 0, 0, []
    counters = turn.project.counters
    if job.order > counters.last_placed_order:
        counters.last_placed_order, counters.last_placed_at = job.order, turn.now
        turn.project.save(counters)
    announcing.open_round(job)
    announcing.decided(
        turn, job, announcing.decision_for(turn, job, State.PLACED, **announcing.placement(turn, job)), blocked
    )


def _launch(turn: Turn, job: JobRecord, choice: Choice, blocked: list[Blocked]) -> None:
    """One launch at a time. A job that needs another is decided again when this one is answered."""
    project, purchase = turn.project, choice.purchases[0]
    names = [new_name(turn, project.fleets[choice.fleet]) for _ in purchase.placements]
    launch = request_launch(turn, choice.fleet, purchase, names, job.job_id)
    launch.passed_over = blocked
    for node, placement in choice.existing:
        turn.book(job, node.key, placement)
    for name, placement in zip(names, purchase.placements, strict=True):
        turn.book(job, (choice.fleet, name), placement, launched=True)
    job.attempt_id, job.unpublished = launch.attempt_id, False
    launch.retry |= job.rests > 0
    if job.state == State.PROVISIONING or (job.state == State.WAITING and launch.retry):
        project.save(job)
    else:
        announcing.open_round(job)
        announcing.decided(turn, job, announcing.decision_for(turn, job, State.PROVISIONING))


def turn_away(turn: Turn, job: JobRecord, selection: Selection) -> None:
    """The verdict is fixed now. It is published at the end of the batch or later, once it has its fixes."""
    retry = job.spec.retry
    if retry and job.spec.retries_on("no-capacity") and not job.spec.observe and job.waiting_since is None:
        job.waiting_since, job.waiting_until = turn.now, turn.now + retry.duration
    job.verdict, job.unpublished, job.earlier_launches = judge(turn, job, selection), True, []
    if job.has_failed:
        job.waiting_since = job.waiting_until = job.resting_until = None
    elif job.tried:
        job.rests += 1
        job.resting_until = turn.now + turn.policy.back_off(job.rests)
    turn.project.save(job)
    if job.job_id in turn.project.queue.tickets:
        leave_hints(turn, job, selection, job.verdict)


def leave_hints(turn: Turn, job: JobRecord, selection: Selection, verdict: Verdict) -> None:
    """For a job that goes on waiting, so that it is looked at again only when that could change something."""
    project = turn.project
    counts_its_team = any("team_gpus" in (fix.fleet or ()) for fix in verdict.decision.fixes)
    kept = project.queue.reservations(turn.now)
    project.hints.note(project.queue.tickets[job.job_id], selection, kept, counts_its_team=counts_its_team)


def judge(turn: Turn, job: JobRecord, selection: Selection) -> Verdict:
    diagnosis, waits = diagnose(selection), (job.waiting_until or 0) > turn.now
    decision = announcing.decision_for(
        turn,
        job,
        State.WAITING if waits else State.FAILED,
        reason=diagnosis.reason,
        outlook=diagnosis.outlook,
        wanted=request_label(selection.request),
        request=selection.request,
        **_of_its_wait(turn, job, selection),
    )
    rejections = Rejections([rejection_with_holders(each, waits=waits) for each in diagnosis.fleets])
    return Verdict(decision=decision, rejections=rejections, blocked=tuple(diagnosis.blocked))


def _of_its_wait(turn: Turn, job: JobRecord, selection: Selection) -> dict[str, Any]:
    """As fields of a decision."""
    if job.waiting_since is None and job.waiting_until is None and not selection.line.own:
        return {}
    nodes = selection.fit.pool.nodes
    return {
        "waiting_since": announcing.moment(job.waiting_since),
        "waiting_until": announcing.moment(job.waiting_until),
        "passed": was_passed(turn, job),
        "kept": [
            KeptRoom(fleet=each.fleet, instances=[nodes[n].spec.name for n in each.rows]) for each in selection.line.own
        ],
    }


def was_passed(turn: Turn, job: JobRecord) -> bool:
    counters, since = turn.project.counters, job.waiting_since
    return since is not None and counters.last_placed_order > job.order and counters.last_placed_at >= since


def with_fixes(turn: Turn, verdict: Verdict, job: JobRecord, selection: Selection) -> Verdict:
    below_minimum = [each.name for each in selection.candidates if turn.project.fleets[each.name].vacancies]
    if fixes := find_fixes(selection, job.spec, below_minimum):
        return amended(verdict, fixes=tuple(fixes))
    return verdict


def amended(verdict: Verdict, **fields: object) -> Verdict:
    decision: Decision = verdict.decision.model_copy(update=fields)
    return verdict.model_copy(update={"decision": decision})
