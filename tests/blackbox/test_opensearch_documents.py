"""Which document a record goes to, and what it does there."""

import base64
import json

import pytest
from api import serve
from job import events, load_example

from tests.harness import wait_for
from tests.harness.http_proxy import Answer

AT = {"@timestamp": "2024-10-04T13:05:00Z"}


def test_a_key_is_a_document_and_a_record_with_none_is_known_by_its_place(opensearch_job):
    job = opensearch_job
    job.use(type="elasticsearch")
    odd = 'a"/\\ é\n'
    job.send_keyed(
        ("a", {"v": 1}),
        ("a", '{\n"w": 1.50\n}'),
        ("b", {"v": 1}),
        ("b", None),
        (odd, {"v": 2}),
        ("never", None),
        (None, {"v": 3}),
    )
    assert '{"delete":{"_index":' in job.command("preview").stdout
    job.drain()
    assert job.search.documents() == {"a": {"w": 1.5}, odd: {"v": 2}, f"{job.topic}+0+6": {"v": 3}}
    assert job.findings() == {} and job.letters() == []
    job.search.call("DELETE", f"/{job.index}/_doc/a")
    job.search.call("PUT", f"/{job.index}/_doc/{job.topic}%2B0%2B6", {"v": 4})
    job.search.call("PUT", f"/{job.index}/_doc/other", {"v": 4})
    assert job.findings(1) == {"missing": 1, "different": 1, "unexplained": 1}


def test_partial_updates_merge_and_a_tombstone_still_deletes(opensearch_job):
    job = opensearch_job
    job.use()
    job.send_keyed(("old", {"v": 1}))
    job.drain()
    job.use("update")
    job.send_keyed(
        ("a", {"v": 1, "o": {"x": 1}}),
        ("a", {"w": 2, "o": {"y": 2}}),
        ("old", {"w": 1}),
        ("old", None),
    )
    job.send_keyed(("b", {"v": 1}), ("b", None), ("b", {"w": 1}))
    job.leave_in_doubt(landed=True)
    job.drain()
    assert job.search.documents() == {"a": {"v": 1, "w": 2, "o": {"x": 1, "y": 2}}, "b": {"w": 1}}
    assert job.findings() == {}


def test_a_version_from_the_record_holds_back_what_is_stale_and_counts_it(opensearch_job):
    job = opensearch_job
    job.use(version="value.at")
    job.connector["transform"] = [
        {"type": "delete", "filter": [{"field": "value.gone", "exists": True}]}
    ]
    at = "2024-01-0{}T00:00:00Z".format
    job.send_keyed(("a", {"at": at(2), "v": 1}), ("a", {"at": at(1)}), ("a", {"at": at(2), "v": 2}))
    job.send_keyed(
        ("b", {"at": at(3), "gone": 1}), ("b", {"at": at(2)}), ("c", {"v": 1}), ("c", {"at": -1})
    )
    api = serve(job)
    job.await_read()
    assert job.search.documents() == {"a": {"at": at(2), "v": 2}}
    assert job.reasons().keys() == {5, 6}
    wait_for(lambda: api.metric("sink_events_total", event="conflict") == 2, "the conflicts")
    assert job.findings() == {}


def test_each_bad_document_is_one_dead_letter(opensearch_job):
    job = opensearch_job
    job.create_index(**{"mapping.total_fields.limit": 5})
    job.use()
    bad = [
        ("k", {"n": "x"}, "mapper_parsing_exception"),
        ("k", '{"n": 1, "n": 2}', "Duplicate field"),
        ("k", {"_id": "x"}, "metadata field"),
        ("k", [1], "must be an object"),
        ("k", {f"f{i}": 1 for i in range(9)}, "Limit of total fields"),
        ("", {"n": 1}, "1 to 512 bytes"),
        ("k" * 513, {"n": 1}, "1 to 512 bytes"),
        (b"\xff", {"n": 1}, "is not text"),
        (None, None, "names no document"),
    ]
    for mode in "index", "update":
        job.sink["mode"] = mode
        first = job.sent
        job.send_keyed(*[(key, value) for key, value, _ in bad], (mode, {"n": 1}))
        job.drain()
        reasons = job.reasons()
        assert [words for i, (*_, words) in enumerate(bad) if words not in reasons[first + i]] == []
    assert job.search.documents() == {"index": {"n": 1}, "update": {"n": 1}}


def test_records_name_their_index_and_shard_but_cannot_reach_others(opensearch_job):
    job = opensearch_job
    job.use(index=job.index + "-{{value.shop}}", routing="{{value.shop}}")
    shops = ["north", "south", "North", "*", "a,b", "a/_doc", "a%2f"]
    job.send_keyed(*[(str(i), {"shop": shop}) for i, shop in enumerate(shops)])
    job.drain()
    found = {(hit["_index"].removeprefix(job.index), hit["_routing"]) for hit in job.search.hits()}
    assert found == {("-north", "north"), ("-south", "south"), ("-a%2f", "a%2f")}
    assert job.reasons().keys() == {2, 3, 4, 5} and "lower case" in job.reasons()[2]
    assert job.findings() == {}


def test_verify_raises_no_alarm_for_a_field_that_the_index_leaves_out(opensearch_job):
    job = opensearch_job
    job.search.create(mappings={"_source": {"excludes": ["v"]}})
    job.send(*events("a", v=1))
    job.drain()
    assert job.findings() == {}


def test_check_says_that_an_index_does_not_belong_in_the_url(opensearch_job):
    job = opensearch_job
    job.sink["url"] += "/" + job.index
    assert "goes in sink.index" in job.command("check", status=1).stdout


def test_a_topic_that_can_be_no_index_stops_the_connector(opensearch_job):
    job = opensearch_job
    del job.sink["index"]
    job.connector["transform"] = [{"type": "topic", "to": "Orders"}]
    job.send(*events("a"))
    assert "lower case" in job.refusal()


def test_a_data_stream_is_made_by_its_template_and_keeps_its_pipeline(opensearch_job):
    job = opensearch_job
    job.search.call(
        "PUT",
        f"/_ingest/pipeline/{job.index}",
        {"processors": [{"set": {"field": "via", "value": "own"}}]},
    )
    job.search.make_data_stream_template(settings={"default_pipeline": job.index})
    job.sink["mode"] = "index"
    job.send(*events("aab", **AT), *events("c"))
    assert "set sink.mode to create" in job.refusal()
    job.sink["mode"] = "create"
    job.drain()
    assert [(hit["_source"]["id"], hit["_source"]["via"]) for hit in job.search.hits()] == [
        ("a", "own"),
        ("b", "own"),
    ]
    assert "@timestamp" in job.reasons()[3]
    assert job.findings() == {}

    job.search.call("POST", f"/{job.index}/_rollover")
    job.search.call("PUT", f"/{job.index}/_create/{job.topic}%2B0%2B0", {"id": "a"} | AT)
    assert job.findings(1) == {"doubled": 1}
    job.command("ledger delete", "--yes")


def test_each_failure_in_a_pipeline_is_put_down_to_its_own_record(opensearch_job):
    job = opensearch_job
    steps = [
        {"drop": {"if": "ctx.id.startsWith('drop')"}},
        {"fail": {"if": "ctx.id.startsWith('fail')", "message": "no {{id}}"}},
        {"convert": {"field": "n", "type": "integer"}},
    ]
    job.sink["pipeline"] = job.index
    assert "does not exist" in job.command("check", status=1).stdout
    job.search.call("PUT", f"/_ingest/pipeline/{job.index}", {"processors": steps})
    job.send(
        *events(["a", "fail1", "drop1", "b", "fail2", "drop2"], n="1"),
        *events(["c"], n="x"),
        *events("d", n=1),
    )
    job.drain()
    assert job.ids() == ["a", "b", "d"]
    reasons = job.reasons()
    assert reasons.keys() == {1, 4, 6} and "no fail1" in reasons[1] and "no fail2" in reasons[4]


def test_a_time_series_is_refused_at_the_start(opensearch_job):
    """Only Elasticsearch has them, so the proxy answers as its documentation says."""
    job = opensearch_job
    backing = {".ds-1": {"data_stream": job.index, "settings": {"index": {"mode": "time_series"}}}}
    job.use_proxy().on_other = lambda r: (
        Answer(200, json.dumps(backing).encode()) if job.index in r.path else r.forward()
    )
    assert "is a time series" in job.command("check", status=1).stdout


@pytest.mark.parametrize(
    "auth, header",
    [
        ({"api_key": "c2VjcmV0LWtleQ=="}, "ApiKey c2VjcmV0LWtleQ=="),
        ({"type": "api_key", "api_key": "id:secret-key"}, "ApiKey " + base64.b64encode(b"id:secret-key").decode()),
        ({"user": "me", "password": "secret-word"}, "Basic " + base64.b64encode(b"me:secret-word").decode()),
        ({"type": "aws_sigv4", "service": "es", "region": "eu-west-1"}, "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/"),
    ],
)  # fmt: skip
def test_every_request_logs_in_and_no_secret_is_shown(
    opensearch_job, no_aws_settings, auth, header
):
    job = opensearch_job
    job.sink["auth"] = auth
    job.connector["aws"] = {"access_key_id": "AKIDEXAMPLE", "secret_access_key": "secret-access"}
    job.use_proxy().on_next_write(lambda r: Answer(401, r.headers["Authorization"].encode()))
    job.send(*events("a"))
    log = job.drain().stderr
    assert job.ids() == ["a"] and "HTTP 401" in log
    assert all(
        request.headers["Authorization"].startswith(header) for request in job.proxy.requests
    )
    assert "service" in auth or header.split()[1] not in log


def test_the_example(opensearch_job):
    job = opensearch_job
    load_example(job, "opensearch")
    text = job.path.read_text().replace('"index": "products"', f'"index": "{job.index}"')
    job.path.write_text(text.replace('"catalog"', f'"{job.name}"'))
    old, new = {"event_id": "e-1", "price": 5}, {"event_id": "e-2", "price": 6}
    job.send_keyed(
        ("sku-1", old),
        ("sku-1", new),
        ("sku-1", old),
        ("sku-2", {"event_id": "e-3"}),
        ("sku-2", None),
    )
    job.drain()
    assert job.search.documents() == {"sku-1": new}
