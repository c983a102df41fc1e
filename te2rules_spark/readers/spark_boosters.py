"""Other libraries' boosters as Spark ML stages: xgboost.spark, XGBoost4J-Spark and SynapseML."""

from __future__ import annotations

import json
from dataclasses import replace

from te2rules_spark.errors import InputError
from te2rules_spark.readers import lightgbm, xgboost
from te2rules_spark.readers.decision import Output
from te2rules_spark.readers.ensemble import BY_ITS_FLAGS, Ensemble
from te2rules_spark.readers.questions import Questions
from te2rules_spark.readers.rounds import Rounds
from te2rules_spark.readers.spark_stages import FittedStage, SavedStage, Stage

BOOSTERS = (
    *("SparkXGBClassifierModel", "SparkXGBRegressorModel", "SparkXGBRankerModel"),
    *("XGBoostClassificationModel", "XGBoostRegressionModel", "XGBoostRankerModel"),
    *("LightGBMClassificationModel", "LightGBMRegressionModel", "LightGBMRankerModel"),
)
# With these set, a row's score depends on more than its features and the trees.
_BEYOND_TREES = ("base_margin_col", "baseMarginCol", "allowNonZeroForMissing", "startIteration")


def read_booster(model: Stage, rounds: Rounds) -> Ensemble:
    for name in _BEYOND_TREES:
        if model.params.get(name):
            raise InputError(
                f"This {model.kind} has {name} set, which changes its scores in a way that no "
                f"tree holds. {BY_ITS_FLAGS}"
            )
    is_classifier = "Classifi" in model.kind
    if model.kind.startswith("SparkXGB"):
        document, missing = model.xgboost_document(), model.params.get("missing")
        ensemble = xgboost.read_document(document, missing, rounds, is_classifier, True)
        if is_classifier and len(ensemble.base) == 1:
            # Unlike XGBClassifier, it takes the logistic of the margin whatever the objective.
            ensemble = replace(ensemble, output=Output("logistic", (0, 1)))
        return ensemble
    is_lightgbm = model.kind.startswith("LightGBM")
    limit = int(model.params.get("numIterations" if is_lightgbm else "treeLimit", 0))
    rounds = limit if rounds is None and limit > 0 else rounds
    ensemble = _synapse(model, rounds) if is_lightgbm else _xgboost4j(model, rounds, is_classifier)
    if is_classifier and (thresholds := model.params.get("thresholds")):
        output = replace(ensemble.output, class_thresholds=tuple(thresholds))
        return replace(ensemble, output=output)
    return ensemble


def _xgboost4j(model: Stage, rounds: Rounds, is_classifier: bool) -> Ensemble:
    if not isinstance(model, SavedStage):
        raise InputError(f"A fitted {model.kind} hides its trees. Save it, and pass the folder.")
    # The file has the name of the class, or from 3.0 on is called model.
    data = model.files("data/[Xm]*")[0]
    document = (
        xgboost.document_in(data, model.folder) if xgboost.is_binary(data) else json.loads(data)
    )
    missing = float(model.params.get("missing", "nan"))
    return xgboost.read_document(document, missing, rounds, is_classifier, stops_at_best=False)


def _synapse(model: Stage, rounds: Rounds) -> Ensemble:
    if isinstance(model, FittedStage):
        text = model.transformer().getNativeModel()
    else:
        # The text lies whole inside a serialised Java object, which is never run.
        data = model.files("complexParams/lightGBMBooster")[0]
        text = data[data.index(b"tree\nversion=") :].decode(errors="replace")
        text = "".join(text.partition("\nend of parameters\n")[:2])
    # The stage may name more rounds than early stopping left.
    total = text.count("\nTree=") // int(text.split("num_tree_per_iteration=")[1].split()[0])
    rounds = min(rounds, total) if isinstance(rounds, int) else rounds
    return replace(lightgbm.read_text(text, rounds, Questions()), underscores_spaces=False)
