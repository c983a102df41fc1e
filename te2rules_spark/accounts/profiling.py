"""Find what is usual in each of a model's columns: from a table, or else from the model alone."""

from __future__ import annotations

import math
from collections.abc import Container
from dataclasses import replace
from decimal import ROUND_FLOOR, Decimal
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from te2rules_spark.kernels.binning import as_float64, bin_columns, values_of
from te2rules_spark.rules.profile import Usual
from te2rules_spark.rules.rule import FEWEST_ROWS_TO_NAME
from te2rules_spark.space.arrays import Floats, Ints
from te2rules_spark.space.grid import MISSING_BIN, Axis, Grid

if TYPE_CHECKING:
    from te2rules_spark.data.snapshot import Snapshot

_UNUSUAL_SHARE = 0.005
"""The usual range leaves out this share of the rows at each end. Values lie as far apart."""
# A number is rounded to the highest power of ten that fits in the span of so many rows around it.
_ROUNDING_SHARE = 0.03
_MOST_DIGITS, _ROUND_DIGITS = 6, 3
_MOST_CATEGORIES = 64


def model_axes(grid: Grid, but: Container[str] = ()) -> dict[str, list[int]]:
    """Per column that the model splits on, its axes. That of categories, if any, comes last."""
    axes: dict[str, list[int]] = {}
    for number in np.argsort(grid.is_categorical, kind="stable").tolist():
        if grid.axes[number].feature and grid.axes[number].column.name not in but:
            axes.setdefault(grid.axes[number].column.name, []).append(number)
    return axes


def bins_on(axis: Axis, values: pa.Array) -> Ints:
    """The bins of values of one column, whether the model accepts them or not."""
    plain = replace(axis, column=replace(axis.column, element_of=None), feature=None)
    bins = bin_columns(Grid([plain]), {axis.column.name: values}, len(values))
    return bins[0, : len(values)].astype(np.int64)


def profile_of_table(table: Snapshot, but: Container[str] = ()) -> dict[str, Usual]:
    """The sample says which values occur, and the census how many rows each stands for."""
    grid, sample, profile = table.grid, table.usual_rows, {}
    if not len(sample):
        return {}
    arrays = {name: sample[name].combine_chunks() for name in grid.sources}
    is_whole = len(sample) < table.readings[0].sampling.rows
    for name, (*_, number) in model_axes(grid, but).items():
        axis, values = grid.axes[number], values_of(grid.axes[number].column, arrays)
        bins = bins_on(axis, values)
        values, bins = values.filter(pa.array(bins != MISSING_BIN)), bins[bins != MISSING_BIN]
        rows = table.census.rows_by_bin[grid.offsets[number] : grid.offsets[number + 1]]
        if len(bins) and rows[1:].any():
            describe = _usual_numbers if axis.categories is None else _usual_categories
            profile[name] = describe(values, bins, rows, is_whole)
    # Too few rows say nothing of a column's numbers, and the model's thresholds then stand in.
    return {name: usual for name, usual in profile.items() if usual.below != ()}


def _usual_categories(values: pa.Array, bins: Ints, rows: Ints, is_whole: bool) -> Usual:
    counted = values.value_counts()
    names, drawn = counted.field(0).to_pylist(), counted.field(1).to_numpy()
    bin_of = dict(zip(values.to_pylist(), bins.tolist(), strict=True))
    own = np.array([bin_of[name] for name in names])
    held = rows[own] * drawn / np.bincount(bins)[own]
    # The last bin mixes categories, so the census cannot vouch for one of them.
    is_sure = (drawn == np.bincount(bins)[own]) & (is_whole | (own < len(rows) - 1))
    is_common = np.where(is_sure, held, drawn) >= FEWEST_ROWS_TO_NAME
    order = sorted(np.flatnonzero(is_common), key=lambda n: (-held[n], str(names[n])))
    kept = order[:_MOST_CATEGORIES]
    plain = (float(names[n]) if isinstance(names[n], Decimal) else names[n] for n in kept)
    return Usual(tuple(plain), _as_saved(held[kept] / rows[1:].sum()))


def _usual_numbers(values: pa.Array, bins: Ints, rows: Ints, is_whole: bool) -> Usual:
    numbers, first, drawn = np.unique(as_float64(values), return_index=True, return_counts=True)
    # A bin that no drawn row is in gives its rows to the next that has one.
    taken, own, names_in_bin = np.unique(bins[first], return_inverse=True, return_counts=True)
    total = int(rows[1:].sum())
    in_bin = np.diff(np.append(np.cumsum(rows[1:])[taken[:-1] - 1], total), prepend=0)
    held = in_bin[own] * drawn / np.bincount(own, drawn)[own]
    is_sure = is_whole & (names_in_bin[own] == 1)
    is_common = np.where(is_sure, held, drawn) >= FEWEST_ROWS_TO_NAME
    up_to = np.cumsum(held) / total

    def at(shares: Any) -> Any:
        return np.minimum(np.searchsorted(up_to, shares), len(numbers) - 1)

    edge = max(_UNUSUAL_SHARE, (FEWEST_ROWS_TO_NAME - 0.5) / total)
    if edge > 0.5:
        return Usual((), (), ())
    levels = np.linspace(edge, 1 - edge, round(1 / _UNUSUAL_SHARE))
    # In a long tail the usual span would round 19 down to 10.
    reach = np.minimum(_ROUNDING_SHARE / 2, np.minimum(levels, 1 - levels))
    reach = np.maximum(reach, FEWEST_ROWS_TO_NAME / total / 2)
    lows, highs = (numbers[at(np.clip(levels + way, edge, 1 - edge))] for way in (-reach, reach))
    is_integral = bool((numbers == np.floor(numbers)).all())
    places = at(levels)
    is_kept = is_common[places] & np.isfinite(numbers[places])
    common = np.unique(numbers[places[is_kept]]).tolist()
    found = {_common_number(number, values.type == pa.float32()) for number in common}
    for number, low, high in np.column_stack([numbers[places], lows, highs])[~is_kept].tolist():
        if math.isfinite(high - low):
            digits = -math.floor(math.log10(high - low or abs(number) / 10 or 1))
            number = round(number, min(digits, 0) if is_integral else digits) + 0.0
            found.update([number] if lows[0] <= number <= highs[-1] else [])

    usual = np.array(sorted(found))
    as_held = usual.astype(np.float32 if values.type == pa.float32() else np.float64)
    before, after = (np.searchsorted(numbers, as_held, side) for side in ("left", "right"))
    below = np.append(0, up_to)[before]
    shares = (np.append(0, up_to)[after] - below) * np.append(is_common, False)[before]
    plain = (int(n) if n.is_integer() and abs(n) < 2**63 else n for n in usual.tolist())
    return Usual(tuple(plain), _as_saved(shares), _as_saved(below))


def _common_number(number: float, is_float32: bool) -> float:
    """A number that many rows hold is proposed as it is, unless it is long, as 0.9999999 is."""
    shortest = Decimal(str(np.float32(number) if is_float32 else number)).normalize()
    is_short = number.is_integer() or len(shortest.as_tuple().digits) <= _MOST_DIGITS
    return (float(shortest) if is_short else float(f"{number:.{_ROUND_DIGITS}g}")) + 0.0


def _as_saved(shares: Floats) -> tuple[float, ...]:
    return tuple(share or 0 for share in shares.round(3).tolist())


def profile_of_model(grid: Grid, but: Container[str] = ()) -> dict[str, Usual]:
    """With no table at hand: a round number between each two of the model's thresholds.

    Trees split where the rows are, so each such stretch is taken to hold the same share.
    """
    profile = {}
    for name, (*_, number) in model_axes(grid, but).items():
        axis = grid.axes[number]
        if axis.categories is None:
            numbers = _between(axis)
            below = np.arange(len(numbers)) / max(len(numbers), 1)
            profile[name] = Usual(
                numbers, (1 / len(below),) * len(below) if numbers else (), tuple(below)
            )
        # A column of very many categories may hold those of single accounts.
        elif 0 < len(axis.bin_of) <= _MOST_CATEGORIES // 2:
            categories = tuple(value for value in axis.bin_of if value is not None)
            profile[name] = Usual(categories, (1 / len(categories),) * len(categories))
    return profile


def _between(axis: Axis) -> tuple[float, ...]:
    edges = axis.edges[np.abs(axis.edges) < 1e30]
    if axis.column.yes_no or axis.column.kind == "boolean":
        return 0, 1
    if not len(edges):
        return ()
    edges = edges[:: len(edges) // round(1 / _UNUSUAL_SHARE) + 1]
    is_integral = axis.column.kind == "integer" or np.allclose(2 * edges, np.rint(2 * edges))
    gaps = np.diff(edges) if len(edges) > 1 else np.abs(edges) / 2
    low, high = np.maximum(gaps[[0, -1]], 1 if is_integral else 1e-9)
    ends = [
        max(edges[0] - low, -1e-30) if edges[0] > 0 else edges[0] - low,
        *edges,
        edges[-1] + high,
    ]
    numbers = {_roundest(float(above), float(at_most)) for above, at_most in pairwise(ends)}
    return tuple(sorted(n for n in numbers if n.is_integer() or not is_integral))


def _roundest(above: float, at_most: float) -> float:
    if above < 0 <= at_most:
        return 0.0
    highest = math.floor(math.log10(max(abs(above), abs(at_most), 1e-300)))
    for power in range(highest, highest - 17, -1):
        floor = Decimal(at_most).scaleb(-power).to_integral_value(ROUND_FLOOR).scaleb(power)
        if float(floor) > above:
            return float(floor)
    return at_most
