"""The Spark ML reader against Spark's own transform, for fitted and for saved models."""

from dataclasses import replace

import pandas as pd
import pytest

from te2rules_spark.errors import InputError
from te2rules_spark.readers.fingerprint import fingerprint_of_trees
from te2rules_spark.readers.load import read_model
from te2rules_spark.readers.slot_names import with_slot_names
from tests.readers import spark_zoo, walker, zoo
from tests.readers.test_readers import assert_agrees


@pytest.mark.parametrize("kind", spark_zoo.KINDS)
def test_scores_and_flags_are_sparks_own(spark, kind):
    case = spark_zoo.build(kind, spark)
    ensemble = read_model(case.model)
    if ensemble.prepare is None:
        ensemble = zoo.read(case)
        assert_agrees(ensemble, case, walker.with_edge_rows(ensemble, case.table))
    else:
        prepared = ensemble.prepare(spark_zoo.to_spark(spark, case.table))
        walked = pd.DataFrame([row.asDict() for row in prepared.collect()])
        assert_agrees(ensemble, case, case.table, walked)


@pytest.mark.parametrize(
    "kind",
    [
        "one-hot forest",
        "vector tree",
        "scaled gbt regressor",
        "many steps forest",
        "skipping forest",
        "imputed forest regressor",
        pytest.param("xgboost pipeline", marks=pytest.mark.classic_only),
    ],
)
def test_a_saved_model_reads_like_the_fitted_one(spark, kind, tmp_path):
    case = spark_zoo.build(kind, spark)
    case.model.write().save(str(tmp_path / "model"))
    fitted = read_model(case.model)
    paths = [tmp_path / "model"] + [(tmp_path / "model").as_uri()] * (kind == "vector tree")
    for saved in (read_model(path, spark=spark) for path in paths):
        assert (saved.id, saved.output, saved.notes) == (fitted.id, fitted.output, fitted.notes)
        assert (saved.features, saved.missing) == (fitted.features, fitted.missing)
    if fitted.prepare:
        frame = spark_zoo.to_spark(spark, case.table.head(3))
        assert saved.prepare(frame).collect() == fitted.prepare(frame).collect()


def test_rules_speak_of_raw_columns_behind_stages_that_map_each_value(spark):
    for kind in ("scaled gbt regressor", "many steps forest", "skipping forest"):
        case = spark_zoo.build(kind, spark)
        ensemble = read_model(case.model)
        assert {feature.name for feature in ensemble.features} <= set(case.table)
        assert ensemble.prepare is None and not ensemble.notes
    plan = next(feature for feature in ensemble.features if feature.name == "plan")
    assert plan.categories == (10, 20, 30)


def test_other_stages_run_first_and_are_named(spark):
    ensemble = read_model(spark_zoo.build("imputed forest regressor", spark).model)
    assert "SQLTransformer" in ensemble.notes[0]
    with pytest.raises(InputError, match="run only on Spark"):
        ensemble.prepare(pd.DataFrame())
    with pytest.raises(InputError, match=r"SQLTransformer cannot take this table.*visits"):
        ensemble.prepare(spark.sql("SELECT 'DE' AS country, 10 AS plan, array(1) AS visits"))


def test_a_list_of_the_first_release_still_gets_its_scalers_output(spark):
    case = spark_zoo.build("scaled gbt regressor", spark)
    now = read_model(case.model)
    saved = replace(now.id, fingerprint=fingerprint_of_trees(now.former()))
    then = now.as_read_for(saved)
    assert now.is_model(saved) and then.is_model(saved) and now.as_read_for(now.id) is now
    assert [f.name for f in then.features[1:]] == [f"scaled[{name}]" for name in zoo.NUMBERS]
    scored = case.model.transform(spark_zoo.to_spark(spark, case.table.head(3)))
    assert then.prepare(scored).select("scaled").collect() == scored.select("scaled").collect()


def test_a_stage_that_may_decide_anew_after_the_trees_is_refused(spark):
    from pyspark.ml import PipelineModel
    from pyspark.ml.feature import IndexToString, SQLTransformer

    tree = spark_zoo.build("vector tree", spark).model
    named = IndexToString(inputCol="prediction", outputCol="verdict", labels=["fine", "abuse"])
    assert read_model(PipelineModel([tree, named])).id == read_model(tree).id
    flipped = SQLTransformer(statement="SELECT 1 - prediction AS prediction FROM __THIS__")
    with pytest.raises(InputError, match=r"SQLTransformer comes after.*prediction_col"):
        read_model(PipelineModel([tree, flipped]))


def test_a_features_column_takes_its_slot_names_from_the_table(spark):
    from pyspark.ml.feature import VectorAssembler

    case = spark_zoo.build("vector tree", spark)
    ensemble = read_model(case.model)
    bare = with_slot_names(ensemble, spark_zoo.to_spark(spark, case.table.head(3)))
    assert [feature.name for feature in bare.features] == [f"vector[{i}]" for i in range(5)]
    raw = spark_zoo.to_spark(spark, zoo.complete(zoo.accounts(3)[0]))
    frame = VectorAssembler(inputCols=zoo.NUMBERS, outputCol="vector").transform(raw)
    assert [feature.name for feature in with_slot_names(ensemble, frame).features] == zoo.NUMBERS


def test_an_assembler_of_untold_widths_is_explained_in_its_own_slots(spark):
    from pyspark.ml import PipelineModel
    from pyspark.ml.feature import VectorAssembler

    tree = spark_zoo.build("vector tree", spark).model
    assembler = VectorAssembler(inputCols=["embedding", "age"], outputCol="vector")
    ensemble = read_model(PipelineModel([assembler, tree]))
    assert [feature.element_of for feature in ensemble.features] == [
        ("vector", i) for i in range(5)
    ]
    assert ensemble.prepare is not None and "VectorAssembler" in ensemble.notes[0]


@pytest.mark.classic_only
def test_an_indexer_that_tells_nan_from_null_is_refused(spark):
    from pyspark.ml import PipelineModel
    from pyspark.ml.feature import StringIndexerModel, VectorAssembler

    indexer = StringIndexerModel.from_labels(["1.0", "NaN"], "tier", "code")
    assembler = VectorAssembler(inputCols=["code", *"abcd"], outputCol="vector")
    tree = spark_zoo.build("vector tree", spark).model
    with pytest.raises(InputError, match="NaN from null in tier"):
        read_model(PipelineModel([indexer, assembler, tree]))


def test_what_is_no_fitted_tree_model_is_refused_by_name(spark):
    from pyspark.ml import PipelineModel
    from pyspark.ml.classification import GBTClassifier
    from pyspark.ml.feature import Tokenizer

    with pytest.raises(InputError, match=r"no fitted tree model in this Spark ML GBTClassifier"):
        read_model(GBTClassifier())
    with pytest.raises(InputError, match=r"PipelineModel \(Tokenizer\)"):
        read_model(PipelineModel([Tokenizer()]))
