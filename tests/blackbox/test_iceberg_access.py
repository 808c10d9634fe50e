"""Logins to the catalog, and the S3 keys that it lends."""

import contextlib
import dataclasses
import json

import boto3
import pytest
from api import serve
from aws import check_signed_request
from http_job import Endpoint
from job import events
from requests.structures import CaseInsensitiveDict

from tests.harness.http_proxy import Answer
from tests.harness.lakehouse import ACCESS_KEY, AWS, REGION, SECRET_KEY


@pytest.fixture
def job(iceberg_job):
    return iceberg_job


def use_rule(proxy, rule):
    proxy.on_write = proxy.on_other = rule


def header(request, name):
    return CaseInsensitiveDict(request.headers).get(name, "")


def test_the_warehouse_is_asked_for_and_its_prefix_is_used(job):
    def with_prefix(request):
        if request.path.startswith("/v1/config"):
            assert request.parameters == {"warehouse": "my shop"}
            return Answer(200, b'{"defaults": {}, "overrides": {"prefix": "shop-7"}}')
        if not request.path.startswith("/v1/shop-7/"):
            return Answer(400)
        return dataclasses.replace(request, path=request.path.replace("/shop-7", "", 1)).forward()

    use_rule(job.commit_proxy(), with_prefix)
    job.sink["catalog"]["warehouse"] = "my shop"
    job.send(*events([0]))
    job.drain()
    job.assert_each_once(1)


def test_an_oauth2_token_is_renewed_after_401_and_419_and_is_never_shown(job):
    issued, revoked = [], {}

    def issue(_):
        issued.append(f"planted-token-{len(issued)}")
        return 200, {}, json.dumps({"access_token": issued[-1], "expires_in": 3600}).encode()

    def check_token(request):
        token = header(request, "Authorization").removeprefix("Bearer ")
        # The first refusal meets a commit, and the second whichever request comes.
        if token not in issued or (token in revoked and (request.writes or revoked[token] == 419)):
            error = {"message": f"{token} has expired", "type": "NotAuthorized", "code": 401}
            return Answer(revoked.get(token, 401), json.dumps({"error": error}).encode())
        return request.forward()

    with contextlib.closing(Endpoint()) as issuer:
        issuer.respond = issue
        use_rule(job.commit_proxy(), check_token)
        auth = {"token_url": issuer.url, "client_id": "me", "client_secret": "planted-secret"}
        job.sink["catalog"]["auth"] = auth
        api = serve(job, "--verbose")
        job.commit_each([0])
        for id, status in enumerate([401, 419], 1):
            revoked.update(dict.fromkeys(issued, status))
            job.commit_each([id])
        assert len(issued) < 10
        api.get(f"/connectors/{job.name}/config")
        job.await_read()
        job.assert_each_once(3)
    assert "planted" not in "".join([api.worker.log, *api.answers])


def test_check_names_a_refused_login_and_not_its_token(job):
    def refuse(request):
        error = {"message": f"who is {header(request, 'Authorization')}?", "code": 401}
        return Answer(401, json.dumps({"error": error}).encode())

    use_rule(job.commit_proxy(), refuse)
    job.sink["catalog"]["auth"] = {"token": "planted-token"}
    message = job.check_refusal()
    assert "401" in message and "planted" not in message


def test_requests_to_the_catalog_are_signed_for_aws(job):
    catalog, s3 = job.commit_proxy(), job.s3_proxy()
    job.sink["catalog"] |= {
        "auth": {"type": "aws_sigv4", "service": "glue"},
        "warehouse": "a:b/c d",
    }
    job.send(*events("a"))
    job.drain()
    assert job.ids() == ["a"] and catalog.writes() and s3.requests
    for request in catalog.requests:
        request.headers = CaseInsensitiveDict(request.headers)
        check_signed_request(catalog.url, request, AWS, REGION, "glue", also_signed=())


def temporary_key(lake):
    """MinIO makes it, and checks the signatures that are made with it."""
    sts = boto3.client(
        "sts",
        endpoint_url=lake.s3_url,
        region_name=REGION,
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
    )
    key = sts.assume_role(RoleArn="arn:minio:iam:::role/any", RoleSessionName="test")["Credentials"]
    return {
        "s3.access-key-id": key["AccessKeyId"],
        "s3.secret-access-key": key["SecretAccessKey"],
        "s3.session-token": key["SessionToken"],
    }


@pytest.mark.parametrize("place, status", [("config", 400), ("storage-credentials", 403)])
def test_lent_keys_are_used_and_renewed_and_never_shown(job, no_aws_settings, place, status):
    keys, location = [temporary_key(job.lake)], job.location()

    def lend(request):
        answer = request.forward()
        wants_keys = "vended-credentials" in header(request, "X-Iceberg-Access-Delegation")
        if request.method == "GET" and "/tables/" in request.path and wants_keys:
            scoped = [
                {"prefix": "s3://lake/elsewhere", "config": keys[-1] | {"s3.access-key-id": "no"}},
                {"prefix": location, "config": keys[-1]},
            ]
            lent = {place: keys[-1] if place == "config" else scoped}
            answer.body = json.dumps(json.loads(answer.body) | lent).encode()
        return answer

    def check_key(request):
        token = header(request, "X-Amz-Security-Token")
        if token != keys[-1]["s3.session-token"]:
            body = f"<Error><Code>ExpiredToken</Code><Message>{token} has expired</Message></Error>"
            return Answer(status, body.encode())
        return request.forward()

    use_rule(job.commit_proxy(), lend)
    use_rule(s3 := job.s3_proxy(), check_key)
    job.worker_keys["aws"] = {"region": REGION}
    job.sink["s3"]["credentials"] = "catalog"
    worker = job.start("--verbose")
    job.commit_each([0])
    keys.append(temporary_key(job.lake))
    job.commit_each([1])
    job.await_read()
    job.assert_each_once(2)
    inside = location.removeprefix("s3:/")
    assert all(r.path.startswith(inside) for r in s3.requests if r.method in ("PUT", "DELETE"))
    secrets = [key[name] for key in keys for name in ("s3.secret-access-key", "s3.session-token")]
    assert [secret for secret in secrets if secret in worker.log] == []


def test_check_says_so_if_the_catalog_lends_no_keys(job):
    job.sink["s3"]["credentials"] = "catalog"
    assert "s3.credentials" in job.check_refusal()
