"""The values that a counterfactual may propose, laid out as the slots of score curves."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from te2rules_spark.accounts.profiling import bins_on, model_axes
from te2rules_spark.kernels.binning import as_float64, values_of
from te2rules_spark.rules.column import Column
from te2rules_spark.rules.features import Names
from te2rules_spark.rules.profile import Profile, Usual
from te2rules_spark.space.arrays import Bins, Floats, Ints
from te2rules_spark.space.grid import MISSING_BIN, Grid

_TYPES = {"boolean": pa.bool_(), "integer": pa.int64(), "float32": pa.float32()}


class Movable(NamedTuple):
    """A column that may be changed, with an entry per slot in each array."""

    column: Column
    usual: Usual
    bins: dict[int, Ints]
    """By axis."""
    texts: list[str]
    numbers: Floats
    """NaN for categories."""
    below: Floats
    """The share of rows below the value. 0 for categories."""
    up_to: Floats
    """The share of rows at or below the value, or in the category."""
    typical: int
    """The slot of the median, or of the commonest category."""
    direction: str | None


class Moves:
    """The slots of all columns that may be changed, end to end."""

    def __init__(self, grid: Grid, profile: Profile, names: Names) -> None:
        found = (
            _movable(grid, axes, profile[name], names)
            for name, axes in sorted(model_axes(grid).items())
            if name in profile and not names.is_fixed(name)
        )
        self.columns = columns = tuple(filter(None, found))
        sizes = [len(column.texts) for column in columns]
        self.starts = np.cumsum([0, *sizes])
        self.typical = self.starts[:-1] + [column.typical for column in columns]
        self.column_of = np.repeat(np.arange(len(columns)), sizes)
        self.below = np.concatenate([[], *(column.below for column in columns)])
        self.up_to = np.concatenate([[], *(column.up_to for column in columns)])
        self.texts = pa.array([text for column in columns for text in column.texts], pa.string())
        self.axes, self.bins = np.zeros((2, len(self.texts), 2), np.int64)
        """Per slot, its column's first and last axis, and its bins on them."""
        for column, start, end in zip(columns, self.starts, self.starts[1:], strict=False):
            self.axes[start:end] = axes = min(column.bins), max(column.bins)
            self.bins[start:end] = np.column_stack([column.bins[axis] for axis in axes])


class Places(NamedTuple):
    """Where each account stands in each movable column. Arrays have shape (rows, columns)."""

    lower: Ints
    """The slots before this one are moves down, if those are allowed."""
    higher: Ints
    """The slots from this one on are moves up, or any of the slots if the value has no order."""
    below: Floats
    up_to: Floats
    """The share of rows below the value, and at or below it. NaN if it has no order."""

    def of(self, rows: Ints) -> Places:
        return Places(self.lower[rows], self.higher[rows], self.below[rows], self.up_to[rows])


def places_of(moves: Moves, cells: Bins, arrays: Mapping[str, pa.Array]) -> Places:
    shape = len(moves.columns), len(cells)
    lower, higher = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
    below, up_to = np.full(shape, np.nan), np.full(shape, np.nan)
    for n, movable in enumerate(moves.columns):
        if movable.usual.below is None:
            continue
        is_missing = cells[:, next(iter(movable.bins))] == MISSING_BIN
        own = np.where(is_missing, np.nan, as_float64(values_of(movable.column, arrays)))
        below[n], up_to[n] = movable.usual.shares_around(own)
        slots = len(movable.numbers)
        before = np.searchsorted(movable.numbers, own)
        after = before + (movable.numbers[np.minimum(before, slots - 1)] == own)
        lower[n] = 0 if movable.direction == "up" else np.where(is_missing, 0, before)
        # Filling in a missing value is a move in no direction.
        higher[n] = np.where(is_missing, slots if movable.direction else 0, after)
        if movable.direction == "down":
            higher[n] = slots
    starts = moves.starts[:-1]
    return Places(lower.T + starts, higher.T + starts, below.T, up_to.T)


def _movable(grid: Grid, axes: list[int], usual: Usual, names: Names) -> Movable | None:
    column, is_ordered = grid.axes[axes[0]].column, not grid.is_categorical[axes[-1]]
    if is_ordered == (usual.below is None):  # The profile is of a model that read it the other way.
        return None
    if is_ordered:
        values: list[Any] = _as_shown(usual, column, names)
        below, up_to = (
            usual.shares_around(np.array(values, float)) if values else (np.empty(0),) * 2
        )
    else:
        shares = dict(zip(map(column.value_of, usual.values), usual.shares, strict=True))
        values = [value for value in shares if value is not None]
        below, up_to = np.zeros(len(values)), np.array([shares[value] for value in values])
    if not values:
        return None

    # Each value is binned from its text, as a table that held it would be.
    texts = [_text(value, column) for value in values]
    held = pa.array(texts, pa.string())
    held = held if column.kind == "string" else held.cast(_TYPES.get(column.kind, pa.float64()))
    bins = np.array([bins_on(grid.axes[axis], held) for axis in axes])
    is_kept = (bins != MISSING_BIN).all(axis=0)
    last = grid.axes[axes[-1]]
    # The model may refuse another category or, if it learnt the names from the table, know it.
    if last.feature and not (
        is_ordered or (last.feature.accepts_unseen and last.feature.codes_only)
    ):
        is_kept &= bins[-1] <= len(last.feature.categories or ())
    if not is_kept.any():
        return None

    from_middle = np.maximum(below - 0.5, 0.5 - up_to) if is_ordered else -up_to
    typical = np.where(is_kept, from_middle, np.inf).argmin()
    if is_ordered:
        is_kept &= _ends_a_bin(bins[0]) | (np.arange(len(values)) == typical)
    kept = np.flatnonzero(is_kept)
    return Movable(
        column,
        usual,
        dict(zip(axes, bins[:, kept], strict=True)),
        [texts[n] for n in kept],
        as_float64(held)[kept] if is_ordered else np.full(len(kept), np.nan),
        below[kept],
        up_to[kept],
        int(np.searchsorted(kept, typical)),
        names.direction(column.name),
    )


def _ends_a_bin(bins: Ints) -> NDArray[np.bool_]:
    """The values between the lowest and the highest of a bin score the same, and are no nearer."""
    differs = np.diff(bins, prepend=-1, append=-1) != 0
    return differs[:-1] | differs[1:]


def _as_shown(usual: Usual, column: Column, names: Names) -> list[Decimal]:
    """The usual numbers, rounded to what the column's type can hold and its format can show."""
    numbers = [Decimal(str(number)) for number in usual.values]
    shown, form = numbers, names.format(column.name)
    if form and form.digits is not None:
        shown = [form.rounded(number) for number in shown]
    if column.kind in ("integer", "boolean", "decimal"):
        shown = [Decimal(f"{number:.{column.scale}f}") for number in shown]
    inside = {number for number in shown if numbers[0] <= number <= numbers[-1]}
    return sorted(inside & {0, 1} if column.kind == "boolean" else inside)


def _text(value: Any, column: Column) -> str:
    if column.kind == "boolean":
        return "true" if value else "false"
    return value if column.kind == "string" else format(Decimal(str(value)).normalize() + 0, "f")
