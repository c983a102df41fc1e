"""Spark ML's tree models and boosters, alone or at the end of a pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers.decision import Output
from te2rules_spark.readers.encoders import onto_raw
from te2rules_spark.readers.ensemble import BY_ITS_FLAGS, Ensemble, Feature, Tree
from te2rules_spark.readers.questions import Questions
from te2rules_spark.readers.rounds import Rounds, require_no_count, rounds_in_use
from te2rules_spark.readers.spark_boosters import BOOSTERS, read_booster
from te2rules_spark.readers.spark_pipeline import Lineage
from te2rules_spark.readers.spark_predictor import SparkPredictor
from te2rules_spark.readers.spark_preparation import preparation
from te2rules_spark.readers.spark_stages import (
    FittedStage,
    Nodes,
    Stage,
    columns_of,
    feature_columns,
)

_TREE_MODELS = {
    f"{family}{task}Model": family
    for family in ("GBT", "RandomForest", "DecisionTree")
    for task in ("Classification", "Regression")
}
_ALWAYS_SEEN_THROUGH = ("VectorAssembler", "StringIndexerModel", "OneHotEncoderModel")


def read_stage(
    outermost: Stage, rounds: Rounds, questions: Questions, spark: Any = None, sees_far: bool = True
) -> Ensemble:
    stages = _flattened(outermost)
    models = [i for i, s in enumerate(stages) if s.kind in (*_TREE_MODELS, *BOOSTERS)]
    if not models:
        raise InputError(
            f"There is no fitted tree model in this Spark ML {outermost.kind}"
            + (f" ({', '.join(stage.kind for stage in stages)})" if outermost.parts() else "")
            + ". Pass what fit returns for a GBT, random forest, decision tree, XGBoost or "
            "LightGBM estimator, or for a pipeline that holds one."
        )
    model, earlier = stages[models[-1]], stages[: models[-1]]
    _refuse_later_changes(model, stages[models[-1] + 1 :])
    lineage = Lineage(earlier, questions, sees_far)
    labels = lineage.labels_of(model.params.get("labelCol"))
    ensemble = (
        read_booster(model, rounds) if model.kind in BOOSTERS else _trees(model, labels, rounds)
    )
    if labels and ensemble.output.classes:
        # A StringIndexer that keeps invalid values counts them as one more class.
        classes = (*labels, "__unknown")[: len(ensemble.output.classes)]
        ensemble = replace(ensemble, output=replace(ensemble.output, classes=classes))
    if columns := feature_columns(model):
        slots = [lineage.number(column) for column in columns]
    else:
        slots = lineage.vector(model.params["featuresCol"], len(ensemble.features))
    gates = list({id(gate): gate for gate in lineage.gates}.values())
    slots, ensemble = [*slots, *gates], _with_gates(ensemble, len(gates))
    prepare, notes = preparation(earlier, lineage.unknown_until, [*slots, *lineage.unselected])
    former = None
    if gates or (sees_far and any(stage.kind not in _ALWAYS_SEEN_THROUGH for stage in earlier)):
        former = partial(read_stage, outermost, rounds, Questions(), spark, sees_far=False)
    ensemble = onto_raw(ensemble, slots, lineage.unselected)
    ensemble = replace(ensemble, prepare=prepare, notes=notes, former=former)
    # No `transform` takes a number of rounds.
    if not isinstance(outermost, FittedStage) or rounds is not None:
        return ensemble
    # The table has been through the stages that may rewrite it, and cannot pass them again.
    rest = stages[lineage.unknown_until :]
    predictor = SparkPredictor(
        outermost.transformer(),
        ensemble,
        [stage.transformer() for stage in (rest if lineage.unknown_until else [outermost])],
        _columns_from_outside(rest),
        model.params["predictionCol"],
        model.params.get("probabilityCol"),
        spark,
    )
    return replace(ensemble, predictor=predictor)


def _refuse_later_changes(model: Stage, later: Sequence[Stage]) -> None:
    """A later stage may rename the labels, or work on other columns. It may not decide anew."""
    answers = {
        model.params.get(f"{name}Col") for name in ("prediction", "probability", "rawPrediction")
    }
    for stage in later:
        inputs = columns_of(stage, "input")
        if stage.kind != "IndexToString" and (not inputs or answers.intersection(inputs)):
            raise InputError(
                f"This pipeline's {stage.kind} comes after its {model.kind}, and may change the "
                "flags. If it does not, or only cuts the score, pass a PipelineModel of the stages "
                f"up to the trees, with that cut as threshold. {BY_ITS_FLAGS}"
            )


def _columns_from_outside(stages: Sequence[Stage]) -> list[str]:
    made = {name for stage in stages for name in columns_of(stage, "output")}
    made |= {stage.params.get("predictionCol", "") for stage in stages}
    labels = {stage.params.get("labelCol") for stage in stages}
    read = (
        name
        for stage in stages
        if not labels.intersection(outputs := columns_of(stage, "output")) or len(outputs) > 1
        for name in columns_of(stage, "input")
    )
    return [name for name in dict.fromkeys(read) if name not in made]


def _flattened(stage: Stage) -> list[Stage]:
    parts = stage.parts()
    return [stage] if parts is None else [inner for part in parts for inner in _flattened(part)]


def _with_gates(ensemble: Ensemble, count: int) -> Ensemble:
    """`count` more inputs, each with a stump that marks a row as skipped if it is missing."""
    if not count:
        return ensemble
    width, first = ensemble.trees[0].value.shape[1], len(ensemble.features)
    value = np.zeros((3, width))
    value[2, -1] = 1
    stumps = (
        Tree(
            left=np.array([1, -1, -1], np.int32),
            right=np.array([2, -1, -1], np.int32),
            feature=np.array([index, 0, 0], np.int32),
            bound=np.full(3, np.inf),
            missing_left=np.zeros(3, bool),
            value=value,
            weight=np.array([1.0, 1.0, 0.0]),
            first_output=len(ensemble.base) + 1 - width,
        )
        for index in range(first, first + count)
    )
    return replace(
        ensemble,
        features=(*ensemble.features, *[Feature(None)] * count),
        trees=(*ensemble.trees, *stumps),
        base=np.append(ensemble.base, ensemble.base.dtype.type(0)),
        output=replace(ensemble.output, skips_rows=True),
    )


def _trees(model: Stage, labels: Sequence[str] | None, rounds: Rounds) -> Ensemble:
    family, is_classifier = _TREE_MODELS[model.kind], "Classification" in model.kind
    has_shares = is_classifier and family != "GBT"
    trees = [_tree(nodes, has_shares) for nodes in model.trees()]
    if family != "GBT":
        require_no_count(rounds, model.kind)
    trees = trees[: rounds_in_use(rounds, len(trees))]
    thresholds = model.params.get("thresholds")
    if has_shares:
        values = _class_shares([tree.value for tree in trees], labels)
        classes = tuple(range(values[0].shape[1]))
        output = Output("shares", classes, votes=len(trees), predicts_from_margins=True)
    else:
        weights = model.tree_weights()[: len(trees)] if family == "GBT" else [1.0] * len(trees)
        values = [weight * tree.value for weight, tree in zip(weights, trees, strict=True)]
        output = Output("identity", divisor=1 if family == "GBT" else len(trees))
        if is_classifier:
            output = Output("logistic", (0, 1), scale=2, predicts_from_margins=True, cutoff=0)
    if thresholds and output.classes:
        output = replace(output, class_thresholds=tuple(thresholds[: len(output.classes)]))
    features = [Feature(None)] * model.n_features()
    sizes = {(int(t.feature[n]), len(mask)) for t in trees for n, mask in t.categories_left.items()}
    for index, size in sizes:
        features[index] = Feature(None, tuple(range(size - 1)), codes_only=True)
    return Ensemble(
        library=f"Spark ML {family}",
        features=tuple(features),
        trees=tuple(replace(t, value=value) for t, value in zip(trees, values, strict=True)),
        base=np.zeros(values[0].shape[1]),
        output=output,
    )


def _class_shares(
    counts: Sequence[NDArray[np.float64]], labels: Sequence[str] | None
) -> list[NDArray[np.float64]]:
    if labels and not any(tree[:, len(labels) :].any() for tree in counts):
        counts = [tree[:, : len(labels)] for tree in counts]
    totals = [tree.sum(axis=1, keepdims=True) for tree in counts]
    return [tree / np.where(n == 0, 1, n) for tree, n in zip(counts, totals, strict=True)]


def _tree(nodes: Nodes, has_shares: bool) -> Tree:
    nodes = sorted(nodes, key=lambda node: node["id"])
    bound = np.zeros(len(nodes))
    missing_left = np.zeros(len(nodes), dtype=bool)
    masks = {}
    for index, node in enumerate(nodes):
        if node["leftChild"] < 0:
            continue
        listed, n_codes = node["split"]["leftCategoriesOrThreshold"], node["split"]["numCategories"]
        if n_codes < 0:
            bound[index] = listed[0]
            continue
        masks[index] = np.zeros(n_codes + 1, dtype=bool)
        masks[index][list(map(int, listed))] = True
        # Spark tests for the smaller side's codes, so all else goes to the larger side.
        masks[index][-1] = missing_left[index] = len(listed) > n_codes // 2
    # A classifier's statistics are a count per class. A regressor's begin with the count.
    stats = np.array([node["impurityStats"] for node in nodes], dtype=np.float64)
    return Tree(
        left=np.array([node["leftChild"] for node in nodes], dtype=np.int32),
        right=np.array([node["rightChild"] for node in nodes], dtype=np.int32),
        feature=np.array([max(node["split"]["featureIndex"], 0) for node in nodes], dtype=np.int32),
        bound=bound,
        missing_left=missing_left,
        value=stats if has_shares else np.array([[node["prediction"]] for node in nodes]),
        weight=stats.sum(axis=1) if has_shares else stats[:, 0],
        categories_left=masks,
    )
