"""Checks signatures with AWS's own Python libraries, which are given the key and ask nobody."""

import base64
import datetime
import hashlib
import re
from unittest import mock
from urllib.parse import parse_qs, urlsplit

import aws_msk_iam_sasl_signer.MSKAuthTokenProvider as msk
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import CredentialProvider, Credentials

KEY = {
    "access_key_id": "AKIAPLANTED",
    "secret_access_key": "planted/secret+key",
    "session_token": "planted/session+token=",
}


def credentials_of(key):
    return Credentials(key["access_key_id"], key["secret_access_key"], key.get("session_token"))


def check_signed_request(origin, request, key, region, service, also_signed=("idempotency-key",)):
    found = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=(\S+), SignedHeaders=(\S+), Signature=(\w+)",
        request.headers["Authorization"],
    )
    scope, names, signature = found.groups()
    assert {"host", "x-amz-date", *also_signed} <= set(names.split(";"))
    assert request.headers.get("X-Amz-Security-Token") == key.get("session_token")
    assert request.headers["X-Amz-Content-Sha256"] == hashlib.sha256(request.body).hexdigest()
    # The server has read them as Latin-1.
    headers = {name: request.headers[name].encode("latin-1").decode() for name in names.split(";")}
    own = AWSRequest(request.method, origin + request.path, headers, request.body)
    own.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(credentials_of(key), service, region)
    text = signer.string_to_sign(own, signer.canonical_request(own))
    assert (scope, signature) == (signer.scope(own), signer.signature(text, own))


def check_msk_token(token, key, region):
    def read(text):
        url = urlsplit(base64.urlsafe_b64decode(text + "==").decode())
        query = parse_qs(url.query)
        assert query.pop("User-Agent")
        return url.scheme, url.netloc, url.path, query

    class Provider(CredentialProvider):
        def load(self):
            return credentials_of(key)

    ours = read(token)
    signed_at = datetime.datetime.strptime(ours[3]["X-Amz-Date"][0], "%Y%m%dT%H%M%SZ")
    with mock.patch("botocore.auth.get_current_datetime", return_value=signed_at):
        theirs, _ = msk.generate_auth_token_from_credentials_provider(region, Provider())
    assert "=" not in token and ours == read(theirs)
