"""What the worker says of a server's version. ONCESINK_SERVERS=oldest shows the other side."""

import pytest

WARNING = "group.protocol is consumer, which needs Kafka 4"


def ask_for_the_new_protocol(job):
    job.properties["group.protocol"] = "consumer"
    del job.properties["session.timeout.ms"]


@pytest.mark.parametrize("kind", ["job", "redis_job", "kafka_job"])
def test_check_does_not_warn_of_a_supported_server(request, kind):
    assert ": warning " not in request.getfixturevalue(kind).command("check").stdout


def test_check_warns_of_the_new_group_protocol_only_before_kafka_4(job):
    ask_for_the_new_protocol(job)
    assert (WARNING in job.command("check").stdout) == job.kafka.is_before_4()


def test_worker_says_why_it_cannot_join_before_kafka_4(job):
    ask_for_the_new_protocol(job)
    worker = job.start()
    if job.kafka.is_before_4():
        worker.await_log(WARNING)
    else:
        worker.await_log("reading")
        assert WARNING not in worker.log
