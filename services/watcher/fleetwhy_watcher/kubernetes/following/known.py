"""The objects that a cluster is known to have. News waits in a queue, so that they hold still while they are judged."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from fleetwhy_watcher.kubernetes.cluster import Cluster
from fleetwhy_watcher.kubernetes.indexed import Indexed
from fleetwhy_watcher.kubernetes.objects.base import Object
from fleetwhy_watcher.kubernetes.objects.nodes import Node
from fleetwhy_watcher.kubernetes.objects.pods import Pod
from fleetwhy_watcher.kubernetes.objects.ray import RayCluster
from fleetwhy_watcher.kubernetes.owners import with_ray_origins
from fleetwhy_watcher.kubernetes.unread import is_only_in_a_namespace

_HEARTBEATS: dict[str, Any] = {"status": {"conditions": {"__all__": {"last_heartbeat_time"}}}}


class Change(NamedTuple):
    """Of what has one name. If the two have different uids, the name has been used again."""

    before: Object | None
    after: Object | None


class Known:
    """It is a `Sink`."""

    def __init__(self, kinds: Sequence[type[Object]], on_news: Callable[[], None]) -> None:
        self._objects: dict[type[Object], Indexed[Any]] = {kind: Indexed() for kind in kinds}
        self._on_news = on_news
        self._queue: list[Callable[[], None]] = []
        self._next: dict[type[Object], dict[str, Object | None]] = {}
        self._of_ray: dict[str, Pod] = {}
        """The pods of RayClusters, as they were told."""
        self.not_yet_listed = set(kinds)
        self.partly_read: dict[type[Object], str] = {}
        self.out_of_date: dict[type[Object], str] = {}
        self.last_states: dict[str, Object] = {}
        """By uid, of those that the latest news saw deleted."""

    def listed(self, kind: type[Object], objects: Sequence[Object], why_not_all: str | None) -> None:
        self._hear(partial(self._list, kind, objects, why_not_all))

    def changed(self, subject: Object) -> None:
        self._hear(partial(self._set, type(subject), subject.name, subject))

    def deleted(self, subject: Object) -> None:
        self._hear(partial(self._delete, subject))

    def lost(self, kind: type[Object], why: str) -> None:
        self._hear(partial(self._doubt, kind, why))

    def resumed(self, kind: type[Object]) -> None:
        self._hear(partial(self._doubt, kind, None))

    def _hear(self, news: Callable[[], None]) -> None:
        self._queue.append(news)
        self._on_news()

    def _list(self, kind: type[Object], objects: Sequence[Object], why_not_all: str | None) -> None:
        self._next[kind] = {**dict.fromkeys(self._objects[kind].by_name), **{each.name: each for each in objects}}
        self._doubt(kind, None)
        self.partly_read.pop(kind, None)
        if why_not_all:
            self.partly_read[kind] = why_not_all

    def _set(self, kind: type[Object], name: str, subject: Object | None) -> None:
        self._next.setdefault(kind, {})[name] = subject

    def _delete(self, subject: Object) -> None:
        kind, name = type(subject), subject.name
        self.last_states[subject.metadata.uid] = subject
        held = self._next.get(kind, {}).get(name, self._objects[kind].by_name.get(name))
        if held and held.metadata.uid == subject.metadata.uid:
            self._set(kind, name, None)

    def _doubt(self, kind: type[Object], why: str | None) -> None:
        self.not_yet_listed.discard(kind)
        self.out_of_date.pop(kind, None)
        if why:
            self.out_of_date[kind] = why

    def take_news(self) -> list[Change]:
        """The objects stay as they are until each change is applied."""
        queue, self._queue, self.last_states = self._queue, [], {}
        for news in queue:
            news()
        self._mark_ray_pods()
        following, self._next = self._next, {}
        pairs = (
            Change(self._objects[kind].by_name.get(name), after)
            for kind, by_name in following.items()
            for name, after in by_name.items()
        )
        return [each for each in pairs if each.before is not each.after and not _is_a_heartbeat(*each)]

    def _mark_ray_pods(self) -> None:
        pods = self._next.setdefault(Pod, {})
        for name, pod in pods.items():
            if isinstance(pod, Pod) and pod.metadata.owner and pod.metadata.owner.kind == RayCluster.KIND:
                self._of_ray[name] = pod
            else:
                self._of_ray.pop(name, None)
        news = self._next.get(RayCluster, {})
        if told := [pod for name, pod in self._of_ray.items() if news or name in pods]:
            pods |= {pod.name: pod for pod in with_ray_origins(told, self._ray_clusters(news))}

    def _ray_clusters(self, news: dict[str, Object | None]) -> Iterator[RayCluster]:
        held = self._objects[RayCluster].by_name if RayCluster in self._objects else {}
        return (each for each in (held | news).values() if isinstance(each, RayCluster))

    def apply(self, change: Change) -> None:
        if change.after:
            self._objects[type(change.after)].put(change.after)
        elif change.before:
            self._objects[type(change.before)].discard(change.before.name)

    @property
    def unread(self) -> dict[type[Object], str]:
        return self.partly_read | self.out_of_date

    @property
    def why_unreadable(self) -> str | None:
        """Without nodes or pods there is nothing to say of any job."""
        why = self.partly_read.get(Pod)
        are_hidden = why and not self._objects[Pod] and not is_only_in_a_namespace(why)
        return self.out_of_date.get(Pod) or self.out_of_date.get(Node) or (why if are_hidden else None)

    def as_last_told(self) -> Cluster:
        """For what a job is. That outlasts an outage."""
        return Cluster(self._objects, self.unread)

    def as_it_is(self, now: datetime) -> Cluster:
        """For why a job waits. What is out of date is left out, as doctor would not have read it."""
        current = {kind: Indexed() if kind in self.out_of_date else its for kind, its in self._objects.items()}
        return Cluster(current, self.unread, now)


def _is_a_heartbeat(before: Object | None, after: Object | None) -> bool:
    """Doctor reads a heartbeat only to tell the time, and a tracker has a clock."""
    if not (isinstance(before, Node) and isinstance(after, Node)):
        return False
    return before.model_dump(exclude=_HEARTBEATS) == after.model_dump(exclude=_HEARTBEATS)
