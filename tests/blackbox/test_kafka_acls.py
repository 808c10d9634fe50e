"""The ACLs that the manual lists are enough, and each one that is missing is named."""

import re
import socket

import pytest
from confluent_kafka.admin import AclBinding, AclBindingFilter
from job import events

from tests.harness import ROOT, wait_for
from tests.harness.kafka import Kafka
from tests.harness.servers import Server

PASSWORD = "hunter2-planted"


@pytest.fixture
def guarded_broker(kafka):
    """Its plain listener may do anything. On its SASL port, the user `worker` may do nothing."""
    with Server("kafka") as server, socket.create_server(("127.0.0.1", 0)) as spare:
        sasl = f"127.0.0.1:{spare.getsockname()[1]}"
        spare.close()
        listeners = f"PLAINTEXT://127.0.0.1:@PORT@,SASL_PLAINTEXT://{sasl}"
        (server.dir / "extra.properties").write_text(f"""
            listeners={listeners},CONTROLLER://127.0.0.1:@CONTROLLER@
            advertised.listeners={listeners}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT
            authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
            super.users=User:ANONYMOUS
            sasl.enabled.mechanisms=PLAIN
            listener.name.sasl_plaintext.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_worker="{PASSWORD}";
        """)
        yield Kafka(server.start()), sasl


def documented_acls(job):
    names = {
        "the source topics": job.topic,
        "`oncesink-<name>`": job.group,
        "the destination topics": job.output,
        "`oncesink-ledger-<name>`": job.ledger,
        "`oncesink-ledger-<name>/`": job.ledger + "/",
        "`errors.topic`": job.connector["errors.topic"],
    }
    kinds = {"Topic": "TOPIC", "Group": "GROUP", "TransactionalId": "TRANSACTIONAL_ID"}
    page = (ROOT / "docs/kafka.md").read_text()
    rows = re.findall(
        r"^\| \w+ \| (\w+)(, prefixed)? \| (.*?) \| (.*?) \|$", page.split("## ACLs")[1], re.M
    )
    return [
        (
            kinds[kind],
            names[name],
            "PREFIXED" if prefixed else "LITERAL",
            "User:worker",
            "*",
            right,
            "ALLOW",
        )
        for kind, prefixed, name, rights in rows
        if kind in kinds
        for right in rights.upper().replace("CONFIGS", "_CONFIGS").split(", ")
    ]


@pytest.mark.slow
def test_documented_acls(make_kafka_job, guarded_broker):
    kafka, sasl = guarded_broker
    job = make_kafka_job(kafka)
    job.connector["errors.topic"] = job.name + "-errors"
    job.properties |= {
        "bootstrap.servers": sasl,
        "security.protocol": "SASL_PLAINTEXT",
        "sasl": {"mechanism": "PLAIN", "username": "worker", "password": PASSWORD},
    }
    acls = documented_acls(job)
    anything = AclBindingFilter("ANY", None, "ANY", None, None, "ANY", "ANY")

    def grant(chosen):
        kafka.admin.delete_acls([anything])[anything].result(30)
        for result in kafka.admin.create_acls([AclBinding(*acl) for acl in chosen]).values():
            result.result(30)
        wait_for(lambda: len(kafka.admin.describe_acls(anything).result(30)) == len(chosen), "ACLs")

    grant(acls)
    job.send(*events("aab"), "bad")
    job.drain()
    job.send(*events("bc"))
    job.drain()
    job.command("check")
    assert job.ids() == ["a", "b", "c"]
    assert len(kafka.read(job.connector["errors.topic"])) == 1

    worker = job.start()
    worker.await_log("reading")
    for round, name in enumerate(
        [job.output, job.ledger, job.ledger + "/", job.connector["errors.topic"]], 1
    ):
        grant([acl for acl in acls if acl[1] != name])
        job.send(*events([round]), "bad")
        worker.await_log(f"{name}.*grant.*retrying|grant.*{name}.*retrying")
        grant(acls)
        job.await_rows(3 + round)
        wait_for(lambda n=round: len(kafka.read(job.connector["errors.topic"])) > n, "the copy")
    assert worker.terminate() == 0
    assert job.ids() == sorted("abc1234")

    for acl in acls:
        if acl[5] == "CREATE" or acl[1] in (job.topic, job.group):
            continue
        grant([other for other in acls if other != acl])
        report = job.command("check", status=1).stdout
        assert acl[1] in report and acl[5].replace("_", "") in report.upper(), (acl, report)
        assert PASSWORD not in report
