"""All that the engine needs to know of a job. Nodes, groups and replicas are all parts: a count and a want."""

from typing import NamedTuple

from fleetwhy._schema.groups import Group, names_of
from fleetwhy._schema.job import Job
from fleetwhy_engine.constraints.base import Backends, Want
from fleetwhy_engine.constraints.registry import want_of
from fleetwhy_engine.gates.base import Gate
from fleetwhy_engine.growth import Growth


class Part(NamedTuple):
    want: Want
    number: int = 1
    group: str | None = None


class Doubts(NamedTuple):
    """What another scheduler weighs and the engine does not. Any of it may keep the job off a node that has room."""

    everywhere: tuple[str, ...] = ()
    by_node: tuple[tuple[str, str], ...] = ()
    of_more_room: tuple[str, ...] = ()
    """These work the other way: a node may have more than it seems to."""


class Standing(NamedTuple):
    """What another scheduler may do for the job at the cost of what runs."""

    preempts_below: int | None = None
    nominated_node: str = ""
    """It has already preempted there."""
    rollout: str = ""
    replaces: tuple[str, ...] = ()
    """The steady holders that its rollout removes, once it has started."""


class Request(NamedTuple):
    parts: tuple[Part, ...]
    together: bool = False
    """They are the nodes of one task: whole instances of a cluster, in one backend and region."""
    fleets: tuple[str, ...] = ()
    may_launch: bool = True
    may_reuse: bool = True
    doubts: Doubts | None = None
    gates: tuple[Gate, ...] = ()
    growth: tuple[Growth, ...] = ()
    standing: Standing = Standing()
    replica: str = "replica"
    """What its scheduler calls one of several that must start together."""
    team: str | None = None
    """Empty for a job without one. None is not a job, and no team's limit applies to it."""

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple([part.number for part in self.parts])

    @property
    def total(self) -> int:
        return sum(self.numbers)

    @property
    def warnings(self) -> tuple[str, ...]:
        """The parts differ only in their hardware, so the first has them all."""
        return tuple([warning for constraint in self.parts[0].want.constraints for warning in constraint.warnings()])


def request_of(job: Job, backends: Backends) -> Request:
    if job.groups:
        named = list(zip(job.groups, names_of(job.groups), strict=True))
        # A service that may scale to nothing is asked about its first replica.
        starting = [(group, name) for group, name in named if group.least] or named[:1]
        parts = [Part(want_of(_as_job(job, group), backends), max(group.least, 1), name) for group, name in starting]
    else:
        parts = [Part(want_of(job, backends), max(job.nodes, job.replicas.low if job.replicas else 1))]
    may_launch = job.creation_policy != "reuse"
    return Request(tuple(parts), job.node_count > 1, job.fleets, may_launch, team=job.team or "")


def _as_job(job: Job, group: Group) -> Job:
    inherited = {key: getattr(group, key) or getattr(job, key) for key in ("spot_policy", "image", "docker")}
    return job.model_copy(update={**inherited, "resources": group.resources})
