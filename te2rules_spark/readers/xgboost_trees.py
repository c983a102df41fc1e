"""The features and the nodes of an XGBoost document."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers.bounds import float32_below
from te2rules_spark.readers.ensemble import BY_ITS_FLAGS, Feature, Tree
from te2rules_spark.readers.trees import codes_to_hold, without_unreachable
from te2rules_spark.rules.rule import Category

Json = dict[str, Any]


def read_features(
    learner: Json, model: Json, trees: Sequence[Json], version: tuple[int, ...]
) -> tuple[tuple[Feature, ...], tuple[str, ...]]:
    count = int(learner["learner_model_param"]["num_feature"])
    names = learner.get("feature_names") or [None] * count
    stored = model.get("cats", {}).get("enc") or [{}] * count
    types = enumerate(learner.get("feature_types", ()))
    listed: dict[int, set[int]] = {index: set() for index, kind in types if kind == "c"}
    for tree in trees:
        for node, codes in _listed_codes(tree):
            listed.setdefault(int(tree["split_indices"][node]), set()).update(codes.tolist())
    features, notes = [], []
    for index, name in enumerate(names):
        categories = _category_names(stored[index], version)
        if categories:
            features.append(Feature(name, categories, accepts_unseen=False, form="category"))
        elif index in listed:
            known = listed[index].union(range(len(stored[index].get("offsets", ())) - 1))
            features.append(Feature(name, codes_to_hold(known), codes_only=True))
        else:
            features.append(Feature(name))
        if categories is None:
            notes.append(
                f"XGBoost before 3.4 cuts non-ASCII category names short, so those of {name} "
                "come from the categories setting."
            )
    return tuple(features), tuple(notes)


def _category_names(stored: Json, version: tuple[int, ...]) -> tuple[Category, ...] | None:
    """Empty if the model stores no names, and None if it stores damaged ones."""
    if "offsets" not in stored:
        return tuple(np.asarray(stored.get("values", ())).tolist())
    text = np.asarray(stored.get("utf8_bytes", stored.get("values"))).astype(np.uint8).tobytes()
    # A later release keeps the cut names when it loads such a model, under its own version.
    if not text.isascii() and (version < (3, 4) or not _parts_between_letters(text, stored)):
        return None
    return tuple(text[start:end].decode() for start, end in pairwise(stored["offsets"]))


def _parts_between_letters(text: bytes, stored: Json) -> bool:
    names = [text[start:end] for start, end in pairwise(stored["offsets"])]
    return all(name.decode(errors="ignore").encode() == name for name in names)


def _listed_codes(tree: Json) -> Iterator[tuple[int, NDArray[np.int64]]]:
    """Each categorical split, with the codes that it sends right."""
    if not len(tree.get("categories_nodes", ())):
        return
    codes = np.asarray(tree["categories"], dtype=np.int64)
    for node, start, size in zip(
        tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
    ):
        if tree["left_children"][node] >= 0:
            yield int(node), codes[start : start + size]


def read_trees(
    saved: Sequence[Json],
    outputs: Sequence[int],
    weights: Sequence[float] | None,
    features: Sequence[Feature],
    missing: float | None,
) -> Iterator[Tree]:
    if not saved:
        return

    # All trees are converted as one array: small arrays would spend their time in NumPy's calls.
    def joined(key: str, dtype: type) -> NDArray[Any]:
        return np.fromiter(chain.from_iterable(tree[key] for tree in saved), dtype)

    left, right = joined("left_children", np.int32), joined("right_children", np.int32)
    feature = np.where(left >= 0, joined("split_indices", np.int32), 0).astype(np.int32)
    missing_left = joined("default_left", bool)
    numbers = joined("split_conditions", np.float32)
    # Before 1.3 there was only one kind of split.
    if any(max(tree.get("split_type") or [0]) > 1 for tree in saved):
        raise InputError(
            "This XGBoost model has a kind of split that is neither numeric nor categorical. "
            f"{BY_ITS_FLAGS}"
        )
    bound = float32_below(np.where(np.isnan(numbers), 0, numbers))
    sizes = [len(tree["left_children"]) for tree in saved]
    codes = {
        index: np.array(f.categories if f.codes_only else range(len(f.categories)), np.int64)
        for index, f in enumerate(features)
        if f.categories is not None
    }
    if weights is not None and len(weights):
        numbers = numbers * np.repeat(np.asarray(weights[: len(saved)], np.float32), sizes)
    value = np.where(left < 0, numbers, 0).astype(np.float64)[:, None]
    cover = joined("sum_hessian", np.float64)
    for index, (start, end) in enumerate(pairwise(np.cumsum([0, *sizes]).tolist())):
        tree = Tree(
            left=left[start:end],
            right=right[start:end],
            feature=feature[start:end],
            bound=bound[start:end],
            missing_left=missing_left[start:end],
            value=value[start:end],
            weight=cover[start:end],
            first_output=int(outputs[index]),
            categories_left=_categories_left(saved[index], codes, missing),
        )
        was_pruned = 2 * np.count_nonzero(tree.left >= 0) + 1 != end - start
        was_pruned |= int(saved[index]["tree_param"].get("num_deleted", 0)) > 0
        yield without_unreachable(tree) if was_pruned else tree


def _categories_left(
    tree: Json, known: dict[int, NDArray[np.int64]], missing: float | None
) -> dict[int, NDArray[np.bool_]]:
    masks = {}
    for node, listed in _listed_codes(tree):
        codes = known[tree["split_indices"][node]]
        places = np.searchsorted(codes, listed)
        masks[node] = np.ones(len(codes) + 1, dtype=bool)
        masks[node][places[places < len(codes)]] = False
        if missing is not None:  # XGBoost compares its stand-in with a category's code, too.
            masks[node][:-1][codes == missing] = tree["default_left"][node]
    return masks
