"""XGBoost: boosters, their scikit-learn wrappers, and saved JSON."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers.bounds import float32_below
from te2rules_spark.readers.decision import Link, Output
from te2rules_spark.readers.ensemble import BY_ITS_FLAGS, Ensemble, Feature, Tree
from te2rules_spark.readers.pickles import imported
from te2rules_spark.readers.rounds import Rounds, rounds_in_use
from te2rules_spark.readers.trees import codes_to_hold, without_unreachable
from te2rules_spark.rules.rule import Category

Json = dict[str, Any]

_MOST_FEATURES = 1 << 22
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
    "reg:expectileerror": "identity",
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


def is_binary(data: bytes) -> bool:
    """Whether a file is UBJSON, or in the legacy format."""
    is_legacy = data.startswith(b"binf") or re.search(b"\0\0\0\0(gbtree|dart)", data[:256])
    return data[:2] in (b"{L", b"{i", b"{U") or bool(is_legacy and data[:1] != b"\x80")


def document_in(data: bytes, path: str) -> Json:
    """XGBoost's binary formats are left to XGBoost."""
    library = imported("xgboost", path)
    try:
        return document_of(library.Booster(model_file=bytearray(data)))
    except ValueError as error:
        if data.startswith(b"{") or tuple(map(int, library.__version__.split(".")[:2])) < (3, 1):
            raise ValueError("XGBoost cannot load it") from error
        raise InputError(
            f"{path} is in XGBoost's legacy binary format, which XGBoost {library.__version__} no "
            "longer loads. Load it with XGBoost 3.0 or older, and save it under a name that ends "
            "in .json."
        ) from error


def rounds_option(model: Any, rounds: Rounds) -> dict[str, Any]:
    """What makes `predict` use these rounds."""
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    best = booster.attr("best_iteration")
    count = rounds_in_use(rounds, booster.num_boosted_rounds(), best and int(best) + 1)
    return {"iteration_range": (0, count)}


def document_of(booster: Any) -> Json:
    try:
        saved = booster.save_raw("json")
    except ValueError as error:
        raise InputError("This Booster is not fitted. Train it, or call its load_model.") from error
    return json.loads(saved)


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
            f"{BY_ITS_FLAGS}"
        )
    model = booster.get("gbtree", booster)["model"]
    parameters = learner["learner_model_param"]
    _refuse_several_outputs(parameters, model["trees"])
    n_margins = max(int(parameters["num_class"]), 1)
    if n_margins > len(model["trees"]) or int(parameters["num_feature"]) > _MOST_FEATURES:
        raise ValueError("it has too few trees or too many features")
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
            f"{BY_ITS_FLAGS}"
        )
    if any(int(tree["tree_param"].get("size_leaf_vector", 1)) > 1 for tree in trees):
        raise InputError(
            "This XGBoost model has vector leaves (multi_strategy='multi_output_tree'). "
            f"{BY_ITS_FLAGS}"
        )


def _output(learner: Json, n_margins: int, is_classifier: bool | None) -> Output:
    objective = learner["objective"]["name"]
    if objective not in _LINKS:
        raise InputError(f"The XGBoost objective {objective} is not supported. {BY_ITS_FLAGS}")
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
