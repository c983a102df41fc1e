"""Seeing through a pipeline: splits on its slots become splits on the table's own columns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from te2rules_spark.errors import InputError
from te2rules_spark.readers.cells import PASS_THE_LAST_STEP, Cells, Reader, find_cells
from te2rules_spark.readers.ensemble import Ensemble, Feature
from te2rules_spark.readers.questions import Key
from te2rules_spark.readers.rewriting import Rewriting
from te2rules_spark.readers.slots import Probe, Slot
from te2rules_spark.rules.rule import Category


def plain_labels(labels: Any, what: str) -> tuple[Category, ...]:
    """A library's categories or classes as Python values that rules and JSON can hold."""
    plain = tuple(map(_plain, labels))
    for label, given in zip(plain, labels, strict=True):
        if not isinstance(label, Category) or isinstance(given, np.datetime64 | np.timedelta64):
            raise InputError(
                f"The model's {what} hold {given!r}, but only text, numbers and booleans can be "
                "written in a rule. Convert them to one of those before training."
            )
    return plain


def _plain(label: Any) -> Any:
    if isinstance(label, pd.Interval) and isinstance(label.left, int | float | np.number):
        # pandas makes the ends floats when a column has missing values, and 30.0 must stay 30.
        low, high = (repr(float(end)).removesuffix(".0") for end in (label.left, label.right))
        return f"{'(['[label.closed_left]}{low}, {high}{')]'[label.closed_right]}"
    return label.item() if isinstance(label, np.generic) else label


def onto_raw(ensemble: Ensemble, slots: Sequence[Slot], first: Sequence[Slot] = ()) -> Ensemble:
    """Rewrite `ensemble`, whose inputs are `slots`, as a model of their raw features.

    The features of `first` lead the result in their own order, whether a slot reads them or not.
    """
    if len(slots) != len(ensemble.features):
        raise InputError(
            f"The pipeline makes {len(slots)} features, but its model takes "
            f"{len(ensemble.features)}. Fit the pipeline as a whole."
        )
    coded = {slot.key: slot.raw for slot in slots if slot.codes is not None and not slot.curve}
    slots = [
        _on_categories(s, coded[s.key]) if s.marks_missing and s.key in coded else s for s in slots
    ]
    splits = Rewriting(ensemble)
    readers = _readers_of_curves(ensemble, slots)
    cells = find_cells(
        {
            key: [Reader(slots[i], ensemble.features[i], splits.bounds_on(i)) for i in indices]
            for key, indices in readers.items()
        }
    )
    curved = {i: (key, n) for key, indices in readers.items() for n, i in enumerate(indices)}
    # A column that is read as a number and also as categories is two features of one name.
    keys = []
    merged: dict[tuple[Key, bool], Feature] = {}
    for index, (slot, inner) in enumerate(zip(slots, ensemble.features, strict=True)):
        feature = cells[slot.key].raw if index in curved else _as_the_model_reads(slot, inner)
        keys.append(key := (slot.key, feature.name is not None and feature.categories is not None))
        merged[key] = _merged(merged[key], feature) if key in merged else feature
    leading = {(slot.key, (slot.key, True) in merged): slot.raw for slot in first}
    features = leading | merged
    place = {key: index for index, key in enumerate(features)}
    for index, (slot, key) in enumerate(zip(slots, keys, strict=True)):
        if index in curved:
            column: Cells = cells[slot.key]
            splits.onto_cells(index, place[key], column.ends, column.values[curved[index][1]])
        else:
            splits.onto_feature(index, place[key], slot, features[key])
    return replace(ensemble, features=tuple(features.values()), trees=splits.trees())


def _on_categories(indicator: Slot, raw: Feature) -> Slot:
    present, missing = indicator.at(Probe({indicator.key: np.array([1, np.nan])})).astype(float)
    is_marked = raw.form != "none" or indicator.takes_none
    codes = [present] * (len(raw.categories or ()) + 1) + [missing if is_marked else present]
    return Slot(raw, np.array(codes), position=indicator.position)


def _readers_of_curves(ensemble: Ensemble, slots: Sequence[Slot]) -> dict[Key, list[int]]:
    """Per raw number that some step changes, all the inputs that it feeds."""
    numbers, changed = defaultdict(list), set()
    for index, (slot, inner) in enumerate(zip(slots, ensemble.features, strict=True)):
        if slot.curve or (slot.codes is None and inner.categories is None):
            numbers[slot.key].append(index)
            if slot.curve or _has_two_kinds_of_missing(slot, inner):
                changed.add(slot.key)
    for key, indices in numbers.items():
        if len({ensemble.features[index].sentinel for index in indices}) > 1:
            changed.add(key)
    return {key: indices for key, indices in numbers.items() if key in changed}


def _has_two_kinds_of_missing(slot: Slot, inner: Feature) -> bool:
    if not inner.sentinel:
        return False
    is_filled_apart = (
        slot.fill is not None and not inner.sentinel[0] < slot.fill <= inner.sentinel[1]
    )
    return is_filled_apart or slot.raw.sentinel not in (None, inner.sentinel)


def _as_the_model_reads(slot: Slot, inner: Feature) -> Feature:
    raw = slot.raw
    if slot.codes is not None:
        reaches_as_nan = pd.isna(slot.coded_values()[-2:])
        unseen_ok, missing_ok = (~reaches_as_nan | inner.accepts_missing).tolist()
        return replace(
            raw,
            accepts_unseen=raw.accepts_unseen and unseen_ok,
            accepts_missing=raw.accepts_missing and missing_ok,
        )
    return replace(
        inner,
        name=raw.name,
        element_of=raw.element_of,
        sentinel=inner.sentinel or raw.sentinel,
        accepts_missing=raw.accepts_missing and (inner.accepts_missing or slot.fill is not None),
        # An imputer cannot put a new name into a pandas category.
        form="plain" if slot.fill is not None and inner.form == "category" else inner.form,
    )


def _merged(one: Feature, other: Feature) -> Feature:
    """One feature for a column that several slots read."""
    categories = one.categories
    if categories is not other.categories:
        if categories is None or other.categories is None or one.codes_only != other.codes_only:
            raise InputError(
                f"The model reads the column {one.name or 'at one position'} in two ways that do "
                f"not share their categories. {PASS_THE_LAST_STEP}"
            )
        strict = [set(f.categories or ()) for f in (one, other) if not f.accepts_unseen]
        either = dict.fromkeys((*categories, *other.categories))
        categories = tuple(c for c in either if all(c in known for known in strict))
    if one.sentinel != other.sentinel:
        raise InputError(
            f"The model reads the column {one.name} twice, with different stand-ins for missing. "
            f"{PASS_THE_LAST_STEP}"
        )
    return replace(
        one,
        categories=one.categories if categories == one.categories else categories,
        accepts_missing=one.accepts_missing and other.accepts_missing,
        accepts_unseen=one.accepts_unseen and other.accepts_unseen,
        form=other.form if one.form == "plain" else one.form,
    )
