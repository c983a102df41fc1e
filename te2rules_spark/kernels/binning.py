"""Raw Arrow columns to bin numbers, read exactly as the model's library reads them."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from te2rules_spark.errors import InputError
from te2rules_spark.kernels.allocating import empty
from te2rules_spark.kernels.bits import ONE, blank_columns
from te2rules_spark.kernels.jit import kernel
from te2rules_spark.rules.column import Column
from te2rules_spark.rules.cuts import last_integer
from te2rules_spark.space.arrays import Bins, Floats
from te2rules_spark.space.grid import MISSING_BIN, Axis, Grid

_EXACT_INTEGERS = 2**53
_SHORT = reprlib.Repr()
_SHORT.maxstring = 80
_CATEGORY_TYPES = {"boolean": pa.bool_(), "integer": pa.int64(), "float32": pa.float32()}


def bin_columns(grid: Grid, arrays: Mapping[str, pa.Array], rows: int) -> Bins:
    """A row per axis, padded to whole words. `arrays` holds the table's columns by name."""
    columns = blank_columns(len(grid.axes), rows, grid.dtype)
    for axis, bins in zip(grid.axes, columns[:, :rows], strict=True):
        values = values_of(axis.column, arrays)
        if axis.categories is None:
            _bin_numbers(axis, values, bins)
        else:
            _bin_categories(axis, values, bins)
        # The stand-in for missing is a number like any other to a step that refuses nulls.
        is_strict = axis.feature and not axis.feature.accepts_missing and not bins.all()
        if is_strict and pc.any(values.is_null(nan_is_null=True)).as_py():
            raise InputError(
                f"Column {axis.column.name!r} has missing values, which this model does not "
                "score. Fill them as in training, or leave those rows out."
            )
    return columns


def values_of(column: Column, arrays: Mapping[str, pa.Array]) -> pa.Array:
    values = arrays[column.source]
    if column.element_of:
        position = column.element_of[1]
        shortest = pc.min(pc.list_value_length(values)).as_py()
        if shortest is not None and shortest <= position:
            raise InputError(
                f"Column {column.source!r} has a row of only {shortest} values, but the model "
                f"reads position {position}. Pass the vectors that the model was trained on."
            )
        values = pc.list_element(values, position)
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def as_float64(values: pa.Array) -> Floats:
    """Each value's nearest float64, with NaN for null."""
    if pa.types.is_decimal(values.type):
        return _decimals_as_float64(values)
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _decimals_as_float64(values: pa.Array) -> Floats:
    # Arrow's own cast can be off by a bit. Parsing digits is not, nor is one exact division.
    if pa.types.is_decimal128(values.type) and 0 <= values.type.scale <= 22:
        halves = np.frombuffer(values.buffers()[1], np.int64).reshape(-1, 2)
        low, high = halves[values.offset : values.offset + len(values)].T
        if (high == low >> 63).all() and (np.abs(low.astype(float)) < _EXACT_INTEGERS).all():
            is_null = values.is_null().to_numpy(zero_copy_only=False)
            return np.where(is_null, np.nan, low / float(10**values.type.scale))
    return as_float64(values.cast(pa.string()))


def _bin_numbers(axis: Axis, values: pa.Array, bins: Bins) -> None:
    numbers = as_float64(values).view()
    numbers.flags.writeable = False  # Arrow gives both kinds, and Numba would compile for each.
    _search(numbers, axis.search_tree, bins)
    if values.type == pa.int64() and (np.abs(axis.edges) >= _EXACT_INTEGERS).any():
        edges = np.array([last_integer(edge) for edge in axis.edges.tolist()], np.int64)
        exact = 1 + np.searchsorted(edges, values.fill_null(0).to_numpy())
        bins[:] = np.where(bins == MISSING_BIN, MISSING_BIN, exact)
    _blank_sentinels(axis.column, numbers, bins)
    if axis.feature and (domain := axis.feature.domain):
        beyond = numbers[((numbers <= domain[0]) | (numbers > domain[1])) & (bins != MISSING_BIN)]
        if len(beyond):
            raise InputError(
                f"Column {axis.column.name!r} holds {beyond[0]:g}, of which the pipeline's steps "
                "make no number. Leave those rows out, or pass the model without its steps and "
                "the table as they transform it."
            )


@kernel
def _search(numbers: Floats, tree: Floats, bins: Bins) -> None:
    """Binary search, a level at a time over many rows, so that no step waits for another."""
    at = empty(1024, np.uint64)
    for start in range(0, len(numbers), len(at)):
        values, found = numbers[start : start + len(at)], bins[start : start + len(at)]
        for row in range(len(values)):
            at[row] = ONE
        while at[0] < len(tree):
            for row in range(len(values)):
                at[row] += at[row] + np.uint64(tree[at[row]] < values[row])
        for row in range(len(values)):
            found[row] = np.int64(at[row]) - len(tree) + (values[row] == values[row])


def _bin_categories(axis: Axis, values: pa.Array, bins: Bins) -> None:
    kind = axis.column.kind
    value_type = pa.large_string() if kind == "string" else _CATEGORY_TYPES.get(kind, pa.float64())
    values = pa.array(as_float64(values)) if kind == "decimal" else values
    positions = pc.index_in(values.cast(value_type), pa.array(list(axis.bin_of), value_type))
    bin_at = np.array([*axis.bin_of.values(), axis.bins - 1])
    bins[:] = bin_at[positions.fill_null(len(axis.bin_of)).to_numpy()]
    if kind == "string":
        bins[values.is_null().to_numpy(zero_copy_only=False)] = MISSING_BIN
    else:
        numbers = as_float64(values)
        bins[np.isnan(numbers)] = MISSING_BIN
        _blank_sentinels(axis.column, numbers, bins)
        # Libraries differ on what a code of 1.7 means.
        is_coded = axis.feature and all(type(c) is int for c in axis.feature.categories or ())
        if is_coded and (numbers[bins > 0] % 1).any():
            raise InputError(
                f"Column {axis.column.name!r} holds fractions, but the model reads it as "
                "category codes. Pass the whole-number codes that it was trained on."
            )
    if axis.feature and not axis.feature.accepts_unseen:
        unseen = np.flatnonzero(bins > len(axis.feature.categories or ()))
        if len(unseen):
            raise _unseen(axis, values[unseen[0]].as_py())


def _unseen(axis: Axis, value: object) -> InputError:
    name, shown = axis.column.name, _SHORT.repr(value)
    if axis.feature and axis.feature.codes_only:
        return InputError(
            f"Column {name!r} holds {shown}, but the model stores only the codes 0 to "
            f"{(axis.feature.categories or [0])[-1]} for it, so these may be names and not codes. "
            f"Set categories={{{name!r}: [...]}} to its categories in the order of training, "
            "which for true codes is 0, 1, 2 and so on."
        )
    return InputError(
        f"Column {name!r} holds {shown}, a category that the model was not trained on and does "
        "not score. Map it to a known category or to null, or leave those rows out. If the model "
        "is new and stores no names, set categories."
    )


def _blank_sentinels(column: Column, numbers: Floats, bins: Bins) -> None:
    if column.sentinel:
        bins[(numbers > column.sentinel[0]) & (numbers <= column.sentinel[1])] = MISSING_BIN
