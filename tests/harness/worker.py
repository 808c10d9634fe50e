"""The product, run as its users run it."""

import signal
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
        self._is_this_build = program[0] == BINARY

    def has_crashed(self) -> bool:
        """What an earlier release does cannot be mended, so it does not count."""
        crashes = (-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS)
        return self._is_this_build and self.process.poll() in crashes
