"""Running a fitted Spark ML model or pipeline on a few rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from te2rules_spark import storage
from te2rules_spark.readers.decision import Decision
from te2rules_spark.readers.ensemble import Ensemble
from te2rules_spark.readers.predictor import Predictor

_ROW = "te2rules_row"


@dataclass(frozen=True)
class SparkPredictor(Predictor):
    model: Any
    own: Ensemble
    """As it was read, before the user's names and stand-in for missing."""
    stages: Sequence[Any]
    """What to run: the model itself, unless the table has been through some of its stages."""
    inputs: Sequence[str]
    """The columns that those stages read and do not make."""
    prediction_col: str
    probability_col: str | None
    spark: Any = None

    def columns(self, ensemble: Ensemble, available: Sequence[str]) -> list[str]:
        needed = (name for name in self.inputs if name in available)
        return list(dict.fromkeys([*needed, *super().columns(ensemble, available)]))

    def _run(
        self, ensemble: Ensemble, rows: pa.Table, decision: Decision
    ) -> tuple[NDArray[Any], NDArray[np.float64] | None]:
        frame = self._frame(self._input_columns(ensemble, rows), len(rows))
        for stage in self.stages:
            frame = stage.transform(frame)
        classes = decision.output.classes
        score_col = self.probability_col if classes else self.prediction_col
        wanted = [_ROW, self.prediction_col, score_col]
        # A row that a stage skips has no label and no score.
        labels, scores = np.full(len(rows), None), np.full(len(rows), np.nan)
        for row, label, score in frame.select(*(f"`{name}`" for name in wanted)).collect():
            labels[row] = classes[int(label)] if classes else label
            scores[row] = score[decision.column] if classes else score
        return labels, scores

    def _input_columns(self, ensemble: Ensemble, rows: pa.Table) -> dict[str, Any]:
        """Under the model's own names, which `feature_cols` may have changed."""
        columns = {name: rows[name] for name in self.inputs if name in rows.column_names}
        elements: dict[str, dict[int, Any]] = {}
        for stored, feature in zip(self.own.features, ensemble.features, strict=True):
            if stored.source not in self.inputs:
                continue
            values = rows[feature.source]
            if stored.element_of and not feature.element_of:
                numbers = values.cast(pa.float64()).to_numpy()
                elements.setdefault(stored.source, {})[stored.element_of[1]] = numbers
            else:
                columns[stored.source] = values
        for name, parts in elements.items():
            columns[name] = pa.array(np.column_stack([parts[n] for n in sorted(parts)]).tolist())
        return columns

    def _frame(self, columns: dict[str, Any], count: int) -> Any:
        from pyspark.ml.linalg import Vectors, VectorUDT
        from pyspark.sql import types
        from pyspark.sql.pandas.types import from_arrow_type

        schema, values = types.StructType().add(_ROW, "long"), [list(range(count))]
        for name, column in columns.items():
            kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
            cells = column.to_pylist()
            if hasattr(kind, "value_type"):
                schema.add(name, VectorUDT())
                cells = [Vectors.dense(np.array(cell, dtype=float)) for cell in cells]
            elif pa.types.is_null(kind) or pa.types.is_unsigned_integer(kind):
                schema.add(name, "long")
            else:
                schema.add(name, "string" if kind == pa.large_string() else from_arrow_type(kind))
            values.append(cells)
        spark = self.spark or storage.active_session()
        return spark.createDataFrame(list(zip(*values, strict=True)), schema).coalesce(1)
