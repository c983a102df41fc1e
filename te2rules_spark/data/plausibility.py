"""Catching a model without names that is fed its columns in the wrong order.

A queue, a drifted column or a tiny table can miss a model's bounds too. So a column that does not
fit is no proof: some other order must also mend at least two inputs, and spoil none.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from te2rules_spark.errors import InputError
from te2rules_spark.kernels.binning import as_float64
from te2rules_spark.readers.ensemble import Ensemble, Feature
from te2rules_spark.space.arrays import Floats
from te2rules_spark.space.forest import split_bounds

_FEWEST_ROWS = 20
_POOR_FIT, _GOOD_FIT = 0.15, 0.5
_MOST_INPUTS = 300


def is_needed(ensemble: Ensemble) -> bool:
    return ensemble.is_fed_in_order


def check_inputs(ensemble: Ensemble, rows: pa.Table) -> None:
    """`rows` is a sample with the columns of all the named ensemble's features."""
    if not is_needed(ensemble) or len(rows) < _FEWEST_ROWS:
        return
    from scipy.optimize import linear_sum_assignment

    splits = split_bounds(ensemble)
    inputs = [f for f in ensemble.features if f.categories is None and _is_numeric(rows[f.source])]
    bounds = [_finite(splits.get(feature, np.empty(0))) for feature in inputs]
    values = [_values(feature, rows) for feature in inputs]
    is_poor = [_fit(*pair) < _POOR_FIT for pair in zip(bounds, values, strict=True)]
    if sum(is_poor) < 2:
        return
    chosen = sorted(sorted(range(len(inputs)), key=lambda n: not is_poor[n])[:_MOST_INPUTS])
    # Mending an input gains 1, moving one that fits loses a little, and a misfit is ruled out.
    gains = np.array(
        [
            [(is_poor[n] or -1e-3) if _suits(bounds[n], values[c]) else -1e6 for c in chosen]
            for n in chosen
        ]
    )
    np.fill_diagonal(gains, 0)
    order = linear_sum_assignment(gains, maximize=True)[1]
    moves = [(n, chosen[c]) for n, c in zip(chosen, order, strict=True) if chosen[c] != n]
    mended = [(n, c) for n, c in moves if is_poor[n]]
    if len(mended) >= 2:
        n, better = mended[0]
        raise InputError(
            "The model does not name its inputs, and the table's columns do not fit it in their "
            f"order. Its input {ensemble.features.index(inputs[n])} is split {_span(bounds[n])}, "
            f"but is fed {inputs[n].name!r}, which runs {_span(values[n])}; "
            f"{inputs[better].name!r} would fit. Set feature_cols to the model's input columns, "
            "in the order of training."
        )


def _fit(bounds: Floats, values: Floats) -> float:
    """The share of values near the bounds, or of bounds near the values, whichever is less."""
    if not len(bounds) or len(values) < 2:
        return 1.0
    return min(_share_near(bounds, values), _share_near(values, bounds))


def _suits(bounds: Floats, values: Floats) -> bool:
    if not len(bounds):
        return True
    is_cut = len(values) > 0 and ((values[0] <= bounds) & (bounds < values[-1])).any()
    return bool(is_cut) and _fit(bounds, values) > _GOOD_FIT


def _share_near(numbers: Floats, others: Floats) -> float:
    """Both are sorted. Near means within the range of `others`, widened by their own size."""
    low, high = others[len(others) // 50], others[-1 - len(others) // 50]
    room = 1.01 * max(high - low, min(abs(low), abs(high)))
    first, last = (
        np.searchsorted(numbers, low - room),
        np.searchsorted(numbers, high + room, "right"),
    )
    return float(last - first) / len(numbers)


def _values(feature: Feature, rows: pa.Table) -> Floats:
    """Each counts once, since a column of nearly all zeros is split among its rare values."""
    values = as_float64(rows[feature.source].combine_chunks())
    low, high = feature.sentinel or (np.inf, np.inf)
    return np.unique(_finite(values[~((low < values) & (values <= high))]))


def _finite(numbers: Floats) -> Floats:
    return np.sort(numbers[np.abs(numbers) < 1e30])


def _is_numeric(column: pa.ChunkedArray) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(column.type) for test in tests)


def _span(numbers: Floats) -> str:
    return f"from {numbers[0]:.4g} to {numbers[-1]:.4g}"
