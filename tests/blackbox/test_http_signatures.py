"""GitHub's, Stripe's and AWS's signatures, as other implementations check them."""

import hashlib
import hmac
import json
import re

import pytest
import stripe
from api import Cluster
from aws import KEY, check_signed_request
from http_job import Endpoint
from job import events, example_text


@pytest.fixture
def job(http_job, no_aws_settings):
    return http_job


def test_github(job):
    secret = "It's a Secret to Everybody"
    job.sink |= {"signing": {"style": "github", "secret": secret}, "body_format": "text"}
    job.sink["body"] = "{{value.id}}"
    job.send({"id": "Hello, World!"}, {"id": "é"})
    job.drain()
    signatures = [request.headers["X-Hub-Signature-256"] for request in job.requests]
    # The first is the example in GitHub's documentation.
    assert signatures == [
        "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17",
        "sha256=" + hmac.new(secret.encode(), "é".encode(), hashlib.sha256).hexdigest(),
    ]


def test_the_example_is_signed_as_stripes_library_expects(job, monkeypatch):
    secrets = ["whsec_old-secret", "whsec_new-secret"]
    monkeypatch.setenv("WEBHOOK_URL", job.endpoint.url)
    monkeypatch.setenv("WEBHOOK_SECRET", ",".join(secrets))
    job.sink |= json.loads(example_text("webhook"))["connectors"][0]["sink"]
    job.send({"id": "é"})
    job.drain()
    (request,) = job.requests
    body, header = request.body.decode(), request.headers["Shop-Signature"]
    assert all(stripe.WebhookSignature.verify_header(body, header, s, 300) for s in secrets)
    with pytest.raises(stripe.SignatureVerificationError):
        stripe.WebhookSignature.verify_header(body + " ", header, secrets[0])


@pytest.mark.parametrize("service", ["execute-api", "s3"])
def test_sigv4_covers_odd_paths_queries_and_headers_and_each_retry(job, service):
    job.worker_keys["aws"] = {"region": "eu-west-1"} | KEY
    job.sink["url"] += "/a/{{value.id}}?z={{value.id}}&a=1&empty="
    job.sink["headers"] = {"X-Note": "  two  spaces {{value.id}}", "X-Empty": ""}
    job.sink["auth"] = {"type": "aws_sigv4", "service": service}
    job.endpoint.answer_first((503, {}, KEY["session_token"].encode()))
    job.send(*events(["plain", "a b/c+d%é*~"]))
    assert KEY["session_token"] not in job.drain().stderr
    assert len(job.requests) == 3
    for request in job.requests:
        check_signed_request(job.endpoint.url, request, KEY, "eu-west-1", service)


def test_credentials_and_the_region_come_from_the_usual_places(job, monkeypatch, tmp_path):
    job.sink["auth"] = {"service": "lambda"}
    assert "needs a region" in job.command("check", status=1).stdout
    (tmp_path / "aws-config").write_text("[default]\nregion = ap-south-1\n")
    assert "there are no credentials" in job.command("check", status=1).stdout

    job.send(*events("a"))
    worker = job.start()
    worker.await_log("there are no credentials")
    lines = "".join(f"aws_{name} = {value}\n" for name, value in KEY.items())
    (tmp_path / "aws-credentials").write_text("[default]\n" + lines)
    job.await_read()
    worker.terminate()
    check_signed_request(job.endpoint.url, job.requests[0], KEY, "ap-south-1", "lambda")

    other = {"access_key_id": "AKIAOTHER", "secret_access_key": "other-secret"}
    for name, value in (other | {"region": "us-east-2"}).items():
        monkeypatch.setenv(f"AWS_{name.upper()}", value)
    job.send(*events("b"))
    job.drain()
    check_signed_request(job.endpoint.url, job.requests[1], other, "us-east-2", "lambda")


def test_the_metadata_service_is_asked_only_if_the_config_says_so(job, monkeypatch):
    role = {"Code": "Success", "AccessKeyId": KEY["access_key_id"], "Token": KEY["session_token"]}
    role |= {"SecretAccessKey": KEY["secret_access_key"], "Expiration": "2100-01-01T00:00:00Z"}
    container = Endpoint()
    container.respond = lambda request: (200, {}, json.dumps(role).encode())
    # Both services are this mock. The first one answers, so the second is never asked.
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", container.url + "/role")
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", container.url)
    job.sink["auth"] = {"service": "lambda", "region": "eu-west-1"}
    assert "aws.instance_role" in job.command("check", status=1).stdout
    assert container.requests == []
    job.connector["aws"] = {"instance_role": True}
    job.send(*events("a"))
    job.drain()
    container.close()
    check_signed_request(job.endpoint.url, job.requests[0], KEY, "eu-west-1", "lambda")


def test_a_connector_from_the_api_does_not_get_the_workers_credentials(make_job, job, kafka):
    own = make_job()
    cluster = Cluster(own, "env:SINK_*")
    cluster.file["aws"] = {"region": "eu-west-1"} | KEY
    api = cluster.start()
    job.sink["auth"] = {"service": "lambda"}
    job.send(*events("a"))
    api.call("PUT", f"/connectors/{job.name}/config", job.connector, status=201)
    api.worker.await_log("needs an aws.access_key_id of its own")
    assert job.requests == []

    job.connector["aws"] = {"access_key_id": "AKIAOWN", "secret_access_key": "planted-own"}
    api.call("PUT", f"/connectors/{job.name}/config", job.connector)
    job.await_rows(1)
    check_signed_request(
        job.endpoint.url, job.requests[0], job.connector["aws"], "eu-west-1", "lambda"
    )
    assert not re.search("planted", str(api.get(f"/connectors/{job.name}")))
    own.close()
    kafka.delete_matching(cluster.name)


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"signing": {"style": "github"}}, "signing.secret: is required"),
        ({"signing": {"style": "github", "secret": ["a", "b"]}}, "has room for one"),
        ({"signing": {"secret": "not base64"}}, "is not whsec_"),
        (
            {"signing": {"style": "stripe", "secret": "s", "header": "idempotency-key"}},
            "is sent already",
        ),
        ({"auth": {"type": "aws_sigv4"}}, "service: is required"),
        ({"auth": {"service": "s3"}, "headers": {"x-amz-date": "1"}}, "sets itself"),
    ],
)
def test_a_wrong_config_is_refused(job, keys, problem):
    job.sink.update(keys)
    assert problem in job.command("check", "--offline", status=2).stderr
