"""What an option does not declare as plain is hidden, whatever it is named."""

import json
import subprocess

import pytest
from api import Api, Cluster
from job import events, oncesink

from tests.harness import BINARY, ROOT, wait_for

# A sink as it was written before keys could declare anything. Its library quotes its settings.
OWN_SINK = """
#include <oncesink/sink.h>
#include <stdexcept>
using namespace oncesink::sdk;
int main(int argc, char** argv) {
  const SinkType type = {
      "own", {{"host"}, {"dsn"}, {"private_key"}, {"secret_access_key"}, {"password"}},
      [](const Settings& settings) -> std::unique_ptr<Sink> {
        throw std::runtime_error("cannot use " + settings.at("dsn") + " with " + settings.at("private_key"));
      }};
  Main(argc, argv, {type});
}
"""


@pytest.fixture
def job(http_job):
    """Its endpoint refuses each request, and quotes all of it."""
    http_job.endpoint.respond = lambda request: (
        400,
        {},
        f"no {request.path} {request.headers['X-Credential']} ".encode() + request.body,
    )
    return http_job


def start(job):
    cluster = Cluster(job, "env:SINK_*")
    job.kafka.created.add(cluster.topic)
    return cluster.start()


def first_reason(api, name):
    path = f"/connectors/{name}/dead-letters"
    return wait_for(lambda: api.get(path)["dead_letters"], "a dead letter")[0]["reason"]


def test_a_token_anywhere_in_a_request_is_hidden_and_survives_an_edit(job):
    tokens = ["pathT0ken", "queryT0ken", "headerT0ken", "bodyT0ken"]
    job.sink.update(
        url=job.endpoint.url + "/hooks/pathT0ken/{{value.id}}?k=queryT0ken",
        headers={"X-Credential": "Key headerT0ken", "Content-Type": "application/json"},
        body={"routing": "bodyT0ken", "id": "{{value.id}}"},
    )
    api, path = start(job), f"/connectors/{job.name}/config"
    api.call("PUT", "/connector-plugins/http/config/validate", job.connector)
    config = api.call("PUT", path, job.connector, 201)["config"]
    assert config["sink.url"] == job.endpoint.url + "/[secret]/[secret]/{{value.id}}?k=[secret]"
    assert config["sink.headers.Content-Type"] == "application/json"
    assert "send the real secret" in api.refusal(
        "PUT", path, config | {"sink.url": "http://127.0.0.1:1"}
    )
    api.worker.await_log("reading")
    assert api.call("PUT", path, config)["config"] == config
    api.worker.await_log("restarting")

    job.send(*events("a"))
    assert "HTTP 400: no /[secret]/[secret]/a?k=[secret]" in first_reason(api, job.name)
    sent = job.requests[0]
    assert (sent.path, sent.headers["X-Credential"], sent.json) == (
        "/hooks/pathT0ken/a?k=queryT0ken",
        "Key headerT0ken",
        {"routing": "bodyT0ken", "id": "a"},
    )
    api.get(f"/ui/overview?connector={job.name}")
    preview = job.command("preview", "--from", "earliest").stdout
    assert "/hooks/[secret]/a?k=[secret]" in preview
    said = "".join([*api.answers, api.worker.log, preview, job.command("dead-letters list").stdout])
    assert [token for token in tokens if token in said] == []


def test_preview_shows_no_fixed_value_however_ordinary(http_job):
    job = http_job
    job.sink["url"] += "/orders/AbCdEf?token=hunter"
    job.sink["body"] = {"password": "horse", "id": "{{value.id}}"}
    job.send({"id": "a"})
    preview = job.command("preview", "--from", "earliest").stdout
    assert "/orders/[secret]?token=[secret]" in preview
    assert '{"password":"[secret]","id":"a"}' in preview


def test_a_secret_is_masked_however_many_came_before_and_after_it(job):
    api = start(job)

    def flood(tag):
        for batch in range(3):
            headers = {f"Key-{i}": f"{tag}-{batch}-{i:04}" for i in range(4000)}
            config = job.connector | {"sink": job.sink | {"headers": headers}}
            assert (
                api.call("PUT", "/connector-plugins/http/config/validate", config)["error_count"]
                == 0
            )

    flood("before")
    job.sink["auth"] = {"token": "the-real-t0ken"}
    job.endpoint.respond = lambda request: (400, {}, request.headers["Authorization"].encode())
    api.call("PUT", f"/connectors/{job.name}/config", job.connector, 201)
    flood("after")
    job.send(*events("a", note="the-real-t0ken"))
    assert first_reason(api, job.name).endswith("Bearer [secret]")
    assert "the-real-t0ken" not in "".join(api.answers) + api.worker.log


def test_a_config_that_is_only_validated_garbles_no_message(job):
    api = start(job)
    job.sink["headers"] = {"Authorization": "connector"}
    api.call("PUT", "/connector-plugins/http/config/validate", job.connector)
    assert "no connector" in api.refusal("GET", "/connectors/absent", status=404)


def test_a_kafka_property_is_hidden_unless_it_is_known_to_be_plain(job):
    properties = {
        "sasl.oauthbearer.extensions": "pool=hidden",
        "client.rack": "a",
        "linger.ms": "7",
    }
    config = start(job).call(
        "PUT", f"/connectors/{job.name}/config", job.connector | {"kafka": properties}, 201
    )["config"]
    assert [config[f"kafka.{name}"] for name in properties] == ["[secret]", "a", "7"]


def test_a_config_whose_kind_of_sink_is_a_reference_is_hidden_and_can_be_sent_back(
    job, monkeypatch
):
    monkeypatch.setenv("SINK_TYPE", "http")
    job.sink["type"] = "${env:SINK_TYPE}"
    api, path = start(job), f"/connectors/{job.name}/config"
    config = api.call("PUT", path, job.connector, 201)["config"]
    assert config["sink.url"] == "[secret]"
    assert api.call("PUT", path, config)["config"] == config


def test_the_undeclared_keys_of_a_sink_of_ones_own_are_hidden_and_are_addresses(job, tmp_path):
    (source := tmp_path / "own.cc").write_text(OWN_SINK)
    job.program = [program := tmp_path / "own"]
    library = ["-L", BINARY.parent, "-loncesink", f"-Wl,-rpath,{BINARY.parent}"]
    subprocess.run(
        ["g++", "-std=c++17", "-I", ROOT / "include", source, *library, "-o", program], check=True
    )
    keys = {
        key: f"planted-{key}" for key in ("dsn", "private_key", "secret_access_key", "password")
    }
    job.connector["sink"] = {"type": "own", "host": "first"} | keys
    job.kafka.created.add(Cluster(job).topic)
    api, path = Api(job.start()), f"/connectors/{job.name}/config"
    wait_for(lambda: api.request("GET", "/connectors").ok, "the cluster's topic")

    config = api.call("PUT", path, job.connector, 201)["config"]
    api.worker.await_log("cannot use")
    assert "address has changed, in sink.host" in api.refusal(
        "PUT", path, config | {"sink.host": "second"}
    )
    api.call("PUT", path, config | {"tasks": "2"})
    api.get(f"/connectors/{job.name}/status")
    assert "planted" not in "".join(api.answers) + api.worker.log


def test_import_says_where_its_output_holds_a_secret(tmp_path):
    config = {
        "name": "sink",
        "connector.class": "JdbcSink",
        "topics": "t",
        "connection.url": "jdbc:postgresql://db/shop",
        "connection.password": "hunter22",
    }
    (source := tmp_path / "connect.json").write_text(json.dumps(config))
    notes = oncesink("import", source).stderr
    assert notes.count("has a secret") == 1 and "sink.password: the output has a secret" in notes
    assert "hunter22" not in notes
