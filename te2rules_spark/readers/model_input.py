"""Raw rows as a model's own `predict` takes them: its names, its order and its types."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from te2rules_spark.readers.ensemble import Ensemble, Feature


def as_trained(
    own: Ensemble, named: Ensemble, rows: pa.Table, names: Sequence[str] | None, is_told: bool
) -> Iterator[Any]:
    """The forms to try, most faithful first. `own` and `named` have the same features in order.

    `is_told` says that the stand-in for missing is the user's, so that the object wants NaN for it.
    """
    columns: dict[Any, pd.Series] = {}
    split_on = {int(f) for tree in named.trees for f in np.unique(tree.feature[tree.left >= 0])}
    used, harmless = set(), {}
    for position, (stored, feature) in enumerate(zip(own.features, named.features, strict=True)):
        key = position if stored.name is None else stored.name
        if position in split_on:
            used.add(key)
        if key not in columns or feature.categories is not None:
            hides_sentinel = feature.sentinel is not None and (stored.sentinel is None or is_told)
            columns[key] = _series(_values(feature, rows, hides_sentinel), stored, feature)
            harmless[key] = _series([(feature.categories or [1.0])[0]] * len(rows), stored, feature)
    is_named = all(isinstance(key, str) for key in columns)
    # A library may refuse a value in a column that none of its trees reads.
    for chosen in (columns, {k: columns[k] if k in used else harmless[k] for k in columns}):
        table = pd.DataFrame(chosen)
        if is_named and names is not None and set(names) >= set(columns):
            table = table.reindex(columns=names, fill_value=1.0)
        if is_named:
            yield table
        yield table.to_numpy()
        if not is_named:
            yield table


def _values(feature: Feature, rows: pa.Table, hides_sentinel: bool) -> Any:
    """An array of plain numbers, or else a list with None for missing."""
    column = rows[feature.source]
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if is_number and feature.categories is None and not hides_sentinel:
        return column.to_numpy()
    values = column.to_pylist()
    if feature.element_of:
        values = [None if vector is None else vector[feature.element_of[1]] for vector in values]
    low, high = feature.sentinel if feature.sentinel and hides_sentinel else (math.inf, math.inf)
    return [
        None if pd.isna(value) or (not isinstance(value, str) and low < value <= high) else value
        for value in values
    ]


def _series(values: Any, stored: Feature, feature: Feature) -> pd.Series:
    if isinstance(values, np.ndarray):
        return pd.Series(values)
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
