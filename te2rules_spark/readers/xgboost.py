"""XGBoost: boosters, their scikit-learn wrappers, and saved JSON."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers.decision import Output
from te2rules_spark.readers.ensemble import BY_ITS_FLAGS, Ensemble
from te2rules_spark.readers.links import Link
from te2rules_spark.readers.pickles import imported
from te2rules_spark.readers.rounds import Rounds, rounds_in_use
from te2rules_spark.readers.xgboost_trees import Json, read_features, read_trees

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
    features, notes = read_features(learner, model, saved_trees, tuple(document["version"]))
    # DART's weights moved between releases.
    weights = booster.get("weight_drop", model.get("weight_drop"))
    return Ensemble(
        library="XGBoost",
        features=features,
        trees=tuple(read_trees(saved_trees, model["tree_info"], weights, features, missing)),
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
