"""A batch job's ways as one of doctor's checks. The nodes are diagnosed as they are for any request."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fleetwhy._schema.results import WantedGpus
from fleetwhy._schema.text import counted, listing
from fleetwhy._schema.vocabulary import Reason
from fleetwhy_engine.batch.layouts import Layout
from fleetwhy_engine.batch.room import Room
from fleetwhy_engine.batch.spread import GPU_KIND, Spread, device
from fleetwhy_engine.batch.ways import Way, best
from fleetwhy_engine.columns import integers
from fleetwhy_engine.constraints.base import Want
from fleetwhy_engine.constraints.named_nodes import NamedNodes
from fleetwhy_engine.diagnosis.obstacles import NotReady
from fleetwhy_engine.gates.timing import span
from fleetwhy_engine.request import Part, Request
from fleetwhy_engine.selection.selection import Selection
from fleetwhy_engine.wording.capacity_checks import with_gates
from fleetwhy_engine.wording.checks import HAS_ROOM, NODE_CAPACITY, WANTED, Check, sentence
from fleetwhy_engine.wording.node_checks import of_nodes

_MOST_NODES_EXPLAINED = 3
_ASK_FOR_LESS = "Ask for less, or for other nodes."
_NEVER = "the nodes cannot take {}, even with every job gone."


class Checker:
    """`troubles` has a clause for each node that is not ready, in its administrator's words.

    With `in_brief`, the nodes get one line where a gate decides, which halves the work on a long queue.
    """

    def __init__(self, troubles: Mapping[str, str], *, in_brief: bool) -> None:
        self._troubles, self._in_brief = troubles, in_brief
        self._of_nodes: dict[Hashable, tuple[Check, str, dict[int | None, Check]]] = {}

    def of(self, ways: Sequence[Way]) -> Check:
        """The most hopeful leads, and the others have a line each."""
        lead = best(ways)
        check = self._of_one(lead)
        others = {way.room.name: way for way in reversed(ways) if way.room is not lead.room}
        if check.verdict == "ok" or not others:
            return check
        lines = [f"In {name}: {replace(self._of_one(way), pods=('it',)).said}" for name, way in sorted(others.items())]
        return replace(check, lines=(*check.lines, *lines))

    def _of_one(self, way: Way) -> Check:
        is_brief = self._in_brief and bool(way.gates and way.fitting.once_empty)
        if (key := (way.room, way.spread, way.fitting.closed, is_brief)) not in self._of_nodes:
            nodes = _in_brief(way) if is_brief else self._nodes_for(way)
            self._of_nodes[key] = replace(nodes, gpus=_gpus(way)), str(way.spread), {}
        nodes, spread, by_limit = self._of_nodes[key]
        if way.limit not in by_limit:
            time = f"for {span(way.limit)}" if way.limit else "with no time limit"
            by_limit[way.limit] = replace(nodes, lines=(f"{WANTED}{spread}; {time}, in {way.room.name}.", *nodes.lines))
        return with_gates(by_limit[way.limit], way.gates)

    def _nodes_for(self, way: Way) -> Check:
        room, spread, (now, once_empty, _, _) = way.room, way.spread, way.fitting
        if now and (len(now.rows) > 1 or spread.required):
            line = f"There is room on {listing(room.names_in(now.rows), 6)}."
            return Check(NODE_CAPACITY, "ok", HAS_ROOM, (line,), expects_action=True)
        layout = now or once_empty or room.capacity(spread, now=False).layout(room.everywhere)
        if layout is None:
            return _never(room, spread)
        check = _asked(room, _parts(room, way.outside_reservations, layout, apart=len(layout.rows) > 1))
        if check.verdict == "fail":
            return self._not_ready(check)
        if len(layout.rows) > spread.least_nodes:
            laid_out = f"On the fewest nodes it takes {len(layout.rows):,}. {_totals(room, way.spread, now=True)}"
            return replace(check, lines=(laid_out, *check.lines))
        return check

    def _not_ready(self, check: Check) -> Check:
        obstacles = [each for fleet in check.fleets for each in fleet.obstacles if isinstance(each, NotReady)]
        names = [name for each in obstacles for names in each.names_by_state.values() for name in names]
        troubles = [self._troubles[name] for name in names if name in self._troubles][:_MOST_NODES_EXPLAINED]
        if not troubles:
            return replace(check, remedy=_ASK_FOR_LESS)
        return replace(
            check,
            headline=f"{{}} needs nodes that are out of service: {troubles[0]}.",
            lines=(*check.lines, *map(sentence, troubles)),
            remedy=f"Ask an administrator when {listing(names)} will be back, or ask for other nodes.",
        )

    def together(self, whole: Room, components: Sequence[Way], checks: Sequence[Check]) -> Check:
        """For a job of several components, which all start at once and on different nodes."""
        worst = max(range(len(components)), key=lambda each: components[each].hope)
        wanted = " + ".join(check.lines[0].removeprefix(WANTED).rstrip(".") for check in checks)
        check, which = checks[worst], f"Its component {worst} decides."
        if check.verdict != "fail" and (joint := _jointly(whole, components)).verdict != "ok":
            if check.verdict == "ok" or joint.verdict == "fail":
                check = replace(joint, lines=("", *joint.lines))
                which = "Each component would fit alone, and they must have different nodes."
        elif check.verdict == "ok":
            check, which = replace(check, lines=("",)), "There is room for all of its components."
        gpus = WantedGpus(count=sum(each.gpus.count for each in checks if each.gpus))
        return replace(check, lines=(f"{WANTED}{wanted}.", which, *check.lines[1:]), gpus=gpus)


def _in_brief(way: Way) -> Check:
    if way.fitting.now:
        return Check(NODE_CAPACITY, "ok", HAS_ROOM, ("Nodes that suit it have room now.",))
    return Check(NODE_CAPACITY, "warn", "", ("The nodes that suit it are busy.",))


def _parts(room: Room, spread: Spread, layout: Layout, *, apart: bool) -> tuple[Part, ...]:
    if not spread.required:
        return layout.parts(spread, apart=apart)
    named = room.among(spread.required)[layout.rows]
    on_named = spread.confined_to(NamedNodes(spread.required, True, "the job does not name it"))
    return (
        *Layout(*(column[named] for column in layout)).parts(on_named, apart=apart),
        *Layout(*(column[~named] for column in layout)).parts(spread, apart=apart),
    )


def _asked(room: Room, parts: tuple[Part, ...]) -> Check:
    check = of_nodes(Selection(room.inventory, Request(parts, may_launch=False, replica="node")))
    remedy = _ASK_FOR_LESS if check.verdict == "fail" else check.remedy
    if check.verdict == "unknown":
        remedy = "Go by its scheduler's own reason."
    return replace(check, lines=check.lines[1:], remedy=remedy)


def _jointly(whole: Room, components: Sequence[Way]) -> Check:
    parts: list[Part] = []
    for number, way in enumerate(components):
        layout = way.fitting.now or way.fitting.once_empty
        within = NamedNodes(frozenset(way.room.names), True, f"it is not in {way.room.name}")
        spread = way.outside_reservations.confined_to(within)
        if layout:
            for part in _parts(way.room, spread, layout, apart=True):
                parts.append(part._replace(group=f"component {number}"))
    return _asked(whole, tuple(parts))


def _never(room: Room, spread: Spread) -> Check:
    """By the node that comes closest to its share, or else by the totals."""
    capacity = room.capacity(spread, now=False)
    if missing := sorted(spread.required - set(room.names)):
        line = f"It names {listing(missing)}, which {room.name} does not have."
        return Check(
            NODE_CAPACITY, "fail", _NEVER, (line,), Reason.INSTANCES_MISMATCH.value, "permanent", _ASK_FOR_LESS
        )
    unfit = frozenset(room.names_in(np.flatnonzero(room.among(spread.required) & ~capacity.usable)))
    on_one = capacity.most_nodes <= 1 and spread.least_nodes == 1
    if not (unfit or on_one or not capacity.usable.any()):
        lines = (_totals(room, spread, now=False),)
        return Check(NODE_CAPACITY, "fail", _NEVER, lines, Reason.FLEET_TOO_SMALL.value, "permanent", _ASK_FOR_LESS)
    load = (spread.tasks, spread.to_share) if on_one else (1, min(spread.to_share, 1))
    (part,) = Layout(integers([0]), *(integers([each]) for each in load)).parts(spread, apart=False)
    if named := unfit or spread.required:
        part = Part(Want(*part.want, NamedNodes(named, True, "the job does not name it")))
    check = _asked(room, (part,))
    if check.verdict == "fail":
        return replace(check, lines=(*check.lines, *_about_models(room, spread)))
    # Only its own limit on tasks per node stops it.
    lines = (_totals(room, spread, now=False),)
    return Check(NODE_CAPACITY, "fail", _NEVER, lines, Reason.FLEET_TOO_SMALL.value, "permanent", _ASK_FOR_LESS)


def _about_models(room: Room, spread: Spread) -> Iterator[str]:
    for each in spread.devices:
        if each.model and device(each.kind, each.model) not in room.models:
            others = [name for name in room.models if name.startswith(f"{each.kind}:")]
            has = f"; it has {listing(others, 8)}" if others else ""
            yield f"No node of {room.name} has {device(each.kind, each.model)}{has}."


def _totals(room: Room, spread: Spread, *, now: bool) -> str:
    capacity = room.capacity(spread, now=now)
    usable = capacity.usable & (room.pool.ready if now else room.everywhere)
    number = int(np.count_nonzero(usable))
    if number < spread.least_nodes and not now:
        return f"It needs {spread.least_nodes:,} nodes, and {room.name} has {number:,} that could take a share of it."
    most, wanted = min(capacity.most_nodes, number), [(capacity.tasks, spread.tasks, "tasks")]
    if shared := spread.shared_out:
        wanted.insert(0, (capacity.shares, shared.number, device(shared.kind, shared.model)))
    totals = [(int(np.sort(each[usable])[::-1][:most].sum()), total, what) for each, total, what in wanted if total > 1]
    short = [f"{have:,} of its {total:,} {what}" for have, total, what in totals if have < total]
    nodes = f"the best {counted(most, 'node')}" if most < number else f"the {counted(number, 'node')} that it could use"
    when = "Now" if now else "Even when empty"
    return f"{when}, there is room for {listing(short) or 'only a part of it'}{f' on {nodes}' * bool(number)}."


def _gpus(way: Way) -> WantedGpus:
    spread, layout = way.spread, way.fitting.once_empty
    times = {"node": len(layout.rows) if layout else spread.least_nodes, "task": spread.tasks, "job": 1}
    gpus = [each for each in spread.devices if each.kind == GPU_KIND]
    names = sorted({each.model for each in gpus}) if all(each.model for each in gpus) else ()
    return WantedGpus(count=sum(each.number * times[each.per] for each in gpus), names=tuple(names))
