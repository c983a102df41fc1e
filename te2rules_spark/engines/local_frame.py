"""pandas DataFrames and Arrow tables as frames of the in-process engine."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from te2rules_spark.engines.engine import Form, Task, common_form
from te2rules_spark.engines.local import LocalEngine, LocalTable
from te2rules_spark.errors import InputError
from te2rules_spark.readers.encoders import plain_labels

# Carried columns never pass through Arrow. A row's position does, and finds them again.
_POSITION = pa.field("position", pa.int64())


class LocalFrame:
    def __init__(self, data: pd.DataFrame | pa.Table) -> None:
        self.engine = LocalEngine()
        self.data = data
        is_arrow = isinstance(data, pa.Table)
        self.names = [str(name) for name in (data.column_names if is_arrow else data.columns)]
        self._arrays: dict[str, pa.Array | pa.ChunkedArray] = {}

    def type_of(self, name: str) -> pa.DataType:
        return self._array(name).type

    def is_vector(self, name: str) -> bool:
        return False

    def length_of(self, name: str) -> int:
        return next((len(row) for row in self._array(name) if row.is_valid), 0)

    def expect_categories(self, name: str, categories: Iterable[object]) -> None:
        pass

    def select(self, names: Sequence[str], carried: Sequence[str] = ()) -> LocalTable:
        return self._with_last(names, np.arange(len(self.data), dtype=np.int64))

    def select_numbering_copies(self, names: Sequence[str]) -> LocalTable:
        hashes = self._row_hashes({name: common_form(self.type_of(name)) for name in names})
        return self._with_last(names, hashes.groupby(hashes).cumcount().to_numpy())

    def _with_last(self, names: Sequence[str], numbers: np.ndarray) -> LocalTable:
        arrays = [*map(self._array, names), pa.array(numbers)]
        return self.engine.table(pa.table(arrays, names=[f"c{n}" for n in range(len(arrays))]))

    def produce(
        self,
        table: LocalTable,
        carried: Sequence[str],
        task: Task,
        schema: pa.Schema,
        *arguments: Any,
    ) -> pd.DataFrame | pa.Table:
        made = self.engine.collect(
            self.engine.map(table, task, schema.insert(0, _POSITION), *arguments)
        )
        rows, made = made[_POSITION.name].to_numpy(), made.remove_column(0)
        positions = [self.names.index(name) for name in carried]
        if isinstance(self.data, pa.Table):
            kept = self.data.select(positions).take(rows)
            return pa.table([*kept.columns, *made.columns], names=[*carried, *made.column_names])
        added = made.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
        return self.data.iloc[rows, positions].assign(**{name: added[name].array for name in added})

    def lacking_from(self, other: LocalFrame, forms: Mapping[str, Form]) -> LocalFrame:
        is_lacking = ~self._row_hashes(forms).isin(other._row_hashes(forms)).to_numpy()
        is_arrow = isinstance(self.data, pa.Table)
        return LocalFrame(self.data.filter(is_lacking) if is_arrow else self.data[is_lacking])

    def _row_hashes(self, forms: Mapping[str, Form]) -> pd.Series:
        values = [_comparable(self._array(name), form) for name, form in forms.items()]
        table = pd.DataFrame(dict(enumerate([np.zeros(len(self.data)), *values])))
        return pd.util.hash_pandas_object(table, index=False)

    def _array(self, name: str) -> pa.Array | pa.ChunkedArray:
        if name not in self._arrays:
            position = self.names.index(name)
            if isinstance(self.data, pa.Table):
                self._arrays[name] = self.data.column(position)
            else:
                self._arrays[name] = _to_arrow(name, self.data.iloc[:, position])
        return self._arrays[name]


def _to_arrow(name: str, series: pd.Series) -> pa.Array | pa.ChunkedArray:
    if len(series) and pd.isna(series.iloc[:1]).all() and series.isna().all():
        return pa.nulls(len(series))  # pandas gives such a column any type at all.
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(getattr(series.dtype, "categories", None), pd.IntervalIndex):
        series = series.cat.rename_categories(plain_labels(series.cat.categories, "categories"))
    if series.dtype == np.float16:
        series = series.astype(np.float32)
    try:
        # A NumPy column needs no scan for nulls: NaN already reads as missing.
        is_plain = isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf"
        return pa.array(series.to_numpy()) if is_plain else pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(
            f"Column {name!r} mixes kinds of values ({error}). Give it one type, "
            "for example with pandas.to_numeric or astype."
        ) from None


def _comparable(array: pa.Array | pa.ChunkedArray, form: Form) -> Any:
    """Values that hash alike whichever type each table holds them in."""
    if form == "string":
        return [str(value) for value in array.to_pylist()]
    return (
        array.to_pandas().astype(np.float64).to_numpy(np.float32 if form == "float" else np.float64)
    )
