"""A NodePool's limits. Karpenter holds a new node's whole capacity against them, and not the pod's request."""

from collections import Counter
from collections.abc import Sequence

from fleetwhy._schema.vocabulary import MOST_HOPEFUL_FIRST
from fleetwhy_engine.growth.limits import Limited
from fleetwhy_engine.resources import CPU, UNLIMITED, Amounts, Resource
from fleetwhy_watcher.kubernetes.demands import demand_of
from fleetwhy_watcher.kubernetes.growth.needs import Need, amounts_of, capacity_of, is_of_daemon_set
from fleetwhy_watcher.kubernetes.growth.node_pool_fit import Fit
from fleetwhy_watcher.kubernetes.objects.autoscalers import NodePool
from fleetwhy_watcher.kubernetes.owners import job_of
from fleetwhy_watcher.kubernetes.resources import resource_named
from fleetwhy_watcher.kubernetes.usage import NodeUsage

_NODES = Resource("nodes")
_ANY_NODE = {_NODES: 1, CPU: 1000, resource_named("memory"): 1}


class Limits:
    def __init__(self, pool: NodePool, title: str, usages: Sequence[NodeUsage], *, pods_known: bool) -> None:
        self._pool, self._title, self._usages = pool, title, usages
        self._limits = amounts_of(pool.spec.limits)
        on_nodes, self._staying, self._leaving = Counter[Resource](), Counter[Resource](), Counter[Resource]()
        if self._limits:
            for usage in usages:
                capacity = {**capacity_of(usage), _NODES: 1}
                on_nodes.update(capacity)
                steady = [pod for pod in usage.pods if not job_of(pod) and not is_of_daemon_set(pod)]
                for pod in steady:
                    self._staying.update(demand_of(pod))
                if steady:
                    self._staying[_NODES] = 1
                elif pods_known and pool.spec.disruption.consolidate_after != "Never":
                    self._leaving.update(capacity)
        self._used = dict(on_nodes) | amounts_of(pool.status.resources)

    @property
    def is_in_use(self) -> bool:
        return any(self._used.values())

    def allow(self, capacity: Amounts) -> bool:
        return not self._exceeded_by(capacity)

    def in_the_way(self, need: Need, fit: Fit) -> Limited | None:
        """The limit that stops the node which is nearest to being allowed. None if some node may be allowed."""
        sizes = (
            [shape.capacity for shape in fit.possible]
            if fit.possible
            else [Counter(dict(need.demand)) | Counter(_ANY_NODE)]
        )
        exceeded = [self._exceeded_by(size) for size in sizes]
        if not all(exceeded):
            return None
        worst = (max(limits, key=lambda each: (_despair(each), "/" in each.resource)) for limits in exceeded)
        return min(worst, key=_despair)

    def pods_now(self, need: Need) -> int:
        by_count = self._limits.get(_NODES, UNLIMITED) - self._used.get(_NODES, 0)
        return min(self._pods_beside(self._used, need), by_count)

    def pods_ever(self, need: Need) -> int:
        """Beyond those that its present nodes would take."""
        if not self._limits:
            return UNLIMITED
        return max(self._pods_beside(self._staying, need) - need.times_on(self._usages), 0)

    def _pods_beside(self, used: Amounts, need: Need) -> int:
        limited = need._replace(demand=tuple(each for each in need.demand if each[0] in self._limits))
        return limited.times_in({resource: limit - used.get(resource, 0) for resource, limit in self._limits.items()})

    def _exceeded_by(self, capacity: Amounts) -> list[Limited]:
        adds = {**capacity, _NODES: 1}
        return [
            Limited(
                self._pool.name,
                self._title,
                resource,
                limit,
                used,
                needed,
                self._staying[resource],
                self._leaving[resource],
            )
            for resource, limit in self._limits.items()
            if (used := self._used.get(resource, 0)) + (needed := adds.get(resource, 0)) > limit
        ]


def _despair(limited: Limited) -> int:
    return MOST_HOPEFUL_FIRST.index(limited.outlook)
