"""What managed Kafka services ask of a client: their logins, and doing without admin calls."""

import pytest
from aws import KEY, check_msk_token
from confluent_kafka import Producer
from job import events
from oauth_broker import oauth_broker

from tests.harness.kafka import Kafka


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with oauth_broker(tmp_path_factory.mktemp("oauth")) as broker:
        yield broker


@pytest.fixture
def job(broker, make_kafka_job, monkeypatch, no_aws_settings):
    monkeypatch.setenv("SSL_CERT_FILE", str(broker.ca_file))
    monkeypatch.setenv("no_proxy", "localhost")
    job = make_kafka_job(broker.kafka)
    job.send(*events("010"))
    return job


@pytest.mark.xdist_group("oauth")
def test_oidc_trusts_the_systems_authorities_for_the_token_endpoint(broker, job):
    job.properties |= broker.oidc_properties()
    job.drain()
    job.assert_each_once(2)


@pytest.mark.xdist_group("oauth")
def test_msk_gets_the_token_that_awss_signer_makes(broker, job):
    job.properties |= {"bootstrap.servers": broker.any_address, "broker.address.family": "v4"}
    job.properties["sasl.mechanism"] = "AWS_MSK_IAM"
    assert "set aws.region" in job.command("check", status=1).stderr
    job.worker_keys["aws"] = {"region": "eu-west-1"}
    worker = job.start()
    worker.await_log("there are no credentials")
    worker.kill()

    job.connector["aws"] = KEY
    job.sink["kafka"] = dict(job.properties)
    assert "planted" not in job.drain().stderr
    job.assert_each_once(2)
    for token in set(broker.tokens()):
        check_msk_token(token, KEY, "eu-west-1")


class BrokerWithoutAdminCalls(Kafka):
    """librdkafka's embedded broker, which like Event Hubs serves no DescribeConfigs."""

    def __init__(self):
        self.host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self.host.list_topics(timeout=30).brokers.values()
        super().__init__(f"{broker.host}:{broker.port}")

    def create_topic(self, name, partitions=1):
        self.host.produce(name, b"{}", partition=3)
        self.host.flush(30)
        return name


def test_brokers_that_refuse_admin_calls(make_kafka_job, kafka):
    job = make_kafka_job()
    refusing = BrokerWithoutAdminCalls()
    job.sink |= {"kafka": {"bootstrap.servers": refusing.bootstrap}, "topic": "out", "create": True}
    job.send(*events("aba"))
    assert "let no client create topics; create out with your provider's tools" in job.refusal()
    refusing.create_topic("out")
    assert "with 3 partitions and cleanup.policy=compact" in job.refusal()

    ledger = f"oncesink-ledger-{job.name}"
    refusing.host.list_topics(ledger, timeout=30)
    result = job.drain()
    assert "written 2, duplicates 1" in result.stdout
    assert f"do not tell the settings of topic {ledger}" in result.stderr
