"""What holds a pod or a whole workload before any node is looked at."""

from collections.abc import Iterable, Iterator, Sequence

from fleetwhy_engine.gates.refusal import Unexplained
from fleetwhy_engine.lazy import lazy
from fleetwhy_watcher.kubernetes.cluster import Cluster
from fleetwhy_watcher.kubernetes.conditions import NO_CONDITIONS, Conditions, all_of
from fleetwhy_watcher.kubernetes.objects.containers import Requirements
from fleetwhy_watcher.kubernetes.objects.controllers import Controller
from fleetwhy_watcher.kubernetes.objects.pods import Pod
from fleetwhy_watcher.kubernetes.objects.training import TrainingJob
from fleetwhy_watcher.kubernetes.owners import is_of_training_job
from fleetwhy_watcher.kubernetes.queues.kueue import Kueue
from fleetwhy_watcher.kubernetes.queues.pod_groups import PodGroups
from fleetwhy_watcher.kubernetes.usage import NodeUsage
from fleetwhy_watcher.kubernetes.workloads.admission import Admission
from fleetwhy_watcher.kubernetes.workloads.families import Families, Key, key_of
from fleetwhy_watcher.kubernetes.workloads.gangs import doubts_among, members_of, placed_among, schedulers_words
from fleetwhy_watcher.kubernetes.workloads.lacking import Lacking
from fleetwhy_watcher.kubernetes.workloads.refusals import refused_but_unread
from fleetwhy_watcher.kubernetes.workloads.scheduling_gates import VOLCANO_QUEUE, gate_named
from fleetwhy_watcher.kubernetes.workloads.waiting import Member, Waiting


class Workloads:
    def __init__(self, cluster: Cluster, usages: Sequence[NodeUsage]) -> None:
        self._cluster, self._families, self._admission = cluster, Families(cluster), Admission(cluster)
        self._lacking = Lacking(cluster, self._families, self._admission)
        self._kueue = Kueue(cluster, self._families, self._admission)
        self._groups = PodGroups(cluster, usages, self._families, self._lacking)

    def conditions_for(self, pod: Pod) -> Conditions:
        of_scheduler = self._groups.conditions_for(pod)
        if not pod.spec.scheduling_gates:
            return of_scheduler
        names = [gate.name for gate in pod.spec.scheduling_gates]
        # Volcano's gate stands for the room in its queue, which is checked where the queue was read.
        if not of_scheduler.doubts:
            names = [name for name in names if name != VOLCANO_QUEUE]
        admitted = self._kueue.has_admitted(pod)
        gates = tuple(gate_named(name, admitted_by_kueue=admitted) for name in names)
        return all_of([Conditions(gates=gates), of_scheduler])

    def waiting(self) -> Sequence[Waiting]:
        """Those that lack their pods, or whose pods are judged together."""
        return self._waiting

    def new_pod(self, pod: Pod) -> Waiting:
        """One that is only asked about, and would first have to be admitted to its namespace."""
        members = (Member(self._admission.with_defaults(_limited_to_its_requests(pod))),)
        gates = self._admission.gates(members)
        return Waiting(pod.name, members, Conditions(gates=gates) if gates else NO_CONDITIONS)

    @lazy
    def _waiting(self) -> list[Waiting]:
        """Each workload is told once, by what it meets first: Kueue, then its gang, then its own controller."""
        found = [*self.in_queues(), *self.of_controllers(self._families.controllers)]
        return [*found, *self.of_unread(besides=found)]

    def prepare(self) -> Iterator[None]:
        """For a caller that must pause often, since a queue may be long."""
        return self._kueue.judge_each()

    def in_queues(self) -> Iterator[Waiting]:
        return (self._with_doubts(waiting) for waiting, _ in self._queued)

    def of_controllers(self, controllers: Iterable[Controller]) -> Iterator[Waiting]:
        """Those that are in no queue. A workload must come with all that it has made."""
        return map(self._with_doubts, self._of_controllers(controllers, *self._told_by_queues))

    def of_unread(self, besides: Sequence[Waiting]) -> list[Waiting]:
        names, answered = {each.name for each in besides}, {name for each in besides for name in each.pods}
        refused = [each for each in refused_but_unread(self._cluster, self._families) if each.name not in names]
        names.update(each.name for each in refused)
        # These are known by their pods alone, and so have a pod for a subject.
        in_part = (each for each in self.started_in_part.values() if isinstance(each.subject, Pod))
        unexplained = (each for each in in_part if each.name not in names and answered.isdisjoint(each.pods))
        return [self._with_doubts(each) for each in (*refused, *unexplained)]

    @lazy
    def started_in_part(self) -> dict[str, Waiting]:
        """The training jobs that have some of their pods on nodes and none leaving, whether or not they were read."""
        found = {}
        for (kind, name), (pod, *_) in sorted(self._cluster.by(Pod, _training_job_if_unscheduled).items()):
            pods = self._families.naming([Pod], kind, name)
            if any(each.metadata.deletion_timestamp for each in pods):
                continue
            if controller := self._families.owner_of(pod):
                waiting = self._partly_placed(controller, set()) if _is_live(controller) else None
            elif waiting := _in_part(name, pods, set()):
                note = f"The {kind} {name} was not read, and is taken to need all its pods at once."
                waiting = waiting.adding(Conditions(notes=(note,)))
            if waiting:
                found[name] = waiting._replace(subject=controller or pod)
        return found

    def may_wait(self, controller: Controller) -> bool:
        """If not, only a change in the workload or its pods can make it wait."""
        if not _is_live(controller):
            return False
        is_starting = isinstance(controller, TrainingJob) and any(
            pod.unscheduled for pod in self._families.pods_of(controller)
        )
        return is_starting or controller.suspended or bool(self._lacking.missing(controller))

    @lazy
    def _queued(self) -> list[tuple[Waiting, Controller | None]]:
        queued = list(self._kueue.waiting())
        in_kueue = {key_of(controller) for _, controller in queued if controller}
        gated = {name for waiting, _ in queued for name in waiting.pods}
        gangs = [
            (waiting, controller)
            for waiting, controller in self._groups.waiting()
            if gated.isdisjoint(waiting.pods) and not (controller and self._is_told(controller, in_kueue))
        ]
        return [*queued, *gangs]

    @lazy
    def _told_by_queues(self) -> tuple[set[Key], set[str]]:
        """Workloads, and pods."""
        told = {key_of(controller) for _, controller in self._queued if controller}
        return told, {name for waiting, _ in self._queued for name in waiting.pods}

    def _is_told(self, controller: Controller, told: set[Key]) -> bool:
        return any(key_of(each) in told for each in (controller, *self._families.owners_of(controller)))

    def _of_controllers(
        self, controllers: Iterable[Controller], told: set[Key], answered: set[str]
    ) -> Iterator[Waiting]:
        """What the parts of one workload lack, such as a JobSet's Jobs, is told together."""
        by_top: dict[Key, list[Waiting]] = {}
        for controller in filter(_is_live, controllers):
            owners = self._families.owners_of(controller)
            if self._is_told(controller, told) or any(each.suspended or not _is_live(each) for each in owners):
                continue
            if controller.suspended and self._kueue.is_resuming(controller):
                continue
            if waiting := self._lacking.of(controller) or self._partly_placed(controller, answered):
                by_top.setdefault(key_of([controller, *owners][-1]), []).append(waiting._replace(subject=controller))
        for parts in by_top.values():
            # A part that waits for one which is held needs no explaining.
            parts = [each for each in parts if not _is_unexplained(each)] or parts
            yield parts[0]._replace(conditions=all_of(each.conditions for each in parts))

    def _partly_placed(self, controller: Controller, answered: set[str]) -> Waiting | None:
        """A training job's pods wait for each other even where no scheduler treats them as a gang."""
        if not isinstance(controller, TrainingJob) or controller.spec.elastic_policy:
            return None
        return _in_part(controller.name, self._families.pods_of(controller), answered)

    def _with_doubts(self, waiting: Waiting) -> Waiting:
        if not waiting.pods:
            members, doubts = self._admission.with_device_tolerations(waiting.members)
            waiting = waiting._replace(members=members).doubting(doubts)
        return waiting.doubting(doubts_among(waiting.members))


def _in_part(name: str, pods: Sequence[Pod], answered: set[str]) -> Waiting | None:
    unscheduled = [pod for pod in pods if pod.unscheduled]
    if not unscheduled or any(pod.name in answered or pod.status.nominated_node_name for pod in unscheduled):
        return None
    if not (placed := placed_among(pods)):
        return None
    names, words = tuple(pod.name for pod in unscheduled), schedulers_words(unscheduled)
    return Waiting(name, members_of(unscheduled), pods=names, their_words=words, placed=placed)


def _training_job_if_unscheduled(pod: Pod) -> Iterable[tuple[str, str]]:
    owner = pod.metadata.owner
    if owner and pod.unscheduled and is_of_training_job(pod):
        yield owner.kind, f"{pod.metadata.namespace}/{owner.name}"


def _is_unexplained(waiting: Waiting) -> bool:
    return any(isinstance(gate, Unexplained) for gate in waiting.conditions.gates)


def _is_live(controller: Controller) -> bool:
    return not (controller.finished or controller.metadata.deletion_timestamp)


def _limited_to_its_requests(pod: Pod) -> Pod:
    """A question states no limits. It is given the lowest that a pod could state, so that a refusal holds for any."""
    containers = []
    for container in pod.spec.containers:
        own = container.resources
        resources = Requirements.model_construct(requests=own.requests, limits=own.requests | own.limits)
        containers.append(container.model_copy(update={"resources": resources}))
    return pod.model_copy(update={"spec": pod.spec.model_copy(update={"containers": tuple(containers)})})
