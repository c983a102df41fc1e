"""What the model says of each account: its drivers, and what would clear it. Runs on executors."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from te2rules_spark.accounts.combined import Combined
from te2rules_spark.accounts.counterfactuals import (
    MOST_CHANGES,
    NO_CHANGE,
    Landscape,
    counterfactuals,
)
from te2rules_spark.accounts.moves import Moves
from te2rules_spark.accounts.profiling import model_axes
from te2rules_spark.data.reading import Reading
from te2rules_spark.kernels.binning import values_of
from te2rules_spark.kernels.contributions import contributions
from te2rules_spark.kernels.terms import Terms
from te2rules_spark.rules.features import Names
from te2rules_spark.rules.profile import Profile
from te2rules_spark.space.arrays import Bins, Floats, Ints
from te2rules_spark.space.grid import MISSING_BIN, Grid

_FEATURE, _VALUE = (pa.field(name, pa.string()) for name in ("feature", "value"))
DRIVER = pa.struct([_FEATURE, _VALUE, ("contribution", pa.float64())])
CHANGE = pa.struct([_FEATURE, _VALUE, ("becomes", pa.string())])

# Below this share of an account's largest contribution lies the noise of adding floats.
_NOISE = 1e-13
_CELLS_AT_ONCE = 1 << 19


class Accounts(NamedTuple):
    """Some rows, as bins and as the table holds them."""

    grid: Grid
    columns: Bins
    """Shape (axes, rows), or padded to whole words."""
    arrays: Mapping[str, pa.Array]
    rows: int

    def part(self, start: int, rows: int) -> Accounts:
        rows = min(rows, self.rows - start)
        arrays = {name: array.slice(start, rows) for name, array in self.arrays.items()}
        return Accounts(self.grid, self.columns[:, start : start + rows], arrays, rows)

    def entries(self, kind: pa.StructType, rows: Ints, axes: Ints, last: pa.Array) -> pa.Array:
        """A list per account of (feature, value, `last`). `rows` is sorted."""
        by_axis = np.argsort(axes, kind="stable")
        used, starts = np.unique(axes[by_axis], return_index=True)
        texts = [pa.array([], pa.string())]
        for axis, wanted in zip(used.tolist(), np.split(rows[by_axis], starts[1:]), strict=False):
            positions = pa.array(wanted, mask=self.columns[axis, wanted] == MISSING_BIN)
            values = values_of(self.grid.axes[axis].column, self.arrays)
            texts.append(values.take(positions).cast(pa.string()))
        places = np.empty_like(by_axis)
        places[by_axis] = np.arange(len(axes))
        names = pa.array([axis.column.name for axis in self.grid.axes], pa.string())
        fields = [names.take(axes), pa.concat_arrays(texts).take(places), last]
        ends = np.searchsorted(rows, np.arange(self.rows + 1)).astype(np.int32)
        return pa.ListArray.from_arrays(ends, pa.StructArray.from_arrays(fields, fields=list(kind)))


class Findings(NamedTuple):
    contributions: Floats
    """Shape (rows, features), or (rows, 0) if no drivers are wanted."""
    changes: Ints
    """Per row, the slots of `Moves` that turn its verdict."""

    def part(self, start: int, rows: int) -> Findings:
        return Findings(
            self.contributions[start : start + rows], self.changes[start : start + rows]
        )


class Examiner:
    """Asks the model about accounts. What is large is prepared where it is used, not shipped."""

    def __init__(
        self,
        reading: Reading,
        combined: Combined | None,
        drivers: int | Literal["all"],
        profile: Profile | None,
        names: Names,
    ) -> None:
        """Without a `profile`, no counterfactuals are sought."""
        self.grid, self.forest, self.decision = reading.grid, reading.forest, reading.decision
        # By name, so that ties fall the same way on any grid.
        axes = dict(sorted(model_axes(self.grid).items()))
        self.features = list(axes)
        self.axes = np.array([own[0] for own in axes.values()], np.int64)
        places = {name: place for place, name in enumerate(axes)}
        self.feature_of = np.array(
            [places.get(a.column.name, -1) for a in self.grid.axes], np.int64
        )
        """Per axis, its column's place in `features`. -1 if only rules read it."""
        self.gives_all = drivers == "all"
        self.most_drivers = len(axes) if drivers == "all" else min(drivers, len(axes))
        self._combined, self.mix = combined, self.decision.margin(len(self.forest.base)).weights
        self.moves = Moves(self.grid, profile or {}, names)

    @cached_property
    def terms(self) -> Terms:
        return Terms.of(self.forest, self.mix)

    @cached_property
    def _terms_apart(self) -> tuple[Terms, Terms]:
        """Those of the plain trees, and of the trees that combine columns."""
        assert self._combined
        is_taken, forest, *_ = self._combined
        return Terms.of(self.forest, self.mix, is_taken), Terms.of(forest, self.mix)

    @cached_property
    def _landscape(self) -> Landscape:
        return Landscape.of(self.forest, self.grid, self.decision, self.moves)

    def examine(self, accounts: Accounts, *, to_flag: bool = False) -> Findings:
        found = Findings(
            np.zeros((accounts.rows, len(self.features) if self.most_drivers else 0)),
            np.full((accounts.rows, MOST_CHANGES), NO_CHANGE, np.int32),
        )
        size = max(_CELLS_AT_ONCE // max(len(self.grid.axes), 1), 1_024)
        for start in range(0, accounts.rows, size):
            part, (own, changes) = accounts.part(start, size), found.part(start, size)
            if self.most_drivers:
                own[:] = self.by_feature(self._contributions(part))
            if self.moves.columns:
                cells = np.ascontiguousarray(part.columns.T)
                changes[:] = counterfactuals(self._landscape, cells, part.arrays, to_flag=to_flag)
        return found

    def _contributions(self, accounts: Accounts) -> Floats:
        if self._combined is None:
            return contributions(self.terms, accounts.columns, accounts.rows)
        plain, combining = self._terms_apart
        by_axis = contributions(plain, accounts.columns, accounts.rows)
        self._combined.add_to(by_axis, combining, accounts.columns)
        return by_axis

    def by_feature(self, by_axis: Floats) -> Floats:
        found = by_axis[:, self.axes]
        for axis in np.setdiff1d(np.flatnonzero(self.feature_of >= 0), self.axes).tolist():
            found[:, self.feature_of[axis]] += by_axis[:, axis]
        sizes = np.abs(found)
        return found * (sizes > _NOISE * sizes.max(axis=1, keepdims=True, initial=0)) + 0.0

    def leading(self, found: Floats) -> tuple[Ints, Ints]:
        """The row and feature of each driver: row by row, the largest contribution first."""
        if self.gives_all or not self.most_drivers:
            order = np.argsort(-found, axis=1, kind="stable")
            return np.repeat(np.arange(len(found)), order.shape[1]), order.ravel()
        left, rows = found.copy(), np.arange(len(found))
        order = np.empty((len(found), self.most_drivers), np.int64)
        for place in range(self.most_drivers):
            order[:, place] = left.argmax(axis=1)
            left[rows, order[:, place]] = -np.inf
        rows, places = np.nonzero(np.take_along_axis(found, order, axis=1) > 0)
        return rows, order[rows, places]

    def drivers(self, accounts: Accounts, found: Floats, way: int = 1) -> pa.Array:
        """What raised each score most or, if `way` is -1, what lowered it."""
        rows, features = self.leading(way * found)
        return accounts.entries(DRIVER, rows, self.axes[features], pa.array(found[rows, features]))

    def changes(self, accounts: Accounts, changes: Ints) -> pa.Array:
        rows, places = np.nonzero(changes != NO_CHANGE)
        slots = changes[rows, places]
        return accounts.entries(
            CHANGE, rows, self.moves.axes[slots, 0], self.moves.texts.take(slots)
        )

    def order_of(self, found: Floats, rows: Ints, axes: Ints) -> Ints:
        """How to order conditions, given row by row, so that the largest contribution leads."""
        if not self.most_drivers:
            return np.arange(len(rows))
        features = self.feature_of[axes]
        return np.lexsort((features, -found[rows, features] * (features >= 0), rows))
