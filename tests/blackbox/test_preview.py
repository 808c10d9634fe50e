"""oncesink preview."""

import json

import pytest
from job import events


def preview(job, *flags):
    return [
        json.loads(line) for line in job.command("preview", "--json", *flags).stdout.splitlines()
    ]


def from_file(job, *values, flags=()):
    path = job.path.with_suffix(".jsonl")
    path.write_text(
        "".join((value if isinstance(value, str) else json.dumps(value)) + "\n" for value in values)
    )
    return preview(job, "--from-file", path, *flags)


def test_it_judges_the_next_records_as_a_run_would_and_changes_nothing(any_job):
    job = any_job
    job.connector["filter"] = [{"field": "value.id", "equals": "f", "not": True}]
    job.send(*events("a"))
    assert [row["verdict"] for row in preview(job)] == ["write"] and job.status() == []
    job.drain()
    job.send(*events("abbf"), {"n": 1})
    before = job.status()

    shown = preview(job)
    assert [(row["offset"], row["id"], row["verdict"]) for row in shown] == [
        (1, '"a"', "duplicate"),
        (2, '"b"', "write"),
        (3, '"b"', "duplicate"),
        (4, None, "filtered"),
        (5, None, "rejected"),
    ]
    assert '"b"' in shown[1]["effect"] or " b" in shown[1]["effect"]
    assert [row["verdict"] for row in preview(job, "--from", "earliest", "--limit", 2)] == [
        "write",
        "duplicate",
    ]
    assert job.status() == before and job.ids() == ["a"]
    job.drain()
    assert job.reasons() == {5: shown[4]["reason"]}


def test_rows(job):
    job.use_table("(id int PRIMARY KEY, at date)")
    shown = from_file(job, {"ID": 1, "at": "2024-10-04"}, "", {"id": "x"}, "{")
    assert [row["offset"] for row in shown] == [1, 3, 4]
    assert shown[0]["effect"] == 'upsert into public.t {"id":1,"at":"2024-10-04"}'
    assert "column id (integer)" in shown[1]["reason"] and shown[2]["verdict"] == "rejected"
    job.send_keyed(("7", None))
    assert preview(job)[0]["effect"] == 'delete from public.t {"id":7}'
    assert "is outside" in job.command("preview", "--from", 99, status=2).stderr


def test_a_rejected_record_does_not_spend_its_id(job):
    assert [row["verdict"] for row in from_file(job, {"id": "a", "n": "x"}, {"id": "a"})] == [
        "rejected",
        "write",
    ]


@pytest.mark.parametrize(
    ("sink", "effect"),
    [
        ({"table": "fresh", "create": True}, "CREATE TABLE"),
        ({"on_unknown_field": "add_column"}, "ALTER TABLE"),
        (
            {
                "table": None,
                "mode": "sql",
                "statement": "INSERT INTO events (id) VALUES ({{value.id}})",
            },
            "\n$1 = a",
        ),
    ],
)
def test_statements_are_shown_and_not_run(job, sink, effect):
    job.sink.update(sink)
    assert effect in from_file(job, {"id": "a", "extra": 1})[0]["effect"]
    assert (
        job.db.one("SELECT count(*) FROM information_schema.columns WHERE column_name = 'extra'")
        == job.rows()
        == 0
    )


def test_commands_need_no_server(redis_job):
    redis_job.server.stop()
    redis_job.properties["bootstrap.servers"] = "127.0.0.1:1"
    redis_job.use(command="hset", ttl="1m")
    (row,) = from_file(redis_job, {"id": "a"}, flags=["--key", "k"])
    assert row["effect"] == f"HSET {redis_job.topic}:k id a\nPEXPIRE {redis_job.topic}:k 60000"


def test_a_request_is_the_one_that_is_sent(http_job):
    http_job.sink.update(url=http_job.endpoint.url + "/{{value.id}}", body={"n": "{{value.n}}"})
    http_job.send({"id": "a b", "n": 1})
    (row,) = preview(http_job)
    assert http_job.requests == []
    http_job.drain()
    (sent,) = http_job.requests
    assert (
        row["effect"]
        == f"POST {http_job.endpoint.url}{sent.path}\nIdempotency-Key: {sent.key}\n{sent.body.decode()}"
    )


def test_files_as_editors_save_them(job, tmp_path):
    path = tmp_path / "records.jsonl"
    path.write_bytes(b'\xef\xbb\xbf{"id": "a"}\r\n\r\n{"id": "a"}')
    assert job.command("preview", "--from-file", path).stdout.splitlines() == [
        'line 1  write  ID "a"',
        '    insert into public.events {"id":"a"}',
        'line 3  duplicate  ID "a"',
    ]
    path.write_text('{"id": "a"}', "utf-16")
    assert "UTF-16" in job.command("preview", "--from-file", path, status=2).stderr
    assert (
        "cannot be read"
        in job.command("preview", "--from-file", tmp_path / "missing", status=2).stderr
    )


def test_a_table_that_is_yet_to_be_made(job):
    job.use_table("(unused int)", table="fresh", create=True, key="id")
    job.send_keyed(("1", {"id": 1}), ("2", {"id": 2}), ("1", None))
    first, *rest = (row["effect"] for row in preview(job))
    assert first.startswith("CREATE TABLE")
    assert rest == [
        'write into public.fresh from {"id":2}',
        "delete from public.fresh by the key 1",
    ]
