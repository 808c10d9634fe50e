"""Credentials, signatures, TLS, HTTP/2 and proxies."""

import base64
import json
from urllib.parse import parse_qs

import pytest
from certificates import make_certificates
from http_job import Endpoint
from job import events
from standardwebhooks import Webhook, WebhookVerificationError

from tests.harness import wait_for
from tests.harness.servers import Server

SECRET = "planted:se cret+1"


@pytest.fixture
def job(http_job):
    return http_job


def basic(text):
    return "Basic " + base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    ("sink", "header"),
    [
        ({"auth": {"user": "ada", "password": SECRET}}, basic(f"ada:{SECRET}")),
        ({"auth.type": "bearer", "auth.token": SECRET}, f"Bearer {SECRET}"),
        ({"headers.Authorization": f"Key {SECRET}"}, f"Key {SECRET}"),
    ],
)
def test_credentials_are_sent_and_never_shown(job, sink, header):
    job.sink.update(sink)
    job.sink["url"] += "/hook-planted?key=planted"
    job.endpoint.respond = lambda r: (
        400 if len(job.requests) > 5 else 500,
        {},
        f"got {r.headers['Authorization']}".encode(),
    )
    job.send(*events("a"))
    log = job.drain().stderr
    assert job.requests[0].headers["Authorization"] == header
    assert "HTTP 500: got" in log
    for text in log, job.reasons()[0]:
        assert "planted" not in text and header.split()[1] not in text


def test_rotated_token_file_is_read_after_a_401(job, tmp_path):
    file = tmp_path / "token"
    file.write_text("old-token\n")
    job.sink["auth.token"] = f"${{file:{file}}}"
    job.endpoint.respond = lambda r: (
        200 if r.headers["Authorization"] == "Bearer new-token" else 401
    )
    job.send(*events("a"))
    job.start().await_log("HTTP 401")
    file.write_text("new-token\n")
    job.await_read()
    assert job.counts()["written"] == 1


class Issuer(Endpoint):
    def __init__(self):
        super().__init__()
        self.lifetime, self.is_down, self.valid = 3600, False, set()
        self.respond = self.issue

    def issue(self, _):
        if self.is_down:
            return 400, {}, b'{"error": "invalid_client"}'
        self.valid.add(f"Bearer issued-{len(self.requests)}")
        answer = {"access_token": f"issued-{len(self.requests)}", "expires_in": self.lifetime}
        return 200, {}, json.dumps(answer).encode()


@pytest.fixture
def issuer(job):
    issuer = Issuer()
    job.sink["auth"] = {
        "token_url": issuer.url,
        "client_id": "me",
        "client_secret": SECRET,
        "scope": "a b",
    }
    job.endpoint.respond = lambda r: (
        job.endpoint.apply(r) if r.headers["Authorization"] in issuer.valid else 401
    )
    yield issuer
    issuer.close()


def test_oauth2_token_is_shared_and_replaced_when_revoked(job, issuer):
    job.sink["order"] = "none"
    worker = job.start()
    job.send(*events(range(20)))
    job.await_read()
    (asked,) = issuer.requests
    assert parse_qs(asked.body.decode()) == {"grant_type": ["client_credentials"], "scope": ["a b"]}
    assert asked.headers["Authorization"] == basic("me:planted%3Ase%20cret%2B1")

    issuer.valid.clear()
    issuer.is_down = True
    job.send(*events(range(20, 40)))
    worker.await_log("token_url gave no access_token: HTTP 400: invalid_client")
    issuer.is_down = False
    job.await_read()
    job.assert_each_once(40)
    assert len(issuer.valid) == 1
    assert "planted" not in worker.log and "issued" not in worker.log


def test_oauth2_token_is_renewed_before_it_expires(job, issuer):
    issuer.lifetime = 1
    job.sink.update(rate_limit=10, **{"auth.credentials_in": "body"})
    job.send(*events(range(25)))
    job.drain()
    assert len(job.requests) == 25
    assert len({request.headers["Authorization"] for request in job.requests}) >= 3
    assert parse_qs(issuer.requests[0].body.decode())["client_secret"] == [SECRET]


def test_check_tries_the_token_and_the_connection_but_sends_nothing(job, issuer):
    job.command("check")
    issuer.is_down = True
    assert "invalid_client" in job.command("check", status=1).stdout
    issuer.is_down = False
    job.endpoint.close()
    assert "cannot connect to" in job.command("check", status=1).stdout
    assert job.requests == []


def test_signatures_verify_with_the_standard_webhooks_library(job):
    old, new, wrong = ("whsec_" + base64.b64encode(bytes([i]) * 32).decode() for i in range(3))
    job.sink["signing.secret"] = [old, new]
    job.endpoint.answer_first((503, {"Retry-After": "1"}, b""))
    job.send(*events("é"))
    job.drain()
    first, again = job.requests
    for request in first, again:
        for secret in old, new:
            assert Webhook(secret).verify(request.body, dict(request.headers)) == {"id": "é"}
        with pytest.raises(WebhookVerificationError):
            Webhook(wrong).verify(request.body, dict(request.headers))
    assert first.headers["webhook-id"] == again.headers["webhook-id"] == first.key
    assert first.headers["webhook-timestamp"] != again.headers["webhook-timestamp"]


def served(nginx, count):
    """The protocols and the number of connections of that many requests."""

    def lines():
        found = (nginx.dir / "requests").read_text().splitlines()
        return len(found) >= count and [line.split() for line in found]

    requests = wait_for(lines, "nginx's log")
    return {line[0] for line in requests}, len({line[1] for line in requests})


def test_tls_is_verified_and_takes_a_client_certificate_and_http2(job, tmp_path):
    make_certificates(tmp_path)
    job.sink["order"] = "none"
    job.send(*events(range(200)))
    with Server("nginx") as nginx:
        by_address = nginx.start(
            "ssl",
            f"""ssl_certificate {tmp_path}/server.crt; ssl_certificate_key {tmp_path}/server.key;
                ssl_client_certificate {tmp_path}/ca.crt; ssl_verify_client on;""",
        )
        job.sink["url"] = by_name = by_address.replace("127.0.0.1", "localhost")
        job.connector["errors.retry_timeout"] = "0s"
        assert "certificate" in job.refusal()
        job.sink.update(url=by_address, tls={"ca_file": f"{tmp_path}/ca.crt"})
        assert "subject name" in job.command("check", status=1).stdout
        job.sink["tls"]["verify"] = False
        assert "anyone on the way" in job.command("check").stdout

        job.sink["url"] = by_name
        job.sink["tls"] |= {
            "verify": True,
            "cert_file": f"{tmp_path}/client.crt",
            "key_file": f"{tmp_path}/client.key",
        }
        job.drain()
        assert job.counts()["written"] == 200
        assert served(nginx, 200) == ({"HTTP/2.0"}, 1)


@pytest.mark.parametrize(
    ("version", "protocol", "most"), [("auto", "HTTP/1.1", 4), (2, "HTTP/2.0", 1)]
)
def test_connections_are_kept(job, version, protocol, most):
    job.send(*events(range(500)))
    with Server("nginx") as nginx:
        job.sink.update(url=nginx.start(), order="none", concurrency=4, http_version=version)
        job.drain()
        protocols, connections = served(nginx, 500)
    assert protocols == {protocol} and connections <= most


def test_proxy(job):
    proxy = Endpoint()
    job.sink["proxy"] = proxy.url.replace("//", "//ada:planted@")
    job.sink["url"] += "/path"
    job.send(*events("a"))
    job.drain()
    proxy.close()
    (request,) = proxy.requests
    assert (request.path, job.requests) == (job.sink["url"], [])
    assert request.headers["Proxy-Authorization"] == basic("ada:planted")
