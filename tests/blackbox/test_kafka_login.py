"""A broker that wants TLS and SCRAM."""

import socket

import pytest
from certificates import make_certificates, pem_as_property
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion
from job import events

from tests.harness.kafka import Kafka
from tests.harness.servers import Server

PASSWORD = "scram-planted-pw"


@pytest.fixture
def scram_broker(kafka, tmp_path):
    """The tests themselves use its plain listener."""
    make_certificates(tmp_path)
    with Server("kafka") as server, socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
        spare.close()
        (server.dir / "extra.properties").write_text(f"""
            listeners=PLAINTEXT://127.0.0.1:@PORT@,SASL_SSL://127.0.0.1:{port},CONTROLLER://127.0.0.1:@CONTROLLER@
            advertised.listeners=PLAINTEXT://127.0.0.1:@PORT@,SASL_SSL://localhost:{port}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
            sasl.enabled.mechanisms=SCRAM-SHA-512
            listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
            ssl.keystore.type=PEM
            ssl.keystore.key={pem_as_property(tmp_path / "server.key")}
            ssl.keystore.certificate.chain={pem_as_property(tmp_path / "server.crt")}
        """)
        cluster = Kafka(server.start())
        login = UserScramCredentialUpsertion(
            "worker", ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096), PASSWORD.encode()
        )
        cluster.admin.alter_user_scram_credentials([login])["worker"].result(30)
        yield cluster, f"localhost:{port}"


def test_scram_over_tls(scram_broker, make_kafka_job, tmp_path, monkeypatch):
    cluster, address = scram_broker
    job = make_kafka_job(cluster)
    job.properties |= {
        "bootstrap.servers": address,
        "broker.address.family": "v4",
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "SCRAM-SHA-512",
        "sasl.username": "worker",
        "sasl.password": PASSWORD,
        "ssl.ca.location": str(tmp_path / "ca.crt"),
    }
    job.send(*events("010"))
    job.drain()
    job.assert_each_once(2)

    del job.properties["ssl.ca.location"]
    untrusting = job.start()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.crt"))
    assert job.counts()["read"] == 3
    job.properties["sasl.password"] = PASSWORD + "-wrong"
    untrusting.await_log("certificate verify failed")
    refused = job.start()
    refused.await_log("invalid credentials")
    assert PASSWORD not in untrusting.log + refused.log
