"""What an event costs the selector's logic as the project grows, without any I/O. Each gives seconds of CPU."""

import gc
import time
import tracemalloc
from itertools import count

from fleetwhy._runtime.process import OBJECTS_BETWEEN_COLLECTIONS
from fleetwhy._schema.envelope import written
from fleetwhy_selector.flow.turn import Policy
from fleetwhy_selector.state import written as stored
from tests.benchmarks.answers import event, settled, started_with
from tests.benchmarks.workloads import DGX, QUEUEING

_BATCH = 256


def _cpu_for(project, batches):
    """Writing out what is stored and published is part of it. Garbage is collected as often as in a service."""
    gc.collect()
    usual = gc.get_threshold()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        started = time.process_time()
        for batch in batches:
            for body in settled(project, batch, stored.written):
                written(body)
        return time.process_time() - started
    finally:
        gc.set_threshold(*usual)


def _batched(events):
    return [events[start : start + _BATCH] for start in range(0, len(events), _BATCH)]


def _hosts(number, running=lambda host: []):
    hosts = [{"name": f"host-{n}", "resources": DGX, "running": running(n)} for n in range(number)]
    return {"name": "lab", "sharing": "requests", **QUEUEING, "instances": hosts}


def _job(number, **resources):
    job = {"job_id": str(number), "name": f"job-{number}", "resources": resources, "max_duration": "1h"}
    return event("job.submitted", job)


def on_one_host(jobs):
    """They all start, and then all finish."""
    project = started_with([], [_hosts(1)])
    events = [_job(n, cpu="10m", memory="10Mi") for n in range(jobs)]
    events += [event("job.finished", {"job_id": str(n)}) for n in range(jobs)]
    seconds = _cpu_for(project, _batched(events))
    assert not project.jobs
    assert project.forecaster.run_times.last_number == jobs
    return seconds


def _each_followed_by_a_job(project, changes):
    """So that nothing is put off. The first job is not timed."""
    _cpu_for(project, [[_job("first", cpu=1)]])
    seconds = _cpu_for(project, [batch for n, change in enumerate(changes) for batch in ([change], [_job(n, cpu=1)])])
    assert [job.state for job in project.jobs.values()] == ["placed"] * (len(changes) + 1)
    return seconds


def one_node_changes(hosts, times=10):
    """Eight jobs run on each. By turns one of them is another, and the node is cordoned."""
    numbers = count()

    def running(_):
        return [{"name": f"pod-{next(numbers)}", "resources": {"gpu": 1, "cpu": 4}} for _ in range(8)]

    fleet = _hosts(hosts, running)
    changed = [{"running": running(n)} if n % 2 else {"status": "cordoned"} for n in range(times)]
    changes = [
        event("instance.updated", {**fleet["instances"][n * hosts // times], "fleet": "lab", **change})
        for n, change in enumerate(changed)
    ]
    return _each_followed_by_a_job(started_with([], [fleet]), changes) / times


def membership_changes(hosts, times=10):
    """By turns a host joins and another leaves."""
    changes = [
        event("instance.removed", {"name": f"host-{hosts - n}"})
        if n % 2
        else event("instance.updated", {"fleet": "lab", "name": f"new-{n}", "resources": DGX})
        for n in range(times)
    ]
    return _each_followed_by_a_job(started_with([], [_hosts(hosts)]), changes)


class _OwnClock:
    """It runs only while its project is at work, since forecasts are rationed by the time that has passed."""

    def __init__(self, project, policy):
        self.project, self._policy, self.seconds, self._began = project, policy, 0, time.time()

    def take(self, batch):
        started = time.process_time() - self.seconds

        def now():
            return self._began + time.process_time() - started

        for body in settled(self.project, batch, stored.written, self._policy, now):
            written(body)
        self.seconds = time.process_time() - started


def with_and_without_estimates(workload):
    """Every job has a time limit and waits if it must, or there would be nothing to estimate.

    The two take turns, so that a slow second falls on both. No garbage is collected, or one would pay for the other's.
    """
    jobs = [{**job, "job_id": str(n), "retry": True, "max_duration": "2h"} for n, job in enumerate(workload.jobs)]
    on, off = (
        _OwnClock(started_with(workload.backends, workload.fleets), Policy(estimates=each)) for each in (True, False)
    )
    gc.disable()
    try:
        for batch in _batched([event("job.submitted", job) for job in jobs]):
            on.take(batch)
            off.take(batch)
    finally:
        gc.enable()
    assert any(job.told.position for job in on.project.waiting) == bool(on.project.waiting)
    assert not any(job.told.position for job in off.project.waiting)
    return on.seconds, off.seconds


def bytes_a_waiting_job(fleets, jobs):
    """Every fleet has one host that would do, and is busy. No two jobs ask for the same."""
    busy = {"max_duration": "1d", "started_at": time.time(), "resources": {"gpu": 8}}
    listed = [{**_hosts(1, lambda _, n=n: [{"name": f"held-{n}", **busy}]), "name": f"lab-{n}"} for n in range(fleets)]
    project, sizes = started_with([], listed), []
    tracemalloc.start()
    for first in (0, jobs):
        for n in range(first, first + jobs):
            job = {"job_id": str(n), "name": f"job-{n}", "resources": {"gpu": 8, "memory": f"{1024 + n}MB.."}}
            list(settled(project, [event("job.submitted", {**job, "retry": True})]))
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert len(project.waiting) == 2 * jobs
    return (sizes[1] - sizes[0]) / jobs
