"""What a request holds, and that a record's text stays text in it."""

import json
import re
import sqlite3
import threading
import uuid
from urllib.parse import parse_qs
from xml.etree import ElementTree

import pytest
from http_job import Endpoint
from job import events

from examples.receiver import make_server
from tests.harness import ROOT

NASTY = "a/b?c=d&e#f \"<'>\\ %41 é"


@pytest.fixture
def job(http_job):
    return http_job


def test_defaults(job):
    body = '{"id": "a",  "amount": 1234567890123456789.01}'
    job.send(body, None)
    job.drain()
    (request,) = job.requests
    assert (request.method, request.body.decode()) == ("POST", body)
    assert request.headers["Content-Type"] == "application/json"
    assert str(uuid.UUID(request.key)) == request.key
    assert job.counts()["filtered"] == 1


def test_text_stays_text_in_the_url_and_headers(job):
    job.sink["url"] += "/items/{{value.v}}/x?q={{value.v}}&o={{value.no?}}"
    job.sink.update(
        method="{{value.m}}",
        headers={"X-V": "<{{value.v}}>", "X-No": "{{value.no?}}", "X-Empty": ""},
    )
    refused = ["..", ".", "", "../../admin", "a\r\nX-Evil: 1", "x" * 9000]
    job.send(*({"id": i, "v": v, "m": "put"} for i, v in enumerate([NASTY, *refused])))
    job.send({"id": "m", "v": "v", "m": "GET /admin"})
    job.drain()
    (request,) = job.requests
    encoded = "a%2Fb%3Fc%3Dd%26e%23f%20%22%3C%27%3E%5C%20%2541%20%C3%A9"
    assert (request.method, request.path) == ("PUT", f"/items/{encoded}/x?q={encoded}&o=")
    assert request.headers["X-V"].encode("latin-1").decode() == f"<{NASTY}>"
    assert (request.headers["X-No"], request.headers["X-Empty"]) == (None, "")
    causes = ["structure"] * 4 + ["line break", "longer than", "is not POST"]
    assert all(c in r for c, r in zip(causes, job.reasons().values(), strict=True))


@pytest.mark.parametrize(
    ("sink", "content_type", "read"),
    [
        ({"body": {"v": "{{value.v}}"}}, "json", lambda b: json.loads(b)["v"]),
        ({"body": '{"v": "={{value.v}}"}'}, "json", lambda b: json.loads(b)["v"][1:]),
        ({"body_format": "text", "headers.Content-Type": "application/json", "body": '{"v": "{{value.v}}"}'}, "json", lambda b: json.loads(b)["v"]),
        ({"body_format": "form"}, "urlencoded", lambda b: parse_qs(b)["v"][0]),
        ({"body_format": "form", "body": {"a&b": "= {{value.v}}"}}, "urlencoded", lambda b: parse_qs(b)["a&b"][0][2:]),
        ({"body_format": "form", "body": "x=1&v={{value.v}}"}, "urlencoded", lambda b: parse_qs(b)["v"][0]),
        ({"body_format": "xml", "body": '<a v="{{value.v}}"/>'}, "xml", lambda b: ElementTree.fromstring(b).get("v")),
        ({"body_format": "text", "body": "{{value.v}}", "headers.content-type": "text/x"}, "text/x", str),
    ],
)  # fmt: skip
def test_body_formats(job, sink, content_type, read):
    job.sink.update(sink)
    job.send({"id": "a", "v": NASTY + "\n"})
    job.drain()
    (request,) = job.requests
    (sent_type,) = request.headers.get_all("Content-Type")
    assert content_type in sent_type
    assert read(request.body.decode()) == NASTY + "\n"


def test_routes_and_tombstones(job):
    other = Endpoint()
    job.sink.update(
        headers={"X-All": "1", "X-Own": "sink", "Authorization": "for the first host"},
        routes=[
            {
                "filter": {"field": "value", "exists": False},
                "url": job.endpoint.url + "/{{key}}",
                "on_tombstone": "send",
            },
            {
                "filter": {"field": "value.kind", "equals": "paid"},
                "url": other.url,
                "headers": {"x-own": "route"},
                "status.success": 400,
                "auth.type": "none",
            },
            {"filter": {"field": "value.kind", "exists": True}, "method": "PATCH"},
        ],
    )
    other.respond = lambda _: 400
    job.send({"id": "a", "kind": "paid"}, {"id": "b", "kind": "new"}, {"id": "c"}, None, key="k")
    job.drain()
    other.close()
    (paid,) = other.requests
    assert (paid.headers["X-All"], paid.headers.get_all("X-Own")) == ("1", ["route"])
    assert [(r.method, r.path, r.body[:11]) for r in job.requests] == [
        ("PATCH", "/", b'{"id": "b",'),
        ("DELETE", "/k", b""),
    ]
    assert paid.headers["Authorization"] is None and job.requests[0].headers["Authorization"]
    assert paid.at < job.requests[0].at
    assert list(job.reasons()) == [2] and "no route" in job.reasons()[2]


def test_dead_route_does_not_hold_up_another_host(job):
    dead = Endpoint()
    dead.respond = lambda _: 503
    job.sink.update(
        order="none", routes=[{"filter": {"field": "value.n", "equals": 1}, "url": dead.url}, {}]
    )
    job.send(*events(range(200), n=1), *events(range(200, 400)))
    job.start()
    job.await_rows(200)
    dead.close()


def test_records_share_requests_and_only_the_bad_one_is_rejected(job):
    job.sink.update(records_per_request=8, url=job.endpoint.url + "/{{value.to}}")
    job.endpoint.respond = lambda r: 422 if b'"5"' in r.body else job.endpoint.apply(r)
    job.send(*events(range(10), to="a"), *events([10], to="b"))
    job.drain()
    assert [item["id"] for item in job.effects()] == [str(i) for i in range(11) if i != 5]
    assert [(r.path, len(r.json)) for r in job.requests[:1] + job.requests[-2:]] == [
        ("/a", 8),
        ("/a", 2),
        ("/b", 1),
    ]
    assert list(job.reasons()) == [5]


def test_lines_and_the_size_of_a_request(job):
    job.sink.update(records_per_request=100, join_as="lines", max_request_bytes="30B")
    job.send('{"id":\n"a"}', *events("bc"))
    job.drain()
    assert [r.body for r in job.requests] == [b'{"id": "a"}\n{"id": "b"}\n', b'{"id": "c"}\n']
    assert job.requests[0].headers["Content-Type"] == "application/x-ndjson"


def test_own_key_in_another_header(job):
    job.sink["idempotency"] = {"header": "X-Key", "quoted": True, "key": "order-{{value.id}}"}
    job.send(*events(['a"b']))
    job.drain()
    assert (job.requests[0].headers["X-Key"], job.requests[0].key) == ('"order-a\\"b"', None)


def test_concurrency_is_reached_and_not_passed(job):
    job.sink.update(order="none", concurrency=5)
    together = threading.Barrier(5, timeout=30)
    free = threading.Semaphore(5)

    def respond(_):
        if not free.acquire(blocking=False):
            return 400
        together.wait()
        free.release()
        return 200

    job.endpoint.respond = respond
    job.send(*events(range(50)))
    job.drain()
    assert job.counts()["written"] == len(job.requests) == 50


def test_huge_response_is_cut_short(job):
    job.endpoint.answer_first(
        (400, {}, b"why \x1b" + b"x" * 50_000_000), (201, {}, b"x" * 50_000_000)
    )
    job.send(*events("ab"))
    job.drain()
    assert re.fullmatch(r"HTTP 400: why \\x1bx{200,300}\W*", job.reasons()[0])
    assert len(job.requests) == 2


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"url": None}, "sink.url: is required"),
        ({"url": "example.com/x"}, "must start with https://"),
        ({"url": "http://{{value.host}}/x"}, "may not choose the host"),
        ({"url": "http://example.com{{value.path}}"}, "may not choose the host"),
        ({"headers": {"Host": "{{key}}"}}, "may not choose the host"),
        ({"headers": {"A b": "c"}}, "is not a header's name"),
        ({"headers": {"Idempotency-Key": "{{key}}"}}, "set idempotency.key"),
        ({"url": "http://example.com/{key}"}, "a hole takes two braces"),
        ({"method": "GET", "body": {}}, "is never sent with GET"),
        ({"headers.Content-Type": "application/x-www-form-urlencoded"}, "must be form"),
        ({"method": "PSOT"}, 'did you mean "POST"'),
        ({"body": "hello {{key}}"}, "set body_format"),
        ({"status.success": "200-302"}, "a redirect does not deliver"),
        ({"status": {"success": 409, "reject": "4xx"}}, "in status.success too"),
        ({"idempotency.key": "value.id"}, "write a hole"),
        ({"idempotency.key": "{{key}}", "records_per_request": 2}, "must be 1"),
        (
            {"body_format": "text", "body": "{{key}}\n", "records_per_request": 2},
            "body: has a line break",
        ),
        (
            {"body_format": "xml", "body": "<a>\r</a>", "records_per_request": 2},
            "body: has a line break",
        ),
        ({"auth": {"type": "oauth2", "token": "t"}}, "auth.client_id: is required"),
        ({"signing.secret": "plain words"}, "is not whsec_"),
        ({"routes": [{"urll": "x"}]}, 'routes[0].urll: unknown key; did you mean "url"'),
    ],
)
def test_config_problems(job, change, problem):
    job.sink.update(change)
    assert problem in job.command("check", "--offline", status=2).stderr


def test_ledger_keys(job, db, redis_job):
    job.connector["ledger.type"] = "postgres"
    assert "ledger.url: is required" in job.command("check", status=2).stderr
    job.connector["ledger.url"] = db.url
    assert "CREATE TABLE" in job.command("ledger sql").stdout
    redis_job.connector["ledger.type"] = "kafka"
    assert "only for the HTTP sink" in redis_job.command("check", status=2).stderr


def test_example_sends_changes_to_two_endpoints(job, tmp_path, monkeypatch):
    databases = {name: str(tmp_path / name) for name in ("CRM", "BILLING")}
    servers = [make_server(path, 0) for path in databases.values()]
    for name, server in zip(databases, servers, strict=True):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv(f"{name}_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    text = (ROOT / "examples/changes.json").read_text()
    job.path.write_text(
        text.replace('"customers"', f'"{job.topic}"').replace("changes-to", job.name)
    )
    job.file = lambda: job.path

    change = {"change_id": "c1", "op": "u", "after": {"name": "Ada", "email": "a+b@example.com"}}
    job.send(change, change, {"change_id": "c2", "op": "d", "after": None}, None, key="7")
    job.drain()

    def effects(name):
        return sqlite3.connect(databases[name]).execute("SELECT * FROM effects").fetchall()

    assert effects("CRM") == [
        ("PUT", "/contacts/7", b'{"fullName":"Ada","emails":["a+b@example.com"]}'),
        ("DELETE", "/contacts/7", b""),
    ]
    assert effects("BILLING") == [
        ("POST", "/sync", b"customer=7&action=u&email=a%2Bb%40example.com"),
        ("POST", "/sync", b"customer=7&action=d&email="),
    ]

    # The same keys again, which the receiver knows.
    crm = ("--connector", f"{job.name}-crm", "--yes")
    job.command("ledger forget-ids", *crm)
    job.command("offsets reset", "--to", "earliest", "--keep-ids", *crm)
    assert "written 4" in job.drain().stdout
    assert len(effects("CRM")) == 2
    for server in servers:
        server.shutdown()
