"""Spark ML's tree models and `xgboost.spark`, alone or at the end of a pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers import xgboost
from te2rules_spark.readers.decision import Output
from te2rules_spark.readers.encoders import onto_raw
from te2rules_spark.readers.ensemble import Ensemble, Feature, Tree
from te2rules_spark.readers.spark_pipeline import Lineage
from te2rules_spark.readers.spark_stages import Nodes, Stage

_TREE_MODELS = {
    f"{family}{task}Model": family
    for family in ("GBT", "RandomForest", "DecisionTree")
    for task in ("Classification", "Regression")
}
_XGBOOST_MODELS = ("SparkXGBClassifierModel", "SparkXGBRegressorModel", "SparkXGBRankerModel")


def read_stage(outermost: Stage) -> Ensemble:
    stages = _flattened(outermost)
    models = [i for i, s in enumerate(stages) if s.kind in (*_TREE_MODELS, *_XGBOOST_MODELS)]
    if not models:
        raise InputError(
            f"There is no fitted tree model in this Spark ML {outermost.kind}"
            + (f" ({', '.join(stage.kind for stage in stages)})" if outermost.parts() else "")
            + ". Pass what fit returns for a GBT, random forest, decision tree or xgboost.spark "
            "estimator, or for a pipeline that holds one."
        )
    model, lineage = stages[models[-1]], Lineage(stages[: models[-1]])
    labels = lineage.labels_of(model.params.get("labelCol"))
    ensemble = _xgboost(model) if model.kind in _XGBOOST_MODELS else _trees(model, labels)
    if labels and ensemble.output.classes:
        # A StringIndexer that keeps invalid values counts them as one more class.
        classes = (*labels, "__unknown")[: len(ensemble.output.classes)]
        ensemble = replace(ensemble, output=replace(ensemble.output, classes=classes))
    if columns := model.params.get("features_cols"):
        slots = [lineage.number(column) for column in columns]
    else:
        slots = lineage.vector(model.params["featuresCol"], len(ensemble.features))
    prepare, notes = lineage.preparation(slots)
    return replace(onto_raw(ensemble, slots), prepare=prepare, notes=notes)


def _flattened(stage: Stage) -> list[Stage]:
    parts = stage.parts()
    return [stage] if parts is None else [inner for part in parts for inner in _flattened(part)]


def _xgboost(model: Stage) -> Ensemble:
    if column := model.params.get("base_margin_col"):
        raise InputError(
            f"This xgboost.spark model adds the column {column} to each score (base_margin_col), "
            "which no tree holds. Train it with that column as a feature."
        )
    is_classifier = model.kind == "SparkXGBClassifierModel"
    ensemble = xgboost.read_document(
        model.xgboost_document(), model.params.get("missing"), is_classifier
    )
    if is_classifier and len(ensemble.base) == 1:
        # Unlike XGBClassifier, it takes the logistic of the margin whatever the objective.
        ensemble = replace(ensemble, output=Output("logistic", (0, 1)))
    return ensemble


def _trees(model: Stage, labels: Sequence[str] | None) -> Ensemble:
    family, is_classifier = _TREE_MODELS[model.kind], "Classification" in model.kind
    has_shares = is_classifier and family != "GBT"
    trees = [_tree(nodes, has_shares) for nodes in model.trees()]
    thresholds = model.params.get("thresholds")
    if has_shares:
        values = _class_shares([tree.value for tree in trees], labels)
        classes = tuple(range(values[0].shape[1]))
        output = Output("shares", classes, votes=len(trees), predicts_from_margins=True)
    else:
        weights = model.tree_weights() if family == "GBT" else [1.0] * len(trees)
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
