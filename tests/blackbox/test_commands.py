"""The command line, the logs, and several connectors in one worker."""

import contextlib
import json
import os
import pty
import re
import signal
import subprocess

import jsonschema
import pytest
from job import events, oncesink

from tests.harness import BINARY, ROOT, unique, wait_for
from tests.harness.worker import Worker


@pytest.mark.parametrize("arguments", [[], ["bogus"], ["run"], ["status", "/no/such/file.json"]])
def test_bad_usage_exits_2(arguments):
    assert oncesink(*arguments, status=2).stderr


def test_config_errors_come_at_once_with_their_places(tmp_path):
    path = tmp_path / "orders.json"
    connector = {
        "name": "a",
        "topics": "t",
        "dedup": {"id": "value.id", "tll": "1h"},
        "sink": {"type": "postgres"},
    }
    path.write_text(
        json.dumps({"kafka": {"isolation.level": "read_uncommitted"}, "connectors": [connector]})
    )
    assert oncesink("check", path, "--offline", status=2).stderr.splitlines() == [
        f"{path}: kafka.isolation.level: cannot be set: aborted records must never reach the sink",
        f'{path}: connectors[0].dedup.tll: unknown key; did you mean "ttl"?',
        f"{path}: connectors[0].dedup.ttl: is required",
        f"{path}: connectors[0].sink.url: is required",
    ]


def test_reference_is_current():
    assert (ROOT / "docs/configuration.md").read_text() == oncesink("config", "reference").stdout, (
        "run ./dev docs"
    )


def test_readme_config_is_valid_and_fits_the_schema(tmp_path):
    text = re.search(r"```json\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (path := tmp_path / "worker.json").write_text(text)
    oncesink(
        "check",
        path,
        "--offline",
        env={"KAFKA_BOOTSTRAP": "127.0.0.1:1", "POSTGRES_URL": "dbname=x"},
    )
    schema = json.loads(oncesink("config", "schema").stdout)
    jsonschema.validate(json.loads(text), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(text.replace('"ttl"', '"tll"')), schema)


def test_check_changes_nothing(job):
    assert "FAILED" not in job.command("check").stdout
    assert job.db.column("SELECT 1 FROM pg_namespace WHERE nspname = 'oncesink'") == []
    assert "has not run yet" in job.command("status").stdout
    assert job.letters() == []


def test_check_names_a_missing_topic_and_table(job):
    job.connector["topics"] = [job.topic + "x"]
    job.sink["table"] = "nowhere"
    report = job.command("check", status=1).stdout
    assert f'does not exist; did you mean "{job.topic}"?' in report
    assert "table nowhere does not exist" in report


def test_missing_topic_is_waited_for(job):
    late = unique("late")
    job.connector["topics"] = [late]
    assert "does not exist" in job.refusal()
    job.start().await_log("does not exist; waiting")
    job.kafka.create_topic(late)
    job.send({"id": "0"}, topic=late)
    job.await_read()
    job.assert_each_once(1)


def test_one_stopped_connector_does_not_end_the_others(make_job, tmp_path):
    good, bad = make_job(), make_job()
    bad.sink["table"] = "nowhere"
    path = tmp_path / "both.json"
    path.write_text(
        json.dumps({"kafka": good.properties, "connectors": [bad.connector, good.connector]})
    )
    with Worker(path) as worker:
        worker.await_log(f"{bad.name}: stopped")
        good.send(*events(range(3)))
        good.await_rows(3)
        assert worker.terminate() == 1
    assert bad.name not in oncesink("status", path, "--connector", good.name).stdout
    assert "--connector" in oncesink("offsets", "reset", path, "--to", "latest", status=2).stderr


def test_tasks_commit_side_by_side(make_job):
    job = make_job(partitions=4)
    job.dedup["scope"] = "partition"
    job.connector["tasks"] = 2
    job.start()
    wait_for(lambda: len({p["owner"] for p in job.status()} - {None}) == 2, "two owners")
    job.send_with_copies(range(5000), same_partition=True)
    job.await_read()
    job.assert_each_once(5000)


def test_until_idle_ends_when_another_worker_commits(job):
    job.start().await_log("reading")
    job.send(*events(range(5)))
    assert (
        job.drain().stdout
        == f"{job.name}: read 5, written 5, duplicates 0, filtered 0, rejected 0\n"
    )


def test_json_logs(job):
    job.send("bad\nrecord")
    lines = [
        json.loads(line)
        for line in job.command("run", "--until-idle", "--log-format", "json").stderr.splitlines()
    ]
    assert all(line.keys() == {"time", "level", "connector", "message"} for line in lines)
    assert any(line["level"] == "warning" and "dead letter" in line["message"] for line in lines)


def test_progress_line_only_on_a_terminal(job):
    job.send(*events(range(5)))
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    screen = b""

    def shows_progress():
        nonlocal screen
        with contextlib.suppress(BlockingIOError):
            screen += os.read(ours, 65536)
        return re.search(rb"running: \d+/s, lag 0, written 5", screen)

    with subprocess.Popen([BINARY, "run", job.file()], stderr=theirs) as process:
        try:
            wait_for(shows_progress, "the progress line")
        finally:
            process.terminate()
    os.close(ours)
    os.close(theirs)
    assert "/s" not in job.drain().stderr


def test_secrets_reach_no_output(job, tmp_path, monkeypatch):
    (tmp_path / "user").write_text("role-that-is-secret\n")
    monkeypatch.setenv("TEST_PASSWORD", "hunter2-hunter2")
    job.sink.update(user=f"${{file:{tmp_path}/user}}", password="${env:TEST_PASSWORD}")
    report = job.command("check", status=1)
    assert f'role "${{file:{tmp_path}/user}}" does not exist' in report.stdout

    job.sink.update(
        url="postgresql://me:literal%zzswordfish@127.0.0.1/db", mode="${env:TEST_PASSWORD}"
    )
    errors = job.command("check", status=2).stderr
    assert "sink.url" in errors and "sink.mode" in errors
    assert "swordfish" not in errors and "hunter2" not in errors


def test_a_reference_inside_a_file_is_warned_of(job, tmp_path):
    (file := tmp_path / "o.sql").write_text(
        "INSERT INTO events (id) VALUES (md5('${env:PEPPER}' || {{value.id}}))"
    )
    del job.sink["table"]
    job.sink.update(mode="sql", statement=f"${{file:{file}}}")
    warning = f"connectors[0].sink.statement: ${{file:{file}}} holds ${{env:PEPPER}}"
    for words in [["check"], ["check", "--offline"], ["preview"]]:
        assert job.command(*words).stderr.count(warning) == 1
    log = job.command("run", "--until-idle", "--log-format", "json").stderr
    (line,) = (line for line in log.splitlines() if warning in line)
    assert json.loads(line)["level"] == "warning" and "are not resolved" in line

    file.write_text("INSERT INTO events (id) VALUES ('${5}' || {{value.id}})")
    assert "not resolved" not in job.command("check", "--offline").stderr


def test_sighup_with_an_unchanged_file_changes_nothing(job):
    worker = job.start()
    worker.await_log("reading")
    for count in 1, 2:
        worker.process.send_signal(signal.SIGHUP)
        worker.await_log("no connector has changed", count)
    job.send(*events("a"))
    job.await_rows(1)
    assert worker.terminate() == 0


def test_secret_file_is_read_again_on_reconnect(job, tmp_path):
    (secret := tmp_path / "user").write_text("not-yet\n")
    job.sink["user"] = f"${{file:{secret}}}"
    job.send({"id": "0"})
    job.start().await_log("does not exist; retrying")
    secret.write_text("postgres\n")
    job.await_rows(1)
    job.assert_each_once(1)


def test_demo_on_the_embedded_broker(db):
    result = subprocess.run(
        ["python", "-m", "examples.demo"],
        env=os.environ | {"KAFKA_BOOTSTRAP": ""},
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "embedded broker" in result.stdout
    assert re.search(r"rows +100,000\n +lost +0\n +doubled +0", result.stdout)


@pytest.mark.slow
def test_demo_builds_a_program_of_its_own_and_runs_it():
    result = subprocess.run([ROOT / "dev", "demo"], capture_output=True, text=True, timeout=1200)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"rows +100,000\n +lost +0\n +doubled +0", result.stdout)


def test_every_commands_help_has_an_example_that_parses():
    def examples(*words):
        text = oncesink(*words, "--help").stdout
        yield words, re.search(r"Example:\n  oncesink ([^>|\n]*)", text)[1].split()
        for name in re.findall(r"^  ([a-z-]+)  ", text.partition("SUBCOMMANDS:")[2], re.MULTILINE):
            yield from examples(*words, name)

    found = dict(examples())
    assert {("import",), ("dead-letters", "purge"), ("ledger", "delete")} < found.keys()
    for words, example in found.items():
        assert tuple(example[: len(words)]) == words
        lacks_file = example[0] not in ("config", "completion")
        # No shell fills in the variables of init's example, so it connects to nothing.
        complaint = "--sink: write a URL" if example[0] == "init" else "cannot be read"
        assert (complaint in oncesink(*example, status=2 * lacks_file).stderr) == lacks_file


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("dead", "dead-letters"),
        ("offsets ''", "reset skip"),
        ("offsets reset w.json --re", "--redeliver"),
        ("run ''", ""),
    ],
)
def test_bash_completes(line, words):
    script = oncesink("completion", "bash").stdout
    script += f'COMP_WORDS=(oncesink {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _oncesink; echo "${{COMPREPLY[*]}}"'
    assert (
        subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout
        == words + "\n"
    )


def test_the_version_names_the_build_and_the_libraries():
    text = oncesink("--version").stdout
    assert re.match(r"oncesink \d+\.\d+\.\d+\nbuild: \S+, ", text)
    assert all(
        re.search(rf"{name} \d+\.\d+", text)
        for name in ("librdkafka", "libpq", "hiredis", "libcurl", "OpenSSL")
    )
