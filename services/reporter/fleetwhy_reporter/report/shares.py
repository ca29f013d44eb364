"""The hours waited, shared out by reason, team, GPU model and fleet, and over time."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import pairwise

import numpy as np

from fleetwhy_reporter.report.answers import Interval, Share
from fleetwhy_reporter.report.ledger import HOUR, Kind, Ledger, Stretches
from fleetwhy_reporter.timeline import moment

_MOST_INTERVALS = 42
_INTERVALS = (10, 60, 300, 900, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, 24 * HOUR)


def rounded(hours: float) -> float:
    return round(float(hours), 4) + 0.0


def shares_by(waits: Stretches, name_of: Callable[[Kind], str | None]) -> tuple[Share, ...]:
    """The largest first. Every hour is in one of them."""
    sums = defaultdict[str | None, list[float]](lambda: [0.0, 0.0])
    of_kinds = zip(waits.kinds, waits.of_each_kind(waits.gpu_hours), waits.of_each_kind(waits.hours), strict=True)
    for kind, gpu_hours, hours in of_kinds:
        if hours:
            total = sums[name_of(kind)]
            total[0], total[1] = total[0] + gpu_hours, total[1] + hours
    in_order = sorted(sums.items(), key=lambda item: (-item[1][0], -item[1][1], item[0] or ""))
    return tuple(Share(name=name, gpu_hours=rounded(gpu), job_hours=rounded(job)) for name, (gpu, job) in in_order)


def model_names(waits: Stretches, only_model_of: Mapping[str, str]) -> Callable[[Kind], str | None]:
    """What a job asked for or, if any would do, what its fleet has. Case and order do not tell models apart."""
    spellings = {name.lower(): name for name in only_model_of.values()}
    for kind in waits.kinds:
        if kind.model:
            for name in kind.model.split(","):
                spellings.setdefault(name.lower(), name)

    def name_of(kind: Kind) -> str | None:
        model = kind.model or only_model_of.get(kind.fleet or "")
        names = {spellings.get(name.lower(), name) for name in model.split(",")} if model else ()
        return " or ".join(sorted(names)) or None

    return name_of


def over_time(ledger: Ledger) -> tuple[Interval, ...]:
    """Intervals begin on round times of UTC, so the first and the last may be short."""
    waits, least = ledger.waits, (ledger.until - ledger.since) / _MOST_INTERVALS
    step = next((each for each in _INTERVALS if each >= least), math.ceil(least / _INTERVALS[-1]) * _INTERVALS[-1])
    inner = np.arange((ledger.since // step + 1) * step, ledger.until, step)
    edges = np.concatenate([[ledger.since], inner, [ledger.until]])
    reasons = sorted({kind.reason for kind in waits.kinds})
    reason_of = np.array([reasons.index(kind.reason) for kind in waits.kinds], dtype=np.intp)[waits.kind]
    gpus = np.nan_to_num(waits.gpus) * waits.share
    hours = {
        reason: np.diff(waits.summed(reason_of == number, gpus).area_until(edges)) / HOUR
        for number, reason in enumerate(reasons)
    }
    return tuple(
        Interval(
            since=moment(since),
            until=moment(until),
            gpu_hours={reason: value for reason, each in hours.items() if (value := rounded(each[number])) > 0},
        )
        for number, (since, until) in enumerate(pairwise(edges.tolist()))
    )
