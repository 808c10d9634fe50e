"""Who may use the API, and what it never tells."""

import json

import pytest
import requests
from api import Api, Cluster, serve
from certificates import make_certificates
from job import events

from tests.harness import wait_for

PASSWORD = "planted-Passw0rd"
ANONYMOUS = {"Authorization": None}


def test_the_token_is_needed_as_bearer_or_basic_and_is_read_again(job, tmp_path):
    (tmp_path / "token").write_text("first-token\n")
    api = serve(job, token=f"${{file:{tmp_path}/token}}")
    for path in "/", "/connectors", "/metrics", "/ui", "/ui/overview", "/nowhere", "/healthz/x":
        answer = api.request("GET", path, headers=ANONYMOUS)
        assert answer.status_code == 401 and answer.headers["WWW-Authenticate"].startswith("Basic")
    api.get("/connectors", 401, headers={"Authorization": "Bearer first-toke"})
    api.get("/connectors", headers={"Authorization": "bearer first-token"})
    api.get("/connectors", auth=("anyone", "first-token"))

    (tmp_path / "token").write_text("second-token")
    api.get("/connectors", 401, auth=("anyone", "first-token"))
    api.get("/connectors", auth=("", "second-token"))
    (tmp_path / "token").write_text("")
    api.get("/connectors", 503, auth=("", ""))


@pytest.mark.parametrize("listen", ["0.0.0.0:8083", ":8083", "[::]:8083", "worker.example:8083"])
def test_listening_beyond_loopback_needs_a_token_or_an_opt_out(job, listen):
    job.worker_keys["api"] = {"listen": listen}
    assert (
        "api.token: is required to listen beyond loopback"
        in job.command("check", "--offline", status=2).stderr
    )
    for keys in {"token": "t0ken"}, {"allow_anonymous": True}:
        job.worker_keys["api"] = {"listen": listen} | keys
        job.command("check", "--offline")


def test_tls_and_client_certificates(job, tmp_path):
    make_certificates(tmp_path)
    files = {"cert_file": "server.crt", "key_file": "server.key", "ca_file": "ca.crt"}
    api = serve(job, tls={key: str(tmp_path / name) for key, name in files.items()})
    api.url = api.url.replace("127.0.0.1", "localhost")
    api.session.verify = str(tmp_path / "ca.crt")
    assert api.get("/connectors", cert=(tmp_path / "client.crt", tmp_path / "client.key")) == [
        job.name
    ]
    api.session.close()
    with pytest.raises(requests.ConnectionError):
        api.get("/connectors")

    job.worker_keys["api"]["tls"]["key_file"] = str(tmp_path / "client.key")
    for command in "check", "run":
        assert "api.tls: cannot use" in job.command(command, status=1).stderr


@pytest.mark.parametrize("token", [None, "t0ken"])
def test_a_page_of_another_origin_changes_nothing(job, token):
    api = serve(job, token=token)
    restart = f"/connectors/{job.name}/restart"
    for headers in [
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": api.url + "0"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        assert "another origin" in api.refusal("POST", restart, status=403, headers=headers)
    preflight = api.request("OPTIONS", restart, headers={"Origin": "http://elsewhere.example"})
    assert not any(name.lower().startswith("access-control") for name in preflight.headers)
    assert "restarting" not in api.worker.log
    api.call("POST", restart, status=204, headers={"Origin": api.url})

    rebound = {"Host": "rebound.example", "Origin": "http://rebound.example"}
    api.get("/connectors", 200 if token else 403, headers=rebound)
    api.call("POST", restart, status=204 if token else 403, headers=rebound)


def test_a_sent_config_uses_only_what_the_file_allows(cluster, job, tmp_path, monkeypatch):
    (tmp_path / "open").mkdir()
    for name in "open/table", "closed":
        (tmp_path / name).write_text("events")
    monkeypatch.setenv("OTHER", "events")
    cluster.file["cluster"]["allow"].append(f"file:{tmp_path}/open/*")
    api = cluster.start()
    path = f"/connectors/{job.name}/config"

    def refusal(sink=None, **keys):
        return api.refusal("PUT", path, job.connector | {"sink": job.sink | (sink or {})} | keys)

    for reference in (
        "env:OTHER",
        "env:UNSET",
        f"file:{tmp_path}/closed",
        f"file:{tmp_path}/open/../closed",
    ):
        assert "cluster.allow" in refusal({"table": f"${{{reference}}}"})
    assert '"${env:OTHER}" is not a name' in refusal(topics="$${env:OTHER}")
    assert "cluster.allow" in refusal({"url": f"{job.db.url}?passfile={tmp_path}/closed"})
    assert "cluster.allow" in refusal(kafka={"ssl.key.location": f"{tmp_path}/closed"})
    assert "cluster.allow" in refusal(
        schema_registry={"url": "http://127.0.0.1:1", "tls.cert_file": f"{tmp_path}/closed"}
    )
    assert "is empty" in refusal(kafka={"bootstrap.servers": ""})
    for name in "plugin.library.paths", "sasl.kerberos.kinit.cmd":
        assert "only in the worker's file" in refusal(kafka={name: "true"})

    job.sink["table"] = f"${{file:{tmp_path}/open/table}}"
    api.call("PUT", path, job.connector, 201)
    job.send(*events("a"))
    job.await_rows(1)


def test_a_masked_secret_survives_an_edit_but_does_not_follow_a_new_address(http_job):
    job, cluster = http_job, Cluster(http_job)
    job.sink["auth"] = {"token": PASSWORD}
    api = cluster.start()
    job.kafka.created.add(cluster.topic)
    config = cluster.create(api)["config"]
    assert config["sink.auth.token"] == "[secret]"
    api.worker.await_log("reading")

    path = f"/connectors/{job.name}/config"
    assert "send the real secret" in api.refusal(
        "PUT", path, config | {"sink.url": job.endpoint.url + "/other"}
    )
    api.call("PUT", path, config | {"sink.method": "PUT"})
    api.worker.await_log("restarting")
    job.send(*events("a"))
    job.await_rows(1)
    assert (job.requests[0].method, job.requests[0].headers["Authorization"]) == (
        "PUT",
        f"Bearer {PASSWORD}",
    )


def test_a_planted_password_shows_nowhere(http_job, db, monkeypatch):
    job, cluster = http_job, Cluster(http_job, "env:SINK_*")
    monkeypatch.setenv("SINK_SECRET", PASSWORD + "-env")
    job.properties["sasl.password"] = PASSWORD
    cluster.file["api"]["token"] = PASSWORD + "-token"
    job.endpoint.respond = lambda request: (400, {}, f"{request.path} {request.headers}".encode())
    refusing = job.endpoint.url.removeprefix("http://")
    login = db.url.replace("postgres@", f"nobody:{PASSWORD}@")
    sinks = {
        "pg-url": {"type": "postgres", "url": login},
        "pg-key": {"type": "postgres", "url": db.url, "user": "nobody", "password": PASSWORD},
        "pg-env": {
            "type": "postgres",
            "url": db.url,
            "user": "nobody",
            "password": "${env:SINK_SECRET}",
        },
        "pg-words": {"type": "postgres", "url": f"host=127.0.0.1 port=1 password='{PASSWORD} 2'"},
        "pg-jdbc": {
            "type": "postgres",
            "url": f"jdbc:postgresql://127.0.0.1:1/x?password={PASSWORD}",
        },
        "redis": {"type": "redis", "url": f"redis://{PASSWORD}@127.0.0.1:1"},
        "kafka": {
            "type": "kafka",
            "topic": "nowhere",
            "kafka": {"sasl": {"password": PASSWORD}, "ssl.key.password": PASSWORD},
        },
        "http-url": {
            "type": "http",
            "url": f"http://user:{PASSWORD}@{refusing}/?token={PASSWORD}",
            "proxy": "none",
        },
        "http-routes": {
            "type": "http",
            "proxy": "none",
            "headers": {"X-Api-Key": PASSWORD},
            "routes": [{"url": job.endpoint.url, "auth": {"token": PASSWORD}}],
        },
    }
    configs = {
        f"{job.name}-{name}": {"topics": [job.topic], "sink": sink} for name, sink in sinks.items()
    }
    first = next(iter(configs))
    cluster.file["connectors"] = [configs[first] | {"name": first}]
    job.send(*events("a"))
    api = Api(job.start("--verbose"), cluster.file["api"]["token"])
    job.kafka.created.add(cluster.topic)

    for name, config in configs.items():
        api.call("PUT", f"/connectors/{name}/config", config, 403 if name == first else 201)
        wrong = config | {"sink": config["sink"] | {"pasword": PASSWORD + "x"}, "tasks": 0}
        api.refusal("PUT", "/connectors/wrong/config", wrong)
        api.call("PUT", f"/connector-plugins/{config['sink']['type']}/config/validate", wrong)
        api.refusal(
            "POST", "/connectors", data=json.dumps(config).replace(PASSWORD, PASSWORD + '"')
        )
    for name, config in configs.items():
        path = f"/connectors/{name}"
        if config["sink"]["type"] == "http":
            wait_for(
                lambda path=path: api.get(path + "/dead-letters")["dead_letters"], "a dead letter"
            )
        else:
            wait_for(
                lambda path=path: "trace" in api.get(path + "/status")["connector"], "an error"
            )
        for route in "", "/config", "/tasks", "/topics", "/offsets", "/partitions", "/dead-letters":
            api.request("GET", path + route)
        api.get(f"/ui/overview?connector={name}")
    for path in "/", "/connectors?expand=info&expand=status", "/metrics", "/readyz":
        api.request("GET", path)

    outputs = [
        job.command("check", status=1),
        job.command("dead-letters list", status=1),
        job.command("preview", "--connector", f"{job.name}-http-url", "--from", "earliest"),
    ]
    said = "\n".join(
        [*api.answers, api.worker.log, *(output.stdout + output.stderr for output in outputs)]
    )
    assert "[secret]" in said and "X-Api-Key" in said
    assert [line for line in said.splitlines() if PASSWORD in line] == []
