"""Timing, and the table of results."""

import contextlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.harness import BINARY, unique
from tests.harness.worker import Worker

MIB = 1 << 20


@dataclass
class Run:
    seconds: float
    peak_memory: int = 0
    cpu_seconds: float = 0


@dataclass
class Setup:
    bootstrap: str
    rows: int
    runs: int
    with_peers: bool = True
    snapshot_minutes: float = 10


def timed(work: Callable[[], object]) -> Run:
    start = time.perf_counter()
    work()
    return Run(time.perf_counter() - start)


def run_baseline(name: str, *arguments: object) -> Run:
    """A whole process of one of the programs in tools/bench/baselines."""
    call = [str(BINARY.with_name(name)), *map(str, arguments)]
    return timed(lambda: subprocess.run(call, check=True))


@contextlib.contextmanager
def started_worker(
    setup: Setup,
    topic: str,
    sink: dict[str, Any],
    *flags: str,
    api: object = None,
    program: Path = BINARY,
    **more: object,
) -> Iterator[Worker]:
    connector = {
        "name": unique("bench"),
        "topics": [topic],
        "dedup": {"id": "value.event_id", "ttl": "24h"},
        "sink": sink,
        **more,
    }
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "worker.json")
        kafka = {"bootstrap.servers": setup.bootstrap}
        config.write_text(json.dumps({"kafka": kafka, "api": api, "connectors": [connector]}))
        with Worker(config, *flags, program=[program]) as worker:
            yield worker


def cpu_of_children() -> float:
    return os.times().children_user + os.times().children_system


def run_worker(setup: Setup, topic: str, sink: dict[str, Any], **more: Any) -> Run:
    """A whole process: it starts, joins a new group, makes a ledger, drains the topic, ends."""
    start, peak, cpu = time.perf_counter(), 0, cpu_of_children()
    with started_worker(setup, topic, sink, "--until-idle", **more) as worker:
        # The kernel's own count for a child includes this process's memory at the fork.
        while worker.process.poll() is None:
            peak = max(peak, worker.peak_memory())
            time.sleep(0.01)
        if worker.wait() != 0:
            raise RuntimeError(f"the worker failed:\n{worker.log}")
        return Run(time.perf_counter() - start, peak, cpu_of_children() - cpu)


def take_turns(setup: Setup, contenders: dict[str, Callable[[], Run]]) -> list[Run]:
    """Prints and returns each one's median time and highest memory. The first is the baseline."""
    runs: dict[str, list[Run]] = {name: [] for name in contenders}
    for _ in range(setup.runs):
        for name, contender in contenders.items():
            runs[name].append(contender())

    medians: list[Run] = []
    print(f"  {'':44}{'rows/s':>10}{'ratio':>7}{'MiB':>6}   seconds, each run")
    for name, own in runs.items():
        median = Run(statistics.median(r.seconds for r in own), max(r.peak_memory for r in own))
        medians.append(median)
        memory = f"{median.peak_memory / MIB:.0f}" if median.peak_memory else ""
        print(
            f"  {name:44}{setup.rows / median.seconds:>10,.0f}"
            f"{medians[0].seconds / median.seconds:>7.2f}{memory:>6}   "
            + " ".join(f"{r.seconds:.2f}" for r in own)
        )
    return medians


def target(what: str, met: bool) -> bool:
    print(f"  target, {what}: {'met' if met else 'MISSED'}", flush=True)
    return met


def ratio_target(name: str, baseline: Run, ours: Run, least: float) -> bool:
    """Whether our rate is at least `least` times that of the baseline, which is called `name`."""
    ratio = baseline.seconds / ours.seconds
    return target(f"{least:g} times the rate of {name} (it is {ratio:.2f})", ratio >= least)


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"wrong result: {what} is {found}, not {wanted}")
