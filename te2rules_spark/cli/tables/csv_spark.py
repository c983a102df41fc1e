"""CSV files as a Spark DataFrame. Values are checked as they are read, in the job's one pass."""

from __future__ import annotations

import re
from typing import Any

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from te2rules_spark.cli.tables import csv_layout, csv_rows
from te2rules_spark.cli.tables.csv_layout import Dialect, Kind
from te2rules_spark.cli.tables.needs import Needs
from te2rules_spark.cli.tables.spark_errors import marked
from te2rules_spark.cli.tables.where import columns_named
from te2rules_spark.rules.sql import identifier

_NO_SEPARATOR = "\x1f"
_BAD_LINE = "\nbad line"


def read_csv(
    spark: Any, pattern: str, path: str, where: str | None, dialect: Dialect, needs: Needs
) -> Any:
    """`pattern` is `path` as Spark takes it. The caller applies `where`."""
    options = {"encoding": dialect.encoding, "multiLine": dialect.multi_line, **dialect.spark_only}
    reader = spark.read.options(**options | {"sep": _NO_SEPARATOR, "quote": "", "lineSep": "\n"})
    lines = reader.schema("line string").csv(pattern)
    top = [row.line or "" for row in lines.take(csv_layout.HEADER_LINES)]
    is_one_file = len(lines.inputFiles()) == 1
    if is_one_file and dialect.multi_line and len(top) > 1:
        options["lineSep"] = "\n"  # Spark would expect the first line's ending throughout.
    top = re.split("\r\n?|\n", "\n".join(top))[: csv_layout.HEADER_LINES]
    sep, above = csv_layout.read_header(top, path, dialect, needs)
    header = above[-1]
    reader = spark.read.options(
        **options,
        sep=sep,
        quote=dialect.quote,
        escape=dialect.escape,
        header=True,
        enforceSchema=is_one_file,  # Otherwise each file's header is compared.
        columnNameOfCorruptRecord=_BAD_LINE,
        columnPruning=False,  # or a row with too few or too many values goes unnoticed
    )
    # A repeated name gets a stand-in, and its columns are left out.
    fields = [f"{name}\n{i}" if name in header[:i] else name for i, name in enumerate(header)]
    schema = StructType([StructField(name, StringType()) for name in (*fields, _BAD_LINE)])
    frame = reader.schema(schema).csv(pattern)

    names = frame.columns  # with those of partition folders
    frame = frame.toDF(*(f"c{i}" for i in range(len(names))))
    cells = {name: F.col(f"c{i}").cast("string") for i, name in enumerate(names)}
    # The rest of a CRLF stays in the value.
    cells[fields[-1]] = F.btrim(cells[fields[-1]], F.lit("\r"))
    cells = {name: F.when(~x.isin("", dialect.null_value), x) for name, x in cells.items()}
    bad_line, in_file = cells.pop(_BAD_LINE), [cells.pop(name) for name in fields]
    frame = frame.where(_is_a_row(in_file, bad_line, above, sep, path, dialect))
    spelled = needs.spelled(header)
    named = zip(spelled, in_file, strict=True)
    texts = {name: cell for name, cell in named if spelled.count(name) == 1} | cells
    rows = frame.select(*texts.values()).limit(csv_layout.SAMPLE_ROWS).collect()
    sample = {name: [row[i] for row in rows] for i, name in enumerate(texts)}
    in_where = columns_named(where, list(texts))
    dialect = csv_layout.fitted(dialect, sample, needs)
    kinds = csv_layout.column_kinds(sample, list(texts), in_where, dialect, needs)
    for name, text in texts.items():
        if name in kinds:
            texts[name] = _typed(text, kinds[name], path, name, dialect)
        else:
            # Java puts this mark in place of bytes that it cannot decode.
            error = _error(F.lit(csv_layout.wrong_encoding(path, dialect)))
            texts[name] = F.when(text.contains("\ufffd"), error).otherwise(text)
    columns = [values.alias(name) for name, values in texts.items()]
    # The check rides on a column that the job reads. In a filter, Spark may reorder it with where.
    read = next((name for name in needs.split_on(list(texts)) if name not in in_where), None)
    if not (csv_layout.refuses_totals(sample, where, path, dialect, needs) and read):
        return frame.select(*columns)
    frame = frame.select(*columns, F.coalesce(*in_file).rlike(csv_rows.TOTAL).alias(_BAD_LINE))
    error = _error(F.lit(csv_rows.row_of_totals(path, next(iter(texts)))))
    checked = F.when(frame[_BAD_LINE] & F.expr(where or "true"), error)
    return frame.withColumn(read, checked.otherwise(frame[identifier(read)])).drop(_BAD_LINE)


def _is_a_row(
    cells: list[Column],
    bad_line: Column,
    above: list[list[str]],
    sep: str,
    path: str,
    dialect: Dialect,
) -> Column:
    """False for a title and an empty row, and an error for a line that would be misread."""
    # Spark skips only the first line, and a spreadsheet saves an empty row as a line of separators.
    skipped = ["".join(line).strip(" ") for line in above] if len(above) > 1 else []
    test = F.when(F.trim(F.concat_ws("", *cells)).isin("", "\r", *skipped), False)
    wrong_count = f"In {path}, a row has more or fewer values than the header has names: "
    test = test.when(
        bad_line.isNotNull(), _error(F.lit(wrong_count), F.substring(bad_line, 1, 200))
    )
    # With array_sort, for which Spark generates no code, it compiles this test in many small Java
    # methods. As one, it would pass the limit of 64 KB on a table of some 40 columns.
    has_break = F.array_sort(F.array(F.concat_ws("", *cells).contains("\n")))[0]
    test = test.when(~has_break, True)
    for position, cell in enumerate(cells if "multiline" not in dialect.stated else ()):
        swallows = cell.rlike(csv_rows.swallowed_rows(position, len(cells), sep))
        before, after = csv_rows.open_quote(path, above[-1][position])
        line = F.substring(F.substring_index(F.concat_ws(sep, cells[0], cell), "\n", 1), 1, 80)
        error = _error(F.lit(f"{before}with "), line, F.lit(after))
        test = test.when(cell.contains("\n") & swallows, error)
    return test.otherwise(True)


def _error(*parts: Column) -> Column:
    return F.raise_error(marked(*parts))


def _typed(text: Column, kind: Kind, path: str, column: str, dialect: Dialect) -> Column:
    text = F.trim(text)
    plain = text if dialect.decimal == "." else F.translate(text, dialect.decimal, ".")
    if kind == "category":
        value = text
    elif kind == "boolean":
        value = F.lower(text) == "true"
    elif kind == "integer":
        value = F.substring_index(plain, ".", 1).cast("long")
    else:
        value = plain.cast("double")
    before, after = csv_layout.bad_value(path, column, kind)
    error = _error(F.lit(before), F.substring(text, 1, 80), F.lit(after))
    is_missing = text == "" if kind == "category" else text.rlike(csv_layout.NO_NUMBER)
    return F.when(text.rlike(dialect.pattern(kind)), value).when(~is_missing, error)
