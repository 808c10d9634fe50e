"""A real broker that takes OAUTHBEARER logins over TLS, and an issuer of tokens for it."""

import base64
import contextlib
import json
import socket
import ssl
import time
from pathlib import Path

from certificates import make_certificates, pem_as_property
from http_job import Endpoint

from tests.harness.kafka import Kafka
from tests.harness.servers import Server

MODULE = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


class OauthBroker:
    """`jwt_address` checks unsigned JWTs as Kafka does, and `any_address` records any token."""

    def __init__(self, server, folder):
        self.server, self.ca_file = server, folder / "ca.crt"
        make_certificates(folder)
        pem = (folder / "server.key").read_text() + (folder / "server.crt").read_text()
        (folder / "server.pem").write_text(pem)
        server.script("compile", str(Path(__file__).with_name("RecordingValidator.java")))
        jwt, other = free_port(), free_port()
        self.jwt_address, self.any_address = f"localhost:{jwt}", f"localhost:{other}"
        jaas = f'{MODULE} required unsecuredLoginStringClaim_sub="broker";'
        (server.dir / "extra.properties").write_text(f"""
            listeners=PLAINTEXT://127.0.0.1:@PORT@,JWT://127.0.0.1:{jwt},ANY://127.0.0.1:{other},CONTROLLER://127.0.0.1:@CONTROLLER@
            advertised.listeners=PLAINTEXT://127.0.0.1:@PORT@,JWT://localhost:{jwt},ANY://localhost:{other}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,JWT:SASL_SSL,ANY:SASL_SSL
            sasl.enabled.mechanisms=OAUTHBEARER
            listener.name.jwt.oauthbearer.sasl.jaas.config={jaas}
            listener.name.any.oauthbearer.sasl.jaas.config={jaas}
            listener.name.any.oauthbearer.sasl.server.callback.handler.class=RecordingValidator
            ssl.keystore.type=PEM
            ssl.keystore.key={pem_as_property(folder / "server.key")}
            ssl.keystore.certificate.chain={pem_as_property(folder / "server.crt")}
        """)
        self.kafka = Kafka(server.start())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "server.pem")
        self.issuer = Endpoint(context)
        self.issuer.respond = issue_token

    def tokens(self):
        return (self.server.dir / "tokens").read_text().split()

    def oidc_properties(self):
        return {
            "bootstrap.servers": self.jwt_address,
            "broker.address.family": "v4",
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.client.id": "worker",
            "sasl.oauthbearer.client.secret": "planted-secret",
            "sasl.oauthbearer.token.endpoint.url": f"https://localhost:{self.issuer.server_port}",
        }


def issue_token(request):
    def encode(data):
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    if request.headers["Authorization"].split()[1].rstrip("=") != encode(b"worker:planted-secret"):
        return 401
    now = int(time.time())
    parts = {"alg": "none"}, {"sub": "worker", "iat": now - 5, "exp": now + 3600}
    token = "".join(encode(json.dumps(part).encode()) + "." for part in parts)
    return 200, {"Content-Type": "application/json"}, json.dumps({"access_token": token}).encode()


@contextlib.contextmanager
def oauth_broker(folder):
    with Server("kafka") as server:
        broker = OauthBroker(server, folder)
        yield broker
        broker.issuer.close()
