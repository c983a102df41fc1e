"""What the read pass learns of raw rows besides their scores: their hashes, and rows per bin."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from te2rules_spark.kernels.binning import as_float64
from te2rules_spark.kernels.jit import helper, kernel
from te2rules_spark.space.arrays import Bins, Bits, Floats, Ints

_MISSING = np.uint64(0x7FF8000000000000)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_IS_NUMBER = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)


def value_hashes(start: Bits, arrays: Iterable[pa.Array]) -> Bits:
    """Per row, a hash of `start` and its numbers and texts, whichever types hold them."""
    hashes = start.copy()
    for values in arrays:
        values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
        if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
            values = values.cast(pa.large_string())  # This may also move its offset.
            _, offsets, text = values.buffers()
            is_null = values.is_null().to_numpy(zero_copy_only=False)
            starts = np.frombuffer(offsets, np.int64)[values.offset :]
            _add_texts(
                hashes, _fixed(starts), _fixed(np.frombuffer(text or b"", np.uint8)), is_null
            )
        elif any(test(values.type) for test in (*_IS_NUMBER, pa.types.is_null)):
            _add_numbers(hashes, as_float64(values))
    _add_numbers(hashes, np.zeros(len(hashes)))  # So that the last value is well mixed too.
    return hashes


def _fixed(array: NDArray[Any]) -> NDArray[Any]:
    """Arrow gives arrays that can be written and others, and Numba would compile for each."""
    view = array.view()
    view.flags.writeable = False
    return view


@helper
def _mixed(state: np.uint64, value: np.uint64) -> np.uint64:
    state = (state ^ value ^ (value >> np.uint64(32))) * _ODD
    return state ^ (state >> np.uint64(29))


def _add_numbers(hashes: Bits, numbers: Floats) -> None:
    _add_bits(hashes, _fixed(numbers), _fixed(numbers.view(np.uint64)))


@kernel
def _add_bits(hashes: Bits, numbers: Floats, bits: Bits) -> None:
    for row in range(len(hashes)):
        value = np.uint64(0) if numbers[row] == 0 else bits[row]  # Zero has two signs.
        hashes[row] = _mixed(hashes[row], value if numbers[row] == numbers[row] else _MISSING)


@kernel
def _add_texts(
    hashes: Bits, starts: Ints, text: NDArray[np.uint8], is_null: NDArray[np.bool_]
) -> None:
    for row in range(len(hashes)):
        value = _ODD
        for position in range(starts[row], starts[row + 1]):
            value = (value ^ np.uint64(text[position])) * _ODD
        hashes[row] = _mixed(hashes[row], _MISSING if is_null[row] else value)


@kernel
def add_rows_by_bin(columns: Bins, offsets: Ints, counts: Ints) -> None:
    for axis in range(len(columns)):
        bins, of_axis = columns[axis], counts[offsets[axis] :]
        for row in range(len(bins)):
            of_axis[bins[row]] += 1
