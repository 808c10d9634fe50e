"""The faults. Each returns when it is over."""

import contextlib
import os
import random
import signal
import threading
import time
from collections import Counter

from tests.chaos.brokers import Brokers
from tests.chaos.sinks import Faults, HoldingSink
from tests.chaos.subject import Subject
from tests.harness import wait_for


def inject(
    stop: threading.Event, faults: Faults, calm: float, rng: random.Random, done: Counter[str]
) -> None:
    """One after another, `calm` seconds apart on average. One that returns False has missed."""
    done.update(dict.fromkeys(faults, 0))
    while not stop.wait(rng.uniform(0, 2 * calm)):
        name = rng.choice(list(faults))
        done[name] += faults[name]() is not False


def thaw_too_late(subject: Subject, sink: HoldingSink) -> bool:
    """A worker freezes with a write on its way, until the server has forgotten that write."""
    release = sink.hold_next_write()
    if not release:
        return False
    # Any of them may have sent it.
    frozen = list(subject.workers)
    for worker in frozen:
        worker.freeze()
    enough = sink.count_writes() + sink.writes_to_forget
    successor = subject.start_worker()
    with contextlib.suppress(TimeoutError):
        wait_for(lambda: sink.count_writes() >= enough, "the successor", timeout=40)
    has_written = sink.count_writes() >= enough
    sink.forget()
    release()
    for worker in frozen:
        worker.thaw()
    subject.replace_the_dead()
    if successor in subject.workers:
        subject.stop(successor)
        subject.workers.remove(successor)
    return has_written


def of_subject(subject: Subject, rng: random.Random) -> Faults:
    proxies = subject.sink.proxies

    def end_worker(politely: bool) -> None:
        subject.replace_the_dead()
        worker = rng.choice(subject.workers)
        if politely:
            subject.stop(worker)
        else:
            worker.kill()
        subject.replace(worker)

    def freeze() -> None:
        worker = rng.choice(subject.workers)
        worker.freeze()
        # Often longer than the group's session.
        time.sleep(rng.uniform(0.5, 6))
        worker.thaw()

    def stall() -> None:
        with rng.choice(proxies).stalled():
            time.sleep(rng.choice([0.5, 1, 2.5, 6]))

    def lose_reply() -> bool:
        proxy = rng.choice(proxies)
        before = proxy.lost_replies
        proxy.lose_reply_after(subject.sink.commit_mark)
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: proxy.lost_replies > before, "a commit", timeout=1.5)
        proxy.lose_reply_after()
        return proxy.lost_replies > before

    faults: Faults = {
        "worker killed": lambda: end_worker(politely=False),
        "worker stopped": lambda: end_worker(politely=True),
        "worker frozen": freeze,
    } | subject.sink.own_faults(rng)
    if isinstance(sink := subject.sink, HoldingSink):
        faults["worker thawed too late"] = lambda: thaw_too_late(subject, sink)
    if proxies:
        faults["sink's connections cut"] = lambda: rng.choice(proxies).cut()
        faults["sink's reply lost"] = lose_reply
    # Where the sink is Kafka, these are the brokers' faults.
    if subject.sink.restart:
        faults |= {"sink stalled": stall, "sink restarted": subject.sink.restart}
    return faults


def of_brokers(brokers: Brokers, rng: random.Random) -> Faults:
    def restart() -> None:
        # With a replica still behind, Kafka itself could lose what it has acknowledged.
        wait_for(brokers.are_in_sync, "the replicas", timeout=180)
        rng.choice(brokers.servers).restart()

    def freeze() -> None:
        pid = int((rng.choice(brokers.servers).dir / "pid").read_text())
        os.kill(pid, signal.SIGSTOP)
        time.sleep(rng.uniform(1, 7))
        os.kill(pid, signal.SIGCONT)

    def stall() -> None:
        with rng.choice(brokers.proxies).stalled():
            time.sleep(rng.uniform(1, 5))

    return {
        "broker restarted": restart,
        "broker frozen": freeze,
        "broker stalled": stall,
        "broker's connections cut": lambda: rng.choice(brokers.proxies).cut(),
    }
