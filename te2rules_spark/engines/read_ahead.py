"""Keep a Spark worker reading while its output is held up. Runs on executors.

A worker reads and writes one TCP socket in turn. On some Linux kernels, a socket whose receive
buffer has overrun never learns that it may send again, so a long write hangs until a read.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from te2rules_spark.engines.engine import Batches

_PATIENCE_SECONDS = 1.0
# More than a socket's receive buffer holds.
_MOST_BYTES = 64 << 20


def reading_ahead(task: Callable[[Batches], Batches], batches: Batches) -> Batches:
    """Run `task`. Whenever one of its results is slow to be taken, fetch more of its input."""
    ahead: deque[pa.RecordBatch] = deque()
    is_taken = threading.Event()

    def fetch_until_taken() -> None:
        is_taken.wait(_PATIENCE_SECONDS)
        while not is_taken.is_set() and sum(batch.nbytes for batch in ahead) < _MOST_BYTES:
            if (batch := next(batches, None)) is None:
                return
            ahead.append(batch)

    def in_order() -> Batches:
        while (batch := ahead.popleft() if ahead else next(batches, None)) is not None:
            yield batch

    with ThreadPoolExecutor(1) as helper:
        for result in task(in_order()):
            is_taken.clear()
            fetching = helper.submit(fetch_until_taken)
            try:
                yield result
            finally:
                is_taken.set()
            fetching.result()
