"""Keeps each job's diagnosis up to date, in rounds. It does no I/O, and is given the time.

A round takes the news, and asks doctor once about each group of like pods and each workload that waits as a whole.
Only the jobs that the news touched, or whose answer has changed, are told again.
"""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta

from fleetwhy._schema.results import FleetListing
from fleetwhy._schema.vocabulary import State
from fleetwhy_watcher.following.feed import SeenJob
from fleetwhy_watcher.following.forecasts import Forecasts, Place
from fleetwhy_watcher.kubernetes.cluster import Cluster
from fleetwhy_watcher.kubernetes.following.diagnoses import Diagnoses
from fleetwhy_watcher.kubernetes.following.fleets import Fleets
from fleetwhy_watcher.kubernetes.following.kept_room import KeptRoom
from fleetwhy_watcher.kubernetes.following.known import Change, Known
from fleetwhy_watcher.kubernetes.following.life import seen_job
from fleetwhy_watcher.kubernetes.following.lineage import JOB_KINDS, Lineage, Root
from fleetwhy_watcher.kubernetes.following.parts import Parts
from fleetwhy_watcher.kubernetes.following.places import Crowd, Jobs, Standstill, learn
from fleetwhy_watcher.kubernetes.following.touched import Touched
from fleetwhy_watcher.kubernetes.kinds import KINDS
from fleetwhy_watcher.kubernetes.objects.base import Object
from fleetwhy_watcher.kubernetes.objects.controllers import Controller
from fleetwhy_watcher.kubernetes.objects.kueue import Workload
from fleetwhy_watcher.kubernetes.objects.pods import Pod
from fleetwhy_watcher.kubernetes.objects.queues import PodGroup
from fleetwhy_watcher.kubernetes.objects.workloads import Job

TICK = timedelta(seconds=30)
"""How often what changes by time alone is looked at."""
_REFRESHES = 2
"""How many checks that have drifted are redone in a round."""


class Tracker:
    def __init__(
        self, name: str | None = None, pool_label: str | None = None, on_news: Callable[[], None] = lambda: None
    ) -> None:
        self.known, self._room = Known(KINDS, on_news), KeptRoom(pool_label)
        self._fleets = Fleets(self._room, name, pool_label)
        self._diagnoses = Diagnoses(self._room, self._fleets)
        self._touched, self._has_changed = Touched(), False
        self._followed: dict[Root, SeenJob] = {}
        self._ended: set[Root] = set()
        """Those that have been told as ended, and of which doctor still speaks."""
        self._deleted: dict[str, Root] = {}
        self._unread: dict[type[Object], str] | None = None
        self._ticked_at: datetime | None = None
        self.forecasts, self._places = Forecasts(), dict[Root, Place]()

    @property
    def is_current(self) -> bool:
        """After a round, whether it has told all that is live."""
        return not (self.known.not_yet_listed or self.known.why_unreadable)

    @property
    def has_work(self) -> bool:
        """Whether a round with no news would do anything."""
        return self.is_current and (self._room.checks.have_drifted or self._diagnoses.are_held_back)

    def fleets(self) -> list[FleetListing] | None:
        """Between rounds. None if they have not changed."""
        return self._fleets.listings()

    def round(self, now: datetime) -> Iterator[SeenJob | None]:
        """Each step is short, and None is only a chance to pause. One round must end before anything else is asked."""
        yield from self._take_news(now)
        is_tick = self._ticked_at is None or not timedelta(0) <= now - self._ticked_at < TICK
        is_news = self._has_changed or self._unread != self.known.unread
        if not (self.is_current and (is_news or is_tick or self.has_work)):
            return
        touched, self._touched, self._has_changed = self._touched, Touched(), False
        cluster, lineage = self.known.as_it_is(now), self._lineage()
        if self._unread != self.known.unread:
            self._unread = self.known.unread
            yield from self._touch_all(touched, lineage)
        if is_tick:
            self._ticked_at = now
            touched.pods.update(self._diagnoses.pods_that_age)
            kept = (root for root in self._deleted.values() if root in touched.roots or lineage.has_dependents(root))
            self._deleted = {root.uid: root for root in kept}
            lineage = self._lineage()
        self._room.checks.begin_round(_REFRESHES)
        yield from self._diagnoses.update(cluster, lineage, touched, now)
        self._room.checks.end_round()
        for root in touched.roots:
            yield self._tell(root, touched, lineage, cluster, now)
        for root in self._diagnoses.changed - touched.roots:
            yield self._tell(root, touched, lineage, cluster, now)

    def standstill(self, now: datetime) -> Iterator[Standstill | None]:
        """Between rounds, in short steps. The last is for `places_in`, if any pod waits for room."""
        crowds: list[Crowd] = []
        if self.is_current:
            for crowd in self._diagnoses.crowds(self._lineage()):
                crowds += filter(None, [crowd])
                yield None
        yield Standstill(now, [*self._room.settled.values()], crowds, dict(self._jobs())) if crowds else None

    def take_places(self, places: Mapping[Root, Place], now: datetime) -> bool:
        """True if the next round has some to tell."""
        before, at = self._places, now.timestamp()
        self._places = {root: before.get(root, Place()).or_rather(place, at) for root, place in places.items()}
        moved = {root for root in {*before, *places} if before.get(root) != self._places.get(root)}
        self._touched.roots.update(moved & self._followed.keys())
        self._has_changed |= bool(moved)
        return bool(moved)

    def _jobs(self) -> Jobs:
        return self.known.as_last_told().objects[Job].by_name

    def _lineage(self) -> Lineage:
        return Lineage(self.known.as_last_told(), self._deleted)

    def _take_news(self, now: datetime) -> Iterator[None]:
        changes = self.known.take_news()
        self._has_changed |= bool(changes)
        yield from self._touched.before(changes, self.known.last_states, self._lineage())
        jobs = self._jobs()
        for change in changes:
            if change.before:
                learn(self.forecasts, change, self.known.last_states.get(change.before.metadata.uid), jobs, now)
            self.known.apply(change)
            self._note_deletion(change)
            yield None
        # The first round looks at everything.
        if self._unread is not None:
            yield from self._touched.after(changes, self._lineage(), self.known.as_last_told())

    def _note_deletion(self, change: Change) -> None:
        before, after = change
        if before and type(before) in JOB_KINDS and not (after and after.metadata.uid == before.metadata.uid):
            uid = before.metadata.uid
            is_sure = after or uid in self.known.last_states or type(before) not in self.known.partly_read
            if is_sure and (isinstance(before, Controller) or Root.of(before) in self._followed):
                self._deleted[uid] = Root.of(before)
        if after:
            self._deleted.pop(after.metadata.uid, None)

    def _touch_all(self, touched: Touched, lineage: Lineage) -> Iterator[None]:
        touched.roots.update(self._followed)
        cluster = self.known.as_last_told()
        touched.nodes.update(node.name for node in cluster.nodes)
        touched.pods.update(pod.name for pod in cluster.pods if pod.unscheduled)
        for kind in JOB_KINDS:
            for each in cluster.all(kind):
                touched.roots.add(lineage.root_of(each))
                yield None

    def _tell(
        self, root: Root, touched: Touched, lineage: Lineage, cluster: Cluster, now: datetime, *, asked: bool = False
    ) -> SeenJob | None:
        under, before = lineage.pods_under(root), self._followed.get(root)
        own = [pod for pod in under if lineage.root_of(pod) == root]
        waits = self._diagnoses.waits_of(root, own, cluster)
        if not (before or asked) and (not waits or root.uid in self._deleted):
            self._ended.discard(root)
            return None
        subject = lineage.object_of(root) or touched.last_states.get(root)
        top = lineage.root_of(subject) if subject and root.uid not in self._deleted else root
        parts = Parts(
            root,
            subject,
            under if isinstance(subject, PodGroup | Workload) else own,
            touched.departed.get(root, ()),
            is_deleted=root.uid in self._deleted,
            now_part_of=None if top == root else top,
            why_unread=cluster.pods_error or lineage.why_unread(root),
        )
        job = seen_job(parts, waits, before, self._fleets, now)
        job = self._places[root].given_to(job) if root in self._places else job
        is_placed = job.decision.state == State.PLACED
        self._fleets.account(job.job_id, job.decision.fleet, parts.bound if is_placed else ())
        if not job.has_ended:
            self._ended.discard(root)
            self._followed[root] = job
            return None if job == before and not asked else job
        self._followed.pop(root, None)
        is_news = before or asked or (job.decision.state == State.FAILED and root not in self._ended)
        if waits:
            self._ended.add(root)
        return job if is_news else None

    def recall(self, job_id: str, name: str, now: datetime) -> SeenJob | None:
        """Between rounds, while it is current. A job that is live is followed from now on."""
        lineage = self._lineage()
        root = lineage.find(job_id, name)
        return root and self._tell(root, Touched(), lineage, self.known.as_it_is(now), now, asked=True)

    def recall_ended(self, pod: Pod, now: datetime) -> SeenJob:
        return seen_job(Parts(Root.of(pod), pod, [pod]), (), None, self._fleets, now)

    def subject_of(self, job: SeenJob) -> Object | None:
        """Its first pod that waits, or else its workload."""
        lineage = self._lineage()
        if (root := lineage.find(job.job_id, job.name)) is None:
            return None
        waiting = (pod for pod in lineage.pods_under(root) if self._diagnoses.is_waiting(root, pod))
        return next(waiting, None) or lineage.object_of(root)
