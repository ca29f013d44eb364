"""Whether each of Karpenter's NodePools will grow for a pod."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from fleetwhy_engine.growth import Growth
from fleetwhy_engine.growth.launches import LaunchFails, outcome_of
from fleetwhy_engine.growth.prospects import CanGrow, Growing, MayGrow, OutOfOrder, Unsuited
from fleetwhy_engine.lazy import lazy
from fleetwhy_watcher.kubernetes.cluster import Cluster
from fleetwhy_watcher.kubernetes.growth.karpenter_events import Said, refusal_of
from fleetwhy_watcher.kubernetes.growth.needs import Need, Prospect
from fleetwhy_watcher.kubernetes.growth.node_claims import (
    Launches,
    is_large_enough,
    is_launched,
    pool_named_in,
    stage_of,
)
from fleetwhy_watcher.kubernetes.growth.node_pool_fit import POOL_LABEL, Fit, fit_of, is_only_for_gpus
from fleetwhy_watcher.kubernetes.growth.node_pool_limits import Limits
from fleetwhy_watcher.kubernetes.growth.node_pool_shapes import NodesOfPool
from fleetwhy_watcher.kubernetes.growth.requirements import normal_key
from fleetwhy_watcher.kubernetes.objects.autoscalers import NodeClaim, NodePool
from fleetwhy_watcher.kubernetes.unread import is_served_but_unread
from fleetwhy_watcher.kubernetes.usage import NodeUsage

_TYPES_NOT_KNOWN = "whether it allows an instance type that suits is not known"


class Karpenter:
    def __init__(self, cluster: Cluster, usages: Sequence[NodeUsage]) -> None:
        self._cluster, self._usages = cluster, usages

    def prospects(self, need: Need, said: Said) -> Iterator[Prospect]:
        yield from (pool.prospect(need, said) for pool in self._pools)
        if not self._pools and self._cluster.why_unread(NodePool):
            yield from map(Prospect, self._by_events_alone(need, said))

    @lazy
    def _launches(self) -> Launches:
        return Launches(self._cluster)

    @lazy
    def _pools(self) -> list["_Pool"]:
        pools = sorted(self._cluster.all(NodePool), key=lambda pool: pool.name)
        nodes, seen = defaultdict(list), set[tuple[str, str]]()
        if pools:
            for usage in self._usages:
                labels = usage.node.metadata.labels
                nodes[labels.get(POOL_LABEL)].append(usage)
                seen.update((normal_key(key), value) for key, value in labels.items() if key.startswith("topology."))
        return [_Pool(pool, nodes[pool.name], seen, self._launches, self._cluster) for pool in pools]

    def _by_events_alone(self, need: Need, said: Said) -> Iterator[Growth]:
        pool = pool_named_in(said.nominated or "")
        if pool and (failure := self._launches.last_failure(pool, need)):
            yield LaunchFails(pool, _title(pool), failure.outcome, failure.words)
        elif said.refusal:
            yield refusal_of("karpenter", "Karpenter's NodePool", said.refusal, is_in_use=True, labels_suit=False)
        elif pool:
            yield Growing(pool, _title(pool), f"Karpenter nominated the pod for NodeClaim {said.nominated}")
        elif is_served_but_unread(self._cluster, NodePool):
            yield MayGrow("karpenter", "Karpenter's NodePool", "the nodepools could not be listed")


def _title(pool: str) -> str:
    return f"Karpenter's NodePool {pool}"


class _Pool:
    def __init__(
        self,
        pool: NodePool,
        usages: Sequence[NodeUsage],
        seen: set[tuple[str, str]],
        launches: Launches,
        cluster: Cluster,
    ) -> None:
        self._pool, self._seen, self._launches, self._cluster = pool, seen, launches, cluster
        self._names = pool.name, _title(pool.name)
        self._nodes = NodesOfPool(usages)
        self._limits = Limits(pool, _title(pool.name), usages, pods_known=cluster.pods_error is None)
        self._fits: dict[Need, Fit] = {}

    def prospect(self, need: Need, said: Said) -> Prospect:
        if need not in self._fits:
            self._fits[need] = fit_of(self._pool, need, self._nodes, self._seen)
        growth = self._growth(need, self._fits[need], said)
        return Prospect(growth, self._limits.pods_now(need), lambda: self._limits.pods_ever(need))

    def _growth(self, need: Need, fit: Fit, said: Said) -> Growth:
        is_chosen = pool_named_in(said.nominated or "") == self._pool.name
        # What Karpenter did outweighs what we work out.
        if fit.why_not and not is_chosen:
            return Unsuited(*self._names, fit.why_not, fit.change)
        return (
            self._under_way(need, fit, said, is_chosen=is_chosen)
            or self._switched_off()
            or self._limits.in_the_way(need, fit)
            or self._failing(need, fit, is_chosen=is_chosen)
            or self._untried(need, fit, said, is_chosen=is_chosen)
        )

    def _under_way(self, need: Need, fit: Fit, said: Said, *, is_chosen: bool) -> Growth | None:
        if said.refusal:
            return None
        is_failing = self._launches.last_failure(self._pool.name, need) is not None
        for claim in self._launches.under_way(self._pool.name):
            is_its = claim.name == said.nominated
            suits = is_its or (fit.shapes and not need.unseen and not said.nominated and is_large_enough(claim, need))
            # While launches fail there is nearly always a fresh claim, which is about to fail too.
            if suits and (is_launched(claim) or not is_failing):
                if self._launches.is_overdue(claim):
                    words = f"since {claim.metadata.creation_timestamp}, {stage_of(claim)}"
                    return OutOfOrder(*self._names, words, needs_a_person=False)
                return Growing(*self._names, stage_of(claim))
        if is_chosen and not is_failing and self._cluster.why_unread(NodeClaim):
            return Growing(*self._names, f"Karpenter nominated the pod for NodeClaim {said.nominated}")
        return None

    def _switched_off(self) -> Growth | None:
        pool = self._pool
        if pool.metadata.deletion_timestamp:
            return Unsuited(*self._names, "it is being deleted")
        if (replicas := pool.spec.replicas) is not None:
            return Unsuited(
                *self._names,
                f"it has a fixed size (replicas: {replicas})",
                f"Raise the replicas of the NodePool {pool.name}.",
            )
        conditions = map(pool.status.condition, ("NodeClassReady", "ValidationSucceeded", "Ready"))
        if bad := next((each for each in conditions if each.status not in ("", "True")), None):
            words = ": ".join(filter(None, (f"{bad.type} is {bad.status}", bad.reason, bad.message)))
            is_settled = bad.status == "False" and bad.reason != "NodeClassReadinessUnknown"
            return OutOfOrder(*self._names, words, needs_a_person=is_settled)
        return None

    def _failing(self, need: Need, fit: Fit, *, is_chosen: bool) -> Growth | None:
        if failure := self._launches.last_failure(self._pool.name, need):
            is_for_gpus = bool(need.devices) and is_only_for_gpus(self._pool)
            is_alike = is_chosen or is_for_gpus or self._launches.was_for_such_a_pod(failure, need)
            fails = LaunchFails(*self._names, failure.outcome, failure.words)
            if is_alike or (fails.outlook == "transient" and fit.shapes):
                return fails
            return LaunchFails(
                *self._names, failure.outcome, failure.words, "that launch may have been for another kind of pod"
            )
        health = self._pool.status.condition("NodeRegistrationHealthy")
        if health.status == "False":
            words = f"NodeRegistrationHealthy is False: {health.reason}: {health.message}"
            return LaunchFails(
                *self._names,
                outcome_of(f"{health.reason}: {health.message}"),
                words,
                "that may have been put right since",
            )
        return None

    def _untried(self, need: Need, fit: Fit, said: Said, *, is_chosen: bool) -> Growth:
        if said.refusal:
            return refusal_of(*self._names, said.refusal, is_in_use=self._limits.is_in_use, labels_suit=True)
        if is_chosen:
            return CanGrow(*self._names, f"Karpenter chose it before, with NodeClaim {said.nominated}")
        shape = next((each for each in fit.shapes if self._limits.allow(each.capacity)), None)
        if shape is None:
            doubt = "its limits leave no room for the types that are known to suit" if fit.shapes else _TYPES_NOT_KNOWN
            return MayGrow(*self._names, doubt)
        why_not_sure = need.unseen or self._nodes.gpus_not_offered(need)
        return MayGrow(*self._names, why_not_sure) if why_not_sure else CanGrow(*self._names, shape.name)
