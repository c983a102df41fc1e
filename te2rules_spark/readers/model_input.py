"""Raw rows as a model's own `predict` takes them: its names, its order and its types."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from te2rules_spark.readers.ensemble import Ensemble, Feature
from te2rules_spark.readers.questions import Key
from te2rules_spark.readers.trees import joined


def as_trained(
    own: Ensemble, named: Ensemble, rows: pa.Table, names: Sequence[str] | None, is_told: bool
) -> Iterator[Any]:
    """The forms to try, most faithful first. `own` and `named` have the same features in order.

    `is_told` says that the stand-in for missing is the user's, so that the object wants NaN for it.
    """
    keys = [position if f.name is None else f.name for position, f in enumerate(own.features)]
    readers: dict[Key, tuple[Feature, Feature]] = {}
    for key, stored, feature in zip(keys, own.features, named.features, strict=True):
        if key not in readers or feature.categories is not None:
            readers[key] = stored, feature
    columns = {key: _column(*pair, rows, is_told) for key, pair in readers.items()}
    yield from _forms(columns, names)

    # A library may refuse a value in a column that none of its trees reads.
    split_on = np.unique(joined(named.trees, "feature")[joined(named.trees, "left") >= 0])
    for key in readers.keys() - {keys[position] for position in split_on}:
        stored, feature = readers[key]
        harmless = _series([(feature.categories or [1.0])[0]], stored, feature)
        columns[key] = harmless.repeat(len(rows)).reset_index(drop=True)
    yield from _forms(columns, names)


def _forms(columns: dict[Key, pd.Series], names: Sequence[str] | None) -> Iterator[Any]:
    table = pd.DataFrame(columns)
    if not all(isinstance(key, str) for key in columns):
        yield from (table.to_numpy(), table)
        return
    if names is not None and set(names) >= set(columns):
        table = table.reindex(columns=names, fill_value=1.0)
    yield table
    yield table.to_numpy()


def _column(stored: Feature, feature: Feature, rows: pa.Table, is_told: bool) -> pd.Series:
    values = rows[feature.source].combine_chunks()
    if feature.element_of:
        values = pc.list_element(values, feature.element_of[1])
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    low, high = math.inf, math.inf
    if feature.sentinel and (stored.sentinel is None or is_told):
        low, high = feature.sentinel
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if is_number and feature.categories is None:
        numbers = pd.Series(values.to_numpy(zero_copy_only=False))
        return (
            numbers
            if low == high
            else numbers.mask(numbers.astype(float).between(low, high, "right"))
        )
    values = values.cast(pa.float64()) if pa.types.is_null(values.type) else values
    distinct = pc.unique(values)
    plain = [
        None if pd.isna(value) or (not isinstance(value, str) and low < value <= high) else value
        for value in distinct.to_pylist()
    ]
    places = pc.index_in(values, distinct).to_numpy()
    return _series(plain, stored, feature).take(places).reset_index(drop=True)


def _series(values: list[Any], stored: Feature, feature: Feature) -> pd.Series:
    """`values` have None for missing."""
    if feature.categories is None or feature.codes_only:
        try:
            return pd.Series([math.nan if value is None else float(value) for value in values])
        except (TypeError, ValueError):
            return pd.Series(values, dtype=object)
    known = {_spelling(category): category for category in feature.categories}
    values = [None if value is None else known.get(_spelling(value), value) for value in values]
    if stored.codes_only:
        # The user named the codes. An unseen name gets a code that the model does not know.
        codes: Any = stored.categories
        code_of = dict(zip(feature.categories, codes, strict=False)) | {None: math.nan}
        return pd.Series([code_of.get(value, codes[-1] + 1) for value in values], dtype=float)
    if feature.form == "category":
        values = [value if value is None or _spelling(value) in known else None for value in values]
        return pd.Series(pd.Categorical(values, categories=feature.categories))
    if feature.form == "object":
        return pd.Series(
            [math.nan if value is None else str(value) for value in values], dtype=object
        )
    missing = None if feature.form == "none" else math.nan
    if feature.form == "interval":
        values = [_interval(value) for value in values]
    series = pd.Series([missing if value is None else value for value in values], dtype=object)
    is_text = any(isinstance(category, str) for category in feature.categories)
    return series if is_text or missing is None else series.infer_objects()


def _spelling(value: Any) -> Any:
    """A table may hold the category 3 as "3" or 3.0."""
    return value if isinstance(value, str) and not value.lstrip("-").isdecimal() else _number(value)


def _number(value: Any) -> Any:
    if isinstance(value, str):
        return int(value) if str(int(value)) == value else value
    return value if isinstance(value, int) else float(value)


def _interval(name: str | None) -> Any:
    if name is None:
        return None
    low, high = map(float, name[1:-1].split(","))
    closed = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}[name[0] + name[-1]]
    return pd.Interval(low, high, closed)
