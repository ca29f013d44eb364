"""A dstack fleet as one of ours."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fleetwhy._schema.inventory import REMOTE, Fleet
from fleetwhy._schema.text import listing
from fleetwhy._schema.vocabulary import InstanceState
from fleetwhy_engine.inventory.shapes import MachineType, Shape, Sharing
from fleetwhy_engine.resources import CPU, GPU
from fleetwhy_watcher.dstack import answers

_SETTINGS = (
    *("placement", "blocks", "resources", "backends", "regions", "instance_types", "spot_policy", "max_price"),
    *("idle_duration", "availability_zones", "reservation", "backend_options"),
)
_STATUS_OF = {"idle": InstanceState.READY, "busy": InstanceState.READY, "pending": InstanceState.PROVISIONING}
_HOLDING = ("provisioning", "pulling", "running", "terminating")
UNNAMED = "a dstack job"

Use = Callable[[answers.Instance], dict[str, Any]]
"""Gives an instance's `running`, or its `usage_error`."""


def name_of(fleet: answers.Fleet, project: str) -> str:
    """As a run of this project writes it."""
    return fleet.name if fleet.project_name == project else f"{fleet.project_name}/{fleet.name}"


def fleet_of(fleet: answers.Fleet, project: str, runs: Sequence[answers.Run]) -> Fleet:
    there = [each for each in fleet.instances if each.status != "terminated"]
    ours = [run for run in runs if run.fleet and run.fleet.id == fleet.id]
    return fleet_in_use(fleet, project, lambda instance: {"running": _running(instance, there, ours)})


def fleet_in_use(fleet: answers.Fleet, project: str, use: Use) -> Fleet:
    written = pruned(fleet.spec.profile or {}) | pruned(fleet.spec.configuration)
    settings = {"name": name_of(fleet, project), "managed": False, **{k: written[k] for k in _SETTINGS if k in written}}
    there = [each for each in fleet.instances if each.status != "terminated"]
    unseen = [each.name for each in there if each.instance_type is None and each.status != "terminating"]
    nodes = None if "ssh_config" in written else written.get("nodes", {})
    if unseen and (nodes is None or nodes.get("max", len(there) + 1) <= len(there)):
        return Fleet(**settings, error=f"dstack does not yet know the hardware of {listing(unseen)}")
    if nodes is not None:
        # They cannot be listed without their hardware, but they take room under the maximum.
        most = nodes["max"] - len(unseen) if "max" in nodes else None
        settings["nodes"] = {"min": max(nodes.get("min", 0) - len(unseen), 0), "max": most}
    known = [(each, each.instance_type) for each in there if each.instance_type]
    settings["blocks"] = blocks = (
        _blocks_for(known, settings.get("blocks", 1)) if nodes is None else settings.get("blocks", 1)
    )
    return Fleet(**settings, instances=[_instance(each, kind, blocks, use(each)) for each, kind in known])


def pruned(written: Mapping[str, Any]) -> dict[str, Any]:
    """Without what is unset, which the server spells out as null."""
    inner = {key: pruned(value) if isinstance(value, dict) else value for key, value in written.items()}
    return {key: value for key, value in inner.items() if value is not None and value != {}}


def _splits_alike(instance: answers.Instance, kind: answers.InstanceType, blocks: int | str) -> bool:
    return instance.total_blocks in (None, _block_count(kind.resources, blocks))


def _block_count(machine: answers.Resources, blocks: int | str) -> int:
    sizes = ((CPU, machine.cpus * 1000), (GPU, len(machine.gpus)))
    return Shape(MachineType(sizes, arch=""), Sharing(blocks)).blocks


def _blocks_for(hosts: Sequence[tuple[answers.Instance, answers.InstanceType]], configured: int | str) -> int | str:
    """An SSH host may have blocks of its own. A fleet of ours has one setting, so it gets the one that suits most."""
    choices: list[int | str] = [configured, *sorted({each.total_blocks or 1 for each, _ in hosts}), "auto"]
    return max(choices, key=lambda blocks: sum(_splits_alike(*host, blocks) for host in hosts))


def _instance(
    instance: answers.Instance, kind: answers.InstanceType, blocks: int | str, use: dict[str, Any]
) -> dict[str, Any]:
    listed = {
        "name": instance.name,
        "resources": kind.resources.as_hardware(),
        "status": status_of(instance),
        "backend": instance.backend or REMOTE,
        "region": instance.region or None,
        "availability_zone": instance.availability_zone or None,
        "instance_type": kind.name,
        "price": instance.price or 0,
        "spot": kind.resources.spot,
    }
    if _splits_alike(instance, kind, blocks):
        return {**listed, **use}
    return {**listed, "usage_error": f"it has {instance.total_blocks} blocks, unlike the rest of its fleet ({blocks})"}


def status_of(instance: answers.Instance) -> str:
    status = _STATUS_OF.get(instance.status, instance.status)
    if status == InstanceState.READY and instance.unreachable:
        return InstanceState.UNREACHABLE
    return InstanceState.UNHEALTHY if status == InstanceState.READY and instance.health_status == "failure" else status


def _running(
    instance: answers.Instance, fleet: Sequence[answers.Instance], runs: Sequence[answers.Run]
) -> list[dict[str, Any]]:
    """The instance says how much is held. Runs only lend their names, and are tied to it by nothing but its address."""
    left = busy_blocks(instance)
    identifiable = instance.hostname and sum(each.hostname == instance.hostname for each in fleet) == 1
    running = []
    if left and identifiable:
        for run in runs:
            for job in (submission for each in run.jobs for submission in each.job_submissions[-1:]):
                where, share = job.job_provisioning_data, job.job_runtime_data and job.job_runtime_data.offer
                if left and job.status in _HOLDING and where and where.hostname == instance.hostname:
                    blocks = min(share.blocks if share else 1, left)
                    running.append({"name": run.run_spec.run_name, "blocks": blocks})
                    left -= blocks
    return [*running, *unnamed_on(instance, left)]


def busy_blocks(instance: answers.Instance) -> int:
    return instance.busy_blocks or (instance.total_blocks or 1) * (instance.status == "busy")


def gpus_in(instance: answers.Instance, blocks: int) -> int | None:
    """None until dstack knows its hardware."""
    kind, total = instance.instance_type, instance.total_blocks or 1
    return len(kind.resources.gpus) * min(blocks, total) // total if kind else None


def unnamed_on(instance: answers.Instance, blocks: int) -> list[dict[str, Any]]:
    return [{"name": f"{UNNAMED} on {instance.name}", "blocks": blocks}] if blocks else []
