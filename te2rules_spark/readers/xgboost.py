"""XGBoost: boosters, their scikit-learn wrappers, and saved JSON or UBJSON."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers import ubjson
from te2rules_spark.readers.bounds import float32_below
from te2rules_spark.readers.decision import Link, Output
from te2rules_spark.readers.ensemble import Ensemble, Feature, Tree
from te2rules_spark.readers.rounds import Rounds, rounds_in_use
from te2rules_spark.readers.trees import without_unreachable
from te2rules_spark.rules.rule import Category

Json = dict[str, Any]

_LINKS: dict[str, Link] = {
    "binary:logistic": "logistic",
    "binary:logitraw": "identity",
    "binary:hinge": "step",
    "multi:softprob": "softmax",
    "multi:softmax": "softmax",
    "reg:logistic": "logistic",
    "reg:squarederror": "identity",
    "reg:linear": "identity",
    "reg:squaredlogerror": "identity",
    "reg:pseudohubererror": "identity",
    "reg:absoluteerror": "identity",
    "reg:quantileerror": "identity",
    "reg:gamma": "exp",
    "reg:tweedie": "exp",
    "count:poisson": "exp",
    "survival:cox": "exp",
    "survival:aft": "exp",
    "rank:pairwise": "identity",
    "rank:ndcg": "identity",
    "rank:map": "identity",
}


def read_fitted(model: Any, missing: float | None = None, rounds: Rounds = None) -> Ensemble:
    if not hasattr(model, "get_booster"):
        return read_document(document_of(model), missing, rounds, stops_at_best=False)
    if model.missing is not None and not math.isnan(model.missing):
        missing = model.missing
    document = document_of(model.get_booster())
    is_classifier = hasattr(model, "predict_proba")
    return read_document(document, missing, rounds, is_classifier, stops_at_best=True)


def rounds_option(model: Any, rounds: Rounds) -> dict[str, Any]:
    """What makes `predict` use these rounds."""
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    best = booster.attr("best_iteration")
    count = rounds_in_use(rounds, booster.num_boosted_rounds(), best and int(best) + 1)
    return {"iteration_range": (0, count)}


def document_of(booster: Any) -> Json:
    try:
        saved = booster.save_raw("ubj")
    except ValueError as error:
        raise InputError("This Booster is not fitted. Train it, or call its load_model.") from error
    return ubjson.loads(bytes(saved))


def read_document(
    document: Json,
    missing: float | None = None,
    rounds: Rounds = None,
    is_classifier: bool | None = None,
    stops_at_best: bool | None = None,
) -> Ensemble:
    """What is not given is as in the class that saved the document."""
    learner = document["learner"]
    if stops_at_best is None:
        stops_at_best = "scikit_learn" in learner["attributes"]
    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise InputError(
            f"This XGBoost model uses the {booster['name']} booster, which has no trees. "
            "Train it with booster='gbtree'."
        )
    model = booster.get("gbtree", booster)["model"]
    parameters = learner["learner_model_param"]
    _refuse_several_outputs(parameters, model["trees"])
    n_margins = max(int(parameters["num_class"]), 1)
    output = _output(learner, n_margins, is_classifier)
    saved_trees = model["trees"][: _trees_in_use(learner, model, n_margins, rounds, stops_at_best)]
    former = None
    if len(saved_trees) != _trees_in_use(learner, model, n_margins, "best"):
        former = partial(read_document, document, missing, "best", is_classifier)
    features, notes = _features(learner, model, saved_trees, tuple(document["version"]))
    # DART's weights moved between releases.
    weights = booster.get("weight_drop", model.get("weight_drop"))
    return Ensemble(
        library="XGBoost",
        features=features,
        trees=tuple(_trees(saved_trees, model["tree_info"], weights, features, missing)),
        base=_base_margin(parameters["base_score"], output.link, n_margins),
        output=output,
        notes=notes,
        reads_float32=True,
        former=former,
    ).with_missing(missing)


def _refuse_several_outputs(parameters: Json, trees: Sequence[Json]) -> None:
    if int(parameters.get("num_target", 1)) > 1:
        raise InputError(
            f"This XGBoost model predicts {parameters['num_target']} targets at once. "
            "Train a model for the one target to explain."
        )
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in trees):
        raise InputError(
            "This XGBoost model has vector leaves (multi_strategy='multi_output_tree'). "
            "Train it with multi_strategy='one_output_per_tree'."
        )


def _output(learner: Json, n_margins: int, is_classifier: bool | None) -> Output:
    objective = learner["objective"]["name"]
    if objective not in _LINKS:
        raise InputError(
            f"The XGBoost objective {objective} is not supported. Use one of: {', '.join(_LINKS)}."
        )
    if n_margins > 1:
        classes = tuple(range(n_margins))
        return Output("softmax", classes, predicts_from_margins=objective != "multi:softprob")
    if is_classifier is None:
        wrapper = json.loads(learner["attributes"].get("scikit_learn", "{}"))
        is_classifier = wrapper.get("_estimator_type") == "classifier"
    # XGBClassifier cuts at 0.5 whatever the objective gives it, even a raw margin.
    is_classifier = is_classifier or objective in ("binary:logistic", "binary:hinge")
    return Output(_LINKS[objective], (0, 1) if is_classifier else None)


def _base_margin(base_score: str, link: Link, n_margins: int) -> NDArray[np.float32]:
    base = np.array(base_score.strip("[]").split(","), dtype=np.float64).astype(np.float32)
    if link == "logistic":
        base = -np.log(1 / base - 1, dtype=np.float64)
    elif link == "exp":
        base = np.log(base, dtype=np.float64)
    return np.broadcast_to(base, n_margins).astype(np.float32)


def _trees_in_use(
    learner: Json, model: Json, n_margins: int, rounds: Rounds, stops_at_best: bool = False
) -> int:
    best = learner["attributes"].get("best_iteration")
    per_round = n_margins * int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    total = -(-len(model["trees"]) // per_round)
    count = rounds_in_use(rounds, total, best and int(best) + 1, stops_at_best=stops_at_best)
    return min(count * per_round, len(model["trees"]))


def _features(
    learner: Json, model: Json, trees: Sequence[Json], version: tuple[int, ...]
) -> tuple[tuple[Feature, ...], tuple[str, ...]]:
    count = int(learner["learner_model_param"]["num_feature"])
    names = learner.get("feature_names") or [None] * count
    stored = model.get("cats", {}).get("enc") or [{}] * count
    code_counts = {i: 1 for i, kind in enumerate(learner.get("feature_types", ())) if kind == "c"}
    for tree in trees:
        for node, codes in _listed_codes(tree):
            index = int(tree["split_indices"][node])
            code_counts[index] = max(code_counts.get(index, 1), int(codes.max(initial=0)) + 1)
    features, notes = [], []
    for index, name in enumerate(names):
        categories = _category_names(stored[index], version)
        if categories:
            features.append(Feature(name, categories, accepts_unseen=False, form="category"))
        elif index in code_counts:
            n_codes = max(code_counts[index], len(stored[index].get("offsets", ())) - 1)
            features.append(Feature(name, tuple(range(n_codes)), codes_only=True))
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
    if version < (3, 4) and not text.isascii():
        return None
    return tuple(text[start:end].decode() for start, end in pairwise(stored["offsets"]))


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


def _trees(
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
        return np.concatenate([tree[key] for tree in saved]).astype(dtype)

    left, right = joined("left_children", np.int32), joined("right_children", np.int32)
    feature = np.where(left >= 0, joined("split_indices", np.int32), 0).astype(np.int32)
    missing_left = joined("default_left", bool)
    numbers = joined("split_conditions", np.float32)
    if joined("split_type", np.int32).max() > 1:
        raise InputError(
            "This XGBoost model has a kind of split that is neither numeric nor categorical. "
            "Train it with those two kinds only."
        )
    bound = float32_below(np.where(np.isnan(numbers), 0, numbers))
    sizes = [len(tree["left_children"]) for tree in saved]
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
            categories_left=_categories_left(saved[index], features, missing),
        )
        was_pruned = int(saved[index]["tree_param"].get("num_deleted", 1)) > 0
        yield without_unreachable(tree) if was_pruned else tree


def _categories_left(
    tree: Json, features: Sequence[Feature], missing: float | None
) -> dict[int, NDArray[np.bool_]]:
    masks = {}
    for node, codes in _listed_codes(tree):
        categories = features[tree["split_indices"][node]].categories or ()
        masks[node] = np.ones(len(categories) + 1, dtype=bool)
        masks[node][codes[codes < len(categories)]] = False
        # XGBoost compares its stand-in for missing with a category's code, too.
        if missing is not None and 0 <= missing < len(categories) and missing == int(missing):
            masks[node][int(missing)] = tree["default_left"][node]
    return masks
