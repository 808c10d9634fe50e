"""An unclean election cuts off records that the sinks already have. Workers must say so."""

from collections.abc import Callable, Iterable

from tests.chaos.brokers import Brokers
from tests.chaos.subject import Subject
from tests.harness import unique, wait_for
from tests.harness.kafka import Sender

REPORT = "truncat"


def check_truncation(
    brokers: Brokers, kinds: Iterable[str], make: Callable[[str, str], Subject]
) -> dict[str, list[str]]:
    """Returns each sink's problems."""
    kafka, (leader, follower, _) = brokers.kafka, brokers.servers
    wait_for(brokers.are_in_sync, "the replicas", timeout=180)
    topic = kafka.create_topic(
        unique("fragile"),
        replicas=[[0, 1]],
        min_insync_replicas=1,
        unclean_leader_election_enable="true",
    )
    subjects = [make(kind, topic) for kind in kinds]

    def send(ids: range) -> None:
        # The truncation would break an old producer's sequence numbers.
        sender = Sender(kafka.bootstrap)
        for id in ids:
            sender.send(topic, {"id": str(id), "kind": "wanted", "n": 1})
        sender.flush()

    def await_workers() -> None:
        wait_for(lambda: all(s.is_caught_up() for s in subjects), "the workers", timeout=180)

    def expect_reports(when: str) -> None:
        for subject in subjects:
            worker = subject.workers[-1]
            try:
                worker.await_log(REPORT, timeout=120)
                if worker.wait() != 1:
                    raise RuntimeError("it did not fail")
            except (TimeoutError, RuntimeError):
                subject.problems.append(f"no truncation was reported {when}, in {worker.log_path}")

    for subject in subjects:
        subject.start_worker()
    send(range(10))
    await_workers()
    follower.crash()
    send(range(10, 20))
    await_workers()
    leader.crash()
    follower.start()
    expect_reports("by a running worker")

    # Now the stored offset looks valid, and only its leader epoch tells.
    leader.start()
    wait_for(brokers.are_in_sync, "the replicas", timeout=180)
    send(range(20, 35))
    for subject in subjects:
        subject.start_worker()
    expect_reports("once the log had grown again")
    for subject in subjects:
        if (count := len(subject.sink.effects())) != 20:
            subject.problems.append(f"{count} records took effect around the truncation, not 20")
    return {subject.kind: subject.problems for subject in subjects}
