"""Sets of rows as 64-bit words: row r is bit r % 64 of word r // 64."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from te2rules_spark.space.arrays import Bins, Bits, Ints

NO_ROWS = np.uint64(0)
ONE = np.uint64(1)


def to_bits(mask: NDArray[np.bool_]) -> Bits:
    padded = np.zeros(-(-len(mask) // 64) * 64, np.bool_)
    padded[: len(mask)] = mask
    return np.packbits(padded, bitorder="little").view(np.uint64)


def to_mask(bits: Bits, rows: int) -> NDArray[np.bool_]:
    return np.unpackbits(bits.view(np.uint8), count=rows, bitorder="little").view(np.bool_)


def listed(bits: Bits) -> Ints:
    """The rows of a set, in order. Only the words that hold any are unpacked."""
    words = np.flatnonzero(bits)
    places = np.flatnonzero(np.unpackbits(bits[words].view(np.uint8), bitorder="little").view(bool))
    return words[places >> 6] << 6 | places & 63


def all_rows(rows: int) -> Bits:
    bits = np.full(-(-rows // 64), ~NO_ROWS)
    bits[-1:] >>= np.uint64(-rows % 64)
    return bits


def aligned(rows: int, width: int, dtype: DTypeLike) -> NDArray[Any]:
    """Like `np.empty`, but from Arrow, which starts an array where a cache line starts."""
    buffer = pa.allocate_buffer(rows * width * np.dtype(dtype).itemsize)
    return np.frombuffer(buffer, dtype).reshape(rows, width)


def blank_columns(axes: int, rows: int, dtype: np.dtype[Any]) -> Bins:
    """Room for bins in shape (axes, rows), padded to whole words, as `in_range` reads them."""
    columns = aligned(axes, -(-rows // 64) * 64, dtype)
    columns[:, rows:] = 0
    return columns


def padded(columns: Bins) -> Bins:
    result = blank_columns(len(columns), columns.shape[1], columns.dtype)
    # In stretches, because transposing a large array in one go misses the cache at every step.
    for first in range(0, columns.shape[1], 4096):
        stretch = columns[:, first : first + 4096]
        result[:, first : first + stretch.shape[1]] = stretch
    return result


def has_row(bits: Bits, row: int) -> bool:
    return bool(int(bits[row // 64]) >> row % 64 & 1)


def _popcount(_: Any, word: Any) -> Any:
    """The number of bits set."""
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


def _lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest bit set in a word that is not zero."""
    zero_is_undefined = ir.Constant(ir.IntType(1), 1)
    return (
        types.uint64(types.uint64),
        lambda _, builder, __, args: builder.cttz(args[0], zero_is_undefined),
    )


def _in_range(_: Any, columns: Any, axis: Any, word: Any, low: Any, high: Any) -> Any:
    """The word of rows with `low <= columns[axis, row] <= high`.

    LLVM does not find this form in a loop. Stated as one comparison of 64 lanes, it
    takes a few vector instructions on any processor, so that rows need no index.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, args[0])
        lane = ir.IntType(columns.dtype.bitwidth)
        lanes = ir.VectorType(lane, 64)

        def repeated(value: Any) -> Any:
            first = builder.insert_element(
                lanes(None), builder.trunc(value, lane), ir.IntType(32)(0)
            )
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 64)(None))

        column_start = builder.mul(args[1], builder.extract_value(array.shape, 1))
        start = builder.add(column_start, builder.mul(args[2], ir.IntType(64)(64)))
        address = builder.bitcast(builder.gep(array.data, [start]), lanes.as_pointer())
        # Values below `low` wrap around, so one unsigned comparison tests both ends.
        shifted = builder.sub(builder.load(address, align=1), repeated(args[3]))
        inside = builder.icmp_unsigned("<=", shifted, repeated(builder.sub(args[4], args[3])))
        return builder.bitcast(inside, ir.IntType(64))

    return types.uint64(columns, types.int64, types.int64, types.int64, types.int64), generate


popcount: Any = intrinsic(_popcount)
lowest_bit: Any = intrinsic(_lowest_bit)
in_range: Any = intrinsic(_in_range)
