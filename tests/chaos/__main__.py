"""Runs three workers for each sink, and three brokers, through faults. Exits 1 on any finding."""

import argparse
import contextlib
import math
import os
import random
import shutil
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

from tests.chaos import election, evidence, faults, traffic
from tests.chaos.brokers import Brokers
from tests.chaos.subject import SINKS, Subject
from tests.chaos.variant import Variant
from tests.harness import BINARY, ROOT, unique, wait_for

WORKERS = 3
MOST_SHOWN = 10


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev chaos", description=__doc__)
    parser.add_argument("sinks", nargs="*", choices=SINKS, help="all at once, if none is named")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--duration", type=float, default=720, metavar="SECONDS")
    parser.add_argument(
        "--faults", type=int, default=math.inf, help="end sooner, once each sink has had so many"
    )
    parser.add_argument("--tsan", action="store_true", help="run workers under ThreadSanitizer")
    parser.add_argument("--unclean-election", action="store_true", help="end with one")
    parser.add_argument("--tasks", type=int, default=1, help="each connector's `tasks`")
    parser.add_argument("--scope", choices=["topic", "partition"], help="by default, either")
    parser.add_argument(
        "--hot-rows", action="store_true", help="all partitions update a few rows in Postgres"
    )
    parser.add_argument("--on-disk", action="store_true", help="keep the remembered IDs on disk")
    return parser.parse_args()


def choose_variant(arguments: argparse.Namespace) -> Variant:
    # Only in a scope of several partitions do tasks share IDs, and one worker holds all of them.
    needs_one_scope = arguments.tasks > 1 or arguments.on_disk
    scope = arguments.scope or ("topic" if needs_one_scope else None)
    return Variant(arguments.tasks, scope, arguments.hot_rows, arguments.on_disk)


def say(text: str) -> None:
    print(f"chaos: {text}", file=sys.stderr, flush=True)


def storm(
    brokers: Brokers, subjects: list[Subject], seed: int, seconds: float, enough: float
) -> dict[str, Counter[str]]:
    """Returns the faults that each sink has been through. It ends early once each has `enough`."""
    stop = threading.Event()
    shared: Counter[str] = Counter()
    own: dict[str, Counter[str]] = {subject.kind: Counter() for subject in subjects}
    with ThreadPoolExecutor(len(subjects) + 2) as pool:
        rng = random.Random(f"{seed} traffic")
        topic, variant = subjects[0].topic, subjects[0].variant
        running = [pool.submit(traffic.send_until, stop, brokers.kafka, topic, variant, rng)]
        rng = random.Random(f"{seed} brokers")
        kinds = faults.of_brokers(brokers, rng)
        running.append(pool.submit(faults.inject, stop, kinds, 12, rng, shared))
        for subject in subjects:
            rng = random.Random(f"{seed} {subject.kind} faults")
            kinds, calm = faults.of_subject(subject, rng), subject.sink.calm_seconds
            running.append(pool.submit(faults.inject, stop, kinds, calm, rng, own[subject.kind]))
        deadline = time.monotonic() + seconds
        try:
            while not wait(running, 0.5, FIRST_EXCEPTION).done and time.monotonic() < deadline:
                if shared.total() + min(done.total() for done in own.values()) >= enough:
                    break
        finally:
            stop.set()
    for thread in running:
        thread.result()
    return {kind: done + shared for kind, done in own.items()}


def settle(subject: Subject) -> None:
    """The auditor reports a connector that does not catch up."""

    def has_caught_up() -> bool:
        subject.replace_the_dead()
        time.sleep(1)
        return subject.is_caught_up()

    with contextlib.suppress(TimeoutError):
        wait_for(has_caught_up, "the workers", timeout=240)
    for worker in subject.workers:
        subject.stop(worker)


def total(subject: Subject, count: str) -> int:
    return sum(int(position[count]) for position in subject.positions())


def print_table(columns: dict[str, dict[str, object]]) -> None:
    print(f"{'':34}" + "".join(f"{kind:>16}" for kind in columns))
    for row in next(iter(columns.values())):
        print(f"{row:34}" + "".join(f"{column[row]!s:>16}" for column in columns.values()))


def run(arguments: argparse.Namespace, stack: contextlib.ExitStack) -> dict[str, list[str]]:
    """Returns each sink's problems."""
    kinds = list(dict.fromkeys(arguments.sinks or SINKS))
    variant = choose_variant(arguments)
    folder = ROOT / f"build/chaos/{arguments.seed}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    program = ROOT / "build/tsan/oncesink" if arguments.tsan else BINARY
    os.environ["TSAN_OPTIONS"] = f"suppressions={ROOT}/tests/sanitizers/tsan.supp"

    say(f"seed {arguments.seed}; starting the servers; workers log to {folder}")
    brokers = Brokers(stack)

    def make(kind: str, topic: str) -> Subject:
        rng = random.Random(f"{arguments.seed} {kind}")
        return Subject(kind, topic, brokers, stack, folder, program, variant, rng)

    topic = brokers.kafka.create_topic(
        unique("events"), traffic.PARTITIONS, message_timestamp_type="LogAppendTime"
    )
    subjects = [make(kind, topic) for kind in kinds]
    for subject in subjects * WORKERS:
        subject.start_worker()
    for subject in subjects:
        subject.workers[0].await_log("reading|standing by", timeout=180)

    say(f"injecting faults for up to {arguments.duration:g} s")
    injected = storm(brokers, subjects, arguments.seed, arguments.duration, arguments.faults)
    written_in_storm = {s.kind: len(s.sink.effects()) for s in subjects}
    say("healing and auditing")
    wait_for(lambda: not brokers.kafka.has_open_transaction(topic), "the producer's last markers")
    sent = evidence.read_sent(brokers.kafka, topic)

    columns: dict[str, dict[str, object]] = {}
    for subject in subjects:
        settle(subject)
        findings = evidence.audit(subject, sent)
        subject.problems += findings + subject.sink.problems()
        report = subject.verify()
        alarms = ("missing", "doubled", "different", "unexplained")
        subject.problems += [f"verify: {e}" for e in report["examples"] if e["finding"] in alarms]
        if races := subject.count_in_logs("WARNING: ThreadSanitizer"):
            subject.problems.append(f"ThreadSanitizer made {races} reports")
        moves_to_disk = subject.count_in_logs("are past dedup.max_memory")
        if variant.on_disk and not moves_to_disk:
            subject.problems.append("no IDs moved to disk, so the run has not tested that")
        done = injected[subject.kind]
        columns[subject.kind] = {
            "dedup.scope": subject.scope,
            "faults": done.total(),
            **{f"  {name}": done[name] for name in sorted(set().union(*injected.values()))},
            "takeovers": subject.count_in_logs(r"\breading events"),
            "owners fenced": subject.count_in_logs("fenced:"),
            **({"windows moved to disk": moves_to_disk} if variant.on_disk else {}),
            **{
                name: total(subject, name) for name in ("read", "duplicates", "rejected", "written")
            },
            "  before the faults ended": written_in_storm[subject.kind],
            "lost": sum(finding.startswith("lost") for finding in findings),
            "doubled": sum(finding.startswith("doubled") for finding in findings),
            "verify has checked": report["checked"],
            "  and found": sum(report[name] for name in alarms),
            "  and left undecided": report["undecided"],
            **({"ThreadSanitizer's reports": races} if arguments.tsan else {}),
            "problems of any kind": len(subject.problems),
        }
    print_table(columns)

    problems = {subject.kind: subject.problems for subject in subjects}
    if arguments.unclean_election:
        say("holding an unclean election")
        for kind, more in election.check_truncation(brokers, kinds, make).items():
            print(f"{kind}: truncation {'NOT ' if more else ''}reported", flush=True)
            problems[kind] += more
    return problems


def main() -> int:
    arguments = parse_arguments()
    # Servers must not outlive the run.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        problems = run(arguments, stack)
    for kind, own in problems.items():
        for problem in own[:MOST_SHOWN]:
            print(f"{kind}: {problem}")
    if not any(problems.values()):
        return 0
    print(f"for the same faults, though not their timing, add: --seed {arguments.seed}")
    return 1


if __name__ == "__main__":
    sys.exit(main())
