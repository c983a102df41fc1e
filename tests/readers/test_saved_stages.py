"""Saved Spark pipelines of other releases and libraries, laid out here without a JVM."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tests.readers import zoo
from tests.readers.test_traps import flagged_rows

TABLE = pd.DataFrame({"country": ["DE", "FR", "US"] * 40, "visits": np.arange(120) % 7})
ENCODED = np.column_stack([np.tile([2.0, 0.0, 1.0], 40), TABLE.visits])
FLAGS = (TABLE.country == "US") | (TABLE.visits == 0)


def write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)


def stage(folder, kind, **params):
    write(folder / "metadata/part-00000", json.dumps({"class": kind, "paramMap": params}).encode())
    return folder


def pipeline(folder, kind, **params):
    """An indexer as Spark 2 saved it, an assembler, and the folder of a last stage."""
    stage(folder, "org.apache.spark.ml.PipelineModel", stageUids=["a", "b", "c"])
    names = {"inputCol": "country", "outputCol": "code"}
    indexer = stage(folder / "stages/0_a", "feature.StringIndexerModel", **names)
    (indexer / "data").mkdir()
    pq.write_table(pa.table({"labels": [["FR", "US", "DE"]]}), indexer / "data/part-00000.parquet")
    names = {"inputCols": ["code", "visits"], "outputCol": "features"}
    stage(folder / "stages/1_b", "feature.VectorAssembler", **names)
    return stage(folder / "stages/2_c", kind, featuresCol="features", **params)


def test_a_saved_xgboost4j_pipeline_is_read(tmp_path):
    model = zoo.xgb(missing=0)(zoo.Size()).fit(ENCODED, FLAGS)
    kind = "ml.dmlc.xgboost4j.scala.spark.XGBoostClassificationModel"
    folder = pipeline(tmp_path, kind, missing=0.0, treeLimit=0)
    write(folder / "data/XGBoostClassificationModel", model.get_booster().save_raw("ubj"))
    assert flagged_rows(tmp_path, TABLE) == np.flatnonzero(model.predict(ENCODED)).tolist()


def test_a_saved_synapseml_pipeline_is_read(tmp_path):
    model = zoo.lgbm()(zoo.Size()).fit(ENCODED, FLAGS, categorical_feature=[0])
    kind = "com.microsoft.azure.synapse.ml.lightgbm.LightGBMClassificationModel"
    folder = pipeline(tmp_path, kind, numIterations=-1, startIteration=0)
    text = model.booster_.model_to_string().partition("\npandas_categorical")[0].encode()
    java = b"\xac\xed\x00\x05sr\x00\x0fLightGBMBooster|" + len(text).to_bytes(8, "big")
    write(folder / "complexParams/lightGBMBooster", java + text + b"q\x00~\x00\xfe")
    assert flagged_rows(tmp_path, TABLE) == np.flatnonzero(model.predict(ENCODED)).tolist()
