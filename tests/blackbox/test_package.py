"""What is shipped, in a clean Debian root that has no conda environment."""

import os
import re
import shlex
import shutil
import socket
import ssl
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest
from api import Api
from aws import KEY, check_msk_token
from certificates import make_certificates
from compose import image_commands, image_stage
from conftest import give_up
from job import Job, events, oncesink
from oauth_broker import oauth_broker

from tests.harness import ROOT
from tests.harness.kafka import Sender
from tests.harness.lakehouse import DeltaTable

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("package")]

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
NOBODY = "65534:65534"
# In bytes. The first release took 97 MB and 36 MB. ICU's data alone would break both bounds.
MOST_UNPACKED, MOST_PACKED = 80_000_000, 30_000_000


def run(*call, **options):
    result = subprocess.run(list(map(str, call)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


class Root:
    """It sees one folder of this machine, at the same path, and none of its variables."""

    def __init__(self, path, shared):
        self.path, self.shared = path, shared
        (path / shared.relative_to("/")).mkdir(parents=True)
        shared.chmod(0o777)

    def prefix(self, user="0:0"):
        mounts = f'mount -t proc proc {self.path}/proc && mount --bind {self.shared} {self.path}{self.shared} && exec "$@"'
        enter = [shutil.which("chroot"), f"--userspec={user}", str(self.path)]
        return [
            "unshare",
            "--mount",
            "sh",
            "-c",
            mounts,
            "-",
            *enter,
            "env",
            "-i",
            "PATH=/usr/sbin:/usr/bin:/sbin:/bin",
        ]

    def sh(self, script, user="0:0"):
        return run(*self.prefix(user), "sh", "-ec", script)


@pytest.fixture(scope="module")
def packages():
    if os.geteuid() != 0 or not shutil.which("debootstrap"):
        give_up("needs root, and debootstrap on PATH")
    run(ROOT / "dev", "package")
    return ROOT / "build/package"


@pytest.fixture
def root(packages, tmp_path):
    pristine = Path(os.environ["ONCESINK_DEV_HOME"], "debian-12")
    if not pristine.exists():
        shutil.rmtree(part := pristine.with_suffix(".part"), ignore_errors=True)
        run("debootstrap", "--variant=minbase", "bookworm", part)
        part.rename(pristine)
    with tempfile.TemporaryDirectory(dir=pristine.parent) as folder:
        run("cp", "-a", pristine, f"{folder}/root")
        for name in "hosts", "resolv.conf":
            shutil.copy(f"/etc/{name}", f"{folder}/root/etc")
        yield Root(Path(folder, "root"), tmp_path)


def do_the_main_job(job):
    """Each codec's records overlap the last one's."""
    for n, codec in enumerate(CODECS):
        sender = Sender(job.kafka.bootstrap, compression_type=codec, linger_ms=100)
        for event in events(range(n * 100, n * 100 + 150), pad="x" * 200):
            sender.send(job.topic, event)
        sender.flush()
        job.sent += 150
    job.await_read()
    job.assert_each_once(550)


def test_the_image_is_the_deb_and_runs_as_an_ordinary_user(root, job):
    stage, (command, health) = image_stage(), image_commands()
    shutil.copytree(ROOT / "build/package", root.path / "package")
    root.sh(stage["RUN"])
    as_user = root.prefix(stage["USER"])
    assert not stage["USER"].startswith("0")

    with socket.create_server(("127.0.0.1", 0)) as spare:
        job.worker_keys["api"] = {"listen": spare.getsockname()[1]}
    (root.path / command[-1].lstrip("/")).symlink_to(job.file())
    job.program = [*as_user, command[0]]
    worker = Api(job.start()).worker
    assert run(*as_user, *health) == "ok\n"
    do_the_main_job(job)
    assert os.stat(f"/proc/{worker.process.pid}").st_uid == int(stage["USER"].split(":")[0])
    assert worker.terminate() == 0
    oncesink(*health[1:], program=job.program, status=1)
    assert "written 550" in run(*as_user, *command, "--until-idle")

    assert "CA certificates: /etc/ssl/certs/ca-certificates.crt" in root.sh("oncesink --version")
    root.sh(
        "apt-get update; apt-get install --yes --no-install-recommends systemd; systemd-analyze verify /usr/lib/systemd/system/oncesink.service"
    )
    root.sh("dpkg --purge oncesink; test ! -e /usr/lib/oncesink")


def test_the_tarball_runs_anywhere_and_trusts_the_systems_certificates(
    root, packages, job, http_job, tmp_path
):
    home = "/opt/some where"
    (root.path / home[1:]).mkdir()
    run(
        "tar",
        "--extract",
        "--strip-components=1",
        "--file",
        *packages.glob("oncesink-[0-9]*.tar.gz"),
        "--directory",
        root.path / home[1:],
    )
    for path in os.environ["ONCESINK_ENV"], ROOT / "build":
        assert subprocess.run(["grep", "-rlF", path, root.path / home[1:]]).returncode == 1
    assert "librdkafka" in (root.path / home[1:] / "share/doc/oncesink/licenses/INDEX").read_text()
    job.program = http_job.program = [*root.prefix(NOBODY), f"{home}/bin/oncesink"]
    job.start()
    do_the_main_job(job)

    make_certificates(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    http_job.endpoint.socket = context.wrap_socket(http_job.endpoint.socket, server_side=True)
    http_job.sink["url"] = f"https://localhost:{http_job.endpoint.server_port}"
    root.sh("apt-get update; apt-get install --yes ca-certificates")
    assert "certificate" in http_job.command("check", status=1).stdout
    root.sh(f"cp {tmp_path}/ca.crt /usr/local/share/ca-certificates; update-ca-certificates")
    http_job.send(*events("0"))
    http_job.drain()
    http_job.assert_each_once(1)


def test_the_base_package_is_small_and_has_nothing_of_parquet(packages):
    (tarball,) = packages.glob("oncesink-[0-9]*.tar.gz")
    (deb,) = packages.glob("oncesink_*.deb")
    with tarfile.open(tarball) as archive:
        sizes = {member.name: member.size for member in archive}
    assert sum(sizes.values()) < MOST_UNPACKED
    assert max(tarball.stat().st_size, deb.stat().st_size) < MOST_PACKED
    assert [name for name in sizes if re.search(r"parquet|arrow|thrift", name)] == []


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_deb_reaches_a_host_by_its_name_and_keeps_no_cookie(root, http_job, tmp_path, scheme):
    """A cookie would make libcurl ask libpsl, whose ICU has no data in the package."""
    shutil.copytree(ROOT / "build/package", root.path / "package")
    root.sh("apt-get update; apt-get install --yes /package/oncesink_*.deb")
    host, endpoint = "elsewhere.example", http_job.endpoint
    root.sh(f"echo 127.0.0.1 {host} >>/etc/hosts")
    if scheme == "https":
        make_certificates(tmp_path)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # This is the certificate that has that name.
        context.load_cert_chain(tmp_path / "client.crt", tmp_path / "client.key")
        endpoint.socket = context.wrap_socket(endpoint.socket, server_side=True)
        root.sh(f"cp {tmp_path}/ca.crt /usr/local/share/ca-certificates; update-ca-certificates")
    cookie = {"Set-Cookie": f"session=1; Domain={host}"}
    endpoint.respond = lambda request: (endpoint.apply(request), cookie, b"")
    http_job.sink.update(url=f"{scheme}://{host}:{endpoint.server_port}", concurrency=1)
    http_job.program = [*root.prefix(NOBODY), "/usr/bin/oncesink"]
    http_job.send(*events("0120"))
    http_job.drain()
    http_job.assert_each_once(3)
    assert [request.headers["Cookie"] for request in http_job.requests] == [None] * 3


def delta_job_in(root, kafka, program):
    """Returns the job and its table, whose folder the root can see."""
    job, table = Job(kafka, root.shared, partitions=1), DeltaTable(root.shared / "table")
    job.sink.update(table.sink(), create=True)
    job.program = [*root.prefix(NOBODY), program]
    job.send(*events("0120"))
    return job, table


def test_only_the_lakehouse_image_has_parquet(root, packages, kafka):
    shutil.copytree(packages, root.path / "package")
    root.sh(image_stage()["RUN"])
    assert root.sh("find /usr/lib/oncesink -name '*arrow*' -o -name '*parquet*'") == ""
    job, table = delta_job_in(root, kafka, "/usr/bin/oncesink")
    assert "oncesink-lakehouse" in job.refusal()

    stage = image_stage("lakehouse")
    root.sh(stage["RUN"])
    assert stage["USER"] == image_stage()["USER"]
    job.drain()
    assert sorted(row["id"] for row in table.rows()) == ["0", "1", "2"]
    version = root.sh("dpkg-query --show --showformat '${Version}' oncesink")
    assert f"oncesink (= {version})" in root.sh("dpkg --status oncesink-lakehouse")
    root.sh("dpkg --purge oncesink-lakehouse; test ! -e /usr/lib/oncesink/lakehouse")


def test_the_lakehouse_tarball_adds_to_the_other_and_repeats_none_of_it(root, packages, kafka):
    folder = root.path / "opt/some where"
    folder.mkdir()
    for tarball in packages.glob("*.tar.gz"):
        run("tar", "--extract", "--file", tarball, "--directory", folder)
    (home,) = folder.iterdir()
    added = {f.name for f in (home / "lib/oncesink/lakehouse").iterdir() if not f.is_symlink()}
    assert added and not added & {f.name for f in (home / "lib/oncesink").iterdir()}
    for path in f"{os.environ['ONCESINK_DEV_HOME']}/env-", ROOT / "build":
        assert subprocess.run(["grep", "-rlF", path, home]).returncode == 1
    licences = home / "share/doc/oncesink-lakehouse/licenses"
    assert "libparquet" in (licences / "INDEX").read_text()
    assert list(licences.glob("libparquet-*/*"))
    job, table = delta_job_in(root, kafka, f"/{home.relative_to(root.path)}/bin/oncesink")
    job.drain()
    assert sorted(row["id"] for row in table.rows()) == ["0", "1", "2"]


def test_the_deb_logs_in_to_kafka_by_oidc_and_as_for_msk(root, make_kafka_job, tmp_path):
    shutil.copytree(ROOT / "build/package", root.path / "package")
    root.sh("apt-get update; apt-get install --yes /package/oncesink_*.deb ca-certificates")
    with oauth_broker(tmp_path) as broker:
        root.sh(f"cp {broker.ca_file} /usr/local/share/ca-certificates; update-ca-certificates")
        job = make_kafka_job(broker.kafka)
        job.program = [*root.prefix(NOBODY), "/usr/bin/oncesink"]
        plain = dict(job.properties)
        job.properties |= broker.oidc_properties()
        job.send(*events("00"))
        job.drain()
        job.properties = plain | {
            "bootstrap.servers": broker.any_address,
            "broker.address.family": "v4",
            "sasl.mechanism": "AWS_MSK_IAM",
        }
        job.worker_keys["aws"] = {"region": "eu-west-1"} | KEY
        job.send(*events("01"))
        job.drain()
        job.assert_each_once(2)
        check_msk_token(broker.tokens()[0], KEY, "eu-west-1")


def test_a_build_from_a_clone_runs_once_the_clone_is_gone(root, job, tmp_path_factory):
    clone = tmp_path_factory.mktemp("elsewhere") / "oncesink"
    run("git", "clone", ROOT.as_uri(), clone)
    run(clone / "dev", "package")
    run(
        clone / "dev",
        "exec",
        "cmake",
        "--install",
        "build/release",
        "--prefix",
        root.path / "usr/local",
    )
    commit = run("git", "-C", clone, "rev-parse", "--short=12", "HEAD").strip()
    shutil.rmtree(clone)
    job.program = [*root.prefix(NOBODY), "/usr/local/bin/oncesink"]
    assert f"build: {commit}," in oncesink("--version", program=job.program).stdout
    job.start()
    do_the_main_job(job)


def test_a_sink_is_built_against_the_deb_with_debians_own_compiler(root, sqlite_job, tmp_path):
    shutil.copytree(ROOT / "build/package", root.path / "package")
    root.sh(
        "apt-get update; apt-get install --yes --no-install-recommends /package/oncesink_*.deb g++ make cmake libsqlite3-dev"
    )
    root.sh(
        "cmake -S /usr/share/doc/oncesink/examples/sqlite-sink -B /build -DCMAKE_CXX_FLAGS='-Wall -Wextra -Werror'; cmake --build /build"
    )
    assert "[  PASSED  ] 21 tests" in root.sh("/build/sqlite_contract_tests", NOBODY)

    root.sh(f"chmod a+w {shlex.quote(str(tmp_path))}/*.db*")
    sqlite_job.program = [*root.prefix(NOBODY), "/build/oncesink-sqlite"]
    sqlite_job.survive_kills()
