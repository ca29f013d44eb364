"""The room kept in a play for the job at the front: jobs are let go as they reach their limits, until it fits."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

from fleetwhy_engine.estimates.floor import Floor, rows_of
from fleetwhy_engine.estimates.scene import Need, Rows, Seat


class Kept(NamedTuple):
    rows: Rows
    until: float
    spare: Floor | None = None
    """As it will be then, with the job on its one instance."""


def keep_for(
    need: Need, fleet: str, floor: Floor, by_limit: Sequence[tuple[float, int]], seats: Mapping[int, Seat]
) -> tuple[Kept | None, int]:
    """With the steps that it took."""
    if not (need.shares or floor.left) and len(need.ways) == 1 == len(need.pieces):
        return _whole_instances(need, floor.idle, by_limit, seats)
    floor, ways, steps = floor.copy(), [way for way in need.ways if way.fleet == fleet], len(floor.left) // 20
    shares_one = need.shares_one
    for until, job in by_limit:
        idle_sooner, steps = floor.idle, steps + 4
        floor.give_back(seats[job])
        if shares_one or floor.idle.bit_count() >= need.fewest:
            for way in ways:
                if seat := floor.seat_for(need.pieces, way, rows_of(seats[job]) if shares_one else floor.idle):
                    if not shares_one:
                        return Kept(rows_of(seat) | idle_sooner & way.suits, until), steps
                    floor.take(seat)
                    return Kept(rows_of(seat), until, floor if until < inf else None), steps
    return None, steps


def _whole_instances(
    need: Need, idle: Rows, by_limit: Sequence[tuple[float, int]], seats: Mapping[int, Seat]
) -> tuple[Kept | None, int]:
    suits, fewest = need.ways[0].suits, need.fewest
    for steps, (until, job) in enumerate(by_limit):
        idle |= seats[job].whole
        if (idle & suits).bit_count() >= fewest:
            return Kept(idle & suits, until), steps
    return None, len(by_limit)
