"""An input of the trees as a function of one raw column: the one form for every pipeline step."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from te2rules_spark.readers.ensemble import Feature
from te2rules_spark.readers.questions import Key

Floats = NDArray[np.float64]


class Probe:
    """Trial values for some raw columns, all sent through the steps together."""

    def __init__(self, numbers: Mapping[Key, Floats], is_first: bool = False) -> None:
        self.is_first = is_first
        """The values span all numbers."""
        self.rows = max(map(len, numbers.values()))
        self._numbers = {key: np.resize(values, self.rows) for key, values in numbers.items()}
        self.refused = {key: np.zeros(self.rows, bool) for key in numbers}
        """Per column, the values on which a step would raise."""
        self.outputs: dict[Any, Any] = {}
        """Per step, what it made of them."""

    def numbers(self, key: Key) -> Floats:
        return self._numbers[key] if key in self._numbers else np.ones(self.rows)


Curve = Callable[[Probe], NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Slot:
    raw: Feature
    codes: Floats | None = None
    """The number or label for each category, for an unseen one, then for a missing value."""
    hot: int | None = None
    """For a one-hot slot: it holds `levels[1]` where the code is this, and else `levels[0]`."""
    levels: tuple[float, float] = (0.0, 1.0)
    fill: Any = None
    """For a value that is passed on: what replaces a missing one."""
    takes_none: bool = False
    """A step has treated None in text as missing. scikit-learn's own take it for a category."""
    gives_none: bool = False
    """A missing value has become None, which was the most frequent one."""
    marks_missing: bool = False
    """It depends only on whether the raw value is missing, so that may be text."""
    curve: Curve | None = None
    """What the steps make of a raw number. With `codes`, it gives a position among them."""
    position: int = 0
    """Tells apart raw features that have no name."""
    dtype: str | None = None
    """The type in which a step gets the values. None leaves that to the table."""
    is_sparse: bool = False

    @property
    def key(self) -> Key:
        return self.position if self.raw.name is None else self.raw.name

    @property
    def is_passed_on(self) -> bool:
        """It holds the raw value, or `fill`."""
        return self.codes is None and self.curve is None

    def coded_values(self) -> Floats:
        """What the slot holds for each entry of `codes`."""
        assert self.codes is not None
        if self.hot is None:
            return self.codes
        return np.where(self.codes == self.hot, self.levels[1], self.levels[0])

    def at(self, probe: Probe) -> NDArray[Any]:
        """What a slot of a raw number holds for the probe's values."""
        if self.curve is None:
            numbers = probe.numbers(self.key)
            if self.fill is None:
                return numbers
            return np.where(np.isnan(numbers), np.array(self.fill, _type_of(self.fill)), numbers)
        values = self.curve(probe)
        return values if self.codes is None else self.coded_values()[values]

    def own_values(self) -> Floats:
        """The few values that a slot with `codes` can hold, for `holding`."""
        return self.coded_values() if self.hot is None else np.array(self.levels)

    def holding(self, values: Floats) -> Slot:
        """This slot, with `values` in place of its `own_values`."""
        if self.hot is None:
            return replace(self, codes=values)
        return replace(self, levels=(float(values[0]), float(values[1])))

    def mapped(self, function: Callable[[Floats], Floats]) -> Slot:
        """This slot after a step that is a function of its value alone."""
        if self.codes is not None:
            return self.holding(function(self.own_values()))
        return replace(self, fill=None, curve=lambda probe: function(self.at(probe)))

    def filled(self, fill: Any) -> Slot:
        if not self.is_passed_on:
            return self.mapped(lambda values: np.where(pd.isna(values), fill, values))
        return self if self.fill is not None else replace(self, fill=fill, gives_none=fill is None)


def _type_of(fill: Any) -> type:
    return object if isinstance(fill, str) else float
