"""A cluster's nodes for the engine, each once, with the jobs that hold a part of it."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from fleetwhy._schema.inventory import Instance
from fleetwhy._schema.quantities import MIB
from fleetwhy._schema.resources import Hardware
from fleetwhy._schema.vocabulary import InstanceState
from fleetwhy_engine.batch.spread import MEMORY, device
from fleetwhy_engine.inventory import nodes as engine
from fleetwhy_engine.resources import CPU, Resource, Share
from fleetwhy_engine.wording.waits import UNLISTED
from fleetwhy_watcher.slurm.records import HOLDING, Cluster, Job, Node

BACKEND = "slurm"

_OUT_OF_SERVICE = {
    "DRAIN": "drained",
    "DOWN": "down",
    "FAIL": "failing",
    "ERROR": "down",
    "INVALID_REG": "misconfigured",
    "NOT_RESPONDING": "not responding",
    "FUTURE": "not yet installed",
    "UNKNOWN": "not yet heard from",
    "REBOOT_ISSUED": InstanceState.PROVISIONING.value,
    "POWERING_DOWN": InstanceState.PROVISIONING.value,
}
_RESERVED = frozenset({"RESERVED", "MAINTENANCE", "MAINT"})


class Seat(NamedTuple):
    job: Job | None
    amounts: Mapping[str, int]


def status_of(node: Node, *, reservations_known: bool) -> str:
    """A node that is powered down is ready, since Slurm starts it for a job."""
    if status := next((status for state, status in _OUT_OF_SERVICE.items() if state in node.states), None):
        return status
    return InstanceState.READY.value if reservations_known or _RESERVED.isdisjoint(node.states) else "reserved"


def reservations_known(cluster: Cluster) -> bool:
    return "reservations" not in cluster.unread and not (
        cluster.settings and "reservations" in cluster.settings.private
    )


def seats_by_node(cluster: Cluster) -> dict[str, list[Seat]]:
    nodes, seats = {node.name: node for node in cluster.nodes}, defaultdict[str, list[Seat]](list)
    counts_memory = cluster.settings is None or cluster.settings.counts_memory
    for job in cluster.jobs:
        if job.state in HOLDING:
            for name, seat in job.seats.items():
                if node := nodes.get(name):
                    cpus = seat.get("cpu") or seat.get("cores", 0) * _threads_counted(node, job)
                    amounts = {key: amount for key, amount in seat.items() if key != "cores"}
                    amounts["cpu"] = 0 if job.state == "SUSPENDED" else min(cpus, node.cpus)
                    seats[name].append(Seat(job, amounts if counts_memory else amounts | {"mem": 0}))
    for node in cluster.nodes:
        rest = Counter(node.used if counts_memory else node.used | {"mem": 0})
        for each in seats[node.name]:
            rest.subtract(each.amounts)
        if rest := +rest:
            seats[node.name].append(Seat(None, rest))
    return seats


def _threads_counted(node: Node, job: Job) -> int:
    """A site may count a core as one CPU, however many threads it has."""
    cores = sum(seat.get("cores", 0) for seat in job.seats.values())
    return 1 if node.threads > 1 and job.tres.get("cpu") == cores else node.threads


def _for_engine(amounts: Mapping[str, int]) -> dict[Resource, int]:
    gres = {device(*name.split(":", 1)): amount for name, amount in amounts.items() if name not in ("cpu", "mem")}
    return {CPU: amounts.get("cpu", 0) * 1000, MEMORY: amounts.get("mem", 0) * MIB, **gres}


def _holder(seat: Seat) -> engine.Holder:
    share, job = Share(_for_engine(seat.amounts)), seat.job
    if job is None:
        return engine.Holder(UNLISTED, share)
    return engine.Holder(job.label, share, team=job.user, since=job.start, max_duration=seconds_of(job.minutes))


def seconds_of(minutes: int | None) -> int | None:
    return minutes * 60 if minutes else None


@lru_cache(maxsize=1)
def _no_hardware() -> Hardware:
    """A node's sizes are in its usage."""
    return Hardware.model_validate({"cpu": 0, "memory": 0})


def engine_nodes(cluster: Cluster, seats: Mapping[str, list[Seat]]) -> dict[str, engine.Node]:
    found, known = {}, reservations_known(cluster)
    for node in cluster.nodes:
        status = status_of(node, reservations_known=known)
        spec = Instance(name=node.name, resources=_no_hardware(), backend=BACKEND, status=status)
        # A feature may have characters that a label in a file may not.
        spec = spec.model_copy(update={"node_labels": dict.fromkeys(node.features, "")})
        sizes = _for_engine({"cpu": node.cpus, "mem": node.memory, **node.gres})
        usage = engine.Usage(sizes, jobs=tuple(map(_holder, seats[node.name])))
        found[node.name] = engine.Node(BACKEND, spec, usage=usage)
    return found


def troubles_in(cluster: Cluster) -> dict[str, str]:
    known = reservations_known(cluster)
    statuses = ((node, status_of(node, reservations_known=known)) for node in cluster.nodes)
    return {
        node.name: f"{node.name} is {status}" + (f' ("{node.reason}")' if node.reason else "")
        for node, status in statuses
        if status != InstanceState.READY
    }
