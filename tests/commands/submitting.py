"""A job in its own processes, which a test can wait for or kill."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

PATIENCE = 900
"""Seconds to wait for something that should happen."""


def wait_until(has_happened, may_still_happen, explanation=str):
    deadline = time.monotonic() + PATIENCE
    while not has_happened():
        assert may_still_happen() and time.monotonic() < deadline, explanation()
        time.sleep(0.02)


@dataclass
class Job:
    process: subprocess.Popen
    log: Path

    def wait_until(self, has_happened):
        wait_until(has_happened, lambda: self.process.poll() is None, self._last_words)

    def finish(self):
        assert self.process.wait(PATIENCE) == 0, self._last_words()
        return self.log.read_text()

    def _last_words(self):
        return self.log.read_text()[-6000:]


@contextmanager
def submitted(command, folder, environment):
    """Whatever still runs at the end of the block is killed."""
    with tempfile.NamedTemporaryFile(suffix=".log", dir=folder, delete=False) as log:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield Job(process, Path(log.name))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
