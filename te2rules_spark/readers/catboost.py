"""CatBoost with numeric features, from its JSON export."""

from __future__ import annotations

import json
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from te2rules_spark.errors import InputError
from te2rules_spark.readers.bounds import float32_at_most
from te2rules_spark.readers.decision import Link, Output
from te2rules_spark.readers.ensemble import Ensemble, Feature, Tree
from te2rules_spark.readers.questions import Questions
from te2rules_spark.readers.rounds import Rounds, rounds_in_use
from te2rules_spark.readers.trees import summed_up

Json = dict[str, Any]

_CLASSIFIER_LINKS: dict[str, Link] = {
    "Logloss": "logistic",
    "CrossEntropy": "logistic",
    "Focal": "logistic",
    "MultiClass": "softmax",
    "MultiClassOneVsAll": "logistic",
}
_REGRESSOR_LINKS: dict[str, Link] = {
    **dict.fromkeys(("RMSE", "MAE", "MAPE", "Quantile", "Expectile", "Huber", "Lq"), "identity"),
    **dict.fromkeys(("LogCosh", "QueryRMSE", "YetiRank", "PairLogit"), "identity"),
    **dict.fromkeys(("Poisson", "Tweedie"), "exp"),
}


def read_fitted(model: Any, rounds: Rounds, questions: Questions) -> Ensemble:
    if not model.is_fitted():
        raise InputError(f"This {type(model).__name__} is not fitted. Call its fit first.")
    # Asked first, because the export of such a model fails without its training data.
    _refuse_other_features(
        categorical=model.get_cat_feature_indices(),
        text=model.get_text_feature_indices(),
        embedding=model.get_embedding_feature_indices(),
    )
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.json")
        model.save_model(str(file), format="json")
        return read_document(
            json.loads(file.read_bytes()), rounds_option(model, rounds)["ntree_end"], questions
        )


def rounds_option(model: Any, rounds: Rounds) -> dict[str, Any]:
    """What makes `predict` use these rounds."""
    best = model.get_best_iteration()
    return {
        "ntree_end": rounds_in_use(rounds, model.tree_count_, None if best is None else best + 1)
    }


def read_document(document: Json, rounds: Rounds, questions: Questions) -> Ensemble:
    info = document["features_info"]
    _refuse_other_features(
        **{kind: info.get(f"{kind}_features") for kind in ("categorical", "text", "embedding")}
    )
    inputs = info["float_features"]
    names = [feature.get("feature_id") for feature in inputs]
    is_named = all(names) and names != [str(index) for index in range(len(names))]
    nan_is_low = np.array([feature["nan_value_treatment"] != "AsTrue" for feature in inputs])
    scale, bias = document["scale_and_bias"]
    base = np.atleast_1d(np.array(bias, dtype=np.float64))
    output = _output(document["model_info"], len(base))
    is_oblivious = "oblivious_trees" in document
    saved = document["oblivious_trees" if is_oblivious else "trees"]
    shapes = map(
        _oblivious if is_oblivious else _nested, saved[: rounds_in_use(rounds, len(saved))]
    )
    return Ensemble(
        library="CatBoost",
        features=tuple(Feature(name if is_named else None) for name in names),
        trees=tuple(_tree(*shape, scale, nan_is_low) for shape in shapes),
        base=base,
        output=output,
        reads_float32=True,
    )


def _refuse_other_features(**features: Sequence[Any] | None) -> None:
    for kind, found in features.items():
        if found:
            raise InputError(
                f"This CatBoost model has {kind} features, which it splits by hashes and target "
                "statistics that no rule can state. Encode them as numbers before training."
            )


def _output(info: Json, n_margins: int) -> Output:
    loss = info.get("params", {}).get("loss_function", {}).get("type", "(none saved)")
    if loss in _REGRESSOR_LINKS:
        return Output(_REGRESSOR_LINKS[loss])
    if loss not in _CLASSIFIER_LINKS:
        raise InputError(
            f"The CatBoost loss {loss} is not supported. "
            f"Use one of: {', '.join([*_CLASSIFIER_LINKS, *_REGRESSOR_LINKS])}."
        )
    labels = info.get("class_params", {})
    if labels.get("class_names"):
        classes = tuple(labels["class_names"][int(i)] for i in labels["class_to_label"])
    else:
        classes = tuple(map(int, labels.get("class_to_label") or range(max(n_margins, 2))))
    probability = float(info.get("binclass_probability_threshold", 0.5))
    if not 0 < probability < 1:
        raise InputError(
            f"This CatBoost model's probability threshold is {probability:g}, so it gives every "
            "row the same class. Call set_probability_threshold with a value inside (0, 1)."
        )
    cutoff = -math.log(1 / probability - 1)
    return Output(_CLASSIFIER_LINKS[loss], classes, predicts_from_margins=True, cutoff=cutoff)


def _oblivious(tree: Json) -> tuple[Any, Sequence[Json], Any, Any, Any]:
    """A full binary tree in level order. The last split sets a leaf's highest bit, so it leads."""
    splits = (tree["splits"] or [])[::-1]
    n_leaves = 2 ** len(splits)
    left = np.concatenate([2 * np.arange(n_leaves - 1) + 1, np.full(n_leaves, -1)])
    levels = np.repeat(np.arange(len(splits)), 2 ** np.arange(len(splits)))
    leaves = np.reshape(tree["leaf_values"], (n_leaves, -1))
    return left, splits, levels, leaves, tree.get("leaf_weights") or 0


def _nested(root: Json) -> tuple[Any, Sequence[Json], Any, Any, Any]:
    nodes, left = [root], []
    for node in nodes:
        left.append(len(nodes) if "split" in node else -1)
        if "split" in node:
            nodes += [node["left"], node["right"]]
    splits = [node["split"] for node in nodes if "split" in node]
    leaves = [np.atleast_1d(node["value"]) for node in nodes if "split" not in node]
    weights = [node.get("weight", 0) for node in nodes if "split" not in node]
    return np.array(left), splits, np.arange(len(splits)), np.array(leaves), weights


def _tree(
    left: Any,
    splits: Sequence[Json],
    split_of: Any,
    leaves: Any,
    weights: Any,
    scale: float,
    nan_is_low: Any,
) -> Tree:
    """`split_of` picks a split for each inner node, whose right child follows its left one."""
    for split in splits:
        if split["split_type"] != "FloatFeature":
            raise InputError(
                f"This CatBoost model has {split['split_type']} splits, which no rule can state. "
                "Train it on numeric features only."
            )
    is_split = left >= 0
    feature = np.zeros(len(left), dtype=np.int32)
    feature[is_split] = np.array([split["float_feature_index"] for split in splits])[split_of]
    bound = np.zeros(len(left))
    borders = np.array([split["border"] for split in splits], dtype=np.float32)
    bound[is_split] = float32_at_most(borders)[split_of]
    value = np.zeros((len(left), leaves.shape[1]))
    value[~is_split] = leaves * scale
    right = np.where(is_split, left + 1, -1).astype(np.int32)
    weight = np.zeros(len(left))
    weight[~is_split] = weights
    weight = summed_up(left, right, weight)
    return Tree(left.astype(np.int32), right, feature, bound, nan_is_low[feature], value, weight)
