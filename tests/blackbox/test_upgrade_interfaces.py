"""What the first release offers to scripts, dashboards and sinks, this build offers too."""

import json
import re
import subprocess

import pytest
from job import events, oncesink
from upgrade import NEW, OLD, assert_nothing_changed, program, start, use

from tests.harness import BINARY, ROOT, first_release, wait_for

pytestmark = pytest.mark.slow


def commands(version, *words):
    """Gives each command's words, its flags, and those of its arguments that are required."""
    text = oncesink(*words, "--help", program=program(version)).stdout
    options, _, subcommands = text.partition("Example:")[0].partition("SUBCOMMANDS:")
    declared = re.findall(r"^ {2,10}(?:(-\w), +)?(--[a-z-]+)", options, re.MULTILINE)
    required = re.findall(r"^ +([A-Z.]+|--[a-z-]+) .*REQUIRED", options, re.MULTILINE)
    yield words, ({flag for pair in declared for flag in pair if flag}, set(required))
    for name in re.findall(r"^  ([a-z-]+)  ", subcommands, re.MULTILINE):
        yield from commands(version, *words, name)


def test_every_command_and_flag_is_still_there():
    old, new = dict(commands(OLD)), dict(commands(NEW))
    flags, required = old["offsets", "reset"]
    assert {"-y", "--yes", "--keep-ids"} < flags and required == {"FILE", "--to"}
    assert old.keys() <= new.keys()
    for words, (flags, required) in old.items():
        assert flags <= new[words][0], words
        assert required >= new[words][1], words


def facts(schema, place=""):
    """Gives what a JSON Schema says of each key, such as (".api.listen", "type", "string")."""
    for choice in schema.get("anyOf", []):
        yield from facts(choice, place)
    properties = schema.get("properties", {})
    if place.endswith(".sink") and "type" in properties:
        (sink, *_) = (value for _, what, value in facts(properties["type"]) if what == "enum")
        place += f"({sink})"
    for what in "type", "enum", "default", "required":
        values = schema.get(what, [])
        for value in values if isinstance(values, list) else [values]:
            yield place, what, value
    if "items" in schema:
        yield from facts(schema["items"], place + "[]")
    for name, part in properties.items():
        yield from facts(part, f"{place}.{name}")


def test_every_config_key_keeps_its_types_choices_and_default():
    old, new = (
        set(facts(json.loads(oncesink("config", "schema", program=program(version)).stdout)))
        for version in (OLD, NEW)
    )
    assert (".connectors[].sink(postgres).mode", "enum", "upsert") in old
    assert sorted(fact for fact in old - new if fact[1] != "required") == []
    places = {place for place, _, _ in old}
    assert [fact for fact in new - old if fact[1] == "required" and fact[0] in places] == []


def test_the_example_files_pass_check(job, redis_job, http_job, monkeypatch):
    monkeypatch.setenv("POSTGRES_URL", job.db.url)
    monkeypatch.setenv("REDIS_URL", redis_job.server.address)
    monkeypatch.setenv("API_LISTEN", "127.0.0.1:0")
    for name in "CRM_URL", "BILLING_URL", "RECEIVER_URL":
        monkeypatch.setenv(name, http_job.endpoint.url)
    examples = list(first_release.checkout().glob("examples/*.json"))
    assert examples
    for path in [*examples, first_release.checkout() / "docker/worker.json"]:
        assert "warning" not in oncesink("check", path, "--offline").stderr


def send_one_of_each_outcome(job):
    job.connector["filter"] = [{"field": "value.id", "equals": "f", "not": True}]
    job.send(*events("abaf"), {"id": "c", "n": -1}, b"\xff", key="k", headers=[("trace", "t")])


def test_commands_print_the_same(job):
    use(job, OLD)
    send_one_of_each_outcome(job)
    job.drain()
    send_one_of_each_outcome(job)

    def outputs(version):
        use(job, version)
        printed = {}
        for words in "status", "preview", "dead-letters list":
            lines = job.command(words, "--json").stdout.splitlines()
            assert lines
            printed[words] = [json.loads(line) for line in lines]
        printed["ledger sql"] = job.command("ledger sql").stdout
        return printed

    old, new = outputs(OLD), outputs(NEW)
    # It grows with the clock.
    for printed in old, new:
        printed["status"][0]["partitions"][0].pop("lag_seconds", None)
    assert_nothing_changed(old, new)


def by_name(entries, *path):
    """A list of plugins or keys may grow, so its entries are compared by name."""

    def name(entry):
        for step in path:
            entry = entry[step]
        return entry

    return {name(entry): entry for entry in entries}


def lasting_part(definition):
    """A key's description may change, and a required key may become optional."""
    free = ["documentation", "order", "importance"] + ["required"] * definition["required"]
    return {name: value for name, value in definition.items() if name not in free}


def tour(job, version):
    """Calls each route of the first release, and returns the answers."""
    answers = {}
    api = start(job, version)
    path = f"/connectors/{job.name}"

    def call(method, route, body=None):
        answer = api.request(method, route, json=body)
        kind = answer.headers.get("Content-Type")
        text = re.sub(rf":{api.url.split(':')[2]}\b", ":PORT", answer.text)
        answers[f"{len(answers)} {method} {route}"] = entry = {
            "status": answer.status_code,
            "type": kind,
            "body": json.loads(text) if kind == "application/json" else text,
        }
        return entry

    call("GET", "/")["body"]["commit"] = "any"
    plugins = call("GET", "/connector-plugins")
    for plugin in plugins["body"]:
        assert plugin["version"] in oncesink("--version", program=program(version)).stdout
        plugin["version"] = "its own"
    plugins["body"] = by_name(plugins["body"], "class")
    for name in "Postgres", "Redis", "Kafka", "Http":
        keys = call("GET", f"/connector-plugins/oncesink.{name}Sink/config")
        keys["body"] = by_name(map(lasting_part, keys["body"]), "name")
    wrong = job.connector | {"dedup": job.dedup | {"ttl": "soon"}}
    verdict = call("PUT", "/connector-plugins/oncesink.PostgresSink/config/validate", wrong)["body"]
    verdict["configs"] = by_name((entry["value"] for entry in verdict["configs"]), "name")
    for value in verdict["configs"].values():
        value["recommended_values"] = dict.fromkeys(value["recommended_values"])
    verdict["groups"] = dict.fromkeys(verdict["groups"])

    body = {"name": job.name, "config": job.connector, "initial_state": "STOPPED"}
    call("POST", "/connectors", body)
    call("POST", "/connectors", body)
    api.await_states(job.name, "STOPPED")
    call("PUT", path + "/config", wrong)
    call("PUT", path + "/config", job.connector | {"tasks.max": "1"})
    (partition,) = call("GET", path + "/partitions")["body"]["partitions"]
    partition["owner"] = re.fullmatch(r"(\S+):\d+/\S+", partition["owner"])[1]
    for route in "/offsets", "/dead-letters", "/dead-letters?limit=1", "/topics":
        call("GET", path + route)
    call("PUT", path + "/topics/reset")
    call("PUT", path + "/resume")
    api.await_state("running")
    api.await_states(job.name, "RUNNING", "RUNNING")
    for route in "", "/config", "/status", "/tasks", "/tasks/0/status", "/tasks/1/status":
        call("GET", path + route)
    for route in "/connectors", "/connectors?expand=info&expand=status", "/healthz", "/readyz":
        call("GET", route)
    call("DELETE", path + "/offsets")
    call("POST", path + "/restart?includeTasks=true&onlyFailed=true")
    call("POST", path + "/tasks/0/restart")
    call("POST", path + "/restart")
    call("PUT", path + "/pause")
    call("PUT", path + "/stop")
    api.await_states(job.name, "STOPPED")
    call("DELETE", path + "/offsets")
    partition = {"kafka_topic": job.topic, "kafka_partition": 0}
    end = {"partition": partition, "offset": {"kafka_offset": job.sent}}
    call("PATCH", path + "/offsets", {"offsets": [end]})
    call("GET", "/admin/loggers")
    call("GET", "/admin/loggers/root")
    call("PUT", "/admin/loggers/root", {"level": "WARN"})
    call("GET", "/ui")["body"] = "any"
    call("DELETE", path)
    call("GET", path)
    assert api.worker.terminate() == 0
    return answers


def test_every_route_answers_the_same(cluster, job):
    send_one_of_each_outcome(job)
    use(job, OLD)
    cluster.file["connectors"] = [job.connector]
    job.drain()
    del cluster.file["connectors"]
    old, new = tour(job, OLD), tour(job, NEW)
    assert {answer["status"] for answer in old.values()} == {200, 201, 202, 204, 400, 404, 409}
    assert_nothing_changed(old, new)


def test_every_metric_keeps_its_name_type_labels_and_counts(cluster, job):
    send_one_of_each_outcome(job)
    cluster.file["connectors"] = [job.connector]
    job.connector["start"] = "earliest"

    def scrape(version):
        api = start(job, version)
        job.await_read()
        job.command("dead-letters replay")
        wait_for(
            lambda: api.metric("replayed_letters_total", outcome="rejected") == 2, "the replay"
        )
        wait_for(lambda: api.metric("lag_records") == 0, "the lag")
        lines = re.sub(r'version="[^"]*"', "version", api.get("/metrics")).splitlines()
        assert api.worker.terminate() == 0
        job.db.run("DROP SCHEMA oncesink CASCADE")
        samples = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {line for line in lines if line.startswith("# TYPE")}, samples

    (old_types, old), (new_types, new) = scrape(OLD), scrape(NEW)
    assert old_types <= new_types and old.keys() <= new.keys()
    documented = (first_release.checkout() / "docs/api.md").read_text().split("## Metrics")[1]
    assert {line.split()[2].removeprefix("oncesink_") for line in old_types} >= set(
        re.findall(r"^\| `(\w+)`", documented, re.MULTILINE)
    )
    counts = [name for name in old if re.match(r"oncesink_(\w+_total|window_ids|lag_\w+)\{", name)]
    assert {name: new[name] for name in counts} == {name: old[name] for name in counts}


def test_the_sqlite_sinks_source_builds_unchanged_and_goes_on(sqlite_job, tmp_path):
    job, source = sqlite_job, first_release.checkout() / "examples/sqlite-sink"
    compiler = ["g++", "-std=c++17", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include"]
    libraries = [f"-L{BINARY.parent}", f"-Wl,-rpath,{BINARY.parent}", "-loncesink", "-lsqlite3"]
    rebuilt = tmp_path / "oncesink-sqlite"
    files = [source / "main.cc", source / "sqlite_sink.cc"]
    subprocess.run([*compiler, *files, *libraries, "-o", rebuilt], check=True)
    subprocess.run([*compiler, "-fsyntax-only", source / "contract_tests.cc"], check=True)
    assert oncesink("--version", program=[rebuilt]).stdout == oncesink("--version").stdout

    use(job, OLD)
    job.send_with_copies(range(1000))
    job.drain()
    job.program = [rebuilt]
    job.survive_kills()
