"""The jobs that have not ended and the fleets that they are in, for a scrape or a page.

All of it comes from the stories, which every release keeps up to date. A story is read again only when it has
changed, so ten thousand jobs that go on waiting cost one narrow query.
"""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter

import sqlalchemy as sa

from fleetwhy._schema.results import FleetListing
from fleetwhy._schema.vocabulary import State
from fleetwhy_reporter import store
from fleetwhy_reporter.occupancy import LiveJob

_STORIES_AT_ONCE, _LISTINGS_KEPT = 200, 500


@dataclass(frozen=True)
class Census:
    """One project's live jobs at one moment."""

    by_id: dict[str, LiveJob] = field(default_factory=dict)
    on_instances: dict[str, dict[str, tuple[LiveJob, ...]]] = field(default_factory=dict)
    """By fleet and instance, oldest first."""

    def after(self, gone: Iterable[str], come: Iterable[LiveJob]) -> "Census":
        """A job that has changed is in both."""
        by_id, fleets = self.by_id.copy(), {name: each.copy() for name, each in self.on_instances.items() if each}
        for job in filter(None, [by_id.pop(job_id, None) for job_id in gone]):
            for fleet, instance in job.seats:
                if rest := tuple(each for each in fleets[fleet].pop(instance) if each is not job):
                    fleets[fleet][instance] = rest
        for job in come:
            by_id[job.job_id] = job
            for fleet, instance in job.seats:
                there = fleets.setdefault(fleet, {})
                there[instance] = tuple(sorted((*there.get(instance, ()), job), key=attrgetter("order")))
        return Census(by_id, fleets)

    @cached_property
    def kept(self) -> dict[str, dict[str, LiveJob]]:
        """By fleet and instance, the job for which its room is kept."""
        fleets = defaultdict[str, dict[str, LiveJob]](dict)
        for job in reversed(self.waiting):
            for room in job.kept:
                fleets[room.fleet] |= dict.fromkeys(room.instances, job)
        return dict(fleets)

    def named(self, names: Collection[str]) -> dict[str, list[LiveJob]]:
        found: dict[str, list[LiveJob]] = {name: [] for name in names}
        if names:
            for job in [job for job in self.by_id.values() if job.name in found]:
                found[job.name].append(job)
        return found

    @cached_property
    def waiting(self) -> list[LiveJob]:
        """By position and then by age. Those that have no position come last."""
        jobs = (job for job in self.by_id.values() if job.state == State.WAITING)
        return sorted(jobs, key=lambda job: (job.position is None, job.position, job.order))


class LiveJobs:
    def __init__(self) -> None:
        self._known: dict[str, tuple[set[str], Census]] = {}
        self._listings: dict[tuple[str, str], tuple[str, FleetListing]] = {}
        self._one_reader = defaultdict[str, threading.Lock](threading.Lock)

    def read(self, db: sa.Connection) -> list[LiveJob]:
        return [job for project in store.projects(db) for job in self.census(db, project).by_id.values()]

    def census(self, db: sa.Connection, project: str) -> Census:
        with self._one_reader[project]:
            before, census = self._known.get(project) or (set(), Census())
            # The marks are read first, so a story that changes meanwhile is read again next time.
            marks = store.live_marks(db, project)
            changed, gone = _ids_in(marks - before), _ids_in(before - marks)
            if changed or gone:
                census = census.after({*gone, *changed}, _load(db, project, changed))
                self._known[project] = marks, census
            return census

    def listings(self, db: sa.Connection, project: str, names: Collection[str]) -> dict[str, FleetListing]:
        """Removed fleets too."""
        texts = store.listing_texts(db, project, names)
        return {name: self._listing(project, name, text) for name, text in texts.items()}

    def _listing(self, project: str, name: str, text: str) -> FleetListing:
        known = self._listings.pop((project, name), None)
        if known is None or known[0] != text:
            known = text, store.read(FleetListing, store.fleets, project, text)
        self._listings[project, name] = known
        for oldest in list(self._listings)[:-_LISTINGS_KEPT]:
            self._listings.pop(oldest, None)
        return known[1]


def _ids_in(marks: Iterable[str]) -> list[str]:
    return [mark.partition(" ")[2] for mark in marks]


def _load(db: sa.Connection, project: str, job_ids: list[str]) -> Iterator[LiveJob]:
    for start in range(0, len(job_ids), _STORIES_AT_ONCE):
        for story in store.load_outlines(db, project, job_ids[start : start + _STORIES_AT_ONCE]):
            if decision := story.current.decision:
                yield LiveJob.of(project, story, decision)
