"""Who is in a waiting job's way as it is read. Its evidence names the room, and the holders of that come and go."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import sqlalchemy as sa

from fleetwhy._schema.results import FleetInstance, FleetListing, HeldRoom, Holder, OtherJob, Rejection
from fleetwhy._schema.vocabulary import InstanceState, State
from fleetwhy_engine.wording.holders import as_held_now
from fleetwhy_reporter.folding import Story
from fleetwhy_reporter.live import Census, LiveJobs
from fleetwhy_reporter.occupancy import LiveJob


def bring_up_to_date(db: sa.Connection, live: LiveJobs, project: str, stories: Sequence[Story]) -> None:
    """For stories that are only being read. A job that has ended keeps the holders that it had."""
    rounds = [story.current for story in stories]
    waiting = [each for each in rounds if each.decision and each.decision.state == State.WAITING]
    if held := [each for this in waiting for each in this.rejections if each.held_room or each.held_by]:
        listings = live.listings(db, project, {each.fleet for each in held if each.held_room})
        without_ids = {name for each in held if not each.holders for name in each.held_by}
        present = Present(live.census(db, project), listings, without_ids)
        for this in waiting:
            followed = bool(this.decision and this.decision.followed)
            this.rejections = tuple(present.applied_to(each, followed=followed) for each in this.rejections)


class Present:
    def __init__(self, census: Census, listings: Mapping[str, FleetListing], without_ids: Collection[str]) -> None:
        self._census, self._named = census, census.named(without_ids)
        self._instances = {
            name: {each.name: each for each in listing.instances}
            for name, listing in listings.items()
            if not listing.unverified
        }
        self._in_rooms: dict[tuple[str, str | None, tuple[str, ...]], list[Holder]] = {}

    def applied_to(self, rejection: Rejection, *, followed: bool) -> Rejection:
        if (room := rejection.held_room) is None:
            return rejection if rejection.holders or not rejection.held_by else self._by_name(rejection, followed)
        instances = self._instances.get(rejection.fleet)
        if instances is None:
            # What has not been read is not known to have ended.
            return rejection
        key = (rejection.fleet, room.team, room.instances)
        if key not in self._in_rooms:
            self._in_rooms[key] = list(self._in(rejection.fleet, room, instances))
        found = self._in_rooms[key]
        there = {each.job_id for each in found}
        is_launching = any(
            instances[name].state == InstanceState.PROVISIONING for name in instances.keys() & room.instances
        )
        rest = [
            each for each in rejection.holders if each.job_id not in there and self._still_holds(each, is_launching)
        ]
        return as_held_now(rejection, [*found, *rest])

    def _in(self, fleet: str, room: HeldRoom, instances: Mapping[str, FleetInstance]) -> Iterator[Holder]:
        ours, found = self._census.on_instances.get(fleet, {}), dict[tuple[str, str | None], None]()
        if room.team is not None:
            for name, instance in instances.items():
                # A release that does not say how many GPUs a job holds may well have given it some.
                jobs: list[LiveJob | OtherJob] = [job for job in ours.get(name, ()) if job.instances[name] != 0]
                jobs += (job for job in instance.others if job.gpus != 0)
                found |= {(job.name, job.job_id): None for job in jobs if (job.team or "") == room.team}
        for name in room.instances:
            jobs = [*ours.get(name, ()), *(instances[name].others if name in instances else ())]
            found |= {(job.name, job.job_id): None for job in jobs}
        return (Holder(name=name, job_id=job_id) for name, job_id in found)

    def _still_holds(self, holder: Holder, is_launching: bool) -> bool:
        """No status says which slot is a job's launch, and a launcher may give the instance another name."""
        job = self._census.by_id.get(holder.job_id or "")
        return job is not None and (job.state != State.WAITING or is_launching)

    def _by_name(self, rejection: Rejection, followed: bool) -> Rejection:
        """For a watcher or an earlier selector, which give no ids. A name that two jobs have is left without one."""

        def holder(name: str) -> Holder:
            named = self._named[name]
            # Another scheduler's job may span fleets, and has a name of its own.
            jobs = [job for job in named if job.fleet == rejection.fleet] or (named if followed else [])
            return Holder(name=name, job_id=jobs[0].job_id if len(jobs) == 1 else None)

        return rejection.model_copy(update={"holders": tuple(map(holder, rejection.held_by))})
