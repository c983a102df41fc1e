"""Each kind of model at 100 trees on 250,000 rows, in-process, from the fitted model to rules."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pandas as pd
from sklearn import ensemble, preprocessing, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier, XGBRegressor

from benchmarks.common import Folders, show, timed
from benchmarks.session import local_spark
from benchmarks.tables import ROWS_PER_FILE, table_files
from te2rules_spark import RuleMiner
from te2rules_spark.data.binding import name_features
from te2rules_spark.demo.accounts import CATEGORIES, FEATURES, make_accounts
from te2rules_spark.engines.frames import as_frame
from te2rules_spark.readers.load import read_model
from te2rules_spark.settings import Settings

_NUMBERS = [name for name in FEATURES if name not in CATEGORIES]
_SIZE: dict[str, Any] = {"n_estimators": 100, "max_depth": 6}


def run(folders: Folders) -> None:
    accounts = pd.read_parquet(table_files(folders, "demo", ROWS_PER_FILE))
    table = accounts[_NUMBERS].astype(float).fillna(-1)
    history = make_accounts(10_000)
    rows, label = history[_NUMBERS].astype(float).fillna(-1), history["label"]
    # Kernels are compiled apart for margins in float32 and in float64, and neither is to be timed.
    for first in (XGBClassifier(n_estimators=5), tree.DecisionTreeClassifier(max_depth=4)):
        RuleMiner().fit(first.fit(rows, label), table)
    measured = [_measure(name, *case, table) for name, *case in _models(rows, label)]
    measured += [_measure(name, model.fit(rows, label), {}, table) for name, model in _wrapped()]
    named = history[list(CATEGORIES)].astype(object).fillna("none")
    table[list(CATEGORIES)] = accounts[list(CATEGORIES)].astype(object).fillna("none")
    for name, model in _with_categories():
        row = _measure(name, model.fit(rows.join(named), label), {}, table)
        if hasattr(model, "steps"):
            row["times its bare model"] = row["seconds"] / _bare_seconds(model, table)
        measured.append(row)
    with local_spark() as spark:
        frame = spark.createDataFrame(rows.assign(label=label)).coalesce(1).cache()
        measured += [_measure(name, model, {}, table) for name, model in _spark_models(frame)]
    show([row | {"times XGBoost": row["seconds"] / measured[0]["seconds"]} for row in measured])


def _measure(
    name: str, model: Any, settings: dict[str, Any], table: pd.DataFrame
) -> dict[str, Any]:
    # Reading the model first also imports what its reader needs, which is not to be timed.
    trees = name_features(read_model(model), as_frame(table), Settings()).trees
    nodes = sum(len(each.left) for each in trees)
    rules, seconds = timed(RuleMiner(**settings).fit, model, table)
    return {"model": name, "nodes": nodes, "flagged": rules.fidelity.flagged, "seconds": seconds}


def _bare_seconds(pipeline: Any, table: pd.DataFrame) -> float:
    """For the pipeline's last step, on the table as the other steps transform it."""
    inputs = pipeline[:-1].transform(table)
    is_sparse = hasattr(inputs, "toarray")
    inputs = pd.DataFrame(inputs.toarray() if is_sparse else inputs).add_prefix("input_")
    return timed(RuleMiner(missing=0 if is_sparse else None).fit, pipeline[-1], inputs)[1]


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


def _xgboost() -> XGBClassifier:
    return XGBClassifier(**_SIZE, learning_rate=0.1)


def _wrapped() -> Iterator[tuple[str, Any]]:
    """Each holds the first row's XGBoost."""
    scaler, quantiles = preprocessing.StandardScaler(), preprocessing.QuantileTransformer()
    yield "XGBoost behind a scaler", make_pipeline(SimpleImputer(), scaler, _xgboost())
    yield "XGBoost behind quantiles", make_pipeline(quantiles, _xgboost())
    yield "XGBoost, calibrated", CalibratedClassifierCV(_xgboost(), ensemble=False)
    yield "XGBoost, calibrated in 3 folds", CalibratedClassifierCV(_xgboost(), cv=3)
    voters = [("boosted", _xgboost()), ("forest", ensemble.RandomForestClassifier(**_SIZE))]
    yield "XGBoost voting with a forest", ensemble.VotingClassifier(voters, voting="soft")


def _with_categories() -> Iterator[tuple[str, Any]]:
    from catboost import CatBoostClassifier

    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore")
    for name, encoder, is_sparse in (
        ("a target encoder", preprocessing.TargetEncoder(), False),
        ("a one-hot encoder", one_hot, False),
        ("a one-hot encoder, sparse", one_hot, True),
    ):
        columns = make_column_transformer(
            (encoder, list(CATEGORIES)),
            (SimpleImputer(), _NUMBERS),
            sparse_threshold=float(is_sparse),
        )
        yield f"XGBoost behind {name}", make_pipeline(columns, _xgboost())
    options = {"max_ctr_complexity": 4, "verbose": 0, "allow_writing_files": False}
    yield (
        "CatBoost with categories",
        CatBoostClassifier(100, cat_features=list(CATEGORIES), **options),
    )


def _spark_models(frame: Any) -> Iterator[tuple[str, Any]]:
    from pyspark.ml import Pipeline
    from pyspark.ml.classification import GBTClassifier, RandomForestClassifier
    from pyspark.ml.feature import StandardScaler, VectorAssembler

    assembler = VectorAssembler(inputCols=_NUMBERS, outputCol="features")
    scaler = StandardScaler(inputCol="features", outputCol="scaled")
    forest: dict[str, Any] = {"numTrees": 100, "maxDepth": 6}
    for name, stages in {
        "Spark ML forest": [RandomForestClassifier(**forest)],
        "Spark ML forest behind a scaler": [
            scaler,
            RandomForestClassifier(featuresCol="scaled", **forest),
        ],
        # Spark takes several jobs to train each boosted tree.
        "Spark ML GBT, 20 trees": [GBTClassifier(maxIter=20, maxDepth=6)],
    }.items():
        yield name, Pipeline(stages=[assembler, *stages]).fit(frame)
