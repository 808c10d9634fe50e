"""The Delta sink and the table's log: commits, checkpoints, cleanup and features."""

import json
import time

import pytest
from job import events
from lake_jobs import EVENTS, rollback_mark

from tests.harness.http_proxy import Answer
from tests.harness.lakehouse import library


@pytest.fixture
def job(delta_job):
    return delta_job


def first_action(job, kind):
    return next(action[kind] for action in job.actions(0) if kind in action)


def protocol(*features):
    of_readers = {"columnMapping", "deletionVectors", "timestampNtz", "vacuumProtocolCheck", "v2Checkpoint", "catalogManaged", "typeWidening"}  # fmt: skip
    return {
        "protocol": {
            "minReaderVersion": 3,
            "minWriterVersion": 7,
            "readerFeatures": [feature for feature in features if feature in of_readers],
            "writerFeatures": list(features),
        }
    }


def metadata(job, properties=None, of_column=None):
    """The first metadata, with those properties and with that metadata on the column n."""
    action = first_action(job, "metaData")
    schema = json.loads(action["schemaString"])
    schema["fields"][1]["metadata"] = of_column or {}
    return {
        "metaData": action | {"configuration": properties or {}, "schemaString": json.dumps(schema)}
    }


def checkpoints(job):
    return [int(name[:20]) for name in job.log_names() if name.endswith(".checkpoint.parquet")]


def test_a_claim_has_no_data_and_each_commit_names_the_ledgers_state(job):
    job.send(*events("ab"))
    job.drain()
    claim, data = ({kind: body for a in job.actions(v) for kind, body in a.items()} for v in (1, 2))
    assert claim.keys() == {"commitInfo", "txn"} and data.keys() == {"commitInfo", "txn", "add"}
    assert claim["commitInfo"] != data["commitInfo"]
    assert abs(data["txn"]["lastUpdated"] / 1000 - time.time()) < 600
    assert "/" not in data["add"]["path"] and data["add"]["dataChange"]
    assert data["add"]["size"] == len(job.read_file(f"{job.location()}/{data['add']['path']}"))
    state = job.table.load().transaction_version(f"oncesink.oncesink.{job.name}")
    assert f"{state:016x}.state" in job.ledger_files()
    assert job.log_names() == [f"{version:020}.json" for version in range(job.version() + 1)]


def test_s3s_409_is_tried_again_and_every_commit_is_conditional(delta_s3_job):
    job = delta_s3_job
    proxy = job.s3_proxy()
    proxy.on_next_write(
        lambda _: Answer(409, b"<Error><Code>ConditionalRequestConflict</Code></Error>")
    )
    job.send(*events([0, 1]))
    job.drain()
    job.assert_each_once(2)
    first, again = proxy.writes()
    assert first.path == again.path
    conditions = [
        {k.lower(): v for k, v in r.headers.items()}.get("if-none-match")
        for r in proxy.requests
        if r.commits
    ]
    assert set(conditions) == {"*"}


def test_our_checkpoint_holds_all_that_the_log_held(job):
    job.use_table(EVENTS, ["pad"], {"delta.checkpointInterval": "4"})
    job.append({"id": "gone", "pad": "x"}, {"id": "other", "n": 7, "pad": "a b%"}, {"id": "none"})
    job.delete_where("pad = 'x'")
    domain = {"domain": "theirs", "configuration": '{"k": 1}', "removed": False}
    job.commit_by_hand(
        protocol("domainMetadata"),
        {"domainMetadata": domain},
        {"txn": {"appId": "theirs", "version": 41}},
    )
    worker = job.start()
    job.commit_each(range(5))
    assert worker.terminate() == 0
    assert checkpoints(job) == [4, 8]
    assert (
        json.loads(job.read_file(f"{job.location()}/_delta_log/_last_checkpoint"))["version"] == 8
    )

    def described():
        table = job.table.load()
        adds = sorted(job.adds(), key=lambda add: add["path"])
        return (
            job.sorted_rows(),
            adds,
            repr(table.metadata()),
            repr(table.protocol()),
            table.transaction_version("theirs"),
        )

    before = described()
    job.clean_log(8)
    assert described() == before and before[-1] == 41
    actions = job.parquet(job.log_file(8, "checkpoint.parquet")).read().to_pylist()
    assert [action["domainMetadata"] for action in actions if action["domainMetadata"]] == [domain]
    assert sum(bool(action["remove"]) for action in actions) == 1
    job.send(*events([0, 5]))
    job.drain()
    assert job.ids() == [*"012345", "none", "other"]


@pytest.mark.parametrize(
    "form", ["whole", "in parts", "with no pointer", "beside an unfinished one"]
)
def test_it_reads_the_checkpoints_of_delta_rs(job, form):
    job.send(*events("ab"))
    job.drain()
    job.append({"id": "other"})
    job.table.load().create_checkpoint()
    version = job.version()
    job.clean_log(version)
    whole, pointer = (
        job.log_file(version, "checkpoint.parquet"),
        f"{job.location()}/_delta_log/_last_checkpoint",
    )
    actions = job.parquet(whole).read()

    def write_part(version, number, rows):
        path = job.log_file(version, f"checkpoint.{number:010}.{2:010}.parquet")
        library("pyarrow.parquet").write_table(rows, path)

    if form == "in parts":
        write_part(version, 1, actions[:2])
        write_part(version, 2, actions[2:])
        job.delete_file(whole)
        job.write_file(
            pointer, json.dumps({"version": version, "size": len(actions), "parts": 2}).encode()
        )
    elif form == "with no pointer":
        job.delete_file(pointer)
    elif form == "beside an unfinished one":
        job.commit_by_hand({"commitInfo": {"operation": "WRITE"}})
        write_part(version + 1, 1, actions[:1])
    job.send(*events("bc"))
    job.drain()
    assert job.ids() == ["a", "b", "c", "other"]
    assert job.findings() == {"unexplained": 1}


@pytest.mark.parametrize("damage", ["a gap", "half a commit", "half a checkpoint"])
def test_a_damaged_log_is_never_written_to(job, damage):
    job.connector["errors.retry_timeout"] = "1s"
    job.send(*events("a"))
    job.drain()
    job.append({"id": "other"})
    version = job.version()
    if damage == "half a checkpoint":
        job.table.load().create_checkpoint()
        job.clean_log(version)
    path = (
        job.log_file(version, "checkpoint.parquet") if "checkpoint" in damage else job.log_file(2)
    )
    if damage == "a gap":
        job.delete_file(path)
    else:
        job.write_file(path, job.read_file(path)[:-40])
    names = job.log_names()
    job.send(*events("ab"))
    assert job.location() in job.refusal()
    assert job.log_names() == names


def move_on_and_clean_up(job):
    """Another writer takes the next versions, and a cleanup frees their names again."""
    job.append({"id": "other"})
    job.append({"id": "other"})
    job.table.load().create_checkpoint()
    job.table.load().cleanup_metadata()
    assert f"{job.version() - 1:020}.json" not in job.log_names()


@pytest.fixture
def forgetful_job(delta_s3_job):
    delta_s3_job.use_table(
        EVENTS,
        properties={
            "delta.logRetentionDuration": "interval 0 seconds",
            "delta.enableExpiredLogCleanup": "false",
        },
    )
    return delta_s3_job


def test_a_late_write_of_a_version_that_was_cleaned_up_is_not_taken_for_a_commit(forgetful_job):
    job = forgetful_job
    held = job.s3_proxy().hold_next_write()
    job.send(*events("a"))
    job.start()
    held.request()
    move_on_and_clean_up(job)
    assert held.release().status == 200
    job.send(*events("ab"))
    job.await_read()
    assert job.ids() == ["a", "b", "other", "other"]


def test_a_worker_that_slept_through_a_cleanup_goes_on_at_the_logs_end(forgetful_job):
    job = forgetful_job
    job.properties["session.timeout.ms"] = 30000
    worker = job.start()
    job.commit_each("a")
    job.await_read()
    worker.freeze()
    move_on_and_clean_up(job)
    job.send(*events("ab"))
    worker.thaw()
    job.await_read()
    assert job.ids() == ["a", "b", "other", "other"]


@pytest.mark.slow
def test_a_thawed_worker_whose_old_version_is_free_again_changes_nothing(forgetful_job):
    job = forgetful_job
    job.send(*events("a"))
    zombie, held = job.freeze_in_mid_commit()
    job.start()
    job.await_read()
    move_on_and_clean_up(job)
    assert held.release().status == 200
    zombie.thaw()
    zombie.await_log("standing by")
    job.send(*events("ab"))
    job.await_read()
    assert job.ids() == ["a", "b", "other", "other"]


def test_a_restore_is_noticed_behind_a_later_checkpoint(job):
    for id in "ab":
        early = job.version()
        job.send(*events(id))
        job.drain()
    job.restore(early)
    job.append({"id": "other"})
    job.table.load().create_checkpoint()
    job.send(*events("c"))
    rollback_mark(job.refusal())
    assert job.ids() == ["a", "other"]


@pytest.mark.parametrize(
    "feature",
    ["rowTracking", "v2Checkpoint", "inCommitTimestamp", "catalogManaged", "fromTheFuture"],
)
def test_a_feature_that_we_lack_is_refused_by_name(job, feature):
    job.commit_by_hand(protocol("appendOnly", feature))
    job.send(*events("a"))
    assert feature in job.check_refusal() and feature in job.refusal()
    assert len(job.log_names()) == 2


@pytest.mark.parametrize(
    "feature, properties, of_column, words",
    [
        ("invariants", {}, {"delta.invariants": '{"expression": {"expression": "n > 0"}}'}, "invariant"),
        ("checkConstraints", {"delta.constraints.positive": "n > 0"}, {}, "constraint"),
        ("generatedColumns", {}, {"delta.generationExpression": "length(id)"}, "generat"),
        ("identityColumns", {}, {"delta.identity.start": 1, "delta.identity.step": 1}, "identity"),
        ("columnMapping", {"delta.columnMapping.mode": "name"}, {}, "columnmapping"),
        ("appendOnly", {"delta.setTransactionRetentionDuration": "interval 7 days"}, {}, "settransactionretentionduration"),
    ],
)  # fmt: skip
def test_a_feature_that_is_in_use_is_refused_by_name(job, feature, properties, of_column, words):
    job.commit_by_hand(protocol(feature), metadata(job, properties, of_column))
    assert (
        words in job.check_refusal().replace(job.location(), "").replace(str(job.path), "").lower()
    )


def test_features_that_an_append_need_not_heed_are_accepted(job):
    harmless = ["appendOnly", "changeDataFeed", "timestampNtz", "deletionVectors", "vacuumProtocolCheck", "domainMetadata"]  # fmt: skip
    unused = ["invariants", "checkConstraints", "generatedColumns", "identityColumns", "columnMapping"]  # fmt: skip
    properties = {"delta.appendOnly": "true", "delta.enableChangeDataFeed": "true"}
    job.commit_by_hand(protocol(*harmless, *unused), metadata(job, properties))
    job.send(*events([0, 0]))
    job.drain()
    job.assert_each_once(1)


def test_a_constraint_that_is_added_in_mid_commit_stops_it(delta_s3_job):
    job = delta_s3_job

    def overtake(request):
        job.table.load().alter.add_constraint({"positive": "n > 0"})
        return request.forward()

    job.s3_proxy().on_next_write(overtake)
    job.send(*events("a", n=-1))
    assert "constraint" in job.refusal().replace(str(job.path), "").lower()
    assert job.ids() == []


@pytest.mark.slow
def test_a_table_whose_path_has_odd_characters_works_on_s3(delta_s3_job):
    job = delta_s3_job
    job.table.path += "/day=1+2"
    job.sink.update(path=job.table.path + "/", create=True)
    for _ in range(2):
        job.send(*events([0]))
        job.drain()
    job.assert_each_once(1)
