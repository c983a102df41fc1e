"""A Spark ML stage, fitted or saved, as plain Python values. A saved one is read with no JVM."""

from __future__ import annotations

import importlib
import json
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from te2rules_spark import storage
from te2rules_spark.errors import InputError
from te2rules_spark.readers.pickles import pickle_refused
from te2rules_spark.readers.xgboost import document_of

Json = dict[str, Any]
Nodes = list[Json]

_TREES_PER_ANSWER = 20


class SavedStage:
    def __init__(self, folder: str, spark: Any = None, allow_pickle: bool = False) -> None:
        self.folder, self._spark, self._allow_pickle = folder, spark, allow_pickle
        self._metadata = json.loads(b"".join(self.files("metadata/part-*")))
        self.kind: str = self._metadata["class"].rpartition(".")[2]
        self.params: Json = self._metadata.get("defaultParamMap", {}) | self._metadata["paramMap"]

    def parts(self) -> list[SavedStage] | None:
        """The stages inside a pipeline or a tuned model."""
        if self.kind == "PipelineModel":
            uids = self.params["stageUids"]
            digits = len(str(len(uids)))
            names = [f"stages/{index:0{digits}}_{uid}" for index, uid in enumerate(uids)]
        elif self.kind in ("CrossValidatorModel", "TrainValidationSplitModel"):
            names = ["bestModel"]
        else:
            return None
        folders = (storage.join(self.folder, name) for name in names)
        return [SavedStage(folder, self._spark, self._allow_pickle) for folder in folders]

    def labels(self) -> list[list[str]]:
        row = self.learned_row()
        return row["labelsArray"] if "labelsArray" in row else [row["labels"]]  # As in Spark 2.

    def learned_row(self) -> Json:
        """What `fit` found, for a stage that saves it as one row."""
        return self._table("data").to_pylist()[0]

    def learned(self, name: str) -> Any:
        return self.learned_row()[name]

    def numbers(self, name: str) -> NDArray[np.float64]:
        vector = self.learned(name)
        if vector["indices"] is None:
            return np.array(vector["values"], np.float64)
        values = np.zeros(vector["size"])
        values[vector["indices"]] = vector["values"]
        return values

    def category_maps(self) -> dict[int, dict[float, int]]:
        return {index: dict(codes) for index, codes in self.learned("categoryMaps")}

    def surrogates(self) -> Json:
        return self.learned_row()

    def n_features(self) -> int:
        return self._metadata["numFeatures"]

    def trees(self) -> Iterator[Nodes]:
        """One at a time, because a deep forest is large as Python objects."""
        table = self._table("data")
        if "treeID" not in table.column_names:
            return iter([table.to_pylist()])
        ids = table["treeID"].to_numpy()
        count = self._metadata["numTrees"]
        return (table["nodeData"].filter(ids == index).to_pylist() for index in range(count))

    def tree_weights(self) -> list[float]:
        # The names of these columns differ between releases.
        ids, _, weights = (column.to_pylist() for column in self._table("treesMetadata").columns)
        return [weight for _, weight in sorted(zip(ids, weights, strict=True))]

    def xgboost_document(self) -> Json:
        # The text is cut into lines at arbitrary places.
        return json.loads(b"".join(self.files("model/part-*")).replace(b"\n", b""))

    def transformer(self) -> Any:
        if "serialized_callbacks" in self._metadata and not self._allow_pickle:
            raise pickle_refused(self.folder)
        name = self._metadata["class"].replace("org.apache.spark", "pyspark")
        module = importlib.import_module(name.rpartition(".")[0])
        return getattr(module, self.kind).load(storage.for_spark(self.folder))

    def files(self, pattern: str) -> list[bytes]:
        if not storage.holds(self.folder, pattern, self._spark):
            raise ValueError(f"{storage.join(self.folder, pattern)} is absent")
        with storage.explained("read", self.folder):
            if not storage.is_uri(self.folder):
                return [file.read_bytes() for file in Path(self.folder).expanduser().glob(pattern)]
            reader = (self._spark or storage.active_session()).read.format("binaryFile")
            files = reader.load(storage.join(storage.without_wildcards(self.folder), pattern))
            return [bytes(row.content) for row in files.select("content").collect()]

    def _table(self, name: str) -> pa.Table:
        files = self.files(f"{name}/part-*")
        return pa.concat_tables(pq.ParquetFile(pa.BufferReader(file)).read() for file in files)


class FittedStage:
    def __init__(self, stage: Any, scratch: str | None = None) -> None:
        self._stage, self._scratch = stage, scratch
        self.kind: str = type(stage).__name__
        self.params: Json = {param.name: value for param, value in stage.extractParamMap().items()}

    def parts(self) -> list[FittedStage] | None:
        if self.kind == "PipelineModel":
            return [FittedStage(stage, self._scratch) for stage in self._stage.stages]
        if self.kind in ("CrossValidatorModel", "TrainValidationSplitModel"):
            return [FittedStage(self._stage.bestModel, self._scratch)]
        return None

    def labels(self) -> list[list[str]]:
        return [list(labels) for labels in self._stage.labelsArray]

    def learned(self, name: str) -> Any:
        return getattr(self._stage, name)

    def numbers(self, name: str) -> NDArray[np.float64]:
        return self.learned(name).toArray()

    def category_maps(self) -> dict[int, dict[float, int]]:
        return {index: dict(codes) for index, codes in self.learned("categoryMaps").items()}

    def surrogates(self) -> Json:
        return self._stage.surrogateDF.first().asDict()

    def n_features(self) -> int:
        return self._stage.numFeatures

    def trees(self) -> Iterator[Nodes]:
        from pyspark.sql.utils import is_remote

        return self._trees_by_saving() if is_remote() else self._trees_from_jvm()

    def tree_weights(self) -> list[float]:
        return list(self._stage.treeWeights)

    def xgboost_document(self) -> Json:
        return document_of(self._stage.get_booster())

    def transformer(self) -> Any:
        return self._stage

    def _trees_from_jvm(self) -> Iterator[Nodes]:
        """The records that `save` would write, as JSON: no shared folder and no call per node."""
        from pyspark import SparkContext

        jvm: Any = SparkContext._jvm
        records = getattr(jvm, "org.apache.spark.ml.tree.DecisionTreeModelReadWrite$NodeData$")
        jackson = jvm.com.fasterxml.jackson
        mapper = jackson.databind.ObjectMapper()
        mapper.registerModule(jackson.module.scala.DefaultScalaModule())
        # Fields only: a leaf's `getSplit` raises.
        visible = getattr(jvm, "com.fasterxml.jackson.annotation.JsonAutoDetect$Visibility")
        mapper.setVisibility(jackson.annotation.PropertyAccessor.GETTER, visible.NONE)
        mapper.setVisibility(jackson.annotation.PropertyAccessor.FIELD, visible.ANY)
        model = self._stage._java_obj
        trees = [model] if self.kind.startswith("DecisionTree") else model.trees()
        build = getattr(records, "MODULE$").build
        # Py4J stalls for 40 ms on each long answer, so trees come several at a time.
        for first in range(0, len(trees), _TREES_PER_ANSWER):
            batch = jvm.java.util.ArrayList()
            for position in range(first, min(first + _TREES_PER_ANSWER, len(trees))):
                batch.add(build(trees[position].rootNode(), 0)._1())
            yield from json.loads(mapper.writeValueAsString(batch))

    def _trees_by_saving(self) -> Iterator[Nodes]:
        """Spark Connect hands out no nodes, so the server writes them where both can read."""
        scratch = self._scratch
        if scratch is None or not (storage.is_uri(scratch) or "/" in scratch):
            scratch = tempfile.gettempdir()
        folder = storage.join(scratch, f"te2rules-model-{uuid.uuid4().hex}")
        try:
            with storage.explained("write", folder):
                self._stage.write().save(storage.for_spark(folder))
            return SavedStage(folder).trees()
        except ValueError as error:
            raise InputError(
                "Under Spark Connect a fitted Spark ML model is read by saving it, which did not "
                f"work in {scratch}: {str(error).rstrip('.')}. Pass scratch= a folder that the "
                "cluster can write, such as a volume, or pass the path of the saved model."
            ) from error
        finally:
            if not storage.is_uri(folder):
                shutil.rmtree(Path(folder).expanduser(), ignore_errors=True)


Stage = SavedStage | FittedStage


def columns_of(stage: Stage, side: str) -> list[str]:
    params = stage.params
    if columns := params.get(f"{side}Cols") or (side == "input" and feature_columns(stage)):
        return list(columns)
    if column := params.get(f"{side}Col"):
        return [column]
    # Feature selectors name their input as models do.
    is_selector = side == "input" and "featuresCol" in params
    return [params["featuresCol"]] if is_selector else []


def feature_columns(model: Stage) -> list[str]:
    """XGBoost's stages can take plain columns in place of a vector."""
    return list(model.params.get("features_cols") or model.params.get("featuresCols") or ())
