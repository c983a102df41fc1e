"""Spark ML's stages that map each value by itself, in Spark's own arithmetic.

Bisecting with a stage's own `transform` would cost a Spark job at every step, and a saved pipeline
is read with no JVM.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from te2rules_spark.readers.ensemble import Feature
from te2rules_spark.readers.questions import Lookup
from te2rules_spark.readers.slots import Floats, Slot
from te2rules_spark.readers.spark_stages import Stage

Function = Callable[[Floats], Floats]

SCALERS = ("StandardScalerModel", "MinMaxScalerModel", "MaxAbsScalerModel", "RobustScalerModel")


def scalings(stage: Stage) -> list[Function]:
    """What a scaler does to each element of its vector."""
    params, low = stage.params, 0.0
    if stage.kind == "MinMaxScalerModel":
        shift, low, high = stage.numbers("originalMin"), params["min"], params["max"]
        scale = _over(high - low, stage.numbers("originalMax") - shift)
        offset = np.where(scale == 0, (low + high) / 2, low)
    elif stage.kind == "MaxAbsScalerModel":
        largest = stage.numbers("maxAbs")
        shift = offset = np.zeros(len(largest))
        scale = 1 / np.where(largest == 0, 1, largest)
    else:
        is_robust = stage.kind == "RobustScalerModel"
        middle, spread = map(stage.numbers, ("median", "range") if is_robust else ("mean", "std"))
        offset = np.zeros(len(spread))
        shift = middle if params["withCentering" if is_robust else "withMean"] else offset
        scale = (
            _over(1, spread) if params["withScaling" if is_robust else "withStd"] else offset + 1
        )
    return [partial(_scaled, *numbers) for numbers in zip(shift, scale, offset, strict=True)]


def _over(number: float, sizes: Floats) -> Floats:
    return np.divide(number, sizes, out=np.zeros(len(sizes)), where=sizes != 0)


def _scaled(shift: float, scale: float, offset: float, values: Floats) -> Floats:
    return (values - shift) * scale + offset


def bucketed(splits: list[float], values: Floats) -> Floats:
    buckets = np.searchsorted(np.array(splits[1:-1], np.float64), values, side="right")
    return np.where(np.isnan(values), np.nan, buckets)


def binarized(threshold: float, values: Floats) -> Floats:
    return (values > threshold).astype(np.float64)


def surrogate_in(name: str, surrogate: float, lookup: Lookup | None) -> float:
    """An Imputer casts what it fills in to the column's type, so a mean of 2.7 can become 2."""
    column = lookup(name) if lookup else None
    kind = pa.float64() if column is None else column.type
    if pa.types.is_integer(kind):
        return float(int(surrogate))
    if pa.types.is_decimal(kind):
        return round(surrogate, kind.scale)
    return float(np.float32(surrogate)) if kind == pa.float32() else surrogate


def indexed(slot: Slot, code_of: Mapping[float, int], invalid: str) -> Slot:
    """A slot that is no curve, after a VectorIndexer. A value that it does not code becomes NaN."""
    other = len(code_of) if invalid == "keep" else np.nan

    def coded(values: Floats) -> Floats:
        return np.array([code_of.get(value, other) for value in values.tolist()], np.float64)

    if slot.codes is not None:
        return slot.mapped(coded)
    known = sorted(value for value in code_of if not np.isnan(value))
    fill = np.nan if slot.fill is None else slot.fill
    raw = Feature(
        slot.raw.name,
        tuple(known),
        accepts_missing=slot.raw.accepts_missing and (invalid != "error" or fill in code_of),
        accepts_unseen=invalid != "error",
        element_of=slot.raw.element_of,
    )
    return replace(slot, raw=raw, fill=None, codes=coded(np.array([*known, np.nan, fill])))
