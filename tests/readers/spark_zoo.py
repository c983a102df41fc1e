"""A fitted Spark ML model of every kind, with Spark's own scores and flags."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

from tests.readers import zoo
from tests.readers.zoo import NUMBERS, Case, Size


def to_spark(spark, table):
    """`table` with nulls for NaN. A column of lists becomes an array or, by its name, a vector."""
    from pyspark.ml.linalg import SparseVector, Vectors, VectorUDT
    from pyspark.sql import types

    def vector(values):
        filled = {index: value for index, value in enumerate(values) if value != 0}
        return (
            Vectors.dense(values)
            if len(filled) == len(values)
            else SparseVector(len(values), filled)
        )

    kinds = {"f8": types.DoubleType(), "f4": types.FloatType(), "i8": types.LongType()}
    fields, columns = [], []
    for name in table:
        column = table[name]
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(column.cat.categories.dtype if not column.hasnans else object)
        if name == "vector":
            kind, values = VectorUDT(), list(map(vector, column))
        elif name == "array":
            kind, values = (
                types.ArrayType(types.DoubleType()),
                [list(map(float, v)) for v in column],
            )
        else:
            values = [None if pd.isna(value) else value for value in column.tolist()]
            first = next(value for value in values if value is not None)
            fallback = types.StringType() if isinstance(first, str) else types.LongType()
            kind = kinds.get(getattr(column.dtype, "str", "")[1:], fallback)
        fields.append(types.StructField(name, kind))
        columns.append(values)
    return spark.createDataFrame(list(zip(*columns, strict=True)), types.StructType(fields))


def _case(spark, model, table, task, settings):
    def predict(rows):
        scored = model.transform(to_spark(spark, rows.assign(row=np.arange(len(rows)))))
        if task == "value":
            values = np.array([row.prediction for row in scored.select("prediction").collect()])
            return values, values > settings.get("threshold", 0)
        target = settings.get("target", 1)
        index = sorted(["low", "mid", "high"]).index(target) if task == "named grades" else target
        # A row that a stage skips has no score, and is not flagged.
        scores, flags = np.full(len(rows), np.nan), np.zeros(len(rows), bool)
        for row in scored.select("row", "probability", "prediction").collect():
            scores[row.row], flags[row.row] = row.probability[index], row.prediction == index
        return scores, flags

    if task == "value":
        settings = {"threshold": zoo.between_values(predict(table)[0])}
    return Case(model, table, predict, settings)


def spark_style(stages, columns, task, spark, size):
    from pyspark.ml import Pipeline

    table, risk = zoo.accounts(size.rows)
    table, (truth, settings) = columns(table), zoo.labels(risk, task)
    label = "grade" if task == "named grades" else "label"
    frame = to_spark(spark, table.assign(**{label: truth})).coalesce(1)
    steps = stages(size)
    model = (steps[0] if len(steps) == 1 else Pipeline(stages=steps)).fit(frame)
    return _case(spark, model, table, task, settings)


def _indexer():
    from pyspark.ml.feature import StringIndexer

    outputs = ["country_code", "plan_code"]
    return StringIndexer(inputCols=zoo.CATEGORIES, outputCols=outputs, handleInvalid="keep")


def _assembler(columns, output="features"):
    from pyspark.ml.feature import VectorAssembler

    return VectorAssembler(inputCols=columns, outputCol=output, handleInvalid="keep")


def _filled(table):
    """Spark ML trains on no missing numbers, though it scores them."""
    return table.fillna({"amount": 0.9, "ratio": 0.5})


def _as_vector(table):
    return pd.DataFrame({"vector": zoo.complete(table).to_numpy(float).tolist()})


def indexed_gbt(size):
    from pyspark.ml.classification import GBTClassifier

    assembler = _assembler([*NUMBERS, "country_code", "plan_code"])
    return [_indexer(), assembler, GBTClassifier(maxIter=size.trees, maxDepth=size.depth, seed=0)]


def one_hot_forest(size):
    from pyspark.ml.classification import RandomForestClassifier
    from pyspark.ml.feature import OneHotEncoder, StringIndexer

    return [
        StringIndexer(inputCol="grade", outputCol="label", stringOrderType="alphabetAsc"),
        _indexer(),
        OneHotEncoder(inputCol="country_code", outputCol="country_slots"),
        OneHotEncoder(inputCol="plan", outputCol="plan_slots", handleInvalid="keep"),
        _assembler(["country_slots", *NUMBERS, "plan_slots"]),
        RandomForestClassifier(numTrees=size.trees, maxDepth=size.depth, seed=0),
    ]


def vector_tree(size):
    from pyspark.ml.classification import DecisionTreeClassifier

    tree = DecisionTreeClassifier(featuresCol="vector", maxDepth=size.depth)
    return [tree.setThresholds([0.7, 0.3])]


def scaled_gbt_regressor(size):
    from pyspark.ml.feature import StandardScaler
    from pyspark.ml.regression import GBTRegressor

    return [
        _indexer(),
        _assembler(NUMBERS, "numbers"),
        StandardScaler(inputCol="numbers", outputCol="scaled", withMean=True),
        _assembler(["country_code", "scaled"]),
        GBTRegressor(maxIter=size.trees, maxDepth=size.depth, seed=0),
    ]


def many_steps_forest(size):
    from pyspark.ml import feature
    from pyspark.ml.classification import RandomForestClassifier

    splits = [-np.inf, 1, 3, 5, np.inf]
    return [
        feature.Imputer(inputCols=["amount", "ratio"], outputCols=["amount_", "ratio_"]),
        feature.Bucketizer(inputCol="visits", outputCol="band", splits=splits),
        feature.OneHotEncoder(inputCol="band", outputCol="bands"),
        feature.Binarizer(inputCol="amount_", outputCol="is_large", threshold=0.6),
        feature.VectorAssembler(inputCols=["is_large"], outputCol="large"),
        _assembler(["amount_", "opened"], "a"),
        feature.MinMaxScaler(inputCol="a", outputCol="a_"),
        _assembler(["ratio_", "drift", "amount_"], "b"),
        feature.RobustScaler(inputCol="b", outputCol="b_", withCentering=True),
        feature.VectorSlicer(inputCol="b_", outputCol="sliced", indices=[1, 0]),
        _assembler(["a_", "plan", "sliced", "band", "bands", "large"], "all"),
        feature.VarianceThresholdSelector(featuresCol="all", outputCol="features"),
        RandomForestClassifier(numTrees=size.trees, maxDepth=size.depth, seed=0),
    ]


def skipping_forest(size):
    from pyspark.ml.classification import RandomForestClassifier
    from pyspark.ml.feature import VectorIndexer

    return [
        _indexer().setHandleInvalid("skip"),
        _assembler(["amount", "visits", "plan", "country_code"], "all").setHandleInvalid("skip"),
        VectorIndexer(inputCol="all", outputCol="features", maxCategories=7, handleInvalid="skip"),
        RandomForestClassifier(numTrees=size.trees, maxDepth=size.depth, seed=0),
    ]


def imputed_forest_regressor(size):
    from pyspark.ml.feature import Imputer, SQLTransformer
    from pyspark.ml.regression import RandomForestRegressor

    return [
        _indexer(),
        SQLTransformer(statement="SELECT *, visits * 2 AS clicks FROM __THIS__"),
        Imputer(inputCol="amount", outputCol="amount_filled"),
        _assembler(["amount_filled", "clicks", "country_code"]),
        RandomForestRegressor(numTrees=size.trees, maxDepth=size.depth, seed=0),
    ]


def xgboost_spark(layout, spark, size):
    """Trained in this process, since a distributed fit opens ports; Spark does the scoring."""
    from pyspark.ml import PipelineModel

    library = pytest.importorskip("xgboost.spark")
    table, risk = zoo.accounts(size.rows)
    truth, before = zoo.labels(risk, "flags")[0], []
    if layout == "pipeline":
        before = [_indexer().fit(to_spark(spark, table)), _assembler([*NUMBERS, "country_code"])]
        assembled = PipelineModel(before).transform(to_spark(spark, table)).select("features")
        matrix = np.array([row.features.toArray() for row in assembled.collect()])
        params = {"missing": 0.0}
    elif layout == "array":
        matrix = zoo.numbers(table).to_numpy(float)
        table, params = pd.DataFrame({"array": matrix.tolist()}), {"featuresCol": "array"}
    else:
        matrix = table = zoo.with_sentinel(table)
        params = {"features_cols": NUMBERS, "missing": -999.0}
    trained = zoo.xgb(missing=params.get("missing", np.nan))(size).fit(matrix, truth)
    model = library.SparkXGBClassifier(missing=trained.missing)._copyValues(
        library.SparkXGBClassifierModel(trained)
    )
    model._set(**params)
    return _case(spark, PipelineModel([*before, model]) if before else model, table, "flags", {})


BUILDERS = {
    "indexed gbt": partial(spark_style, indexed_gbt, _filled, "flags"),
    "one-hot forest": partial(spark_style, one_hot_forest, _filled, "named grades"),
    "vector tree": partial(spark_style, vector_tree, _as_vector, "flags"),
    "scaled gbt regressor": partial(spark_style, scaled_gbt_regressor, _filled, "value"),
    "imputed forest regressor": partial(
        spark_style, imputed_forest_regressor, zoo.everything, "value"
    ),
    "many steps forest": partial(spark_style, many_steps_forest, zoo.everything, "flags"),
    "skipping forest": partial(spark_style, skipping_forest, zoo.everything, "flags"),
    "xgboost columns": partial(xgboost_spark, "columns"),
    "xgboost array": partial(xgboost_spark, "array"),
    "xgboost pipeline": partial(xgboost_spark, "pipeline"),
}
KINDS = [
    pytest.param(kind, marks=[pytest.mark.classic_only] * kind.startswith("xgboost"))
    for kind in BUILDERS
]


@cache
def build(kind, spark, size=Size(trees=3)):  # noqa: B008 (it is frozen)
    return BUILDERS[kind](spark, size)
