"""Time per phase, a log line per stage, and a bar where a person is watching."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_log = logging.getLogger("te2rules_spark")


class Progress:
    # Executors compare a deadline with their own clocks, so this is the time of day.
    now = staticmethod(time.time)

    def __init__(self) -> None:
        self.started = self.now()
        self.seconds: dict[str, float] = {}
        self._bar: Any = None

    @contextmanager
    def phase(self, name: str, total: int | None = None, unit: str = "") -> Iterator[None]:
        """Time one phase. With a `total`, its bar fills as `reach` is called."""
        started, self._bar = self.now(), _new_bar(name, total, unit)
        try:
            yield
        finally:
            if self._bar is not None:
                self._bar.close()
            self._bar = None
        seconds = self.now() - started
        self.seconds[name] = round(self.seconds.get(name, 0) + seconds, 3)
        self.say(f"{name}: {seconds:.1f} s")

    def reach(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(max(done - self._bar.n, 0))

    def say(self, line: str) -> None:
        if self._bar is not None:
            self._bar.clear()
        _log.info(line)


def _new_bar(name: str, total: int | None, unit: str) -> Any:
    ipython = sys.modules.get("IPython")
    is_notebook = hasattr(ipython and ipython.get_ipython(), "kernel")
    if not (is_notebook or (sys.stderr and sys.stderr.isatty())):
        return None
    from tqdm.auto import tqdm

    layout = "{desc}: {bar} {n:,}/{total:,} {unit} [{elapsed}]" if total else "{desc} ..."
    return tqdm(desc=name, total=total, unit=unit, bar_format=layout, leave=False)
