"""Servers of one's own, for work that stops, copies or damages them."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from tests.harness import ROOT


class Server:
    """A server in a new folder. Its kind names its script in tools/dev."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        # The account that runs Postgres may be unable to enter a private temporary folder.
        self.dir = Path(tempfile.mkdtemp(prefix=f"{kind}-", dir=os.environ["ONCESINK_DEV_HOME"]))
        self.address = ""

    def script(self, command: str, *arguments: str) -> str:
        call = [f"{ROOT}/tools/dev/{self.kind}.sh", command, str(self.dir), *arguments]
        return subprocess.run(call, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def start(self, *options: str) -> str:
        self.address = self.script("start", *options)
        return self.address

    def stop(self) -> None:
        self.script("stop")

    def crash(self) -> None:
        self.script("stop", "immediate" if self.kind == "postgres" else "KILL")

    def restart(self, *options: str) -> None:
        self.crash()
        self.start(*options)

    @property
    def port(self) -> int:
        return int((self.dir / "port").read_text())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self.dir)
