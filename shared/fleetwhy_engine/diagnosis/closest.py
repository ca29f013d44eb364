"""Which of some machines that do not take a request comes nearest to it."""

import numpy as np

from fleetwhy_engine.columns import Flags, Floats, Integers
from fleetwhy_engine.constraints.gpu_count import OnGpus
from fleetwhy_engine.matching import Match

# One more failed constraint outweighs all the lesser marks together.
_FAILURE, _NO_GPU, _WRONG_GPU, _WRONG_HARDWARE = 8, 4, 2, 1


def closest(match: Match, rows: Integers, also_failing: Flags | None = None) -> int:
    """Fewest failures, then the right GPU, the right hardware, the nearest size and the lowest price."""
    if len(rows) == 1:
        return int(rows[0])
    shapes = match.table.shape_index[rows]
    distance = match.remembered(_distances)[shapes]
    for _, met in match.by_row:
        distance += ~met[rows] * _FAILURE
    if also_failing is not None:
        distance += also_failing.sum(axis=0) * _FAILURE
    tied = (distance == distance[distance.argmin()]).nonzero()[0]
    return int(rows[tied[match.remembered(_gaps)[shapes[tied]].argmin() if len(tied) > 1 else 0]])


def _distances(match: Match) -> Integers:
    """Of each shape, by what it fails."""
    shapes = match.table.shapes
    distance, marks = np.zeros((2, len(shapes.rows)), dtype=np.int64)
    for constraint, met in match.by_shape:
        failed = ~met
        distance[failed] += _FAILURE
        marks[failed] |= _WRONG_HARDWARE | _WRONG_GPU * constraint.is_about_gpus
    if any(constraint.is_about_gpus for constraint, _ in match.by_shape):
        # Having no GPU is reported as one failure, but is further off than any wrong GPU.
        kinds = sum(isinstance(each, OnGpus) and not each.default for each, _ in match.by_shape)
        for resource, need in match.allocation.needs.items():
            if resource.is_accelerator and np.count_nonzero(need):
                distance[shapes.size(resource) == 0] += _FAILURE * kinds + _NO_GPU
    total: Integers = distance + marks
    return total


def _gaps(match: Match) -> Floats:
    """Of each shape, how far its sizes are from those that are wanted."""
    gap = np.zeros(len(match.table.shapes.rows))
    for constraint, _ in match.by_shape:
        if (its_gap := constraint.gap(match.allocation)) is not None:
            gap += its_gap
    return gap


def least_over_committed(match: Match, rows: Integers) -> int:
    shapes = match.table.shape_index[rows]
    return int(rows[match.part_lacking(lambda each: match.table.shapes.unreserved(each)[shapes], rows).argmin()])
