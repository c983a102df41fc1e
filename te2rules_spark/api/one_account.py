"""One account, however it is given, as a table in the types that a list was mined on."""

from __future__ import annotations

import difflib
import reprlib
from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from te2rules_spark.errors import InputError
from te2rules_spark.readers.encoders import plain_labels
from te2rules_spark.rules.book import RuleBook
from te2rules_spark.rules.column import Column

Fields = Mapping[str, Any]

_TRUTHS = {"true": True, "false": False}
_NO_NUMBER = ("", "null", "none", "na", "n/a", "<na>")


def fields_of(account: Any, name: str) -> dict[str, Any]:
    """`name` is that of the argument."""
    if isinstance(account, pd.DataFrame | pa.Table | pa.RecordBatch) and len(account) == 1:
        is_pandas = isinstance(account, pd.DataFrame)
        account = (account.to_dict("records") if is_pandas else account.to_pylist())[0]
    if isinstance(account, list) and len(account) == 1:  # As Spark's head(1) gives it.
        account = account[0]
    if hasattr(account, "asDict"):
        account = account.asDict()
    if not isinstance(account, Mapping | pd.Series):
        rows = f" of {len(account):,} rows" if isinstance(account, pd.DataFrame | pa.Table) else ""
        raise InputError(
            f"{name} is a {type(account).__name__}{rows}, but must be one account: a dict, a "
            "pandas Series or a Spark Row, such as table.iloc[0] or table.first()."
        )
    return {str(key): value for key, value in account.items()}


def as_table(accounts: Sequence[Fields], book: RuleBook) -> pa.Table:
    """A row for each, with all the model's columns. Those that no tree reads may be left out."""
    columns = {column.source: column for column in book.columns.values()}
    for account, name in zip(accounts, ("The account", "before"), strict=False):
        if absent := [source for source in columns if source not in account]:
            close = difflib.get_close_matches(absent[0], account.keys() - columns.keys(), n=1)
            more = f" or {len(absent) - 1} more" if absent[1:] else ""
            raise InputError(
                f"{name} has no {absent[0]!r}{more} of the model's columns. "
                + (f"Is {close[0]!r} meant?" if close else "Give None for a missing value.")
            )
    arrays = {}
    for name in dict.fromkeys([*(book.settings["feature_cols"] or ()), *columns]):
        values = [_plain(account.get(name)) for account in accounts]
        try:
            arrays[name] = _typed(values, columns[name]) if name in columns else _unread(values)
        except (ArithmeticError, TypeError, ValueError):
            given = reprlib.repr(values[0] if len(values) == 1 else values)
            wanted = "a list of numbers" if columns[name].element_of else "a number"
            raise InputError(f"{name} is {given}, but the model reads {wanted} there.") from None
    return pa.table(arrays)


def _plain(value: Any) -> Any:
    value = value.toArray() if hasattr(value, "toArray") else value
    if isinstance(value, pd.Interval):
        return plain_labels([value], "categories")[0]
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return None if not isinstance(value, list | tuple) and pd.isna(value) else value


def _typed(values: list[Any], column: Column) -> pa.Array:
    if column.element_of:
        kind = pa.float32() if column.kind == "float32" else pa.float64()
        return pa.array([v and [x and float(x) for x in v] for v in values], pa.list_(kind))
    if column.kind == "string":
        return pa.array([None if value is None else str(value) for value in values], pa.string())
    numbers = list(map(_number, values))
    known = [number for number in numbers if number is not None]
    # A value that the column's own type cannot hold is read as the model would read it.
    if column.kind == "boolean" and all(number in (0, 1) for number in known):
        return pa.array([None if n is None else bool(n) for n in numbers], pa.bool_())
    if column.kind == "integer" and all(abs(n) < 2**63 and n == int(n) for n in known):
        return pa.array([None if n is None else int(n) for n in numbers], pa.int64())
    if column.kind == "decimal" and all(isinstance(n, Decimal) and _fits(n, column) for n in known):
        return pa.array(numbers, pa.decimal128(38, column.scale))
    floats = pa.array([None if n is None else float(n) for n in numbers], pa.float64())
    return floats.cast(pa.float32(), safe=False) if column.kind == "float32" else floats


def _fits(number: Decimal, column: Column) -> bool:
    is_small = number.is_finite() and number.adjusted() < 37 - column.scale
    return is_small and -int(number.as_tuple().exponent) <= column.scale


def _number(value: Any) -> Any:
    if not isinstance(value, str):
        return None if value is None else value + 0
    text = value.strip().lower()
    if text in _NO_NUMBER or text in _TRUTHS:
        return _TRUTHS.get(text)
    number = Decimal(text)
    return None if number.is_nan() else number


def _unread(values: list[Any]) -> pa.Array:
    """No tree splits on the column, but whether it holds text can tell which is which."""
    try:
        list(map(_number, values))
    except (InvalidOperation, TypeError):
        return pa.nulls(len(values), pa.string())
    return pa.nulls(len(values))
