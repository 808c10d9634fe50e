"""The files of docker/, read as Docker would read them."""

import contextlib
import functools
import json
import random
import re
import socket
import subprocess

from tests.harness import ROOT

DOCKER = ROOT / "docker"


@functools.cache
def compose(*words):
    call = ["docker-compose", "--file", DOCKER / "compose.yaml", *words]
    return subprocess.run(call, check=True, stdout=subprocess.PIPE, text=True).stdout


def compose_services(profile=None):
    """Those that `up` starts with that profile, or with none. "*" stands for all profiles."""
    flags = ["--profile", profile] if profile else []
    return json.loads(compose(*flags, "config", "--format", "json"))["services"]


def free_ports(count=1):
    """Returns the first of a row. They lie below those that the kernel gives to clients."""
    while True:
        first = random.randrange(10_000, 15_000 - count)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for port in range(first, first + count):
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
            return first


def mounted(service, target):
    """The file that a container finds at that path."""
    (source,) = (volume["source"] for volume in service["volumes"] if volume["target"] == target)
    return source


def image_stage(name="base"):
    """That stage's last instruction of each kind, by name and without its flags."""
    text = (DOCKER / "Dockerfile").read_text().replace("\\\n", "")
    text = text.split(f" AS {name}\n")[1].partition("\nFROM ")[0]
    return dict(re.findall(r"^([A-Z]+)(?: +--\S+)* +(.*)$", text, re.MULTILINE))


def image_commands():
    """What a container runs, and its health check."""
    stage = image_stage()
    return json.loads(stage["ENTRYPOINT"]) + json.loads(stage["CMD"]), json.loads(
        stage["HEALTHCHECK"].removeprefix("CMD")
    )
