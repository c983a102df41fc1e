"""Seeing through encoders: splits on encoded slots become splits on the table's own columns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers.ensemble import Ensemble, Feature, Tree
from te2rules_spark.rules.rule import Category


@dataclass(frozen=True, eq=False)
class Slot:
    """One input of the trees, as a function of one raw feature."""

    raw: Feature
    codes: NDArray[np.float64] | None = None
    """The code of each category of `raw`, of an unseen one, then of a missing value.

    None if the raw value is passed on as it is.
    """
    hot: int | None = None
    """For a one-hot slot: it holds 1 where the code is this, and 0 elsewhere."""
    fill: float | None = None
    """For a value that is passed on: the number that replaces a missing one."""
    position: int | None = None
    """Tells apart raw features that have no name."""

    @property
    def key(self) -> str | int | None:
        return self.position if self.raw.name is None else self.raw.name


def plain_labels(labels: Any, what: str) -> tuple[Category, ...]:
    """A library's categories or classes as Python values that rules and JSON can hold."""
    plain = tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
    for label, given in zip(plain, labels, strict=True):
        if not isinstance(label, Category) or isinstance(given, np.datetime64 | np.timedelta64):
            raise InputError(
                f"The model's {what} hold {given!r}, but only text, numbers and booleans can be "
                "written in a rule. Convert them to one of those before training."
            )
    return plain


def onto_raw(ensemble: Ensemble, slots: Sequence[Slot], first: Sequence[Slot] = ()) -> Ensemble:
    """Rewrite `ensemble`, whose inputs are `slots`, as a model of their raw features.

    The features of `first` lead the result in their own order, whether a slot reads them or not.
    """
    if len(slots) != len(ensemble.features):
        raise InputError(
            f"The pipeline makes {len(slots)} features, but its model takes "
            f"{len(ensemble.features)}. Fit the pipeline as a whole."
        )
    # A column that is read as a number and also as categories is two features of one name.
    keys = []
    merged: dict[tuple[Any, bool], Feature] = {}
    for slot, inner in zip(slots, ensemble.features, strict=True):
        feature = _as_the_model_reads(slot, inner)
        keys.append(key := (slot.key, feature.name is not None and feature.categories is not None))
        merged[key] = _merged(merged[key], feature) if key in merged else feature
    leading = {(slot.key, (slot.key, True) in merged): slot.raw for slot in first}
    features = leading | merged
    place = {key: index for index, key in enumerate(features)}
    raw_index = np.array([place[key] for key in keys], dtype=np.int32)
    trees = _rewritten(ensemble, slots, [features[key] for key in keys], raw_index)
    return replace(ensemble, features=tuple(features.values()), trees=trees)


def _as_the_model_reads(slot: Slot, inner: Feature) -> Feature:
    raw = slot.raw
    if slot.codes is not None:
        reaches_as_nan = np.isnan(slot.codes[-2:]) & (slot.hot is None)
        unseen_ok, missing_ok = (~reaches_as_nan | inner.accepts_missing).tolist()
        return replace(
            raw,
            accepts_unseen=raw.accepts_unseen and unseen_ok,
            accepts_missing=raw.accepts_missing and missing_ok,
        )
    if slot.fill is not None and inner.sentinel and not _within(slot.fill, inner.sentinel):
        raise InputError(
            f"The pipeline fills in the missing values of {raw.name}, and its model then takes "
            "another number for missing (XGBoost does so with the zeros of a sparse matrix). "
            "A rule has one kind of missing, so train without the imputer, or on dense input "
            "(sparse_threshold=0) with no stand-in for missing."
        )
    missing_ok = raw.accepts_missing and (inner.accepts_missing or slot.fill is not None)
    return replace(inner, name=raw.name, element_of=raw.element_of, accepts_missing=missing_ok)


def _merged(one: Feature, other: Feature) -> Feature:
    """One feature for a column that several slots read."""
    categories = one.categories
    if categories is not other.categories:
        if (
            categories is None
            or other.categories is None
            or one.codes_only
            or other.codes_only
            or set(categories) != set(other.categories)
        ):
            raise InputError(
                f"The pipeline encodes the column {one.name or 'at one position'} in two ways "
                "that do not share their categories. Give each use its own copy of the column."
            )
    elif one.sentinel != other.sentinel:
        raise InputError(
            f"The model reads the column {one.name} twice, with different stand-ins for missing. "
            "Give each use its own copy of the column."
        )
    return replace(
        one,
        accepts_missing=one.accepts_missing and other.accepts_missing,
        accepts_unseen=one.accepts_unseen and other.accepts_unseen,
    )


def _rewritten(
    ensemble: Ensemble,
    slots: Sequence[Slot],
    features: Sequence[Feature],
    raw_index: NDArray[np.int32],
) -> tuple[Tree, ...]:
    def values(index: int) -> NDArray[np.float64]:
        return _slot_values(slots[index], features[index])

    # A deep forest repeats a few splits on each slot thousands of times; they share one mask.
    @cache
    def numeric_split(index: int, bound: float, missing_left: bool) -> tuple[Any, bool]:
        sides = _goes_left(ensemble.features[index], values(index), bound, None, missing_left)
        return sides[:-1], sides[-1]

    is_changed = np.array([slot.codes is not None or slot.fill is not None for slot in slots])

    def rewrite(tree: Tree) -> Tree:
        inner = np.where(tree.left >= 0, tree.feature, 0)
        nodes = np.flatnonzero((tree.left >= 0) & is_changed[inner])
        masks, missing_left = dict(tree.categories_left), tree.missing_left.copy()
        splits = (array[nodes].tolist() for array in (inner, tree.bound, tree.missing_left))
        for node, index, bound, side in zip(nodes.tolist(), *splits, strict=True):
            if node in masks:
                sides = _goes_left(ensemble.features[index], values(index), 0, masks[node], side)
                mask, missing_left[node] = sides[:-1], sides[-1]
            else:
                mask, missing_left[node] = numeric_split(index, bound, side)
            if slots[index].codes is not None:
                masks[node] = mask
        return replace(
            tree,
            feature=raw_index[inner],
            input=tree.own_input,
            missing_left=missing_left,
            categories_left=masks,
        )

    return tuple(map(rewrite, ensemble.trees))


def _slot_values(slot: Slot, feature: Feature) -> NDArray[np.float64]:
    """What the slot holds for each category of `feature`, an unseen one, then a missing value."""
    if slot.codes is None:
        return np.array([slot.fill], dtype=np.float64)
    codes = slot.codes
    if feature.categories is not slot.raw.categories:
        own = {category: index for index, category in enumerate(slot.raw.categories or ())}
        codes = codes[[*(own[category] for category in feature.categories or ()), -2, -1]]
    return codes if slot.hot is None else (codes == slot.hot).astype(np.float64)


def _goes_left(
    inner: Feature,
    values: NDArray[np.float64],
    bound: float,
    mask: NDArray[np.bool_] | None,
    missing_left: bool,
) -> NDArray[np.bool_]:
    if mask is None:
        left = values <= bound
    else:
        unseen = len(mask) - 1
        if inner.codes_only:
            codes = np.where((values >= 0) & (values < unseen), values, unseen).astype(np.intp)
        else:
            code_of = {category: code for code, category in enumerate(inner.categories or ())}
            codes = np.array([code_of.get(value, unseen) for value in values.tolist()])
        left = mask[codes]
    is_missing = np.isnan(values) | _within(values, inner.sentinel or (math.inf, math.inf))
    return np.where(is_missing, missing_left, left)


def _within(values: Any, sentinel: tuple[float, float]) -> Any:
    return (sentinel[0] < values) & (values <= sentinel[1])
