"""What the tests of upgrades share: the two versions, and a job for each sink that both have."""

import contextlib
from pathlib import Path

import pytest
from api import Api

from tests.harness import BINARY, first_release, wait_for

OLD, NEW = "old", "new"
SINKS = ["postgres", "redis", "kafka", "http", "http with its ledger in postgres", "sqlite"]
BOTH_WAYS = pytest.mark.parametrize(
    ("before", "after"), [(OLD, NEW), (NEW, OLD)], ids=["upgrade", "downgrade"]
)


def program(version, name="oncesink"):
    return [{OLD: first_release.program(), NEW: BINARY}[version].with_name(name)]


def use(job, version):
    """The job's next workers and commands are of that version."""
    job.program = program(
        version, "oncesink-sqlite" if job.sink["type"] == "sqlite" else "oncesink"
    )


def start(job, version):
    """Starts a worker of that version. The job's file must have an `api`."""
    use(job, version)
    api = Api(job.start())
    assert Path(f"/proc/{api.worker.process.pid}/exe").samefile(job.program[0])
    wait_for(lambda: api.request("GET", "/connectors").ok, "the worker's connectors")
    return api


def job_for(request, sink):
    """Its topic has three partitions."""
    kind = sink.split()[0]
    if kind in ("redis", "sqlite"):
        return request.getfixturevalue(f"{kind}_job")
    make = request.getfixturevalue("make_job" if kind == "postgres" else f"make_{kind}_job")
    job = make(partitions=3)
    if sink.endswith("in postgres"):
        job.connector["ledger"] = {"url": request.getfixturevalue("db").url}
    return job


@contextlib.contextmanager
def rejecting(job):
    """Meanwhile the sink rejects every record, so the letters have IDs and can be replayed later."""
    match job.sink["type"]:
        case "postgres":
            job.db.run("ALTER TABLE events ADD CONSTRAINT closed CHECK (false) NOT VALID")
            yield
            job.db.run("ALTER TABLE events DROP CONSTRAINT closed")
        case "sqlite":
            job.db.execute(
                "CREATE TRIGGER closed BEFORE INSERT ON events BEGIN SELECT RAISE(FAIL, 'closed'); END"
            )
            yield
            job.db.execute("DROP TRIGGER closed")
        case "redis":
            job.sink["commands"].append({"command": "set", "key": "{{value.absent}}"})
            yield
            job.sink["commands"].pop()
        case "kafka":
            job.sink["key"] = "{{value.absent}}"
            yield
            del job.sink["key"]
        case "http":
            job.endpoint.respond = lambda _: 400
            yield
            job.endpoint.respond = job.endpoint.apply


def assert_nothing_changed(old, new):
    found = differences(old, new)
    assert not found, "\n".join(found)


def differences(old, new, place=""):
    """Lists what JSON of the old version has and that of the new one lacks. New fields may come."""
    if isinstance(old, dict) and isinstance(new, dict):
        found = [f"{place}.{name} is gone" for name in old if name not in new]
        for name in old.keys() & new.keys():
            found += differences(old[name], new[name], f"{place}.{name}")
        return found
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        return [line for n, pair in pairs for line in differences(*pair, f"{place}[{n}]")]
    if type(old) is type(new) and old == new:
        return []
    return [f"{place} was {old!r}, and is {new!r}"]
