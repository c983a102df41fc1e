"""CatBoost, from its JSON export."""

from __future__ import annotations

import json
import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from te2rules_spark.errors import InputError
from te2rules_spark.readers.catboost_categories import Splits
from te2rules_spark.readers.catboost_trees import Oblivious, nested_shape, nodes_of, tree_of
from te2rules_spark.readers.combinations import MOST_NODES, too_large
from te2rules_spark.readers.decision import Output
from te2rules_spark.readers.ensemble import BY_ITS_FLAGS, Ensemble, Feature, Levels, Tree
from te2rules_spark.readers.links import Link
from te2rules_spark.readers.questions import Lookup, Questions
from te2rules_spark.readers.rounds import Rounds, rounds_in_use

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
    **dict.fromkeys(("LogLinQuantile", "YetiRankPairwise", "PairLogitPairwise"), "identity"),
    **dict.fromkeys(("QuerySoftMax", "LambdaMart", "StochasticRank", "Cox"), "identity"),
    **dict.fromkeys(("Poisson", "Tweedie"), "exp"),
}


def read_fitted(model: Any, rounds: Rounds, questions: Questions) -> Ensemble:
    if not model.is_fitted():
        raise InputError(f"This {type(model).__name__} is not fitted. Call its fit first.")
    _refuse_other_features(model.get_text_feature_indices(), model.get_embedding_feature_indices())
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
    _refuse_other_features(info.get("text_features"), info.get("embedding_features"))
    coded = info.get("categorical_features", ())
    inputs = sorted(
        (*info.get("float_features", ()), *coded), key=lambda f: f["flat_feature_index"]
    )
    names = [feature.get("feature_id") for feature in inputs]
    is_named = all(names) and names != [str(index) for index in range(len(names))]
    features = [Feature(name if is_named else None) for name in names]
    columns = [feature["flat_feature_index"] for feature in coded]
    categories = questions.ask(partial(_categories, columns, questions.fills)) if coded else []
    for column, known in zip(columns, categories or [()] * len(columns), strict=True):
        # A name that tonight's tables lack may still be one that the model knows.
        features[column] = Feature(
            features[column].name, known, accepts_missing=False, accepts_unseen=False, form="object"
        )
    scale, bias = document.get("scale_and_bias", (1, 0))
    is_oblivious = "oblivious_trees" in document
    saved = document["oblivious_trees" if is_oblivious else "trees"]
    read = _oblivious_trees if is_oblivious else _nested_trees
    splits = Splits(document, categories)
    trees = tuple(read(saved[: rounds_in_use(rounds, len(saved))], splits, scale))
    base = np.array(np.broadcast_to(bias, trees[0].value.shape[1]), np.float64)
    output = _output(document["model_info"], len(base))
    return Ensemble("CatBoost", tuple(features), trees, base, output, reads_float32=True)


def _categories(
    columns: Sequence[int], fills: Sequence[Any], lookup: Lookup | None
) -> list[tuple[str, ...]] | None:
    if lookup is None:
        return None
    held = [lookup(column) for column in columns]
    if None in held:
        raise InputError(
            "This CatBoost model stores no names for its categories, and they are not columns of "
            "the table as it stands. Pass the model alone, and a table of its own inputs."
        )
    filled = [{str(fills[c])} if fills and fills[c] is not None else set() for c in columns]
    pairs = zip(held, filled, strict=True)
    return [tuple(sorted(fill.union(column.distinct()))) for column, fill in pairs if column]


def _refuse_other_features(text: Sequence[Any] | None, embeddings: Sequence[Any] | None) -> None:
    if text or embeddings:
        raise InputError(
            f"This CatBoost model has {'text' if text else 'embedding'} features, on which no rule "
            f"can state a condition. {BY_ITS_FLAGS}"
        )


def _oblivious_trees(saved: Sequence[Json], splits: Splits, scale: float) -> Iterator[Tree]:
    plans, room = [], MOST_NODES
    for tree in saved:
        plans.append(Oblivious([splits.test(split) for split in tree["splits"] or ()]))
        if (room := room - plans[-1].extra_nodes) < 0:
            raise too_large()
    for tree, plan in zip(saved, plans, strict=True):
        values = np.reshape(
            np.array(tree["leaf_values"], float), (2 ** len(tree["splits"] or ()), -1)
        )
        weights = np.array(tree.get("leaf_weights") or np.zeros(len(values)), float)
        written = tree_of(plan.shape(), values * scale, weights)
        credited = list(map(splits.credited, tree["splits"])) if plan.combines else []
        levels = Levels(plan.tests, credited, values * scale, weights, written)
        yield replace(written, levels=levels if plan.combines else None)


def _nested_trees(saved: Sequence[Json], splits: Splits, scale: float) -> Iterator[Tree]:
    for nodes in map(nodes_of, saved):
        tests = [splits.test(node["split"]) for node in nodes if "split" in node]
        leaves = [node for node in nodes if "split" not in node]
        values = np.array([np.atleast_1d(leaf["value"]) for leaf in leaves], float)
        weights = np.array([leaf.get("weight", 0) for leaf in leaves], float)
        yield tree_of(nested_shape(["split" in n for n in nodes], tests), values * scale, weights)


def _output(info: Json, n_margins: int) -> Output:
    loss = info.get("params", {}).get("loss_function", {}).get("type", "PythonUserDefined")
    labels = info.get("class_params") or info.get("multiclass_params") or {}
    if loss.startswith("PythonUserDefined"):
        loss = "MultiClass" if n_margins > 1 else "Logloss" if labels else "RMSE"
    if loss in _REGRESSOR_LINKS:
        return Output(_REGRESSOR_LINKS[loss])
    if loss not in _CLASSIFIER_LINKS:
        raise InputError(f"The CatBoost loss {loss} is not supported. {BY_ITS_FLAGS}")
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
