"""scikit-learn's steps that map each category to numbers: one-hot, ordinal and target encoders."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers.cells import PASS_THE_LAST_STEP
from te2rules_spark.readers.encoders import plain_labels
from te2rules_spark.readers.questions import Lookup, Questions
from te2rules_spark.readers.sklearn_steps import NotByNumbersError, dtype_name
from te2rules_spark.readers.slots import Floats, Probe, Slot


def encoded(encoder: Any, slots: Sequence[Slot], questions: Questions) -> list[Slot]:
    """Ask the encoder itself, so that dropped, rare and unknown categories follow its options."""
    accepts_unseen = getattr(encoder, "handle_unknown", None) != "error"
    columns = [
        _Column(slot, learned, accepts_unseen, questions)
        for slot, learned in zip(slots, encoder.categories_, strict=True)
    ]
    table = _transformed(encoder, [column.probes for column in columns])
    is_one_hot = hasattr(encoder, "drop_idx_")
    widths = encoder._n_features_outs if is_one_hot else [table.shape[1] // len(slots)] * len(slots)
    made, start = [], 0
    for column, width in zip(columns, widths, strict=True):
        block = table[: len(column.probes), start : start + width]
        if is_one_hot:
            slot = column.coded(block @ np.arange(1.0, width + 1) - 1)
            made += [replace(slot, hot=hot) for hot in range(width)]
        else:
            made += [column.coded(codes) for codes in np.asarray(block, np.float64).T]
        start += width
    is_sparse = getattr(encoder, "sparse_output", False)
    return [replace(slot, is_sparse=is_sparse, dtype=dtype_name(table.dtype)) for slot in made]


class _Column:
    """One input of an encoder."""

    def __init__(
        self, slot: Slot, learned: NDArray[Any], accepts_unseen: bool, questions: Questions
    ) -> None:
        self._slot, self._accepts_unseen = slot, accepts_unseen
        self._present = [category for category in learned if not pd.isna(category)]
        absent = [category for category in learned if pd.isna(category)]
        knows_none = any(category is None for category in absent)
        self._is_none = slot.is_passed_on and _is_missing_none(slot, learned, absent, questions)
        gets_none = (self._is_none and not slot.takes_none) or slot.gives_none
        missing: Any = None if gets_none else math.nan
        is_known = knows_none if gets_none else len(absent) > knows_none
        if slot.fill is not None and (slot.takes_none or not self._is_none):
            missing, is_known = slot.fill, slot.fill in self._present
        elif is_known and not gets_none:
            missing = absent[-1]
        self._accepts_missing = accepts_unseen or is_known
        self.probes = [
            *self._present,
            _not_among(self._present) if accepts_unseen else learned[0],
            missing if self._accepts_missing else learned[0],
        ]
        """Each category, an unseen one, then a missing value."""
        self._curve = self._positions

    def coded(self, codes: Floats) -> Slot:
        """The slot that holds `codes` for `probes`."""
        slot = self._slot
        if slot.codes is not None:
            codes = codes[self._position_of(slot.coded_values())]
            return replace(slot, codes=codes, hot=None, levels=(0.0, 1.0))
        if slot.curve:
            return replace(slot, codes=codes, curve=self._curve)
        has_intervals = any(isinstance(category, pd.Interval) for category in self._present)
        raw = replace(
            slot.raw,
            categories=plain_labels(self._present, f"categories of {slot.raw.name}"),
            accepts_unseen=self._accepts_unseen,
            accepts_missing=self._accepts_missing,
            form="interval" if has_intervals else "none" if self._is_none else "plain",
        )
        return Slot(raw, codes, position=slot.position)

    def _positions(self, probe: Probe) -> NDArray[np.intp]:
        if self not in probe.outputs:
            found = probe.outputs[self] = self._position_of(self._slot.at(probe))
            if (
                probe.is_first
                and self._slot.key in probe.refused
                and found.min() >= len(self._present)
            ):
                raise NotByNumbersError(
                    f"The pipeline makes categories of the column {self._slot.key!r} by a step "
                    f"that no trial number could follow. {PASS_THE_LAST_STEP}"
                )
            refused, count = probe.refused.get(self._slot.key), len(self._present)
            if refused is not None and not self._accepts_unseen:
                refused |= (found == count) | ((found > count) & (not self._accepts_missing))
        return probe.outputs[self]

    def _position_of(self, values: NDArray[Any]) -> NDArray[np.intp]:
        count = len(self._present)
        position_of = {category: position for position, category in enumerate(self._present)}
        found = np.array([position_of.get(value, count) for value in values.tolist()])
        return np.where(pd.isna(values), count + 1, found)


def _is_missing_none(
    slot: Slot, learned: NDArray[Any], absent: Sequence[Any], questions: Questions
) -> bool:
    """scikit-learn tells None from NaN. Where the table does not, it is the kind of training."""
    knows_none = any(category is None for category in absent)
    if learned.dtype != object or (slot.fill is None and not absent):
        return False

    def question(lookup: Lookup | None) -> bool:
        column = lookup(slot.key) if lookup else None
        kinds = column.null_kinds() if column else set()
        if len(kinds) > 1 and not (slot.takes_none or slot.gives_none):
            raise InputError(
                f"Column {slot.key!r} holds both None and NaN, which the pipeline tells apart, but "
                "a rule has one kind of missing. Make them all one kind, as where the model is "
                "served, or pass pipeline[-1] and pipeline[:-1].transform(table)."
            )
        return "none" in kinds if kinds else knows_none or slot.takes_none

    return questions.ask(question)


def _transformed(encoder: Any, probes: Sequence[Sequence[Any]]) -> Any:
    table = np.empty((max(map(len, probes)), len(probes)), dtype=object)
    for column, probe in enumerate(probes):
        table[:, column] = probe[0]
        table[: len(probe), column] = probe
    encoder = copy.copy(encoder)
    encoder._sklearn_output_config = {"transform": "default"}
    encoder.sparse_output = True
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the probes' unknown category and lack of names
        return encoder.transform(table)


def _not_among(categories: Sequence[Any]) -> Any:
    if any(isinstance(category, pd.Interval) for category in categories):
        return pd.Interval(-math.pi, math.pi)
    if any(isinstance(category, str) for category in categories):
        return max(map(str, categories)) + "?"
    return 2 * max(map(abs, categories), default=0) + 2
