"""scikit-learn's trees, forests, boosters and IsolationForest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers.ada_boost import leaf_values
from te2rules_spark.readers.bounds import float32_at_most
from te2rules_spark.readers.decision import Output
from te2rules_spark.readers.encoders import onto_raw, plain_labels
from te2rules_spark.readers.ensemble import BY_ITS_FLAGS, Ensemble, Feature, Tree
from te2rules_spark.readers.links import Link
from te2rules_spark.readers.questions import Questions
from te2rules_spark.readers.rounds import Rounds, require_no_count, rounds_in_use
from te2rules_spark.readers.sklearn_pipeline import Tracer, input_slots
from te2rules_spark.readers.slots import Slot
from te2rules_spark.readers.trees import bitset_mask


def read_fitted(model: Any, rounds: Rounds, questions: Questions) -> Ensemble | None:
    """None if `model` is not one of scikit-learn's tree models."""
    from sklearn import ensemble, tree

    if isinstance(model, ensemble.GradientBoostingClassifier | ensemble.GradientBoostingRegressor):
        return _gradient_boosting(model, rounds_in_use(rounds, len(model.estimators_)))
    if isinstance(
        model, ensemble.HistGradientBoostingClassifier | ensemble.HistGradientBoostingRegressor
    ):
        return _hist_gradient_boosting(model, rounds_in_use(rounds, model.n_iter_), questions)
    require_no_count(rounds, type(model).__name__)
    if isinstance(model, tree.DecisionTreeClassifier | tree.DecisionTreeRegressor):
        return _forest(model, [model])
    if isinstance(
        model,
        ensemble.RandomForestClassifier
        | ensemble.RandomForestRegressor
        | ensemble.ExtraTreesClassifier
        | ensemble.ExtraTreesRegressor,
    ):
        return _forest(model, model.estimators_)
    if isinstance(model, ensemble.IsolationForest):
        return _isolation_forest(model)
    if isinstance(model, ensemble.AdaBoostClassifier) and isinstance(
        model.estimator_, tree.DecisionTreeClassifier
    ):
        return _ada_boost(model)
    return None


def _forest(model: Any, members: Sequence[Any]) -> Ensemble:
    if model.n_outputs_ > 1:
        raise InputError(
            f"This {type(model).__name__} predicts {model.n_outputs_} targets at once. "
            f"{BY_ITS_FLAGS}"
        )
    classes = _classes(model)
    trees = []
    for member in members:
        value = member.tree_.value[:, 0, :]
        totals = value.sum(axis=1, keepdims=True)
        # Before 1.4 a node holds counts. Later it holds shares, which must not be rounded again.
        if classes is not None and not np.allclose(totals, 1, rtol=0, atol=1e-9):
            value = value / np.where(totals == 0, 1, totals)
        trees.append(_tree(member, value))
    output = Output("probability" if classes else "identity", classes, divisor=len(members))
    return _ensemble(model, trees, np.zeros(len(classes) if classes else 1), output)


def _gradient_boosting(model: Any, n_rounds: int) -> Ensemble:
    if model.init not in (None, "zero"):
        raise InputError(
            f"This {type(model).__name__} starts from its own init model, whose scores no tree "
            f"holds. {BY_ITS_FLAGS}"
        )
    base = model._raw_predict_init(np.zeros((1, model.n_features_in_), dtype=np.float32))[0]
    trees = [
        _tree(member, model.learning_rate * member.tree_.value[:, 0, :], output)
        for members in model.estimators_[:n_rounds]
        for output, member in enumerate(members)
    ]
    output = Output("identity")
    if classes := _classes(model):
        output = Output(
            "logistic" if len(base) == 1 else "softmax",
            classes,
            scale=2 if model.loss == "exponential" else 1,
            predicts_from_margins=True,
            cutoff=0,
            wins_at_cutoff=hasattr(model._loss, "link"),  # from 1.4 on
        )
    return _ensemble(model, trees, base, output)


def _ada_boost(model: Any) -> Ensemble:
    values, others = leaf_values(model), max(model.n_classes_ - 1, 1)
    trees = list(map(_tree, model.estimators_, values))
    link: Link = "logistic" if others == 1 else "softmax"
    output = Output(link, _classes(model), divisor=others, predicts_from_margins=True, cutoff=0)
    return _ensemble(model, trees, np.zeros(values[0].shape[1]), output)


def _isolation_forest(model: Any) -> Ensemble:
    """The score is the anomaly score, `-score_samples`, and the outliers are class -1."""
    trees = []
    for member, columns in zip(model.estimators_, model.estimators_features_, strict=True):
        nodes = member.tree_
        lengths = nodes.compute_node_depths() + _expected_depth(nodes.n_node_samples) - 1.0
        is_subsampled = len(columns) != model.n_features_in_
        trees.append(_tree(member, lengths[:, None], columns=columns if is_subsampled else None))
    divisor = len(trees) * float(_expected_depth(np.array(model.max_samples_)))
    if divisor == 0:
        raise InputError("This IsolationForest saw one row per tree. Raise its max_samples.")
    output = Output("isolation", (1, -1), divisor=divisor, cutoff=-float(model.offset_))
    return _ensemble(model, trees, np.zeros(1), output)


def _expected_depth(n_rows: NDArray[Any]) -> NDArray[np.float64]:
    """The mean length of a failed search in a binary tree of `n_rows`."""
    harmonic = np.log(np.maximum(n_rows, 2) - 1.0) + np.euler_gamma
    return np.where(n_rows <= 2, n_rows - 1.0, 2.0 * harmonic - 2.0 * (n_rows - 1.0) / n_rows)


def _tree(member: Any, value: NDArray[np.float64], output: int = 0, columns: Any = None) -> Tree:
    nodes = member.tree_
    left = nodes.children_left.astype(np.int32)
    if hasattr(nodes, "split_kind") and np.asarray(nodes.split_kind)[left >= 0].any():
        raise InputError(
            "This scikit-learn model has native categorical splits (categorical_features), "
            f"which are not read. {BY_ITS_FLAGS}"
        )
    feature = np.maximum(nodes.feature, 0)
    return Tree(
        left=left,
        right=nodes.children_right.astype(np.int32),
        feature=(feature if columns is None else columns[feature]).astype(np.int32),
        bound=float32_at_most(nodes.threshold),
        missing_left=nodes.missing_go_to_left.astype(bool),
        value=np.array(value),
        weight=np.array(nodes.weighted_n_node_samples),
        first_output=output,
    )


def _ensemble(model: Any, trees: Sequence[Tree], base: Any, output: Output) -> Ensemble:
    if hasattr(model, "__sklearn_tags__"):
        accepts_missing = model.__sklearn_tags__().input_tags.allow_nan
    else:
        accepts_missing = model._get_tags()["allow_nan"]
    features = tuple(
        Feature(slot.raw.name, accepts_missing=bool(accepts_missing)) for slot in input_slots(model)
    )
    return Ensemble(_library(model), features, tuple(trees), base, output, reads_float32=True)


def _hist_gradient_boosting(model: Any, n_rounds: int, questions: Questions) -> Ensemble:
    inputs = input_slots(model)
    if questions.keys is not None:  # Behind other steps, an input is known by its position.
        inputs = [replace(slot, raw=Feature(None)) for slot in inputs]
    # From 1.4 on, the model encodes its categorical features itself and moves them to the front.
    encoder = getattr(model, "_preprocessor", None)
    slots: Sequence[Slot] = (
        inputs if encoder is None else Tracer(questions).through(encoder, inputs)
    )
    bins = model._bin_mapper
    known = {
        index: np.asarray(bins.bin_thresholds_[index], dtype=np.float64)
        for index in np.flatnonzero(bins.is_categorical_).tolist()
    }
    known = {index: codes[~np.isnan(codes)].astype(int) for index, codes in known.items()}
    features = [Feature(None)] * len(slots)
    for index, codes in known.items():
        features[index] = Feature(None, tuple(range(codes.max(initial=0) + 1)), codes_only=True)
    trees = tuple(
        _hist_tree(predictor, output, known)
        for predictors in model._predictors[:n_rounds]
        for output, predictor in enumerate(predictors)
    )
    base = np.asarray(model._baseline_prediction, dtype=np.float64).ravel()
    ensemble = Ensemble(_library(model), tuple(features), trees, base, _hist_output(model, base))
    return onto_raw(ensemble, slots, first=inputs)


def _hist_output(model: Any, base: NDArray[np.float64]) -> Output:
    link = type(model._loss.link).__name__
    if link in ("IdentityLink", "LogLink"):
        return Output("identity" if link == "IdentityLink" else "exp")
    if link not in ("LogitLink", "MultinomialLogit"):
        raise InputError(
            f"This {type(model).__name__} has a loss with a {link}, which is not supported. "
            f"{BY_ITS_FLAGS}"
        )
    return Output(
        "logistic" if len(base) == 1 else "softmax",
        _classes(model),
        predicts_from_margins=True,
        cutoff=0,
    )


def _hist_tree(predictor: Any, output: int, known: dict[int, NDArray[Any]]) -> Tree:
    nodes = predictor.nodes
    is_split = nodes["is_leaf"] == 0
    missing_left = nodes["missing_go_to_left"].astype(bool)
    masks = {}
    for node in np.flatnonzero(is_split & (nodes["is_categorical"] != 0)).tolist():
        codes = known[int(nodes["feature_idx"][node])]
        words = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        listed = bitset_mask(words, np.arange(codes.max(initial=0) + 1))
        # A code that training never saw follows the missing values.
        masks[node] = np.full(len(listed), missing_left[node])
        masks[node][codes] = listed[codes]
    return Tree(
        left=np.where(is_split, nodes["left"].astype(np.int32), np.int32(-1)),
        right=np.where(is_split, nodes["right"].astype(np.int32), np.int32(-1)),
        feature=nodes["feature_idx"].astype(np.int32),
        bound=nodes["num_threshold"].astype(np.float64),
        missing_left=missing_left,
        value=nodes["value"].astype(np.float64)[:, None],
        weight=nodes["count"].astype(np.float64),
        first_output=output,
        categories_left=masks,
    )


def _classes(model: Any) -> tuple[Any, ...] | None:
    return plain_labels(model.classes_, "classes") if hasattr(model, "predict_proba") else None


def _library(model: Any) -> str:
    kind = type(model).__name__.removesuffix("Classifier").removesuffix("Regressor")
    return f"scikit-learn {kind}"
