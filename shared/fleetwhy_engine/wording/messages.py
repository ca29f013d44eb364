"""The text that a person reads about a job, a plan or a fleet."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from fleetwhy._schema.events import JobStatus
from fleetwhy._schema.results import Attempt, Decision, FleetListing, PlacedInstance, Rejection, existing
from fleetwhy._schema.text import counted, dollars, listing, printable
from fleetwhy._schema.vocabulary import Outcome, Reason, State
from fleetwhy_engine.lazy import lazy
from fleetwhy_engine.wording import losses, units
from fleetwhy_engine.wording.advice import Step, advice_for, steps_for
from fleetwhy_engine.wording.estimates import in_line
from fleetwhy_engine.wording.reasons import REASONS

FLEETS_SHOWN = 3
PASSED = "Later jobs have passed it, because they ranked higher or could use room that it cannot."
GONE = "It went while it was not being watched, and its scheduler no longer says how it ended."
_OTHER_FLEETS = re.compile(r"^(  and [\d,]+ more fleets?: )fleetwhy status .*$", re.MULTILINE)
_WIDEST_NAME = 24


@dataclass(frozen=True)
class Report:
    name: str
    decision: Decision
    rejections: Sequence[Rejection] = ()
    attempts: Sequence[Attempt] = ()
    incomplete: bool = False
    planned: bool = False
    now: datetime | None = None
    """When it is read, if that is known."""

    @property
    def hypothetical(self) -> bool:
        return self.planned or self.decision.observed

    @lazy
    def ended(self) -> bool:
        return has_ended(self.decision) and not self.planned

    @lazy
    def in_our_queue(self) -> bool:
        return self.decision.state == State.WAITING and not (self.hypothetical or self.decision.followed)


def has_ended(decision: Decision) -> bool:
    """It failed, so what is said of it is past. An observed job was never to start."""
    return decision.state == State.FAILED and not decision.observed


def spaced(code: str) -> str:
    return code.replace("_", " ")


def short_status(decision: Decision) -> str:
    return spaced(decision.reason) if decision.reason else decision.state


def is_forgotten(decision: Decision) -> bool:
    """The selector has lost its record of the job."""
    return decision.state == State.SUBMITTED and decision.reason == Reason.UNVERIFIED


def when(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def job_message(report: Report, explain_url: str | None = None, *, every_fleet: bool = False) -> str:
    decision = report.decision
    lines = list(_unplaced(report, every_fleet) if decision.reason else _untroubled(report))
    lines += caveats(report)
    if decision.reason:
        lines.append(_more(decision.reason, explain_url))
    text = "\n".join(map(printable, lines))
    return units.in_mb(text) if decision.followed and any(units.has_mb(fix.text) for fix in decision.fixes) else text


def pointing_to(message: str, job: str, *flags: str) -> str:
    """With a command for the other fleets that finds this very job from where the message is read."""
    command = printable(_status_command(job, *flags))
    return _OTHER_FLEETS.sub(lambda found: found[1] + command, message, count=1)


def in_project(job: JobStatus, project: str) -> JobStatus:
    """The command in its message would otherwise look in the default project."""
    if project == "main" or len(job.rejections) <= FLEETS_SHOWN:
        return job
    return job.model_copy(update={"message": pointing_to(job.message, job.name, "--project", project)})


def _status_command(job: str, *flags: str) -> str:
    words = ("--all", *flags, "--", job) if job.startswith("-") else (job, "--all", *flags)
    return shlex.join(("fleetwhy", "status", *words))


def full_message(job: JobStatus, explain_url: str | None = None) -> str:
    report = Report(job.name, job, job.rejections, job.attempts, job.incomplete, now=datetime.now(UTC))
    return job_message(report, explain_url, every_fleet=True)


def summary(report: Report) -> list[str]:
    """The lines with which a message begins."""
    return list(_headline(report) if report.decision.reason else _untroubled(report))


def advice(report: Report, most_fleets: int | None = FLEETS_SHOWN) -> list[str]:
    """What to do, other than the fixes."""
    if is_forgotten(report.decision):
        return [losses.FOR_THE_FORGOTTEN]
    if not report.decision.reason:
        return []
    shown = report.rejections[:most_fleets]
    return advice_for(report.decision, shown, ended=report.ended, in_our_queue=report.in_our_queue)


def steps(report: Report, most_fleets: int | None = FLEETS_SHOWN) -> list[Step]:
    """All that there is to do. The first is the one to lead with."""
    return steps_for(report.decision, advice(report, most_fleets), ended=report.ended, in_our_queue=report.in_our_queue)


def outlook_label(decision: Decision, outlook: str) -> str:
    """For the job's own outlook, or that of one of its fleets."""
    trying = "trying later" if has_ended(decision) else "waiting"
    return {"transient": f"{trying} can help", "permanent": f"{trying} will not help"}.get(outlook, "not known")


def passed(report: Report) -> str | None:
    if not (report.decision.passed and report.decision.reason):
        return None
    first_fit = [each.fleet for each in report.rejections if each.reason == Reason.AT_CAPACITY and not each.backfills]
    said = "Later jobs passed it while it waited." if report.ended else PASSED
    if not first_fit:
        return said
    return f"{said} With `queueing: backfill`, {listing(first_fit)} would keep room for the job at the front."


def caveats(report: Report) -> list[str]:
    lines = ["It was only observed: nothing was booked or launched."] if report.decision.observed else []
    if report.incomplete:
        lines.append("This is incomplete: some of the selector's evidence has not arrived.")
    return lines + [warning_line(warning) for warning in report.decision.warnings]


def warning_line(warning: str) -> str:
    return f"Warning: {warning}{'' if warning.endswith('?') else '.'}"


def attempt_line(attempt: Attempt) -> str:
    where = " ".join(filter(None, (attempt.backend, attempt.region, attempt.instance_type)))
    error = f" ({' '.join(attempt.error.split())})" if attempt.error else ""
    return printable(f"{where}: {spaced(attempt.outcome)}{error}")


def fleet_message(fleet: FleetListing, explain_url: str | None = None) -> str:
    there = existing(fleet)
    failed = [each for each in fleet.instances if each.reason]
    states = ", ".join(f"{count} {state}" for state, count in Counter(each.state for each in there).items())
    size = counted(len(there), "instance") if fleet.maximum is None else f"{len(there)}/{fleet.maximum} instances"
    lead = "was removed and still has" if fleet.removed else "had, when last read," if fleet.unverified else "has"
    lines = [f"{fleet.name} {lead} {size}{f': {states}' if states else ''}."]
    if fleet.removed and not there:
        lines = [f"{fleet.name} was removed."]
    elif fleet.unverified:
        lines = [f"{fleet.name} is unverified: it {fleet.unverified}.", *(lines if there else ())]
    if failed:
        # The advice for other reasons speaks of a job, or needs causes that a listing lacks.
        blocks = (each.reason for each in failed if each.reason in (Reason.NO_QUOTA, Reason.NO_BALANCE))
        to_do = " ".join(REASONS[reason].advice for reason in dict.fromkeys(blocks))
        lines += [f"What to do: {to_do}"] if to_do else []
        lines.append(f"It is below its minimum of {fleet.minimum}, and will try again:")
        lines += _table([(each.name, spaced(each.reason or ""), each.detail or "") for each in failed[:FLEETS_SHOWN]])
        lines += [f"  and {len(failed) - FLEETS_SHOWN} more"] if len(failed) > FLEETS_SHOWN else []
        lines.append(_more(failed[0].reason or "", explain_url))
    lines += map(warning_line, fleet.warnings)
    return "\n".join(map(printable, lines))


def _untroubled(report: Report) -> Iterator[str]:
    name, decision = report.name, report.decision
    failed = sum(attempt.outcome != Outcome.LAUNCHED for attempt in report.attempts)
    after = f", after {failed} failed launch{'es' * (failed > 1)}" if failed else ""
    match decision.state:
        case _ if decision.detail == GONE:
            yield f"{name} is gone."
        case State.PLACED if decision.stale_since:
            yield f"{name} was placed{_in_fleet(report)} when it was last read."
        case State.PLACED if decision.followed:
            yield f"{name} is placed{_in_fleet(report)}."
        case State.FAILED:
            yield f"{name} has failed."
        case State.PLACED:
            verb = "would be" if report.hypothetical else "is"
            yield f"{name} {verb} placed in fleet {decision.fleet}, on {_where(report)}{after}."
            if report.hypothetical and any(instance.launched for instance in decision.instances):
                yield "That needs a launch, which the cloud may still refuse."
        case State.PROVISIONING:
            yield f"{name} is waiting for a launch{after}."
        case State.FINISHED:
            yield f"{name} has finished{f' in fleet {decision.fleet}' if decision.fleet else ''}."
        case State.CANCELLED:
            yield f"{name} was cancelled."
        case State.SUBMITTED:
            yield f"{name} is submitted and not yet decided."
        case other:
            yield f"{name} is {spaced(other)}."
    if decision.detail:
        yield decision.detail


def _in_fleet(report: Report) -> str:
    """Another scheduler may not have said where."""
    decision = report.decision
    return (f" in fleet {decision.fleet}" if decision.fleet else "") + (
        f", on {_where(report)}" if decision.instances else ""
    )


def _where(report: Report) -> str:
    def described(instance: PlacedInstance) -> str:
        machine = " in ".join(filter(None, (instance.instance_type, instance.availability_zone or instance.region)))
        if instance.launched:
            text = f"a new {machine}" if report.hypothetical else f"{instance.name} (a new {machine})"
        else:
            text = f"{instance.name} ({machine})" if instance.instance_type else instance.name
        groups = listing(list(dict.fromkeys(instance.groups)))
        if instance.replicas > 1:
            return f"{text} with {instance.replicas} replicas" + (f" of {groups}" if groups else "")
        return f"{text} as {groups}" if groups else text

    instances = report.decision.instances
    price = round(sum(instance.price for instance in instances), 6)
    return listing([described(instance) for instance in instances]) + (f" for {dollars(price)}/h" if price else "")


def _unplaced(report: Report, every_fleet: bool) -> Iterator[str]:
    decision, rejections = report.decision, report.rejections
    most = None if every_fleet or report.planned else FLEETS_SHOWN
    shown, to_do = rejections[:most], [str(step) for step in steps(report, most)]
    yield from _headline(report)
    yield from to_do[:1]
    if decision.wanted:
        yield f"Wanted: {units.wanted_as_in((each.detail for each in shown), decision.wanted)}"
    if shown and report.ended:
        yield "As things stood when it failed:"
    yield from _table([(each.fleet, spaced(each.reason), each.detail) for each in shown])
    if rest := len(rejections) - len(shown):
        yield f"  and {counted(rest, 'more fleet')}: {_status_command(report.name)}"
    if line := passed(report):
        yield line
    yield from to_do[1:]


def _headline(report: Report) -> Iterator[str]:
    name, decision = report.name, report.decision
    if is_forgotten(decision):
        yield f"{losses.FORGOTTEN.format(name=name)} {decision.detail}"
        return
    if decision.reason == Reason.INVALID_JOB:
        yield f"{name} could not be read, and waiting will not help: {decision.detail}"
        return
    if decision.reason == Reason.INTERRUPTED:
        yield f"{name} has failed, and waiting will not bring it back. {decision.detail}"
        return
    if decision.state == State.WAITING:
        until = f", and gives up at {when(decision.waiting_until)}" if decision.waiting_until else ""
        lead = f"{name} {'would wait' if report.planned else 'is waiting'}{until}."
    elif report.ended:
        gave_up = decision.waiting_until and f"gave up waiting at {when(decision.waiting_until)}"
        how = "has failed" if decision.followed else f"{gave_up or 'could not be placed'} and has ended"
        lead = f"{name} {how}, so it must be submitted again."
    else:
        lead = f"{name} cannot start{'' if decision.outlook == 'permanent' else ' now'}."
    yield f"{lead} {_outlook(report)}"
    if decision.detail:
        yield decision.detail
    yield from in_line(decision, report.now, planned=report.planned)


def _outlook(report: Report) -> str:
    decision, fleets = report.decision, len(report.rejections)
    trying = "Trying later" if report.ended else "Waiting"
    if decision.reason == Reason.NO_FLEETS:
        return f"{trying} will not help: the project has no fleets."
    if decision.outlook == "permanent":
        return f"{trying} will not help: something must change."
    if decision.outlook != "transient":
        return f"Whether {trying.lower()} will help is not known."
    hopeful = sum(each.outlook == "transient" for each in report.rejections)
    return f"{trying} can help: {hopeful} of {fleets} fleets may free up." if fleets > 1 else f"{trying} can help."


def _table(rows: Sequence[tuple[str, str, str]]) -> list[str]:
    names = reasons = 0
    for name, reason, _ in rows:
        names, reasons = max(names, min(len(name), _WIDEST_NAME)), max(reasons, len(reason))
    return [f"  {name.ljust(names)}  {reason.ljust(reasons)}  {detail}".rstrip() for name, reason, detail in rows]


def _more(reason: str, explain_url: str | None) -> str:
    if explain_url is None:
        return f"More: fleetwhy explain {reason}" + ("" if reason in REASONS else "  # in a later release")
    return f"More: {link_for(reason, explain_url)}"


def link_for(reason: str, explain_url: str) -> str:
    return explain_url.replace("{reason}", reason) if "{reason}" in explain_url else f"{explain_url}#{reason}"
