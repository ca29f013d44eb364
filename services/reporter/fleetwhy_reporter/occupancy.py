"""How full a fleet is: its listing, set beside the jobs that were placed on it."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

from fleetwhy._schema.results import Decision, FleetInstance, FleetListing, KeptRoom, WantedGpus, existing
from fleetwhy._schema.vocabulary import State
from fleetwhy_reporter.outline import Outline, Verdict


class LiveJob(NamedTuple):
    """The little of a story that is worth holding for every job that has not ended."""

    project: str
    job_id: str
    name: str
    order: int
    team: str | None
    state: str
    reason: str | None
    outlook: str | None
    waiting_since: float | None
    gpus: WantedGpus | None
    position: int | None
    kept: tuple[KeptRoom, ...]
    verdicts: tuple[Verdict, ...]
    fleet: str | None
    instances: dict[str, int | None]
    """With the GPUs that it holds on each, if that is known."""

    @property
    def seats(self) -> list[tuple[str, str]]:
        """The fleet and the instance of each place that it holds."""
        return [(self.fleet, name) for name in self.instances] if self.fleet and self.state == State.PLACED else []

    @classmethod
    def of(cls, project: str, story: Outline, decision: Decision) -> Self:
        since = decision.waiting_since.timestamp() if decision.waiting_since else None
        who = (project, story.job_id, story.name, story.order, decision.team)
        why = (decision.state, decision.reason, decision.outlook, since, decision.waiting_for_gpus)
        line = (decision.position, decision.kept, _shared(story.current.rejections) if decision.reason else ())
        return cls(*who, *why, *line, decision.fleet, {each.name: each.gpus for each in decision.instances})


@lru_cache(maxsize=1000)
def _shared(verdicts: tuple[Verdict, ...]) -> tuple[Verdict, ...]:
    """A backlog has few distinct answers, each of which names every fleet."""
    return verdicts


class NodeUse(NamedTuple):
    instance: FleetInstance
    jobs: list[LiveJob]

    @property
    def busy(self) -> bool | None:
        """None when what runs there is not known."""
        others = self.instance.other_jobs
        return True if self.jobs or others else None if others is None else False


@dataclass(frozen=True)
class Occupancy:
    project: str
    fleet: FleetListing
    nodes: list[NodeUse]
    """Those that count towards its maximum."""

    @property
    def used(self) -> int | None:
        return None if self.fleet.unverified else len(self.nodes)

    @property
    def allowed(self) -> float | None:
        if self.fleet.removed:
            return 0
        if self.fleet.minimum is None:
            return self.used
        return math.inf if self.fleet.maximum is None else self.fleet.maximum

    @property
    def busy(self) -> int | None:
        flags = [node.busy for node in self.nodes]
        return None if self.fleet.unverified or None in flags else flags.count(True)


def occupancies(fleets: Iterable[tuple[str, FleetListing]], jobs: Iterable[LiveJob]) -> list[Occupancy]:
    placed = defaultdict[tuple[str, str | None, str], list[LiveJob]](list)
    for job in jobs:
        if job.state == State.PLACED:
            for instance in job.instances:
                placed[job.project, job.fleet, instance].append(job)

    def nodes(project: str, fleet: FleetListing) -> list[NodeUse]:
        return [NodeUse(each, placed.get((project, fleet.name, each.name), [])) for each in existing(fleet)]

    return [Occupancy(project, fleet, nodes(project, fleet)) for project, fleet in fleets]
