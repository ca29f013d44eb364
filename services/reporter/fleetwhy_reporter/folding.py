"""Folds a job's events into its status. The result depends on which events have come, never on their order."""

from datetime import datetime

from pydantic import AwareDatetime, Field

from fleetwhy._schema.base import Model
from fleetwhy._schema.events import FleetsRejected, FleetStatus, JobDecided, JobEvidence, JobStatus, OfferAttempted
from fleetwhy._schema.results import Asked, Attempt, Blocked, Decision, Estimate, FleetListing, Rejection
from fleetwhy._schema.resync import HeldJob, RestatedJob
from fleetwhy._schema.vocabulary import MOST_HOPEFUL_FIRST, Outcome, State
from fleetwhy_engine.wording.messages import Report, fleet_message, job_message, short_status
from fleetwhy_reporter.timeline import (
    SEEN_AT_ONCE_SECONDS,
    Note,
    Period,
    Stored,
    Timeline,
    decision_note,
    moment,
    rejection_note,
)

LATEST_ROUNDS_KEPT = 3
EARLIER_OFFERS_KEPT = 25
_EARLIER_ACCOUNT = 0
_SECONDS_TO_ESTIMATE_AGAIN = 60


class Round(Stored):
    attempts: dict[int, Attempt] = Field(default_factory=dict)
    """By sequence."""
    rejections: tuple[Rejection, ...] = ()
    rejected_at: int = 0
    decision: Decision | None = None
    decided_at: int = 0
    final: bool = False
    ended: bool = False
    at: float | None = None
    """When it was first decided."""


class Tried(Stored):
    round: int
    sequence: int
    attempt: Attempt


class Followed(Stored):
    """What is kept of another scheduler's job across the watchers that tell of it."""

    source: str = ""
    epoch: int = 0
    """That of the watcher whose sequence numbers the story has."""
    submitted_at: AwareDatetime | None = None
    counted: tuple[str, str | None] | None = None
    """The state and the reason that the totals last took."""
    blocked: tuple[Blocked, ...] = ()


class Published(Stored):
    """Digests of the last status of a waiting job that was published."""

    told: str
    gist: str
    words: str
    spent_until: float = 0
    """Each status that only rewords the last puts this off."""
    due_at: float | None = None
    """When a rewording that is being held back may go."""
    estimate: Estimate | None = None


class PastRound(Model):
    round: int
    at: AwareDatetime | None
    state: str | None
    reason: str | None
    outlook: str | None
    rejections: tuple[Rejection, ...]
    attempts: tuple[Attempt, ...]


class Story(Stored):
    job_id: str
    name: str
    order: int
    complete_through: int = 0
    ahead: list[int] = Field(default_factory=list)
    """Sequence numbers that came before an earlier one."""
    rounds: dict[int, Round] = Field(default_factory=dict)
    epoch: int = 0
    """Sequence numbers are comparable only within the epochs from this one until the publisher next loses data."""
    earlier: int = 0
    """Added to a status's sequence, which must go on rising when the evidence's starts again."""
    restated_through: int = 0
    """Evidence up to here has been stood in for, and may yet come."""
    stand_in: RestatedJob | None = None
    """A restatement that is used only if its evidence does not come. Another replica may have that in hand."""
    followed: Followed | None = None
    published: Published | None = None
    tried: list[Tried] = Field(default_factory=list)
    """Of the rounds that are no longer kept, the latest attempt of each offer."""
    times: Timeline = Field(default_factory=Timeline)
    asked: Asked | None = None

    @property
    def sequence(self) -> int:
        return self.earlier + self.complete_through + len(self.ahead)

    @property
    def is_over(self) -> bool:
        return self.current.ended and self.current.final

    @property
    def source(self) -> str | None:
        """None for a selector's job. A reporter of 0.2 keeps it only in the decision."""
        decision = self.current.decision
        return self.followed.source if self.followed else decision.source if decision else None

    @property
    def submitted_at(self) -> datetime:
        return (self.followed and self.followed.submitted_at) or moment(self.order / 1e6)

    @property
    def has_gap(self) -> bool:
        return bool(self.ahead or self.unused_stand_in)

    @property
    def unused_stand_in(self) -> RestatedJob | None:
        """A replica of an earlier release folds the evidence and leaves `stand_in` as it is."""
        return self.stand_in if self.stand_in and self.stand_in.sequence > self.complete_through else None

    def add(self, event: JobEvidence, at: float | None = None) -> bool:
        """False for a repeat. An event of a kind that we do not know still takes its place. `at`: when it was sent."""
        if event.sequence <= self.restated_through:
            self.earlier += 1
        elif event.sequence <= self.complete_through or event.sequence in self.ahead:
            return False
        self._add_time(event, at)
        self._advance({*self.ahead, event.sequence})
        if isinstance(event, OfferAttempted | FleetsRejected | JobDecided):
            self._keep(event, at)
        return True

    def add_overtaken(self, event: JobEvidence, at: float | None) -> bool:
        """Evidence that was given up on still has its time to add. False for a repeat."""
        is_new = self._add_time(event, at)
        self.earlier += is_new
        return is_new

    def _add_time(self, event: JobEvidence, at: float | None) -> bool:
        """False if the timeline has it."""
        self.catch_up(at)
        if isinstance(event, JobDecided):
            # Another scheduler's job may be first seen with only some of its pods.
            if event.asked and (self.asked is None or event.asked.nodes > self.asked.nodes):
                self.asked = event.asked
            sent_at = at or self._last_heard_at
            # A watcher may first see a job long after it has started or ended.
            since_submission = sent_at - event.submitted_at.timestamp() if event.submitted_at else 0
            found = since_submission > SEEN_AT_ONCE_SECONDS and event.round == 1
            note = decision_note(event.round, event.decision, sent_at, event.since, late=found or not at)
        elif isinstance(event, FleetsRejected):
            note = rejection_note(event.round, _ranked(event.rejections))
        else:
            note = Note()
        return self.times.add(event.sequence, note)

    def catch_up(self, now: float | None) -> None:
        """Notes a decision that the timeline lacks: it was restated, or a reporter of an earlier release folded it."""
        if self._timeline_is_behind and (decision := self.current.decision):
            note = decision_note(0, decision, now or self._last_heard_at, None, late=True)
            note.stands_in = True
            self.times.add(self.complete_through, note)

    @property
    def _timeline_is_behind(self) -> bool:
        return self.times.highest < self.complete_through

    @property
    def _last_heard_at(self) -> float:
        return self.times.heard_at or self.order / 1e6

    def known_times(self) -> Timeline:
        story = self
        if self._timeline_is_behind:
            story = self.model_copy(update={"times": self.times.model_copy(deep=True)})
            story.catch_up(None)
        return story.times.as_far_as_known()

    def timeline(self) -> list[Period]:
        return self.known_times().periods()

    def _advance(self, ahead: set[int]) -> None:
        while self.complete_through + 1 in ahead:
            self.complete_through += 1
        self.ahead = sorted(number for number in ahead if number > self.complete_through)
        self.stand_in = self.unused_stand_in

    def begin_epoch(self, epoch: int, order: int) -> None:
        """What was known stands until the new epoch's evidence replaces it."""
        self.catch_up(None)
        self.times.begin_again()
        self.earlier, self.epoch, self.order = self.sequence, epoch, order
        self.complete_through, self.restated_through, self.ahead, self.stand_in = 0, 0, [], None
        for each in self.rounds.values():
            each.decided_at = each.rejected_at = 0
            each.attempts = dict(enumerate(_in_order(each.attempts), -len(each.attempts)))

    def begin_again(self, order: int) -> None:
        """A watcher tells of the job afresh. The last decision stands until its own has come."""
        last = self.current
        self.begin_epoch(self.epoch, order)
        self.rounds = {_EARLIER_ACCOUNT: last} if last.decision else {}

    def give_up_on_the_missing(self) -> None:
        """For an end that rests on no earlier evidence."""
        self.complete_through, self.ahead = max([self.complete_through, *self.ahead]), []

    def overrule(self, decision: Decision) -> None:
        """With what the reporter itself knows."""
        self.earlier += 1
        self.current.decision, self.current.rejections = decision, ()
        if decision.stale_since:
            self.times.lose_sight(decision.stale_since.timestamp())

    def expect(self, job: RestatedJob) -> bool:
        """False if all the evidence that it stands for is here, or is expected already."""
        if job.sequence <= max(self.complete_through, self.stand_in.sequence if self.stand_in else 0):
            return False
        self.stand_in = job
        return True

    def restate(self, job: RestatedJob) -> bool:
        """False if all the evidence that it stands for is here."""
        if job.sequence <= self.complete_through:
            return False
        self.complete_through = self.restated_through = job.sequence
        self._advance(set(self.ahead))
        for number in [number for number, each in self.rounds.items() if number > job.round]:
            if (
                max([self.rounds[number].decided_at, self.rounds[number].rejected_at, *self.rounds[number].attempts])
                <= job.sequence
            ):
                del self.rounds[number]
        this = self.rounds.setdefault(job.round, Round())
        # Just below its sequence, so that the evidence itself replaces it if that comes after all.
        if this.rejected_at < job.sequence:
            this.rejections = job.rejections
        if this.decided_at < job.sequence:
            this.decision, this.decided_at = job.decision, job.sequence - 1
            this.final, this.ended = job.final, job.ended
        return True

    def held(self) -> HeldJob:
        if stand_in := self.unused_stand_in:
            restated = self.model_copy(deep=True)
            restated.restate(stand_in)
            return restated.held()
        decision = self.current.decision or Decision(state=State.SUBMITTED)
        return HeldJob(
            job_id=self.job_id,
            name=self.name,
            order=self.order,
            sequence=self.complete_through,
            state=decision.state,
            ended=self.is_over,
            fleet=decision.fleet,
            instances=[each.name for each in decision.instances],
        )

    def _keep(self, event: OfferAttempted | FleetsRejected | JobDecided, at: float | None) -> None:
        this = self.rounds.setdefault(event.round, Round())
        # A round that an earlier release began has no time, and a later decision's is not that.
        if isinstance(event, JobDecided) and at and (this.at or this.decision is None):
            this.at = min(round(at, 3), this.at or at + 1)
        if isinstance(event, OfferAttempted):
            this.attempts[event.sequence] = event.attempt
        elif isinstance(event, FleetsRejected):
            if event.sequence > this.rejected_at:
                this.rejections, this.rejected_at = event.rejections, event.sequence
        elif event.sequence > this.decided_at:
            this.decision, this.decided_at = event.decision, event.sequence
            this.final, this.ended = event.final, event.ended
            if event.round != _EARLIER_ACCOUNT:
                self.rounds.pop(_EARLIER_ACCOUNT, None)
        for number in sorted(self.rounds.keys() - {1})[:-LATEST_ROUNDS_KEPT]:
            if attempts := self.rounds.pop(number).attempts:
                self.tried = _latest_of_each_offer([*self.tried, *_tried_in(number, attempts)])

    def _attempts(self, current: Round) -> tuple[Attempt, ...]:
        """Until a job is placed, what each offer last answered stands, though the latest round did not try it."""
        own = _in_order(current.attempts)
        if len(self.rounds) < 2 or current.decision is None or current.decision.instances:
            return own
        before = next(number for number, each in self.rounds.items() if each is current)
        kept = (each for number, past in self.rounds.items() for each in _tried_in(number, past.attempts))
        earlier = _latest_of_each_offer([each for each in (*self.tried, *kept) if each.round < before])
        tried_again = set(map(_offer_of, own))
        standing = (each.attempt for each in earlier if _offer_of(each.attempt) not in tried_again)
        return (*(attempt for attempt in standing if attempt.outcome != Outcome.LAUNCHED), *own)

    @property
    def current(self) -> Round:
        """The last round with a decision; a retry's attempts alone supersede nothing."""
        rounds = self.rounds
        for number in sorted(rounds, reverse=True):
            if rounds[number].decision:
                return rounds[number]
        return rounds[max(rounds)] if rounds else Round()

    def report(self, now: datetime | None = None) -> Report:
        """`now` is for one that is read at once, and not published."""
        current = self.current
        decision = current.decision or Decision(state=State.SUBMITTED)
        if now and decision.estimate and (now - decision.estimate.latest).total_seconds() > _SECONDS_TO_ESTIMATE_AGAIN:
            decision = decision.model_copy(update={"estimate": None})
        rejections = _ranked(current.rejections) if decision.reason or not current.decision else ()
        return Report(self.name, decision, rejections, self._attempts(current), incomplete=self.has_gap, now=now)

    def status(self, explain_url: str | None = None, now: datetime | None = None) -> JobStatus:
        report, times = self.report(now), self.known_times()
        known = {
            "job_id": self.job_id,
            "name": self.name,
            "sequence": self.sequence,
            "final": self.current.final and not self.has_gap,
            "incomplete": self.has_gap,
            "status": short_status(report.decision),
            "message": job_message(report, explain_url),
            "submitted_at": self.submitted_at,
            "placed_at": None if report.decision.observed else times.placed_at(),
            "ended_at": times.ended_at(),
            "rejections": report.rejections,
            "attempts": report.attempts,
        }
        return JobStatus.model_validate(vars(report.decision) | (report.decision.model_extra or {}) | known)

    def history(self) -> list[PastRound]:
        return [
            PastRound(
                round=number,
                at=None if each.at is None else moment(each.at),
                state=each.decision.state if each.decision else None,
                reason=each.decision.reason if each.decision else None,
                outlook=each.decision.outlook if each.decision else None,
                rejections=_ranked(each.rejections),
                attempts=_in_order(each.attempts),
            )
            for number, each in sorted(self.rounds.items())
        ]


def news_in(status: JobStatus) -> str:
    """Equal for two statuses when the second is not worth publishing. A retry that fails as before is no news."""
    retrying = {"attempts"} if status.state == State.WAITING else set()
    return status.model_dump_json(exclude={"sequence", *retrying})


def fleet_status(listing: FleetListing, explain_url: str | None = None) -> FleetStatus:
    fields = {name: value for name, value in listing if name not in ("epoch", "watcher")}
    return FleetStatus.model_validate({**fields, "message": fleet_message(listing, explain_url)})


def _ranked(rejections: tuple[Rejection, ...]) -> tuple[Rejection, ...]:
    """By what travels beside a reason, so that one we have never seen finds its place. Ties keep their order."""
    return tuple(sorted(rejections, key=lambda each: (not each.near, MOST_HOPEFUL_FIRST.index(each.outlook))))


def _in_order(attempts: dict[int, Attempt]) -> tuple[Attempt, ...]:
    return tuple(attempts[sequence] for sequence in sorted(attempts))


def _tried_in(round_number: int, attempts: dict[int, Attempt]) -> list[Tried]:
    return [Tried(round=round_number, sequence=sequence, attempt=each) for sequence, each in attempts.items()]


def _offer_of(attempt: Attempt) -> tuple[str | None, ...]:
    return attempt.backend, attempt.region, attempt.instance_type, attempt.availability_zone


def _latest_of_each_offer(tried: list[Tried]) -> list[Tried]:
    """The oldest first."""
    newest_first = sorted(tried, key=lambda each: (each.round, each.sequence), reverse=True)
    latest: dict[tuple[str | None, ...], Tried] = {}
    for each in newest_first:
        latest.setdefault(_offer_of(each.attempt), each)
    return list(latest.values())[:EARLIER_OFFERS_KEPT][::-1]
