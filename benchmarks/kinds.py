"""Each kind of model at 100 trees on a million rows, in-process, from the fitted model to rules."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pandas as pd
from sklearn import ensemble, tree
from xgboost import XGBClassifier, XGBRegressor

from benchmarks.common import Folders, show, timed
from benchmarks.session import local_spark
from benchmarks.tables import table_files
from te2rules_spark import RuleMiner
from te2rules_spark.demo.accounts import CATEGORIES, FEATURES, make_accounts
from te2rules_spark.readers.load import read_model

_NUMBERS = [name for name in FEATURES if name not in CATEGORIES]
_SIZE: dict[str, Any] = {"n_estimators": 100, "max_depth": 6}


def run(folders: Folders) -> None:
    table = (
        pd.read_parquet(table_files(folders, "demo", 1_000_000))[_NUMBERS].astype(float).fillna(-1)
    )
    history = make_accounts(30_000)
    rows, label = history[_NUMBERS].astype(float).fillna(-1), history["label"]
    RuleMiner().fit(XGBClassifier(n_estimators=5).fit(rows, label), table)
    measured = [_measure(name, *case, table) for name, *case in _models(rows, label)]
    with local_spark() as spark:
        frame = spark.createDataFrame(rows.assign(label=label)).cache()
        measured += [_measure(name, model, {}, table) for name, model in _spark_models(frame)]
    show([row | {"times XGBoost": row["seconds"] / measured[0]["seconds"]} for row in measured])


def _measure(
    name: str, model: Any, settings: dict[str, Any], table: pd.DataFrame
) -> dict[str, Any]:
    rules, seconds = timed(RuleMiner(**settings).fit, model, table)
    nodes = sum(len(each.left) for each in read_model(model).trees)
    return {"model": name, "nodes": nodes, "flagged": rules.fidelity.flagged, "seconds": seconds}


def _models(rows: pd.DataFrame, label: pd.Series) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    from catboost import CatBoostClassifier
    from lightgbm import LGBMClassifier

    unfitted = {
        "XGBoost": XGBClassifier(**_SIZE, learning_rate=0.1),
        "XGBoost, deep": XGBClassifier(
            n_estimators=100,
            max_depth=0,
            min_child_weight=0,
            reg_lambda=0,
            learning_rate=0.05,
            tree_method="hist",
        ),
        "LightGBM": LGBMClassifier(**_SIZE, num_leaves=64, verbose=-1),
        "CatBoost": CatBoostClassifier(
            iterations=100, depth=6, verbose=0, allow_writing_files=False
        ),
        "GradientBoosting": ensemble.GradientBoostingClassifier(**_SIZE, max_features="sqrt"),
        "HistGradientBoosting": ensemble.HistGradientBoostingClassifier(
            max_depth=6, early_stopping=False
        ),
        "RandomForest": ensemble.RandomForestClassifier(**_SIZE, n_jobs=-1),
        "RandomForest, fully grown": ensemble.RandomForestClassifier(n_jobs=-1),
        "ExtraTrees, fully grown": ensemble.ExtraTreesClassifier(n_jobs=-1),
        "DecisionTree": tree.DecisionTreeClassifier(),
        "IsolationForest": ensemble.IsolationForest(contamination=0.03),
    }
    for name, model in unfitted.items():
        yield name, model.fit(rows, label), {}
    yield "XGBoost regressor", XGBRegressor(**_SIZE).fit(rows, label), {"threshold": 0.5}
    grades = label * (1 + (rows["account_age_days"] < 200))
    yield (
        "XGBoost, 3 classes",
        XGBClassifier(n_estimators=34, max_depth=6).fit(rows, grades),
        {"target": 2},
    )


def _spark_models(frame: Any) -> Iterator[tuple[str, Any]]:
    from pyspark.ml import Pipeline
    from pyspark.ml.classification import GBTClassifier, RandomForestClassifier
    from pyspark.ml.feature import VectorAssembler

    assembler = VectorAssembler(inputCols=_NUMBERS, outputCol="features")
    for name, trees in {
        "Spark ML forest": RandomForestClassifier(numTrees=100, maxDepth=6),
        "Spark ML GBT": GBTClassifier(maxIter=100, maxDepth=6),
    }.items():
        yield name, Pipeline(stages=[assembler, trees]).fit(frame.limit(10_000).coalesce(1).cache())
