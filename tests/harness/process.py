"""A program in the background."""

import os
import re
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from tests.harness import wait_for


class Process:
    def __init__(self, call: Sequence[str | Path], log_path: Path) -> None:
        self.log_path = log_path
        with log_path.open("wb") as log:
            self.process = subprocess.Popen(call, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    @property
    def log(self) -> str:
        return self.log_path.read_text()

    def await_log(self, pattern: str, count: int = 1, timeout: float = 60) -> None:
        def found() -> bool:
            ended = self.process.poll() is not None
            if len(re.findall(pattern, self.log)) >= count:
                return True
            if ended:
                raise RuntimeError(f"no {pattern!r}, and status {self.wait()}:\n{self.log}")
            return False

        wait_for(found, f"the log to show {pattern!r}", timeout)

    def memory(self, field: str = "VmRSS") -> int:
        """In bytes; 0 once the process has ended."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        size = re.search(rf"{field}:\s+(\d+)", status)
        return int(size[1]) * 1024 if size else 0

    def peak_memory(self) -> int:
        return self.memory("VmHWM")

    def wait(self, timeout: float = 120) -> int:
        return self.process.wait(timeout)

    def terminate(self) -> int:
        self.process.terminate()
        return self.wait()

    def kill(self) -> None:
        self.process.kill()
        self.wait()

    def freeze(self) -> None:
        """Waits for the stop, since all threads run on until one of them takes the signal."""
        self.process.send_signal(signal.SIGSTOP)
        if self.process.returncode is None:
            flags = os.WSTOPPED | os.WEXITED | os.WNOWAIT | os.WNOHANG
            wait_for(lambda: os.waitid(os.P_PID, self.process.pid, flags), "the process to stop")

    def thaw(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
