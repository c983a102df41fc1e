import threading

import pyarrow as pa
import pytest

from te2rules_spark.engines import read_ahead

BATCHES = [pa.RecordBatch.from_pydict({"n": [n]}) for n in range(10)]


def unchanged(batches):
    yield from batches


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(read_ahead, "_PATIENCE_SECONDS", 0)


def test_input_is_read_while_a_result_waits_but_only_so_much(monkeypatch):
    monkeypatch.setattr(read_ahead, "_MOST_BYTES", 3 * BATCHES[0].nbytes)
    is_read = [threading.Event() for _ in BATCHES]

    def source():
        for batch, event in zip(BATCHES, is_read, strict=True):
            event.set()
            yield batch

    results = read_ahead.reading_ahead(unchanged, source())
    first = next(results)
    assert is_read[3].wait(30)
    assert not is_read[4].wait(0.1)
    assert [first, *results] == BATCHES


def test_an_error_met_while_reading_ahead_fails_the_task():
    has_failed = threading.Event()

    def source():
        yield BATCHES[0]
        has_failed.set()
        raise EOFError

    results = read_ahead.reading_ahead(unchanged, source())
    next(results)
    assert has_failed.wait(30)
    with pytest.raises(EOFError):
        list(results)
