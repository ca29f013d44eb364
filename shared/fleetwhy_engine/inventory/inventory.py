"""One project's backends, fleets, instances and bookings.

Everything changes through the methods here, and each keeps the catalog and the pool true. A change that those two
cannot follow in place is made up for when they are next needed.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from fleetwhy._schema.inventory import Backend
from fleetwhy._schema.volumes import Volume
from fleetwhy_engine.inventory.catalog import Catalog
from fleetwhy_engine.inventory.nodes import Holder, Node, NodeKey
from fleetwhy_engine.inventory.offers import Offers
from fleetwhy_engine.inventory.pool import KnownFleet, Pool, Rules
from fleetwhy_engine.inventory.shapes import Shape, sharing_of

_MOST_OUT_OF_DATE = 100


class KnownBackend(NamedTuple):
    offers: Offers | None
    problem: str | None
    """Why its offers are not known, as the end of a sentence."""


class BackendTraits(NamedTuple):
    """All that a request depends on, beside its job."""

    volumes: tuple[Volume, ...] | None = None
    multinode: bool = True


class Inventory:
    def __init__(self) -> None:
        self.backends: dict[str, KnownBackend] = {}
        self.traits: dict[str, BackendTraits] = {}
        self.fleets: dict[str, KnownFleet] = {}
        self.nodes: defaultdict[str, dict[str, Node]] = defaultdict(dict)
        self.any_backfills = False
        """Or ever did."""
        self._bookings: dict[NodeKey, dict[str, Holder]] = {}
        self._catalog: Catalog | None = None
        self._pool: Pool | None = None
        self._fleet_names: list[str] | None = None
        self._out_of_date: set[NodeKey] = set()
        """The instances that have come, gone or changed since the pool was made."""

    @property
    def catalog(self) -> Catalog:
        if self._catalog is None:
            self._catalog = Catalog(backend.offers for backend in self.backends.values() if backend.offers)
        return self._catalog

    @property
    def pool(self) -> Pool:
        if self._pool is None:
            nodes = (node for fleet in self.nodes.values() for node in fleet.values())
            self._pool = Pool(Rules(self.fleets), nodes, self._bookings)
        elif self._out_of_date:
            gone = [key for key in self._out_of_date if key in self._pool.row_of]
            present = (self.nodes[fleet].get(name) for fleet, name in self._out_of_date)
            self._pool = self._pool.with_others(gone, filter(None, present))
        else:
            return self._pool
        self._out_of_date.clear()
        return self._pool

    @property
    def fleet_names(self) -> Sequence[str]:
        if self._fleet_names is None:
            self._fleet_names = sorted(name for name, fleet in self.fleets.items() if not fleet.removed)
        return self._fleet_names

    def fleets_named(self, name: str) -> list[str]:
        """Case is ignored, unless it tells two fleets apart."""
        if name in self.fleets and not self.fleets[name].removed:
            return [name]
        return [each for each in self.fleet_names if each.lower() == name.lower()]

    def put_backend(self, spec: Backend, problem: str | None = None, offers: Offers | None = None) -> None:
        """`offers` stands in for the spec's own.

        What has not changed stays the same object, so a caller can tell by identity whether it has.
        """
        if offers is None and spec.offers is not None:
            offers = Offers.of(spec.name, spec.offers)
        if self.backends.get(spec.name) != (backend := KnownBackend(offers, problem)):
            self.backends[spec.name], self._catalog = backend, None
        traits = BackendTraits(spec.volumes, spec.multinode)
        if self.traits.get(spec.name, BackendTraits()) != traits:
            self.traits = {**self.traits, spec.name: traits}

    def put_fleet(self, fleet: KnownFleet) -> None:
        if self.fleets.get(fleet.spec.name) != fleet:
            self.fleets[fleet.spec.name] = fleet
            self._fleets_changed()
            self.any_backfills |= fleet.spec.queueing == "backfill"

    def remove_fleet(self, name: str) -> None:
        del self.fleets[name]
        self.nodes.pop(name, None)
        self._fleets_changed()

    def _fleets_changed(self) -> None:
        self._pool = self._fleet_names = None

    def put_node(self, node: Node) -> None:
        before = self.nodes[node.fleet].get(node.spec.name)
        if before == node:
            return
        self.nodes[node.fleet][node.spec.name] = node
        pool = self._pool_with(node.key)
        if pool and before and _differ_in_jobs_alone(before, node):
            pool.usage_changed(node)
        elif not (pool and before and _differ_in_usage_alone(before, node) and pool.follow_usage(node)):
            self._outdate(node.key)

    def remove_node(self, key: NodeKey) -> None:
        del self.nodes[key[0]][key[1]]
        self._outdate(key)

    def _pool_with(self, key: NodeKey) -> Pool | None:
        """If it has the instance as it is."""
        return None if key in self._out_of_date else self._pool

    def _outdate(self, key: NodeKey) -> None:
        if self._pool:
            self._out_of_date.add(key)
            # Or instances that come and go with no job to ask about them would pile up.
            if len(self._out_of_date) > max(len(self._pool.nodes), _MOST_OUT_OF_DATE):
                self._pool = None

    def forget_answers(self, but_for: tuple[type, ...]) -> None:
        """For an adapter whose constraints depend on more than the inventory."""
        if self._pool:
            self._pool.table.machines.forget(but_for)

    def book(self, key: NodeKey, job_id: str, holder: Holder) -> None:
        if job_id in self._bookings.get(key, ()):
            self.unbook(key, job_id)
        self._bookings.setdefault(key, {})[job_id] = holder
        if pool := self._pool_with(key):
            pool.add_holder(key, holder)

    def unbook(self, key: NodeKey, job_id: str) -> None:
        holder = self._bookings[key].pop(job_id)
        if not self._bookings[key]:
            del self._bookings[key]
        if pool := self._pool_with(key):
            pool.remove_holder(key, holder)

    def shape_of(self, key: NodeKey) -> Shape:
        """Without bringing the pool up to date for it."""
        if pool := self._pool_with(key):
            return pool.table.shape(pool.row_of[key])
        return Shape(*self.nodes[key[0]][key[1]].hardware_and_sharing(sharing_of(self.fleets[key[0]].spec)))

    def is_in_use(self, node: Node) -> bool:
        return node.key in self._bookings or bool(node.running)


def _differ_in_jobs_alone(before: Node, after: Node) -> bool:
    """The status that only earlier selectors heed follows from the jobs, so it may differ too."""
    same_jobs = before.spec.model_copy(update={"running": after.spec.running, "status": after.spec.status})
    return before.state == after.state and before._replace(spec=same_jobs) == after


def _differ_in_usage_alone(before: Node, after: Node) -> bool:
    if before.usage is None or after.usage is None or before.usage.sizes != after.usage.sizes:
        return False
    return before._replace(usage=after.usage) == after
