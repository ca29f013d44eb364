"""The rules of placement, one machine at a time and with no arrays: what the fast selector is held to."""

import math
from collections import defaultdict
from fractions import Fraction

from fleetwhy._schema.quantities import MIB
from tests.support.plain_values import ANY_DISK, amount_of, ask_of, parts_of, want_of

READY = ("ready", "tainted")


def within(amounts, value):
    return amounts.low <= value and (amounts.high is None or value <= amounts.high)


def place_suits(want, backend, machine):
    lists = ((want.backends, backend), (want.regions, machine.region), (want.instance_types, machine.instance_type))
    return (
        all(not allowed or (value or "").lower() in map(str.lower, allowed) for allowed, value in lists)
        and in_a_zone(want.zones, machine)
        and want.spot in (None, machine.spot)
        and (want.max_price is None or machine.price <= want.max_price)
    )


def in_a_zone(zones, machine):
    """Every zone in these tests is named after its region. An instance that states neither may be in any."""
    stated = zones_of(machine)
    return not zones or any(zone in stated if stated else machine.region in (zone[:-2], None) for zone in zones)


def zones_of(machine):
    return getattr(machine, "availability_zones", None) or [
        *filter(None, [getattr(machine, "availability_zone", None)])
    ]


def admits(job, machine):
    """An offer has neither labels nor taints."""
    labels, taints = getattr(machine, "node_labels", {}), getattr(machine, "taints", ())
    return job.node_selector.items() <= labels.items() and all(
        taint.effect == "PreferNoSchedule" or any(tolerates(toleration, taint) for toleration in job.tolerations)
        for taint in taints
    )


def tolerates(toleration, taint):
    if toleration.effect and toleration.effect != taint.effect:
        return False
    if toleration.operator == "Exists":
        return not toleration.key or toleration.key == taint.key
    return (toleration.key, toleration.value) == (taint.key, taint.value)


def admitted(job, backends):
    return {name: [offer for offer in offers if admits(job, offer)] for name, offers in backends.items()}


def part_suits(want, parts, cpu, memory, gpus, disk):
    gpus_suit = gpus == 0 or (
        (not want.gpu_names or parts.gpu_name.lower() in map(str.lower, want.gpu_names))
        and want.gpu_vendor in (None, parts.gpu_vendor)
        and within(want.gpu_memory, parts.gpu_memory)
        and within(want.gpu_total_memory, gpus * parts.gpu_memory)
    )
    sizes = within(want.cpu, cpu) and within(want.memory, memory) and within(want.gpus, gpus)
    return gpus_suit and sizes and (disk == ANY_DISK or within(want.disk, disk)) and want.arch in (None, parts.arch)


def blocks_of(fleet, size):
    """None if the machine does not divide."""
    cpus = size.cpu // 1000
    blocks = (
        1 if fleet.sharing == "requests" else min(cpus, size.gpus or cpus) if fleet.blocks == "auto" else fleet.blocks
    )
    return blocks if cpus % blocks == 0 and size.gpus % blocks == 0 else None


def in_blocks(size, taken, blocks):
    if taken == blocks:
        return size[:3]
    return size.cpu // blocks * taken, size.memory // MIB // blocks * MIB * taken, size.gpus // blocks * taken


def need(ask, fleet, backend, machine, reserved):
    """The blocks and the amounts that the job takes of an empty machine, or None if it can never run there."""
    want, parts = ask.want, parts_of(machine.resources)
    size, blocks = parts.size, blocks_of(fleet, parts.size) or 1
    enough = [n for n in range(want.gpus.low, size.gpus + 1) if n * parts.gpu_memory >= want.gpu_total_memory.low]
    if not enough or not place_suits(want, backend, machine):
        return None
    amounts = (want.cpu.low, want.memory.low, enough[0], want.disk.low)
    if any(wanted > max(have - held, 0) for wanted, have, held in zip(amounts, size, reserved, strict=True)):
        return None
    if fleet.sharing == "requests":
        return (0, amounts) if part_suits(want, parts, *amounts) else None
    for taken in range(blocks if ask.nodes > 1 else 1, blocks + 1):
        if part_suits(want, parts, *in_blocks(size, taken, blocks), size.disk):
            return taken, amounts
    return None


def has_room(fleet, instance, reserved, needed, whole):
    size = parts_of(instance.resources).size
    blocks, (taken, amounts) = blocks_of(fleet, size) or 1, needed
    free = [have - held for have, held in zip(size, reserved, strict=True)]
    for job in instance.running:
        if whole or (job.resources is None and (job.blocks or blocks) >= blocks):
            return False
        used = amount_of(job.resources)
        each = in_blocks(size, 1, blocks)
        taken += job.blocks or max(1, *(math.ceil(Fraction(u, max(e, 1))) for u, e in zip(used, each, strict=False)))
        free = [have - held for have, held in zip(free, used, strict=True)]
    return (fleet.sharing == "requests" or taken <= blocks) and all(
        wanted <= max(have, 0) for wanted, have in zip(amounts, free, strict=True)
    )


def matching_offers(ask, fleet, backends, reserved):
    own = want_of(fleet)
    for backend, offers in backends.items():
        for offer in offers:
            parts = parts_of(offer.resources)
            allowed = place_suits(own, backend, offer) and part_suits(own, parts, *parts.size)
            if allowed and blocks_of(fleet, parts.size) and need(ask, fleet, backend, offer, reserved):
                yield backend, offer


def usable_offers(ask, fleet, backends):
    for backend, offer in matching_offers(ask, fleet, backends, amount_of(fleet.reserved)):
        if offer.availability in ("available", "unknown"):
            yield (backend, offer.region.lower()), offer.price


def choose(job, fleets, backends):
    """("room", its price), ("launch", what the launch adds), or None."""
    ask, backends, rooms, launches = ask_of(job), admitted(job, backends), [], []
    for fleet in fleets:
        if (ask.fleets and fleet.name not in ask.fleets) or (ask.nodes > 1 and fleet.placement != "cluster"):
            continue
        maximum = math.inf if fleet.nodes is None or fleet.nodes.high is None else fleet.nodes.high
        if ask.nodes > max(maximum, 1):
            continue
        idle = defaultdict(list)
        for instance in sorted(fleet.instances, key=lambda instance: instance.price):
            reserved = amount_of(instance.reserved or fleet.reserved)
            needed = need(ask, fleet, instance.backend, instance, reserved)
            readable = instance.status in READY and instance.usage_error is None
            if (
                readable
                and needed
                and admits(job, instance)
                and has_room(fleet, instance, reserved, needed, ask.nodes > 1)
            ):
                idle[instance.backend, instance.region.lower()].append(instance.price)
        rooms += [sum(prices[: ask.nodes]) for prices in idle.values() if len(prices) >= ask.nodes]
        if fleet.nodes and ask.may_launch:
            for zone, price in usable_offers(ask, fleet, backends):
                count = ask.nodes - len(idle[zone])
                if len(fleet.instances) + count <= maximum:
                    launches.append(count * price)
    return ("room", min(rooms)) if rooms else ("launch", min(launches)) if launches else None


def rejection(job, fleet, backends):
    """For a job of one node that nothing took: the reasons that may be given, the outlook, and who holds the room."""
    ask, reserved, size = ask_of(job), amount_of(fleet.reserved), len(fleet.instances)
    launches = fleet.nodes is not None and ask.may_launch
    can_grow = launches and (fleet.nodes.high is None or size < fleet.nodes.high)
    backends, instances = admitted(job, backends), [each for each in fleet.instances if admits(job, each)]
    large_enough = [each for each in instances if need(ask, fleet, each.backend, each, amount_of(None))]
    unread = [each for each in large_enough if each.usage_error]
    fitting = [each for each in large_enough if not each.usage_error and need(ask, fleet, each.backend, each, reserved)]
    held = [each for each in fitting if each.status in READY]
    causes = {offer.availability for _, offer in matching_offers(ask, fleet, backends, reserved) if can_grow}
    rows = [
        (unread, {"unverified"}),
        (causes in ({"no_quota"}, {"no_balance"}), causes),
        (causes, {"no_capacity"}),
        (held, {"at_capacity"}),
        (fitting, {"instances_unavailable"}),
        (
            large_enough or (can_grow and any(matching_offers(ask, fleet, backends, amount_of(None)))),
            {"over_committed"},
        ),
        (not can_grow, {"instances_mismatch" if size else "no_instances"}),
        (True, {"fleet_mismatch", "no_matching_offers"}),
    ]
    shrinks = launches and not can_grow and size > fleet.nodes.low and any(usable_offers(ask, fleet, backends))
    passing = held or "not_available" in causes or shrinks or any(each.status == "provisioning" for each in fitting)
    outlook = "transient" if passing else "unknown" if unread or fitting else "permanent"
    holders = {job.name for each in held for job in each.running}
    return next(reasons for applies, reasons in rows if applies), outlook, holders
