"""Each row's segment and label, noted while the table is read. Runs on executors too.

A key is the JSON text of a list of values, and so is the same whichever type holds them.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from te2rules_spark.errors import InputError
from te2rules_spark.kernels.surveying import value_hashes
from te2rules_spark.rules.rule import Category
from te2rules_spark.space.arrays import Bits, Ints

MOST_SEGMENTS = 500
"""The counts on the driver and in a saved list grow with segments times rules."""

Keys = tuple[set[str], set[str]]
"""The segments and the labels that have been met."""


class Segmenting(NamedTuple):
    by: tuple[str, ...] = ()
    label_col: str | None = None

    @property
    def names(self) -> list[str]:
        return [*self.by, *([] if self.label_col is None else [self.label_col])]

    def keys_of(self, arrays: Mapping[str, pa.Array], met: Keys) -> pa.Table:
        """The columns `segment` and `label`, or none if neither is wanted. It adds to `met`."""
        if not self.names:
            return pa.table({})
        columns, rows = [arrays[name] for name in self.names], len(arrays[self.names[0]])
        found = _keys(columns[: len(self.by)], rows), _keys(columns[len(self.by) :], rows)
        for known, keys in zip(met, found, strict=True):
            known.update(keys.dictionary.to_pylist())
        self.check(met)
        return pa.table(found, names=["segment", "label"])

    def check(self, met: Keys) -> None:
        segments, labels = met
        if len(segments) > MOST_SEGMENTS:
            raise InputError(
                f"by={', '.join(map(repr, self.by))} makes over {MOST_SEGMENTS} segments, which is "
                "the limit. Pass a column with fewer values, such as bands of a number."
            )
        if len(labels) > MOST_SEGMENTS:
            raise InputError(
                f"label_col {self.label_col!r} has over {MOST_SEGMENTS} different values, but must "
                "say whether the outcome came true. Pass a column of true and false, or 1 and 0."
            )


def with_keys_hashed(hashes: Bits, keys: pa.Table) -> Bits:
    """So that a change of a row's segment or label changes its digest too."""
    for number, column in enumerate(keys.columns):
        (array,) = column.chunks
        own = value_hashes(np.full(len(array.dictionary), number, np.uint64), [array.dictionary])
        hashes = hashes ^ own[array.indices.to_numpy()]
    return hashes


def _keys(columns: Sequence[pa.Array], rows: int) -> pa.DictionaryArray:
    codes = np.zeros(rows, np.int64)
    combinations: list[list[Category | None]] = [[]]
    for column in columns:
        own, values = _encoded(column)
        pairs = pa.array(codes * len(values) + own).dictionary_encode()
        codes = pairs.indices.to_numpy().astype(np.int64)
        met = (divmod(pair, len(values)) for pair in pairs.dictionary.to_pylist())
        combinations = [[*combinations[earlier], values[value]] for earlier, value in met]
    # NaN and null, for one, are two values with one key.
    keys = pa.array(map(json.dumps, combinations), pa.string()).dictionary_encode()
    return pa.DictionaryArray.from_arrays(keys.indices.take(codes), keys.dictionary)


def _encoded(column: pa.Array) -> tuple[Ints, list[Category | None]]:
    """Each row's place among the column's distinct values, and those values."""
    if pa.types.is_null(column.type):
        return np.zeros(len(column), np.int64), [None]
    is_encoded = pa.types.is_dictionary(column.type)
    found = pc.dictionary_encode(column.indices if is_encoded else column, null_encoding="encode")
    values = column.dictionary.take(found.dictionary) if is_encoded else found.dictionary
    if values.type == pa.float32():  # So that 0.1 stays 0.1.
        values = values.cast(pa.string()).cast(pa.float64())
    return found.indices.to_numpy(), list(map(_plain, values.to_pylist()))


def _plain(value: Any) -> Category | None:
    if value is None or isinstance(value, str | int):
        return value
    if not isinstance(value, float | Decimal) or math.isinf(value):
        return str(value)
    if math.isnan(value):
        return None
    # pandas holds whole numbers as floats once one is missing.
    return int(value) if value == int(value) else float(value)
