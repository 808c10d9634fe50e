"""The first release, built from this repository's history."""

import functools
import os
import subprocess
from pathlib import Path

from tests.harness import ROOT


@functools.cache
def program() -> Path:
    """It is built once, unless ONCESINK_FIRST_RELEASE names a build."""
    if ready := os.environ.get("ONCESINK_FIRST_RELEASE"):
        return Path(ready)
    return Path(subprocess.check_output([ROOT / "tools/dev/first-release.sh"], text=True).strip())


def checkout() -> Path:
    """The sources, in whose build/release the program is."""
    return program().parents[2]
