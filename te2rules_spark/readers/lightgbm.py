"""LightGBM, from its text model: the JSON dump prints an infinite threshold as 1e300."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers.decision import Output
from te2rules_spark.readers.encoders import onto_raw, plain_labels
from te2rules_spark.readers.ensemble import BY_ITS_FLAGS, Ensemble, Feature, Tree
from te2rules_spark.readers.lightgbm_categories import CategoryLists
from te2rules_spark.readers.links import Link
from te2rules_spark.readers.questions import Questions
from te2rules_spark.readers.rounds import Rounds, rounds_in_use
from te2rules_spark.readers.slots import Slot
from te2rules_spark.readers.trees import bitset_mask, codes_to_hold
from te2rules_spark.rules.rule import Category

Fields = dict[str, str]

_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
# LightGBM reads every number up to this size as zero.
_ZERO = float(np.float32(1e-35))
_READ_AS_ZERO = (math.nextafter(-_ZERO, -math.inf), _ZERO)

_LINKS: dict[str, Link] = {
    "binary": "logistic",
    "multiclass": "softmax",
    "multiclassova": "logistic",
    "cross_entropy": "logistic",
    "cross_entropy_lambda": "softplus",
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile"), "identity"),
    **dict.fromkeys(("mape", "lambdarank", "rank_xendcg"), "identity"),
}


def read_fitted(model: Any, rounds: Rounds, questions: Questions) -> Ensemble:
    classes = plain_labels(model.classes_, "classes") if hasattr(model, "predict_proba") else None
    booster = getattr(model, "booster_", model)
    return read_text(
        booster.model_to_string(**rounds_option(model, rounds)), None, questions, classes
    )


def rounds_option(model: Any, rounds: Rounds) -> dict[str, Any]:
    """What makes `predict` use these rounds."""
    booster = getattr(model, "booster_", model)
    total, best = booster.current_iteration(), max(booster.best_iteration, 0)
    return {"num_iteration": rounds_in_use(rounds, total, best, stops_at_best=True)}


def read_text(
    text: str, rounds: Rounds, questions: Questions, classes: tuple[Category, ...] | None = None
) -> Ensemble:
    body, parameters, names = _sections(text.replace("\r\n", "\n"))
    header, *saved_trees = map(_fields, body.split("\nTree="))
    if any(tree.get("is_linear") == "1" for tree in saved_trees):
        raise InputError(
            f"This LightGBM model has linear trees, whose leaves are not constants. {BY_ITS_FLAGS}"
        )
    n_margins = int(header.get("num_tree_per_iteration", header["num_class"]))
    if not 0 < n_margins <= len(saved_trees) or int(header["num_class"]) != n_margins:
        raise ValueError("it has fewer trees than classes")
    saved_trees = saved_trees[: n_margins * rounds_in_use(rounds, len(saved_trees) // n_margins)]
    features = _features(header, saved_trees)
    codes = {i: np.array(f.categories, np.int64) for i, f in enumerate(features) if f.categories}
    ensemble = Ensemble(
        library="LightGBM",
        features=features,
        trees=tuple(_tree(tree, i % n_margins, codes) for i, tree in enumerate(saved_trees)),
        base=np.zeros(n_margins),
        output=_output(header, len(saved_trees) // n_margins, classes),
        underscores_spaces=True,
    )
    return _with_category_names(ensemble, header, parameters, names.strip(), questions)


def _sections(text: str) -> tuple[str, str, str]:
    """The trees, the parameters and the category names. Old files lack the parameters."""
    body, *tail = re.split(r"\n(?:end of trees|feature importances:)", text, maxsplit=1)
    rest, marker, names = "".join(tail).partition("\npandas_categorical:")
    # The names come last, so a file cut after its trees would be read without them.
    is_old = "\nfeature importances:" in text and "\nparameters:" not in rest
    if not (names if marker else is_old or rest.rstrip().endswith("\nend of parameters")):
        raise ValueError("it ends early")
    return body, rest, names


def _fields(block: str) -> Fields:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _numbers(tree: Fields, key: str, dtype: type) -> NDArray[Any]:
    return np.array(tree.get(key, "").split(), dtype=dtype)


def _output(header: Fields, n_rounds: int, classes: tuple[Category, ...] | None) -> Output:
    objective, *words = header.get("objective", "custom").split()
    divisor = max(n_rounds, 1) if "average_output" in header else 1
    if objective == "custom":
        # Even the classifier then predicts raw margins, which only a threshold makes flags.
        count = int(header["num_class"])
        classes = classes or tuple(range(count))
        return Output("identity", classes if count > 1 else None, divisor=divisor)
    if objective not in _LINKS:
        raise InputError(f"The LightGBM objective {objective} is not supported. {BY_ITS_FLAGS}")
    options = dict(word.partition(":")[::2] for word in words)
    if classes is None and objective in ("binary", "multiclass", "multiclassova"):
        classes = tuple(range(max(int(header["num_class"]), 2)))
    return Output(
        link="signed_square" if "sqrt" in options else _LINKS[objective],
        classes=classes,
        scale=float(options.get("sigmoid", 1)),
        divisor=divisor,
    )


def _features(header: Fields, trees: Sequence[Fields]) -> tuple[Feature, ...]:
    names = header["feature_names"].split(" ")
    is_named = names != [f"Column_{index}" for index in range(len(names))]
    splits = {
        (int(index), int(kind))
        for tree in trees
        for index, kind in zip(
            tree["split_feature"].split(), tree["decision_type"].split(), strict=True
        )
    }
    if any(kind >= _ZERO_IS_MISSING + _NAN_IS_MISSING for _, kind in splits):
        raise InputError(
            "This LightGBM model has a kind of split that LightGBM 4 does not write. "
            f"{BY_ITS_FLAGS}"
        )
    zero_is_missing = {index for index, kind in splits if kind & _ZERO_IS_MISSING}
    if zero_is_missing & {index for index, kind in splits if not kind & _ZERO_IS_MISSING}:
        raise InputError(
            "Some trees of this LightGBM model take zero for missing and others do not. "
            f"{BY_ITS_FLAGS}"
        )
    features = []
    for index, info in enumerate(header["feature_infos"].split()):
        name = names[index] if is_named else None
        if info == "none" or info.startswith("["):
            sentinel = _READ_AS_ZERO if index in zero_is_missing else None
            features.append(Feature(name, sentinel=sentinel))
        else:
            codes = codes_to_hold(list(map(int, info.split(":"))))
            features.append(Feature(name, codes, codes_only=True))
    return tuple(features)


def _tree(saved: Fields, output: int, codes: Mapping[int, NDArray[np.int64]]) -> Tree:
    """Splits keep their numbers, and the leaves follow them."""
    leaves = _numbers(saved, "leaf_value", np.float64)
    n_splits = len(leaves) - 1

    def padded(splits: NDArray[Any], at_leaves: int = 0) -> NDArray[Any]:
        return np.concatenate([splits, np.full(len(leaves), at_leaves, dtype=splits.dtype)])

    def children(key: str) -> NDArray[np.int32]:
        child = _numbers(saved, key, np.int32)
        return padded(np.where(child < 0, n_splits + ~child, child).astype(np.int32), -1)

    feature = _numbers(saved, "split_feature", np.int32)
    kind = _numbers(saved, "decision_type", np.int32)
    threshold = _numbers(saved, "threshold", np.float64)
    near_zero = (threshold >= -_ZERO) & (threshold < _ZERO)
    bound = np.where(near_zero, np.where(threshold < 0, *_READ_AS_ZERO), threshold)
    # A feature that was trained without missing values reads one as zero.
    has_default = kind & (_ZERO_IS_MISSING | _NAN_IS_MISSING) > 0
    missing_left = np.where(has_default, kind & _DEFAULT_LEFT > 0, threshold >= 0)
    starts = _numbers(saved, "cat_boundaries", np.int64)
    words = _numbers(saved, "cat_threshold", np.uint32)
    masks = {}
    for node in np.flatnonzero(kind & _CATEGORICAL).tolist():
        bitset = int(threshold[node])
        listed = words[starts[bitset] : starts[bitset + 1]]
        masks[node] = bitset_mask(listed, codes[int(feature[node])])
        missing_left[node] = False
        if masks[node].sum() != np.unpackbits(listed[listed > 0].view(np.uint8)).sum():
            raise InputError(
                "This LightGBM model was trained on from another whose categories differed, and "
                f"lists only the later ones. {BY_ITS_FLAGS}"
            )
    counts = np.append(*(_numbers(saved, f"{at}_count", np.float64) for at in ("internal", "leaf")))
    return Tree(
        left=children("left_child"),
        right=children("right_child"),
        feature=padded(feature),
        bound=padded(bound),
        missing_left=padded(missing_left),
        value=np.concatenate([np.zeros(n_splits), leaves])[:, None],
        weight=counts if len(counts) == n_splits + len(leaves) else np.zeros(2 * n_splits + 1),
        first_output=output,
        categories_left=masks,
    )


def _with_category_names(
    ensemble: Ensemble, header: Fields, parameters: str, saved: str, questions: Questions
) -> Ensemble:
    """LightGBM turns a pandas category column into codes, and an unseen name into NaN."""
    name_lists = json.loads(saved) if saved else None
    if not name_lists:
        return ensemble
    listed = re.search(r"\[categorical_feature: ([\d,]+)\]", parameters)
    declared = set(map(int, listed[1].split(","))) if listed else set()
    columns = questions.ask(
        CategoryLists(
            name_lists, header["feature_infos"].split(), declared, ensemble.features
        ).columns
    )
    slots = [Slot(feature, position=i) for i, feature in enumerate(ensemble.features)]
    for index, names in zip(columns, name_lists, strict=True):
        raw = Feature(slots[index].raw.name, plain_labels(names, "categories"), form="category")
        codes = np.append(np.arange(len(names), dtype=np.float64), [np.nan, np.nan])
        slots[index] = replace(slots[index], raw=raw, codes=codes)
    return onto_raw(ensemble, slots)
