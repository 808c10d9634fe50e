"""The files of docker/, read as Docker would read them."""

import json
import re
import subprocess

from tests.harness import ROOT

DOCKER = ROOT / "docker"


def compose_services():
    call = [
        "docker-compose",
        "--file",
        DOCKER / "compose.yaml",
        "--profile",
        "monitoring",
        "config",
        "--format",
        "json",
    ]
    return json.loads(subprocess.run(call, check=True, stdout=subprocess.PIPE).stdout)["services"]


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
