"""Any scikit-learn step that maps each column by itself, known only through its `transform`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers.cells import PASS_THE_LAST_STEP
from te2rules_spark.readers.slots import Probe, Slot

Columns = list[NDArray[Any]]

_SIZES = (0.01, 0.375, 0.75, 2, 3, 5, 12, 25, 45, 70, 150, 700, 3e3, 4e4, 2e5, 1e7, 2e9, 1e30)
_TRIALS = np.array([1, 0, -1, np.nan, *_SIZES, -0.5, -7, -99, -999, -9999, -1e30])
# The kinds of value that a step may refuse, each with an example.
_REFUSABLE = (
    (np.nan, pd.isna),
    (np.inf, np.isinf),
    (0.0, lambda values: values == 0),
    (-1.0, lambda values: values < 0),
)
_MOST_TRIED_COLUMNS = 500


class NotByNumbersError(InputError):
    """Trial numbers told nothing about a step. The table's own categories still may."""


def cannot_see_through(step: Any, reason: str, kind: type[InputError] = InputError) -> InputError:
    function = getattr(getattr(step, "func", None), "__name__", None)
    name = type(step).__name__ + (f" ({function})" if function else "")
    return kind(
        f"Rules cannot see through this pipeline's {name}, which {reason}. {PASS_THE_LAST_STEP}"
    )


def dtype_name(dtype: np.dtype[Any]) -> str:
    """Whatever is as exact as float64 counts as that."""
    return (
        "?" if dtype.kind == "b" else dtype.str[1:] if dtype.itemsize < 4 or dtype == "f4" else "f8"
    )


def is_one_to_one(step: Any) -> bool:
    """Whether scikit-learn vouches that each column comes out by itself, in its own place."""
    from sklearn.base import OneToOneFeatureMixin
    from sklearn.preprocessing import KBinsDiscretizer, Normalizer

    is_own = type(step).__module__.startswith("sklearn.") and not isinstance(step, Normalizer)
    return is_own and isinstance(step, OneToOneFeatureMixin | KBinsDiscretizer)


class Step:
    def __init__(self, step: Any, inputs: Sequence[Slot], names: Any = None) -> None:
        self._step, self._inputs = step, inputs
        self._names = getattr(step, "feature_names_in_", names)
        self._is_sparse = False
        self._is_one_to_one = is_one_to_one(step)
        self._trials = [
            _TRIALS if not _holds_labels(slot) else slot.own_values() for slot in inputs
        ]
        self._transformed(self._usual(2))
        self._refusals = [(test, self._refusing(example)) for example, test in _REFUSABLE]

    def outputs(self) -> list[Slot]:
        inputs = self._inputs
        trials = [np.resize(values, len(_TRIALS)) for values in self._trials]
        tried, refused = self._run(trials)
        sources = range(len(inputs)) if self._is_one_to_one else self._sources(len(tried))
        own = [np.ones(1) if slot.codes is None else slot.own_values() for slot in inputs]
        coded, left_out = self._run([np.resize(values, max(map(len, own))) for values in own])
        typed, _ = self._run(trials, as_integers=True)
        made = []
        for output, source in enumerate(sources):
            slot, values = inputs[source], tried[output]
            if_missing = values[np.isnan(_TRIALS)].tolist()[0]
            if slot.codes is not None:
                slot = slot.holding(_as_codes(coded[output][: len(own[source])]))
                if slot.hot is None and not slot.curve and left_out[source][len(own[source]) - 1]:
                    slot = replace(slot, raw=replace(slot.raw, accepts_missing=False))
            elif slot.is_passed_on and not refused[source].any() and self._keeps(values, source):
                # It may hold text, which only an encoder further on can tell.
                slot = replace(slot, takes_none=slot.takes_none or self._takes_none(source, output))
                slot = slot if pd.isna(if_missing) else slot.filled(if_missing)
            else:
                slot = replace(slot, fill=None, curve=self._curve(output, source, if_missing))
            made.append(
                replace(slot, dtype=dtype_name(typed[output].dtype), is_sparse=self._is_sparse)
            )
        return made

    def _usual(self, rows: int) -> Columns:
        """For each input, a value that the step takes."""
        return [np.repeat(values[:1], rows) for values in self._trials]

    def _keeps(self, values: NDArray[Any], source: int) -> bool:
        given = self._as_typed(_TRIALS, source)
        return not self._is_one_to_one and bool(((values == given) | np.isnan(given)).all())

    def _takes_none(self, source: int, output: int) -> bool:
        inputs = self._usual(2)
        inputs[source] = np.array([None, "a"], object)
        try:
            return self._transformed(inputs)[output][0] is not None
        except InputError:
            return False

    def _curve(self, output: int, source: int, if_missing: Any) -> Any:
        def curve(probe: Probe) -> NDArray[Any]:
            if self not in probe.outputs:
                inputs = [
                    slot.at(probe) if slot.codes is None else usual
                    for slot, usual in zip(self._inputs, self._usual(probe.rows), strict=True)
                ]
                outputs, refused = self._run(inputs, as_integers=True)
                probe.outputs[self] = inputs, outputs
                for slot, rows in zip(self._inputs, refused, strict=True):
                    if slot.key in probe.refused:
                        probe.refused[slot.key] |= rows
            inputs, outputs = probe.outputs[self]
            if not self._is_integer(source):
                return outputs[output]
            return np.where(pd.isna(inputs[source]), np.array([if_missing]), outputs[output])

        return curve

    def _sources(self, n_outputs: int) -> list[int]:
        """The one input that each output follows, found by changing one input at a time."""
        count, size = len(self._inputs), 3 * max(len(_TRIALS), *map(len, self._trials))
        if count > _MOST_TRIED_COLUMNS:
            raise cannot_see_through(self._step, f"takes over {_MOST_TRIED_COLUMNS} columns")
        random = np.random.default_rng(0)
        trials = [np.resize(values, size) for values in self._trials]
        before = list(map(random.permutation, trials))
        usual, _ = self._run(before)
        few, _ = self._run([values[: size // 4] for values in before])
        if any(_differ(a[: size // 4], b) for a, b in zip(usual, few, strict=False)):
            raise cannot_see_through(self._step, "makes a row's values depend on other rows")
        sources: list[list[int]] = [[] for _ in range(n_outputs)]
        for source in range(count):
            after, _ = self._run([*before[:source], trials[source], *before[source + 1 :]])
            if not len(after) == len(few) == n_outputs:
                raise cannot_see_through(self._step, "makes other columns for other rows")
            for output in range(n_outputs):
                sources[output] += [source] * _differ(usual[output], after[output])
        if any(len(found) > 1 for found in sources):
            raise cannot_see_through(self._step, "mixes columns")
        if not all(sources):
            raise cannot_see_through(
                self._step, "maps values that it does not list", NotByNumbersError
            )
        return [found[0] for found in sources]

    def _refusing(self, example: float) -> list[bool]:
        """Per input, whether the step raises on this value."""

        def fails(sources: Any) -> bool:
            inputs = self._usual(2)
            for source in sources:
                if inputs[source].dtype != object or np.isnan(example):
                    inputs[source][1] = example
            try:
                self._transformed(inputs)
            except InputError:
                return True
            return False

        every = range(len(self._inputs))
        if not fails(every):
            return [False] * len(every)
        is_tried = not self._is_one_to_one and len(every) <= _MOST_TRIED_COLUMNS
        return [not is_tried or fails([source]) for source in every]

    def _run(self, inputs: Columns, as_integers: bool = False) -> tuple[Columns, Columns]:
        """The outputs, and per input the rows that had to be left out."""
        inputs, refused = list(inputs), []
        for source, values in enumerate(inputs):
            rows = np.zeros(len(values), bool)
            if values.dtype != object:
                values = self._as_typed(values, source)
                if as_integers and self._is_integer(source):
                    values = _as_integers(values, np.dtype(self._inputs[source].dtype))
                for test, is_refusing in self._refusals:
                    if is_refusing[source]:
                        rows |= test(values)
                inputs[source] = np.where(rows, np.ones_like(values), values)
            elif self._refusals[0][1][source]:
                rows = pd.isna(values)
                inputs[source] = np.where(rows, self._trials[source][:1], values)
            refused.append(rows)
        return self._transformed(inputs), refused

    def _is_integer(self, source: int) -> bool:
        return np.dtype(self._inputs[source].dtype).kind in "biu"

    def _as_typed(self, values: NDArray[Any], source: int) -> NDArray[Any]:
        if values.dtype == object:
            return values
        with np.errstate(over="ignore"):
            return values.astype("f8" if self._is_integer(source) else self._inputs[source].dtype)

    def _transformed(self, inputs: Columns) -> Columns:
        from scipy import sparse

        table: Any
        if self._names is not None:
            table = pd.DataFrame({n: pd.Series(v, dtype=v.dtype) for n, v in enumerate(inputs)})
            table = table.set_axis(list(self._names), axis=1)
        else:
            table = np.array(inputs).T
            table = sparse.csr_matrix(table) if self._inputs[0].is_sparse else table
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                made = self._step.transform(table)
            self._is_sparse = sparse.issparse(made)
            if isinstance(made, pd.DataFrame):
                columns = [column.to_numpy() for _, column in made.items()]
            else:
                made = made.toarray() if self._is_sparse else np.asarray(made)
                columns = list(made.reshape(len(made), -1).T)
        except Exception as error:  # A user's function can raise anything.
            reason = f"fails on trial values ({type(error).__name__}: {str(error)[:200]})"
            raise cannot_see_through(self._step, reason, NotByNumbersError) from error
        if any(len(column) != len(inputs[0]) for column in columns):
            raise cannot_see_through(self._step, "adds or drops rows")
        return columns


def _holds_labels(slot: Slot) -> bool:
    return slot.codes is not None and slot.own_values().dtype == object


def _as_codes(values: NDArray[Any]) -> NDArray[Any]:
    is_text = values.dtype.kind in "OU" and any(isinstance(value, str) for value in values)
    return values.astype(object) if is_text else pd.to_numeric(values).astype(np.float64)


def _as_integers(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """NumPy takes the log of a short integer in a short float."""
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.clip(np.nan_to_num(values, nan=1).round(), low, high).astype(dtype)


def _differ(one: NDArray[Any], other: NDArray[Any]) -> bool:
    return not ((one == other) | (pd.isna(one) & pd.isna(other))).all()
