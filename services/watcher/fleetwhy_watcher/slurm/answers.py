"""Slurm's JSON, from slurmrestd or a command's `--json`, as records.

22.05 (v0.0.38) writes plain figures and single states. Later releases wrap a figure in `set`, `infinite` and `number`,
list states, and nest what was flat. Each field is therefore looked for under every name that it has had.
"""

import json
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from fleetwhy._schema.base import Unusable
from fleetwhy_watcher.slurm.notation import gres_counts, gres_in, hosts, names_in, stated, tres_in
from fleetwhy_watcher.slurm.records import (
    HOLDING,
    PENDING,
    Ask,
    Association,
    Caps,
    Job,
    Licence,
    Node,
    Partition,
    Qos,
    Reservation,
)

R = TypeVar("R")
Json = Mapping[str, Any]

_NO_VALUE = 2**32 - 2
_PER_CPU = 2**63
# 22.05 gives a job's flag in place of its state.
_WAITING_AGAIN = dict.fromkeys(("REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "SPECIAL_EXIT", "RESV_DEL_HOLD"), PENDING)
_QOS_FLAGS = {
    "PARTITION_MINIMUM_NODE": "PartitionMinNodes",
    "PARTITION_MAXIMUM_NODE": "PartitionMaxNodes",
    "PARTITION_TIME_LIMIT": "PartitionTimeLimit",
    "OVERRIDE_PARTITION_QOS": "OverPartQOS",
    "RELATIVE": "Relative",
    "REQUIRED_RESERVATION": "RequiresReservation",
}
_QOS_CAPS = {
    "GrpTRES": "max/tres/total",
    "GrpJobs": "max/active_jobs/count",
    "GrpSubmit": "max/jobs/count",
    "GrpTRESMins": "max/tres/minutes/total",
    "GrpTRESRunMins": "max/tres/minutes/per/qos",
    "GrpWall": "max/wall_clock/per/qos",
    "MaxTRES": "max/tres/per/job",
    "MaxTRESPerNode": "max/tres/per/node",
    "MaxTRESMins": "max/tres/minutes/per/job",
    "MaxWall": "max/wall_clock/per/job",
    "MaxTRESPerUser": "max/tres/per/user",
    "MaxJobsPerUser": "max/jobs/active_jobs/per/user",
    "MaxSubmitJobsPerUser": "max/jobs/per/user",
    "MaxTRESPerAccount": "max/tres/per/account",
    "MaxJobsPerAccount": "max/jobs/active_jobs/per/account",
    "MaxSubmitJobsPerAccount": "max/jobs/per/account",
    "MinTRES": "min/tres/per/job",
}
_ASSOCIATION_CAPS = {
    "GrpTRES": "max/tres/total",
    "GrpJobs": "max/jobs/per/count",
    "GrpSubmit": "max/jobs/per/submitted",
    "GrpTRESMins": "max/tres/group/minutes",
    "GrpTRESRunMins": "max/tres/group/active",
    "GrpWall": "max/per/account/wall_clock",
    "MaxTRES": "max/tres/per/job",
    "MaxTRESPerNode": "max/tres/per/node",
    "MaxTRESMins": "max/tres/minutes/per/job",
    "MaxWall": "max/jobs/per/wall_clock",
    "MaxJobs": "max/jobs/active",
    "MaxSubmit": "max/jobs/total",
}
QOS_CAPS, ASSOCIATION_CAPS = tuple(_QOS_CAPS), tuple(_ASSOCIATION_CAPS)


@cache
def _adapter(kind: type[R]) -> TypeAdapter[R]:
    return TypeAdapter(kind)


def record(kind: type[R], **fields: Any) -> R:
    found: R = _adapter(kind).validate_python(fields)  # type: ignore[arg-type]
    return found


def problem_in(error: Exception) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
    return f"it has no field {error}" if isinstance(error, KeyError) else str(error)


class Answer:
    """A job is made a record as soon as it is parsed, since its JSON is twenty times the size."""

    def __init__(self, text: str | bytes) -> None:
        try:
            self._json = json.loads(text, object_hook=_as_parsed)
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
            raise Unusable("it is not JSON, or is cut short") from None
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise Unusable(f"a job cannot be read: {problem_in(error)}") from None
        if not isinstance(self._json, dict):
            raise Unusable("it is not a JSON object")

    def __contains__(self, key: str) -> bool:
        return isinstance(self._json.get(key), list)

    @property
    def release(self) -> str:
        return str(_at(self._json, "meta/slurm/release", "meta/Slurm/release") or "")

    @property
    def cluster(self) -> str:
        return str(_at(self._json, "meta/slurm/cluster") or "")

    @property
    def updated(self) -> int:
        return _figure(self._json, "last_update") or 0

    @property
    def error(self) -> str | None:
        errors = self._json.get("errors")
        if not (isinstance(errors, list) and errors and isinstance(first := errors[0], dict)):
            return None
        return str(first.get("error") or first.get("description") or "an error that it does not name")

    def _each(self, key: str, read: Callable[[Any], R]) -> tuple[R, ...]:
        """Slurm answers a refusal with an empty list beside its error."""
        if refusal := self.error:
            raise Unusable(refusal)
        if key not in self:
            raise Unusable(f"it has no list of {key}")
        try:
            return tuple(map(read, self._json[key]))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise Unusable(f"one of its {key} cannot be read: {problem_in(error)}") from None

    def jobs(self) -> tuple[Job, ...]:
        return self._each("jobs", lambda each: each if isinstance(each, Job) else _job(each))

    def nodes(self) -> tuple[Node, ...]:
        # A node that is hidden from the reader has no name.
        return tuple(filter(None, self._each("nodes", lambda each: _node(each) if each["name"] else None)))

    def partitions(self) -> tuple[Partition, ...]:
        return self._each("partitions", _partition)

    def reservations(self) -> tuple[Reservation, ...]:
        return self._each("reservations", _reservation)

    def licences(self) -> tuple[Licence, ...]:
        return self._each("licenses", _licence)

    def qos(self) -> tuple[Qos, ...]:
        return self._each("qos" if "qos" in self else "QOS", _qos)

    def only_cluster(self) -> str:
        """Of the associations."""
        names = set(self._each("associations", lambda each: str(each.get("cluster") or "")))
        if len(names) > 1:
            raise Unusable("it has the associations of several clusters, and does not say which this is")
        return "".join(names)

    def associations(self, cluster: str) -> tuple[Association, ...]:
        found = self._each("associations", lambda each: _association(each) if _is_of(each, cluster) else None)
        return tuple(filter(None, found))

    def default_account(self, cluster: str, user: str) -> str:
        def account(each: Json) -> str:
            return each["account"] if _is_of(each, cluster) and each["user"] == user and each.get("is_default") else ""

        return next(filter(None, self._each("associations", account)), "")


def _is_of(association: Json, cluster: str) -> bool:
    return not cluster or association.get("cluster") == cluster


def _as_parsed(value: dict[str, Any]) -> Any:
    if "infinite" in value and "set" in value:
        return value.get("number") if value["set"] and not value["infinite"] else None
    return _job(value) if "job_state" in value and "job_id" in value else value


def _at(value: Any, *paths: str) -> Any:
    """The first of them that is there."""
    for path in paths:
        found = value
        for key in path.split("/"):
            found = found.get(key) if isinstance(found, dict) else None
        if found is not None:
            return found
    return None


def _figure(value: Json, *paths: str) -> int | None:
    """None for what is unset or unlimited."""
    found = _at(value, *paths)
    is_a_figure = isinstance(found, int | float) and 0 <= found < 2**37 and found not in (_NO_VALUE, _NO_VALUE + 1)
    return int(found) if is_a_figure else None


def _text(value: Json, *paths: str) -> str:
    found = _at(value, *paths)
    return stated(found) if isinstance(found, str) else ""


def _words(value: Json, *paths: str) -> tuple[str, ...]:
    found = _at(value, *paths)
    return tuple(map(str, found)) if isinstance(found, list) else names_in(found) if isinstance(found, str) else ()


def _job(job: Json) -> Job:
    state, tres = _words(job, "job_state"), tres_in(_text(job, "tres_alloc_str"))
    array_id = _figure(job, "array_job_id") or 0
    return record(
        Job,
        id=job["job_id"],
        name=job.get("name") or "",
        user=_text(job, "user_name") or str(job["user_id"]),
        state=_WAITING_AGAIN.get(state[0], state[0]) if state else "UNKNOWN",
        ask=_ask(job),
        account=_text(job, "account"),
        qos=_text(job, "qos"),
        partitions=_words(job, "partition"),
        minutes=_figure(job, "time_limit"),
        least_minutes=_figure(job, "time_minimum") or 0,
        priority=min(_at(job, "priority") or 0, 2**32),
        reason=_text(job, "state_reason"),
        description=_text(job, "state_description"),
        submitted=_figure(job, "submit_time") or 0,
        eligible=_figure(job, "eligible_time") or 0,
        start=_figure(job, "start_time") or 0,
        end=_figure(job, "end_time") or 0,
        planned_nodes=_text(job, "scheduled_nodes") if PENDING in state else "",
        dependency=_text(job, "dependency"),
        licences=_text(job, "licenses"),
        reservation=_text(job, "resv_name"),
        array_id=array_id,
        array_task=_figure(job, "array_task_id") if array_id else None,
        array_tasks=_text(job, "array_task_string"),
        array_throttle=_figure(job, "array_max_tasks") or 0,
        het_id=_figure(job, "het_job_id") or 0,
        het_offset=_figure(job, "het_job_offset") or 0,
        tres=tres,
        seats=_seats(job, tres) if HOLDING.intersection(state) else {},
    )


def _per_gpu(text: str) -> int:
    return next((each.number for each in gres_in(text) if each.kind == "gpu"), 0)


def _ask(job: Json) -> Ask:
    asked, cpus = tres_in(_text(job, "tres_req_str")), _figure(job, "cpus") or 1
    # `node_count` is Slurm's guess at how many it will take.
    nodes = asked.get("node") or _figure(job, "node_count") or 1
    most, per_node = _figure(job, "max_nodes") or None, _figure(job, "tasks_per_node") or 0
    stated_tasks = _figure(job, "tasks") or 0
    # Only fewer CPUs than tasks show --overcommit, unless the tasks were worked out from its GPUs.
    overcommits = cpus < stated_tasks and not (_text(job, "tres_per_task") or _figure(job, "tasks_per_tres"))
    if overcommits:
        stated_tasks, per_node = nodes, 0
    # 22.05 leaves out `cpus_per_task`.
    cpus_per_task = _figure(job, "cpus_per_task") or max(cpus // (stated_tasks or nodes), 1)
    tasks = stated_tasks or (nodes * per_node if per_node else 1)
    flags = set(_words(job, "flags"))
    if "EXACT_TASK_COUNT_REQUESTED" in flags or tasks > nodes:
        most = max(min(most or tasks, tasks), nodes)
    sharing = {word.lower() for key in ("shared", "exclusive") for word in _words_even_none(job.get(key))}
    unmodelled = {
        "--gpus-per-socket": _text(job, "tres_per_socket"),
        "--overcommit": overcommits,
        "--contiguous": job.get("contiguous"),
        "--switches": _figure(job, "required_switches", "minimum_switches"),
        "--tmp": _figure(job, "minimum_tmp_disk_per_node"),
        "--ntasks-per-gpu": _figure(job, "tasks_per_tres"),
        "--segment": _figure(job, "segment_size"),
        "--bb": _text(job, "burst_buffer"),
        **{f"--exclusive={whose}": whose in sharing for whose in ("user", "mcs", "topo")},
    }
    return _shared_ask(
        nodes=nodes,
        most_nodes=most and max(most, nodes),
        tasks=tasks,
        tasks_per_node=per_node,
        cpus_per_task=cpus_per_task,
        cpus_per_node=_figure(job, "minimum_cpus_per_node") or 1,
        cpus_per_gpu=_per_gpu(_text(job, "cpus_per_tres")),
        **_memory(job, is_counted="mem" in asked),
        states_cpus=not flags.isdisjoint(("JOB_CPUS_SET", "EXACT_CPU_COUNT_REQUESTED")),
        states_memory=not flags.isdisjoint(("JOB_MEM_SET", "EXACT_MEMORY_REQUESTED")),
        gres_per_node=_text(job, "tres_per_node") or _text(job, "tres_per_socket"),
        gres_per_task=_text(job, "tres_per_task"),
        gres_per_job=_text(job, "tres_per_job"),
        exclusive=not sharing.isdisjoint(("none", "true", "node")),
        features=_text(job, "features"),
        required=_text(job, "required_nodes"),
        excluded=_text(job, "excluded_nodes"),
        unmodelled=tuple(name for name, is_set in unmodelled.items() if is_set),
    )


def _words_even_none(value: object) -> list[str]:
    """A job that shares with `none` is exclusive."""
    return [value] if isinstance(value, str) else list(map(str, value)) if isinstance(value, list) else []


@lru_cache(maxsize=4096)
def _shared_ask(**fields: Any) -> Ask:
    return record(Ask, **fields)


def _memory(job: Json, *, is_counted: bool) -> dict[str, Any]:
    ways = {"cpu": _figure(job, "memory_per_cpu"), "node": _figure(job, "memory_per_node")}
    # A GPU's share replaces the default that Slurm filled in.
    for per, size in {"gpu": _per_gpu(_text(job, "memory_per_tres")), **ways}.items():
        if size:
            return {"memory": size, "memory_per": per}
    return {"memory": 0 if is_counted else None}


def _seats(job: Json, tres: Mapping[str, int]) -> dict[str, dict[str, int]]:
    listed = _at(job, "job_resources/nodes/allocation", "job_resources/allocated_nodes")
    seats: dict[str, dict[str, int]] = {}
    if isinstance(listed, list):
        for node in listed:
            if (cpus := _figure(node, "cpus/count")) is not None:
                seats[node["name"]] = {"cpu": cpus, "mem": _figure(node, "memory/allocated") or 0}
            else:
                cores = sum(len(socket["cores"]) for socket in node["sockets"].values())
                seats[node["nodename"]] = {"cores": cores, "mem": _figure(node, "memory_allocated") or 0}
    names = list(seats) or hosts(_text(job, "nodes"))
    details = _words(job, "gres_detail")
    for position, name in enumerate(names):
        even = {key: amount // len(names) for key, amount in tres.items()}
        seat = seats.setdefault(name, {key: even.get(key, 0) for key in ("cpu", "mem")})
        if len(details) == len(names):
            seat |= gres_counts(details[position])
        else:
            seat |= {key.removeprefix("gres/"): amount for key, amount in even.items() if key.startswith("gres/")}
    return seats


def _node(node: Json) -> Node:
    states = (*_words(node, "state"), *_words(node, "state_flags"))
    used = {"cpu": _figure(node, "alloc_cpus"), "mem": _figure(node, "alloc_memory")}
    return record(
        Node,
        name=node["name"],
        cpus=_figure(node, "effective_cpus") or node["cpus"],
        memory=max(node["real_memory"] - (_figure(node, "specialized_memory") or 0), 0),
        threads=_figure(node, "threads") or 1,
        gres=gres_counts(_text(node, "gres")),
        features=_words(node, "features"),
        partitions=_words(node, "partitions"),
        states=tuple(state.upper() for state in states),
        reason=_text(node, "reason"),
        arch=_text(node, "architecture"),
        used={key: amount for key, amount in used.items() if amount} | gres_counts(_text(node, "gres_used")),
    )


def _partition_memory(partition: Json, group: str, flat: str) -> tuple[int | None, int | None]:
    """Per CPU and per node. In 23.02 one figure stands for both, with its top bit set for the first."""
    per_cpu, per_node = (
        _figure(partition, f"{group}/partition_memory_per_{per}", f"{flat}_memory_per_{per}") or None
        for per in ("cpu", "node")
    )
    if per_cpu or per_node or not isinstance(both := _at(partition, f"{group}/memory_per_cpu"), int):
        return per_cpu, per_node
    size = both % _PER_CPU if 0 < both % _PER_CPU < _NO_VALUE else None
    return (None, size) if 0 <= both < _PER_CPU else (size, None)


def _partition(partition: Json) -> Partition:
    flags = {flag.upper() for flag in _words(partition, "flags")}
    default_per_cpu, default_per_node = _partition_memory(partition, "defaults", "default")
    most_per_cpu, most_per_node = _partition_memory(partition, "maximums", "maximum")
    shares, exclusive = _figure(partition, "maximums/shares"), _text(partition, "partition/exclusive")
    # The top bit stands for FORCE.
    is_forced = (shares or 0) > 2**15 + 1 or _text(partition, "partition/oversubscribe").startswith("FORCE")
    by_user = "EXCLUSIVE_USER" in flags or exclusive == "USER"
    is_exclusive = shares == 0 or exclusive == "NODE"
    return record(
        Partition,
        name=partition["name"],
        state=(*_words(partition, "partition/state", "state"), "UP")[0],
        is_default="DEFAULT" in flags,
        tier=_figure(partition, "priority/tier", "priority_tier") or 0,
        qos=_text(partition, "qos/assigned", "qos"),
        max_minutes=_figure(partition, "maximums/time", "max_time_limit"),
        default_minutes=_figure(partition, "defaults/time", "default_time_limit"),
        min_nodes=_figure(partition, "minimums/nodes", "min nodes per job") or 0,
        max_nodes=_figure(partition, "maximums/nodes", "maximum_nodes_per_job"),
        max_cpus_per_node=_figure(partition, "maximums/cpus_per_node", "maximum_cpus_per_node"),
        max_memory_per_node=most_per_node,
        max_memory_per_cpu=most_per_cpu,
        default_memory_per_cpu=default_per_cpu,
        default_memory_per_node=default_per_node,
        job_defaults=_text(partition, "defaults/job"),
        sharing="exclusive" if is_exclusive else "oversubscribed" if is_forced else "by user" if by_user else "no",
        root_only="ROOT_ONLY" in flags,
        needs_reservation=not flags.isdisjoint(("REQ_RESV", "RESERVATION_REQUIRED")),
        allow_accounts=allowed(_words(partition, "accounts/allowed", "allowed_accounts")),
        deny_accounts=_words(partition, "accounts/deny", "denied_accounts"),
        allow_qos=allowed(_words(partition, "qos/allowed", "allowed_qos")),
        deny_qos=_words(partition, "qos/deny", "denied_qos"),
        allow_groups=allowed(_words(partition, "groups/allowed", "allowed_groups")),
    )


def allowed(names: tuple[str, ...]) -> tuple[str, ...]:
    return () if names == ("ALL",) else names


def _reservation(reservation: Json) -> Reservation:
    return record(
        Reservation,
        name=reservation["name"],
        start=_figure(reservation, "start_time") or 0,
        end=_figure(reservation, "end_time") or 2**37,
        nodes=_text(reservation, "node_list"),
        cores=_figure(reservation, "core_count") or 0,
        flags=_words(reservation, "flags"),
        users=_words(reservation, "users"),
        accounts=_words(reservation, "accounts"),
        licences=_text(reservation, "licenses"),
        groups=_words(reservation, "groups"),
        partition=_text(reservation, "partition"),
    )


def _licence(licence: Json) -> Licence:
    used = sum(_figure(licence, key) or 0 for key in ("Used", "LastDeficit"))
    return record(Licence, name=licence["LicenseName"], total=licence["Total"], used=used)


def _caps(limits: Any, paths: Mapping[str, str]) -> Caps:
    caps: Caps = {}
    for name, path in paths.items():
        if isinstance(found := _at(limits, path), list):
            counts = {"/".join(filter(None, (each["type"], each.get("name")))): each["count"] for each in found}
            amounts = {tres: count for tres, count in counts.items() if count >= 0}
        else:
            amounts = {} if (figure := _figure(limits, path)) is None else {"": figure}
        caps |= {name: amounts} if amounts else {}
    return caps


def _qos(qos: Json) -> Qos:
    flags = tuple(_QOS_FLAGS[flag] for flag in _words(qos, "flags") if flag in _QOS_FLAGS)
    return record(Qos, name=qos["name"], flags=flags, caps=_caps(qos.get("limits") or {}, _QOS_CAPS))


def _association(association: Json) -> Association:
    return record(
        Association,
        account=association["account"],
        user=_text(association, "user"),
        partition=_text(association, "partition"),
        parent=_text(association, "parent_account"),
        qos=_words(association, "qos"),
        default_qos=_text(association, "default/qos"),
        caps=_caps(association, _ASSOCIATION_CAPS),
    )
