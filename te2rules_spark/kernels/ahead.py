"""Compile the search's kernels in a second process, while the first reads the table.

Numba compiles one kernel at a time in a process. The second takes those that a run needs last,
which are about half of the work, and hands them over through the cache.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pyarrow as pa

from te2rules_spark.kernels.code_cache import cache_folder, is_cached
from te2rules_spark.kernels.drawing import Parents, draw_inside, near_rows, rows_inside
from te2rules_spark.kernels.greedy import greedy_cover
from te2rules_spark.kernels.merit import Goal
from te2rules_spark.kernels.refiner import Leeway, Refiner
from te2rules_spark.kernels.refining import Effort, refine
from te2rules_spark.rules.column import Column
from te2rules_spark.space.boxes import EVERYTHING, Conjunctions, to_array
from te2rules_spark.space.grid import Axis, Grid
from te2rules_spark.space.lumps import Lumps
from te2rules_spark.space.vocabulary import Vocabulary

# It is given this process's import path, which may lead into a zip or a notebook's libraries.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import rehearse; rehearse()"


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """The second process ends with this block. Whatever it fails to compile is compiled on use."""
    with ExitStack() as stack:
        if pa.cpu_count() > 1 and sys.executable and cache_folder() and not is_cached(refine):
            with suppress(OSError):
                command = [sys.executable, "-I", "-c", _PROGRAM, *map(str, sys.path)]
                nowhere = subprocess.DEVNULL
                process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
                stack.callback(process.wait)
                stack.callback(process.kill)
        yield


def rehearse() -> None:
    """Call the kernels on one row, with the types and in the order that a search does."""
    grid = Grid([Axis(Column("any", "float64"))])
    cells, weights, runs = np.ones((1, 1), grid.dtype), np.ones(1), to_array(EVERYTHING)
    vocabulary = Vocabulary.of(grid, Lumps(np.arange(2), np.ones(2)), [True], [])
    refiner = Refiner(vocabulary, cells, np.ones((1, 3)))
    refiner.refine(EVERYTHING, Goal(1.0), Effort(0, 1), Leeway())
    passing = np.ones((1, 1), np.uint64)
    near_rows(passing, refiner.everyone, 1)
    rows_inside(runs, cells)
    draw_inside(runs, Parents(cells, weights, np.zeros(1, np.int64), 1), 0, cells.copy())
    sets = Conjunctions.of_equal_length(np.zeros((1, 1), np.int32))
    greedy_cover(passing, sets, refiner.everyone, weights, np.ones(1), 1)
