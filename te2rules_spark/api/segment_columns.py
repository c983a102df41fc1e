"""The columns that `by` and `label_col` name, checked before any job runs."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from te2rules_spark.data.binding import require_columns
from te2rules_spark.data.segmenting import Segmenting
from te2rules_spark.engines.engine import Frame
from te2rules_spark.errors import InputError
from te2rules_spark.space.grid import Grid


def segmenting_of(frame: Frame, grid: Grid, by: Any, label_col: Any) -> Segmenting:
    names = by if isinstance(by, list | tuple) else [] if by is None else [by]
    given = {"by": names, "label_col": [] if label_col is None else [label_col]}
    for keyword, columns in given.items():
        if strays := [name for name in columns if not isinstance(name, str | int)]:
            raise InputError(
                f"{keyword} is given a {type(strays[0]).__name__}, but takes a column's name. "
                "Add the values to the table, and pass their name."
            )
        require_columns(frame, map(str, columns), f"the option {keyword}")
        for name in map(str, columns):
            if pa.types.is_nested(kind := frame.type_of(name)) or kind == pa.binary():
                raise InputError(
                    f"{keyword} names {name!r}, which holds {kind}. Pass a column of text, "
                    "numbers, dates or true and false."
                )
            if name not in grid.sources:  # No model has a say in how its values are spelled.
                frame.expect_categories(name, ())
    label = None if label_col is None else str(label_col)
    return Segmenting(tuple(dict.fromkeys(map(str, names))), label)
