"""The table's answers to what a model's file leaves open."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from te2rules_spark.engines.engine import Batches, Frame
from te2rules_spark.errors import InputError
from te2rules_spark.readers.ensemble import Feature
from te2rules_spark.readers.questions import Key

MOST_DISTINCT = 1_000_000
_DISTINCT = pa.schema([("column", pa.int64()), ("value", pa.string())])


class TableColumns:
    def __init__(
        self,
        own: Sequence[Feature],
        named: Sequence[Feature],
        frames: Sequence[Frame],
        categories: Mapping[str, Sequence[Any]],
    ) -> None:
        """`own` are the model's features as it names them, and `named` as the table does."""
        self.frames, self.categories = frames, categories
        self._columns: dict[Key | None, _Column] = {}
        for position, (stored, feature) in enumerate(zip(own, named, strict=True)):
            if not feature.element_of and frames[0].names.count(feature.source) == 1:
                self._columns[position] = self._columns[stored.name] = _Column(self, feature.source)
        self._unlisted = [f.source for f in named if f.categories == () and not f.element_of]
        self._distinct: dict[str, list[str]] = {}

    def get(self, key: Key) -> _Column | None:
        return self._columns.get(key)

    def distinct(self, name: str) -> list[str]:
        """One pass also finds the values of all other columns that the model does not list."""
        if name not in self._distinct:
            unlisted = [other for other in self._unlisted if other not in self._distinct]
            self._distinct |= self._find_distinct([name, *unlisted])
        return self._distinct[name]

    def _find_distinct(self, wanted: Sequence[str]) -> dict[str, list[str]]:
        found = {name: set(map(_spelled, self.categories.get(name, ()))) for name in wanted}
        for frame in self.frames:
            names = [name for name in found if name in frame.names]
            table = frame.engine.map(frame.select(names), _distinct, _DISTINCT, len(names))
            rows = frame.engine.collect(table)
            for column, value in zip(*(part.to_pylist() for part in rows.columns), strict=True):
                found[names[column]].add(value)
        for name, values in found.items():
            if len(values) > MOST_DISTINCT:
                raise InputError(
                    f"Column {name!r} has over {MOST_DISTINCT:,} categories, and the model stores "
                    "no names for them. Replace those that it never saw by one value."
                )
        return {name: sorted(values) for name, values in found.items()}


@dataclass(frozen=True)
class _Column:
    table: TableColumns
    name: str

    @property
    def type(self) -> pa.DataType:
        kind = self.table.frames[0].type_of(self.name)
        return kind.value_type if pa.types.is_dictionary(kind) else kind

    @property
    def is_category(self) -> bool:
        is_dictionary = pa.types.is_dictionary(self.table.frames[0].type_of(self.name))
        is_text = self.type in (pa.string(), pa.large_string())
        return is_dictionary or is_text or self.name in self.table.categories

    def null_kinds(self) -> set[str]:
        frame = self.table.frames[0]
        if not hasattr(type(frame.data), "iloc"):
            return set()
        values = frame.data.iloc[:, frame.names.index(self.name)]
        nulls = values[values.isna()]
        types = set(map(type, nulls if values.dtype == object else nulls.head(1)))
        return {"none" if kind is type(None) else "nan" for kind in types}

    def distinct(self) -> list[str]:
        return self.table.distinct(self.name)


def _distinct(batches: Batches, count: int) -> Batches:
    seen: list[set[Any]] = [set() for _ in range(count)]
    for batch in batches:
        for values, column in zip(seen, batch.columns, strict=False):
            if len(values) <= MOST_DISTINCT:
                values.update(pc.unique(column).to_pylist())
    for number, values in enumerate(seen):
        names = [_spelled(value) for value in values if value is not None and value == value]
        yield pa.RecordBatch.from_arrays([[number] * len(names), names], schema=_DISTINCT)


def _spelled(value: Any) -> str:
    """As CatBoost spells it. pandas holds whole numbers as floats once one is missing."""
    is_whole = isinstance(value, bool) or (isinstance(value, float) and value.is_integer())
    return str(int(value) if is_whole else value)
