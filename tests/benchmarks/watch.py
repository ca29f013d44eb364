"""Measures `fleetwhy watch kubernetes` on a real API server: python -m tests.benchmarks.watch NODES.csv PODS.csv

The files are Alibaba's cluster-trace-gpu-v2023. docs/performance.md says what is measured, and how.
"""

import argparse
import csv
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.benchmarks.alibaba import snapshot
from tests.benchmarks.churn import Churn, delays
from tests.benchmarks.rig import memory_mb
from tests.support.kubernetes import api_server
from tests.support.processes import Service
from tests.support.servers import wait_until

_PATIENCE = 1800
# With -P, or its neighbours would be importable under their bare names.
_COMMAND = (sys.executable, "-P", Path(__file__).with_name("counted.py"))


def parse(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.watch", description=__doc__.partition(":")[0])
    parser.add_argument("nodes", type=Path)
    parser.add_argument("pods", type=Path)
    parser.add_argument("--copies", type=int, nargs="+", default=[1], help="of the cluster; each number is a run")
    parser.add_argument("--seconds", type=float, default=60, help="of changes, for latency and CPU")
    parser.add_argument("--rate", type=float, default=20, help="changes a second")
    parser.add_argument("--soak", type=float, default=0, help="more seconds of changes, for memory")
    return parser.parse_args(arguments)


def objects_of(options, copies):
    rows = (list(csv.DictReader(path.read_text().splitlines())) for path in (options.nodes, options.pods))
    written = json.dumps(snapshot(*rows)["items"])
    return [item for copy in range(copies) for item in json.loads(written.replace('"openb-', f'"c{copy}-'))]


def load(server, items):
    """Of a hundred thousand requests, one may lose its connection."""

    def add(item):
        for _ in range(3):
            with suppress(httpx.TransportError):
                answer = server.http.post(server.path_of(item), json=item)
                assert answer.status_code in (201, 409), answer.text
                return
        raise AssertionError(f"the API server does not take {item['metadata']['name']}")

    with ThreadPoolExecutor(8) as workers:
        list(workers.map(add, items))


@contextmanager
def watcher_of(server):
    with tempfile.TemporaryDirectory() as folder:
        variables = {"KUBECONFIG": str(server.kubeconfig()), "FLEETWHY_RETENTION": "30s", "PYTHONDONTWRITEBYTECODE": ""}
        watcher = Service("kubernetes", Path(folder), variables, (*_COMMAND, "watch"))
        try:
            yield watcher
        finally:
            watcher.remove()


def cpu_seconds(service):
    fields = Path(f"/proc/{service.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def explained(watcher):
    """It is asked seldom, since answering takes the watcher's time."""
    time.sleep(0.2)
    if watcher.status_of("/readyz") != 200:
        return 0
    lines = watcher.get("/metrics").text.splitlines()
    waiting = (line for line in lines if line.startswith("fleetwhy_waiting_jobs{") and "unverified" not in line)
    return sum(float(line.split()[-1]) for line in waiting)


def scheduler_seconds(server, pending):
    """Until it has tried each pending pod once: from its start, and from its first try."""
    # From the server's cache as it is. Without a version it waits for the cache to reach etcd's, and may give up.
    query = {"watch": "true", "fieldSelector": "spec.nodeName=", "resourceVersion": "0"}
    tried, began, first = set(), time.monotonic(), None
    with server.http.stream("GET", "/api/v1/pods", params=query, timeout=_PATIENCE) as answer, server.scheduler():
        for change in map(json.loads, answer.iter_lines()):
            assert change["type"] != "ERROR", change["object"]
            if change["type"] == "DELETED" or change["object"]["status"].get("conditions"):
                tried.add(change["object"]["metadata"]["name"])
                first = first or time.monotonic()
            if len(tried) >= pending:
                return time.monotonic() - began, time.monotonic() - first
    raise AssertionError(f"the watch ended when {len(tried)} of {pending} pods had been tried")


def say(measure, figures):
    print(f"{measure:44} {figures}  (load {os.getloadavg()[0]:.1f})", flush=True)


def catch_up(watcher, churn):
    wait_until(lambda: explained(watcher) == churn.pending, f"{churn.pending} jobs to be waiting", _PATIENCE)


def soak(watcher, churn, seconds):
    def memory():
        return memory_mb(watcher, "VmRSS"), int(watcher.log.with_name("blocks").read_text()) / 1000

    before, _ = memory()
    renewed = churn.renew(lambda: catch_up(watcher, churn))
    say(f"following {renewed:,} running jobs", f"from {before:.0f} to {memory()[0]:.0f} MB")
    made = churn.made
    sizes, blocks = zip(*(churn.run(seconds / 10) and memory() for _ in range(10)), strict=True)
    say(f"memory over a soak of {churn.made - made:,} changes", f"{', '.join(f'{each:.0f}' for each in sizes)} MB")
    say("Python's live blocks meanwhile", f"{', '.join(f'{each:,.0f}' for each in blocks)} thousand")


def run(server, options, copies):
    """Gives the CPU seconds for one change. Only the first run has the soak and the scheduler, which take long."""
    items, is_first = objects_of(options, copies), copies == options.copies[0]
    pods = [each for each in items if each["kind"] == "Pod"]
    pending = sum("nodeName" not in each["spec"] for each in pods)
    # An installed package has its bytecode.
    with watcher_of(server) as watcher:
        watcher.wait_ready()
    load(server, items)
    say("cluster", f"{len(items) - len(pods):,} nodes, {len(pods) - pending:,} running and {pending:,} pending pods")
    began = time.monotonic()
    with watcher_of(server) as watcher:
        wait_until(lambda: explained(watcher) >= pending, "every pending pod to be explained", _PATIENCE)
        say(
            "from start until all are explained",
            f"{time.monotonic() - began:.1f} s, {cpu_seconds(watcher):.1f} s of CPU",
        )
        churn = Churn(server, pods, options.rate)
        before, began = cpu_seconds(watcher), time.monotonic()
        expected = churn.run(options.seconds)
        cost, rate = (cpu_seconds(watcher) - before) / churn.made, churn.made / (time.monotonic() - began)
        catch_up(watcher, churn)
        times = sorted(delays(watcher, expected))
        figures = ", ".join(f"p{part} {times[(len(times) - 1) * part // 100]:.2f} s" for part in (50, 95, 100))
        say("from a change to its status", f"{figures}, of {len(times):,}")
        say("CPU for one change", f"{cost * 1000:.1f} ms at {rate:.1f} changes a second")
        if options.soak and is_first:
            soak(watcher, churn, options.soak)
        say("peak memory", f"{memory_mb(watcher):.0f} MB")
    if is_first:
        in_all, trying = scheduler_seconds(server, churn.pending)
        say("kube-scheduler, until it has tried them once", f"{in_all:.1f} s, or {trying:.1f} s from its first try")
    return cost


def main(options):
    costs = {}
    for copies in options.copies:
        with api_server() as server:
            costs[copies] = run(server, options, copies)
    first, *others = costs
    for copies in others:
        say(f"CPU for one change, {copies} copies over {first}", f"{costs[copies] / costs[first]:.2f}")


if __name__ == "__main__":
    main(parse())
