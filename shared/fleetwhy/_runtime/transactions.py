"""The database half of the shell: a batch of deliveries in, the messages to publish out. Runs on one thread."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
import structlog
from prometheus_client import CollectorRegistry, Counter

from fleetwhy._bus.base import PREFETCH, Delivery, Message, message_of
from fleetwhy._runtime import signals
from fleetwhy._runtime.database import OUTAGES, Database
from fleetwhy._runtime.epochs import Epochs
from fleetwhy._runtime.handler import Handler
from fleetwhy._runtime.mailbox import digest
from fleetwhy._runtime.oversize import sendable
from fleetwhy._runtime.parking import parked_copy
from fleetwhy._runtime.recent import RecentlySent
from fleetwhy._schema.envelope import BadEvent, Event, decode
from fleetwhy._schema.events import (
    Body,
    Evidence,
    JobEvidence,
    JobStatus,
    LaunchFailed,
    LaunchSucceeded,
    QueueLost,
    Restated,
    TimerDue,
    Watching,
)
from fleetwhy._schema.resync import Epoch
from fleetwhy._schema.text import listing

ABANDONED_AFTER_SECONDS = 5
# What comes of these is logged when it is published.
_ROUTINE = (JobEvidence, TimerDue, QueueLost, Restated, Watching)

log = structlog.get_logger()


@dataclass
class _Received:
    delivery: Delivery
    event: Event | BadEvent
    result: str = "handled"
    cause: str | None = None
    note: str | None = None

    def __post_init__(self) -> None:
        # CloudEvents are the same when source and id are.
        event = self.event
        self.key = digest(event.project, event.source, event.id) if isinstance(event, Event) else self.parked_key

    @property
    def is_harmless_twice(self) -> bool:
        """A watcher's events never stop coming, and are known by their numbers, so the inbox is spared them."""
        body = self.event.body if isinstance(self.event, Event) and not self.cause else None
        return isinstance(body, Evidence) and body.watcher is not None

    @property
    def parked_key(self) -> str:
        """Apart from `key`, so that a parked event is handled when it is sent again."""
        return digest(self.delivery.message.key, self.delivery.message.content)


class Transactions:
    def __init__(self, handler: Handler, database: Database, retention: float, registry: CollectorRegistry) -> None:
        self._handler, self._mailbox = handler, handler.mailbox
        self._database, self._retention = database, retention
        self._source = f"fleetwhy-{handler.name}"
        self._versions: dict[str, int] = {}
        self._epochs = Epochs()
        self.owes_greeting = True
        """The other service has not heard from this one since its database may have changed."""
        self._next_expiry = 0.0
        self._sent: list[str] = []
        self._recent = RecentlySent(retention)
        self._log = log.bind(service=handler.name)
        events = Counter(
            "fleetwhy_events", "Events that this process has taken.", ["service", "result"], registry=registry
        )
        self._counters = {
            result: events.labels(handler.name, result) for result in ("handled", "repeated", "parked", "unknown")
        }
        self._rewinds = Counter(
            "fleetwhy_database_rewinds",
            "Times that this process found its database without writes that it had committed.",
            ["service"],
            registry=registry,
        ).labels(handler.name)

    def migrate(self) -> None:
        self._database.migrate(self._handler.name, self._handler.migrations)

    def greet(self) -> Message:
        with self._database.writing() as db:
            self._look_for_a_rewind(db)
            body = self._handler.greet(db)
        self._epochs.end_all()
        self.owes_greeting = False
        return signals.greeting(body, self._source)

    def answer(self, greeting: Body) -> list[Message]:
        now = time.time()
        with self._database.writing() as db:
            self._look_for_a_rewind(db)
            messages = [
                self._message(project, body) if project else signals.greeting(body, self._source)
                for project, body in self._handler.greeted(db, greeting, now)
            ]
            self._mailbox.enqueue(db, messages, now)
        return messages

    def _look_for_a_rewind(self, db: sa.Connection) -> None:
        """A database that goes back in time loses the latest write, so one row tells."""
        if (project := self._epochs.last_project) is None:
            return
        if self._epochs.is_behind(project, self._mailbox.versions(db, project).get(project, 0)):
            self._note_rewind(self._mailbox.versions(db))

    def _note_rewind(self, versions: dict[str, int]) -> None:
        projects = self._epochs.rewind_to(versions)
        self._log.error("the database has lost writes that this process made", projects=listing(projects, 20))
        self._rewinds.inc()
        for project in projects:
            self._versions.pop(project, None)
        self.owes_greeting = True

    def mark_sent(self, ids: Sequence[str]) -> None:
        """Their rows go with the next housekeeping or large batch, which spares a lone job the wait."""
        self._sent.extend(ids)

    def handle(self, deliveries: Sequence[Delivery]) -> list[Message]:
        """Raises only for an outage. A message that crashes the handler is parked without the rest of its batch."""
        batch = [_Received(each, decode(each.message.key, each.message.content)) for each in deliveries]
        try:
            return self._commit(batch)
        except OUTAGES:
            raise
        except Exception as error:
            if len(batch) > 1:
                return [message for delivery in deliveries for message in self.handle([delivery])]
            self._log.exception("an event crashed its handler", **_names(batch[0].event))
            return self._park(batch[0], f"the {self._handler.name} failed on it with {type(error).__name__}")

    def _park(self, crashed: _Received, cause: str) -> list[Message]:
        """If it can, the handler still says that the job is undecided, or that the snapshot cannot be trusted."""
        event = crashed.event
        named = BadEvent(cause, event.project, event.name, event.id, event.time, event.data, too_new=True)
        try:
            return self._commit([_Received(crashed.delivery, named)])
        except OUTAGES:
            raise
        except Exception:
            return self._commit([_Received(crashed.delivery, BadEvent(cause))])

    def recently_sent(self) -> list[Message]:
        return self._recent.messages(time.time())

    def keep_house(self) -> list[Message]:
        """Deadlines, abandoned outbox rows and old history. Writes only when one of them calls for it."""
        now = time.time()
        cutoff = now - ABANDONED_AFTER_SECONDS
        with self._database.reading() as db:
            self._look_for_a_rewind(db)
            overdue = self._handler.overdue(db, now)
            abandoned = self._mailbox.has_abandoned(db, cutoff)
        if not (overdue or abandoned or self._sent or now >= self._next_expiry):
            return []
        with self._writing() as db:
            messages = [
                message_of(project, body, self._source)
                for project in sorted(overdue)
                for body in self._handler.catch_up(db, project, now)
            ]
            self._mailbox.enqueue(db, messages, now)
            if now >= self._next_expiry:
                self._mailbox.forget_before(db, now - self._retention)
                self._handler.expire(db, now - self._retention)
                self._next_expiry = now + min(60, self._retention / 2)
            claimed = self._mailbox.claim_abandoned(db, cutoff, now) if abandoned else []
            return [sendable(message, self._handler.name) for message in (*claimed, *messages)]

    def drop_sent(self) -> None:
        if self._sent:
            with self._writing():
                pass

    def in_place_of(self, returned: Message) -> Message | None:
        event = decode(returned.key, returned.content)
        if returned.parked is None and isinstance(event, Event) and (body := self._handler.unroutable(event)):
            return message_of(event.project, body, self._source, f"{event.id}-returned")
        return None

    @contextmanager
    def _writing(self, *, tidy: bool = True) -> Iterator[sa.Connection]:
        # A copy, since the event loop's thread may add to the list meanwhile.
        sent = self._sent.copy() if tidy else []
        with self._database.writing() as db:
            self._mailbox.drop_sent(db, sent)
            yield db
        del self._sent[: len(sent)]

    def _commit(self, batch: list[_Received]) -> list[Message]:
        by_project: dict[str, list[_Received]] = defaultdict(list)
        for received in batch:
            if received.event.project:
                by_project[received.event.project].append(received)
        now, sent = time.time(), list[tuple[str, Body, Message]]()
        try:
            with self._writing(tidy=len(self._sent) > PREFETCH) as db:
                # In one order for every replica, so that two cannot wait for each other.
                epochs = {project: self._lock(db, project, by_project[project], now) for project in sorted(by_project)}
                self._sort_out(db, batch)
                for project, received_here in by_project.items():
                    bodies = self._apply(
                        db, project, [each for each in received_here if each.result != "repeated"], now
                    )
                    sent += [(project, body, self._message(project, _marked(body, epochs[project]))) for body in bodies]
                fresh = [each for each in batch if each.result != "repeated"]
                messages = [message for _, _, message in sent]
                messages += [parked_copy(r.delivery.message, r.cause, self._handler.name) for r in fresh if r.cause]
                keys = [each.parked_key if each.cause else each.key for each in fresh if not each.is_harmless_twice]
                self._mailbox.remember(db, keys, now)
                self._mailbox.enqueue(db, messages, now)
        except BaseException:
            for project in by_project:
                self._versions.pop(project, None)
            raise
        told = {project for project, body, _ in sent if isinstance(body, Evidence)}
        for project, epoch in epochs.items():
            self._epochs.committed(project, self._versions[project], epoch, told=project in told)
        self._note_recent(batch, sent, now)
        self._report(batch, sent)
        return messages

    def _message(self, project: str, body: Body) -> Message:
        return sendable(message_of(project, body, self._source), self._handler.name)

    def _note_recent(self, batch: list[_Received], sent: list[tuple[str, Body, Message]], now: float) -> None:
        for each in batch:
            if isinstance(each.event, Event) and isinstance(each.event.body, LaunchSucceeded | LaunchFailed):
                self._recent.drop(each.event.body.attempt_id)
        for _, body, message in sent:
            self._recent.add(body, message, now)

    def _lock(self, db: sa.Connection, project: str, batch: list[_Received], now: float) -> Epoch:
        lock = self._handler.lock(db, project, [each.event for each in batch], now)
        if self._epochs.is_behind(project, lock.version - 1):
            self._note_rewind({**self._mailbox.versions(db), project: lock.version - 1})
        if self._versions.get(project) != lock.version - 1:
            self._handler.forget(project)
        self._versions[project] = lock.version
        return self._epochs.of(project, lock)

    def _sort_out(self, db: sa.Connection, batch: list[_Received]) -> None:
        # A bad message that is sent twice is parked twice. One that the broker brings back is not.
        keys = [[each.key] if isinstance(each.event, Event) else [] for each in batch]
        for each, own in zip(batch, keys, strict=True):
            if each.delivery.redelivered:
                own.append(each.parked_key)
        seen = self._mailbox.already_seen(db, [key for own in keys for key in own])
        for each, own in zip(batch, keys, strict=True):
            if not seen.isdisjoint(own):
                each.result = "repeated"
            elif isinstance(each.event, BadEvent):
                each.result, each.cause = "parked", each.event.cause
            else:
                seen.add(own[0])
                each.result = "unknown" if each.event.body is None else "handled"

    def _apply(self, db: sa.Connection, project: str, fresh: list[_Received], now: float) -> list[Body]:
        if not fresh:
            return []
        handled = self._handler.handle(db, project, [each.event for each in fresh], now)
        for position, cause in handled.refused.items():
            fresh[position].result, fresh[position].cause = "parked", cause
        for position, note in handled.ignored.items():
            fresh[position].note = note
        return handled.outgoing

    def _report(self, batch: list[_Received], sent: list[tuple[str, Body, Message]]) -> None:
        for each in batch:
            self._counters[each.result].inc()
            if each.cause:
                self._log.warning("parked", **_names(each.event), cause=each.cause)
            elif each.note:
                self._log.info("ignored", **_names(each.event), cause=each.note)
            elif each.result == "handled" and isinstance(each.event, Event) and isinstance(each.event.body, _ROUTINE):
                self._log.debug(each.result, **_names(each.event))
            else:
                self._log.info(each.result, **_names(each.event))
        for project, body, message in sent:
            if isinstance(body, JobStatus):
                names = {"project": project, "job": body.name, "job_id": body.job_id, "event_id": message.id}
                self._log.info("published", **names, type=body.event, state=body.state, reason=body.reason)


def _marked(body: Body, epoch: Epoch) -> Body:
    return body.model_copy(update={"epoch": epoch}) if isinstance(body, Evidence) else body


def _names(event: Event | BadEvent) -> dict[str, Any]:
    def text(key: str) -> str | None:
        value = event.data.get(key)
        return str(value)[:253] if isinstance(value, str | int) else None

    about_a_job = "job_id" in event.data or event.name.startswith(("job.", "plan."))
    job = text("name") if about_a_job else None
    return {"project": event.project, "job": job, "job_id": text("job_id"), "event_id": event.id, "type": event.name}
