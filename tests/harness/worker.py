"""The product, run as its users run it."""

from collections.abc import Sequence
from pathlib import Path

from tests.harness import BINARY, unique
from tests.harness.process import Process


class Worker(Process):
    """`oncesink run` in the background, with its output in a file beside the config."""

    def __init__(
        self, config: Path, *flags: str, program: Sequence[str | Path] = (BINARY,)
    ) -> None:
        log_path = config.with_name(unique("worker") + ".log")
        super().__init__([*program, "run", config, *flags], log_path)
