"""Measures fleetwhy end to end, beside a bare relay and, on request, dstack. docs/performance.md has the method."""

import argparse
import asyncio
import json
import os
import platform
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import median

from tests.benchmarks import answers, backlogs, growth, measures, workloads
from tests.benchmarks.rig import DATABASES, RELAY, Rig, fsync_seconds
from tests.support import servers

PARTS = ("blocked", "catalog", "sustained", "lone", "scale", "wake")
PARTS += ("launches", "backlog", "crowd", "growth", "estimates", "memory", "offers")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"


class Bench:
    def __init__(self, rig, options):
        self.rig, self.options, self.size = rig, options, options.size
        self.systems = [each for each in DATABASES if options.database in (None, each.lower())]
        self.per_job, self.peaks = {}, {system: [0, 0] for system in self.systems}

    def ours(self, label, cell, other="", target=""):
        row(label, *(cell(system) if system in self.systems else "" for system in DATABASES), other, target)

    async def bursts(self, workload, *, relay=True, one_by_one=False):
        """The median seconds of each system. They take turns, so that a slow minute falls on all of them."""
        expected = answers.expected(workload)
        times = {system: [] for system in [*self.systems, *[RELAY] * relay]}
        for _ in range(self.options.runs):
            for system, so_far in times.items():
                seconds, memory = await measures.burst(self.rig, system, workload, expected, one_by_one=one_by_one)
                so_far.append(seconds)
                if memory and " " not in workload.name:
                    self.peaks[system] = list(map(max, self.peaks[system], memory))
        print(f"{workload.name}: {answers.outcomes(expected)}; runs: {times}", file=sys.stderr)
        return {system: median(each) for system, each in times.items()}

    def dstack(self, workload, *flags):
        with tempfile.TemporaryDirectory() as folder:
            command = [self.options.dstack, Path(__file__).with_name("dstack_peer.py"), *flags]
            result = json.loads(subprocess.check_output([*command, workload.save(Path(folder, "workload.json"))]))
        if "seconds" not in result:
            raise SystemExit(f"dstack cannot run {workload.name}: {result['not_run']}")
        return result["seconds"]

    async def end_to_end(self, workload):
        took, name, jobs = await self.bursts(workload), workload.name, len(workload.jobs)
        self.ours(f"`{name}`, end to end", lambda system: duration(took[system]), f"relay: {duration(took[RELAY])}")
        theirs = self.dstack(workload) if self.options.dstack and workload.backends else None
        if theirs:
            self.ours(
                "times faster than dstack", lambda s: f"{theirs / took[s]:.0f}", f"dstack: {duration(theirs)}", "100"
            )
        if name != "blocked":
            return took
        costs = [answers.decision_costs(workload) for _ in range(self.options.runs)]
        deciding, explaining = (median(column) for column in zip(*costs, strict=True))
        if theirs:
            easy = self.dstack(workload, "--prematched")
            self.ours(
                "times faster with `--prematched`", lambda s: f"{easy / took[s]:.0f}", f"dstack: {duration(easy)}"
            )
        share = f"1/{theirs / jobs / deciding:.0f} of dstack's" if theirs else ""
        self.ours("one decision, explained, no I/O", lambda _: duration(deciding), share, "1/600")
        self.ours("causes and wording, of end to end", lambda s: f"{explaining * jobs / took[s]:.1%}", "", "5%")
        return took

    async def blocked(self):
        await self.end_to_end(workloads.blocked(size=self.size))

    async def catalog(self):
        await self.end_to_end(workloads.catalog(size=self.size))

    async def sustained(self):
        for workload in (workloads.blocked(10, self.size), workloads.trace(size=self.size)):
            self.rates(workload, await self.bursts(workload))

    def rates(self, workload, took):
        jobs = len(workload.jobs)
        self.per_job[workload.name] = {system: seconds / jobs for system, seconds in took.items()}
        self.ours(
            f"`{workload.name}`, jobs a second (of the relay's)",
            lambda system: f"{jobs / took[system]:.0f} ({took[RELAY] / took[system]:.2f})",
            f"relay: {jobs / took[RELAY]:.0f}",
            "0.7" if workload.name == "trace" else "0.5",
        )

    async def lone(self):
        workload = workloads.blocked(size=self.size)
        took = await self.bursts(replace(workload, jobs=workload.jobs[: measures.LONE_JOBS]), one_by_one=True)
        self.ours(
            "a lone job (times the relay's)",
            lambda system: f"{duration(took[system])} ({took[system] / took[RELAY]:.1f})",
            f"relay: {duration(took[RELAY])}",
            "3",
        )

    async def scale(self):
        small, large = workloads.trace(size=self.size), workloads.trace(10, self.size)
        if small.name not in self.per_job:
            self.rates(small, await self.bursts(small))
        each = {system: took / len(large.jobs) for system, took in (await self.bursts(large, relay=False)).items()}
        self.ours(
            "`trace 10`, a job (times that at scale 1)",
            lambda system: f"{duration(each[system])} ({each[system] / self.per_job[small.name][system]:.2f})",
            target="1.5",
        )

    async def wake(self):
        few, many = (max(int(waiting * self.size), 10) for waiting in (100, 10_000))
        took = {}
        for key in [(system, waiting) for system in self.systems for waiting in (few, many)]:
            runs = [await measures.wake(self.rig, *key) for _ in range(self.options.runs)]
            took[key] = [median(column) for column in zip(*runs, strict=True)]
        for n, when in enumerate(("at rest", "while re-explaining")):
            self.ours(f"waking one of {few:,}, {when}", lambda system, n=n: duration(took[system, few][n]))
            self.ours(
                f"waking one of {many:,} (times that)",
                lambda s, n=n: f"{duration(took[s, many][n])} ({took[s, many][n] / took[s, few][n]:.1f})",
                target="3",
            )

    def sized(self, *numbers):
        return [max(int(number * self.size), 10) for number in numbers]

    async def each_system(self, measure, *given):
        """By system, the median of each figure."""
        found = {}
        for system in self.systems:
            runs = [await measure(self.rig, system, *given) for _ in range(self.options.runs)]
            found[system] = list(map(median, zip(*runs, strict=True))) if isinstance(runs[0], tuple) else [median(runs)]
        return found

    def tenfold(self, label, small, large, target):
        def cell(system):
            before, after = small[system][0], large[system][0]
            return f"{duration(before)}, {duration(after)} ({after / max(before, 1e-3):.1f})"

        self.ours(f"{label}: CPU (times)", cell, target=target)

    async def launches(self):
        few, many = self.sized(150, 1500)
        took = [await self.each_system(backlogs.launches, jobs) for jobs in (few, many)]
        self.tenfold(f"{few:,}, then {many:,} jobs that each need a launch", *took, "12")

    async def backlog(self):
        few, many, replaced = self.sized(200, 2000, backlogs.REPLACED)
        took = [await self.each_system(backlogs.replacing, waiting, replaced) for waiting in (few, many)]
        self.tenfold(f"{replaced} jobs are replaced behind {few:,}, then {many:,}", *took, "2")
        self.ours("another project's job meanwhile, at worst", lambda s: duration(took[1][s][1]), target="1 s")

    async def crowd(self):
        (waiting,) = self.sized(5000)
        took = await self.each_system(backlogs.one_finishes, waiting)
        label = f"one job finishes with {waiting:,} waiting: CPU, statuses"
        self.ours(label, lambda s: f"{duration(took[s][0])}, {took[s][1]:.0f}", target="2 statuses")

    async def growth(self):
        for label, measure, sizes, target in (
            ("{:,}, then {:,} jobs on one host", growth.on_one_host, (500, 5000), "12"),
            ("one node changes among {:,}, then {:,}", growth.one_node_changes, (150, 1500), "2"),
            ("ten membership changes among {:,}, then {:,}", growth.membership_changes, (500, 5000), "2"),
        ):
            sizes = [max(size, 20) for size in self.sized(*sizes)]
            took = [[median(measure(size) for _ in range(self.options.runs))] for size in sizes]
            self.tenfold(label.format(*sizes) + ", no I/O", *(dict.fromkeys(self.systems, x) for x in took), target)

    async def estimates(self):
        runs = [growth.with_and_without_estimates(workloads.trace(size=self.size)) for _ in range(self.options.runs)]
        share, seconds = median(1 - off / on for on, off in runs), median(on for on, _ in runs)
        self.ours("estimates, of the selector's logic on `trace`", lambda _: f"{share:.1%}", duration(seconds), "10%")

    async def memory(self):
        fleets, jobs = self.sized(300, 40)
        size = growth.bytes_a_waiting_job(fleets, jobs)
        self.ours(f"a waiting job with {fleets} fleets, no I/O", lambda _: f"{size / 1000:.0f} kB", target="40 kB")

    async def offers(self):
        (offers,) = self.sized(250_000)
        took = await self.each_system(backlogs.large_catalog, offers)
        label = f"a catalog of {offers:,}: peak memory, another project's job at worst"
        self.ours(label, lambda s: f"{took[s][0]:.0f} MB, {duration(took[s][1])}", target="400 MB, 1 s")

    async def run(self):
        options = self.options
        print(
            f"{os.cpu_count()} cores, Python {platform.python_version()}, fsync {duration(fsync_seconds())}.", end=" "
        )
        print(f"The median of {options.runs}.\n")
        row("Measure", *DATABASES, "Beside", "Target")
        row(*["---"] * 5)
        for workload in map(workloads.from_file, options.scenarios):
            self.rates(workload, await self.end_to_end(workload))
        for part in options.only or (() if options.scenarios or options.soak else PARTS):
            await getattr(self, part)()
        if any(self.peaks[self.systems[0]]):
            peaks = "{:.0f} MB, {:.0f} MB".format
            self.ours("peak memory: selector, reporter", lambda system: peaks(*self.peaks[system]), target="250 MB")
        if options.soak:
            for system in self.systems:
                jobs, samples = await measures.soak(self.rig, system, options.soak, self.size)
                for service, series in zip(("selector", "reporter"), zip(*samples, strict=True), strict=True):
                    print(
                        f"\n{system} soak, {jobs:,} jobs; the {service}'s MB: {', '.join(f'{mb:.0f}' for mb in series)}"
                    )


def parse(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help="scenario files to run in place of the built-in workloads")
    parser.add_argument("--only", nargs="+", choices=PARTS)
    parser.add_argument("--database", choices=[name.lower() for name in DATABASES])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--size", type=float, default=1, help="shrinks the built-in workloads")
    parser.add_argument("--soak", type=float, metavar="SECONDS", help="watch memory under steady traffic")
    parser.add_argument("--dstack", metavar="PYTHON", help="an interpreter that has dstack, to compare with")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    chosen = parse()
    with servers.rabbitmq() as rabbitmq_port, servers.postgres() as postgres_port:
        asyncio.run(Bench(Rig(servers.broker_url(rabbitmq_port), postgres_port), chosen).run())
