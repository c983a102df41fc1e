"""A Spark DataFrame, classic or Connect, as a frame of the Spark engine."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type

from te2rules_spark.engines.engine import Form, Task, common_form
from te2rules_spark.engines.spark import SparkEngine
from te2rules_spark.errors import InputError
from te2rules_spark.rules.column import Column as RuleColumn


class SparkFrame:
    def __init__(self, data: DataFrame, scratch: str | None = None) -> None:
        if data.isStreaming:
            raise InputError("The DataFrame is a stream. Call this on each batch, in foreachBatch.")
        self.engine = SparkEngine(data.sparkSession, scratch)
        self.data = data
        self._types = [field.dataType for field in data.schema.fields]
        self.names = data.schema.fieldNames()
        self._unpadded: set[str] = set()
        # By position, so that no name needs quoting.
        self._numbered = data.toDF(*(f"p{n}" for n in range(len(self.names))))

    def type_of(self, name: str) -> pa.DataType:
        if sum(other.lower() == name.lower() for other in self.names) > 1:
            raise InputError(
                f"The table has more than one column {name!r}, if case is ignored as it is in "
                "Spark SQL. Drop or rename one."
            )
        if self.is_vector(name):
            return pa.list_(pa.float64())
        held_as = self._types[self.names.index(name)]
        if getattr(held_as, "collation", "UTF8_BINARY") != "UTF8_BINARY":
            raise InputError(
                f"Column {name!r} has a collation under which SQL would take different names for "
                "equal, and a model does not. Select it with COLLATE UTF8_BINARY."
            )
        try:
            return to_arrow_type(held_as)
        except TypeError:
            return pa.binary()  # Like any type that Arrow lacks, it is no feature.

    def is_vector(self, name: str) -> bool:
        return type(self._types[self.names.index(name)]).__name__ == "VectorUDT"

    def length_of(self, name: str) -> int:
        values = self._values(name)
        first = self._numbered.where(values.isNotNull()).select(F.size(values)).first()
        return first[0] if first else 0

    def expect_categories(self, name: str, categories: Iterable[object]) -> None:
        # Spark pads a CHAR(n) value with spaces, which SQL then ignores. So do we, unless the
        # model learnt its names with them.
        field = self.data.schema.fields[self.names.index(name)]
        declared = field.metadata.get("__CHAR_VARCHAR_TYPE_STRING", field.dataType.simpleString())
        if declared.startswith("char(") and not any(str(c).endswith(" ") for c in categories):
            self._unpadded.add(name)

    def select(self, names: Sequence[str], carried: Sequence[str] = ()) -> DataFrame:
        columns = [*map(self._values, names), *map(self._column, carried)] or [F.lit(0)]
        return self._numbered.select(*(c.alias(f"c{n}") for n, c in enumerate(columns)))

    def select_numbering_copies(self, names: Sequence[str]) -> DataFrame:
        row_hash = self._row_hash({name: common_form(self.type_of(name)) for name in names})
        copy = F.row_number().over(Window.partitionBy(row_hash).orderBy(row_hash)) - 1
        columns = [*map(self._values, names), copy]
        return self._numbered.select(*(c.alias(f"c{n}") for n, c in enumerate(columns)))

    def produce(
        self,
        table: DataFrame,
        carried: Sequence[str],
        task: Task,
        schema: pa.Schema,
        *arguments: Any,
    ) -> DataFrame:
        kept = [self.data.schema.fields[self.names.index(name)] for name in carried]
        fields = [T.StructField(field.name, field.dataType, True, field.metadata) for field in kept]
        columns = T.StructType([*fields, *from_arrow_schema(schema).fields])
        return self.engine.map(table, task, columns, *arguments)

    def lacking_from(self, other: SparkFrame, forms: Mapping[str, Form]) -> SparkFrame:
        # Only a hash of each of the other's rows is shuffled.
        known = other._numbered.select(other._row_hash(forms).alias("known"))
        lacking = self._numbered.join(known, self._row_hash(forms) == F.col("known"), "left_anti")
        frame = SparkFrame(lacking.toDF(*self.names))
        frame._unpadded = self._unpadded
        return frame

    def speaks_sql(self, columns: Iterable[RuleColumn]) -> bool:
        """SQL reads a vector only slowly, by way of JSON."""
        return not any(self.is_vector(column.source) for column in columns)

    def with_sql(self, name: str, sql: str) -> DataFrame:
        return self.data.select("*", F.expr(sql).alias(name))

    def _row_hash(self, forms: Mapping[str, Form]) -> Column:
        # Spark's hashes skip nulls, which would make (null, 1) and (1, null) alike.
        values = (
            F.coalesce(self._values(name).cast(form), F.lit("NaN").cast(form))
            for name, form in forms.items()
        )
        return F.xxhash64(F.lit(0), *values)

    def _column(self, name: str) -> Column:
        return F.col(f"p{self.names.index(name)}")

    def _values(self, name: str) -> Column:
        if self.is_vector(name):
            from pyspark.ml.functions import vector_to_array

            return vector_to_array(self._column(name))
        return F.rtrim(self._column(name)) if name in self._unpadded else self._column(name)
