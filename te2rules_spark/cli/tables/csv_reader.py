"""CSV files as a table. Spark or Arrow splits the lines, and Spark or DuckDB runs `csv_layout`."""

from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.csv

from te2rules_spark.cli.tables import csv_layout as layout
from te2rules_spark.cli.tables.csv_layout import Dialect
from te2rules_spark.cli.tables.needs import Needs
from te2rules_spark.cli.tables.where import arrow_filter, columns_named
from te2rules_spark.errors import InputError
from te2rules_spark.settings import validated

_BAD_LINE = "\nbad line"


def read_csv(
    spark: Any, found: list[str], path: str, where: str | None, given: dict[str, str], needs: Needs
) -> Any:
    """`found` are the files, folders or patterns that `path` stands for."""
    dialect = validated(Dialect, {name.lower(): value for name, value in given.items()})
    split = partial(_split_on_spark, spark) if spark else _split_in_process
    table, sep, above = split(found, path, dialect, needs)
    header = [*needs.spelled(above[-1]), *table.schema.names[len(above[-1]) :]]
    if repeated := [name for name in needs.used(header) if name and header.count(name) > 1]:
        raise InputError(f"{path} has more than one column named {repeated[0]}. Rename the others.")
    names = [name for name in header if header.count(name) == 1 and name != _BAD_LINE]
    texts = [layout.cell(header.index(name), dialect) for name in names]
    table = _select(table, texts, names, layout.is_a_row(above, sep, path, dialect))
    rows = _first_rows(table)
    sample = {name: [row[i] or "" for row in rows] for i, name in enumerate(names)}
    in_where = columns_named(where, names)
    dialect.decimal = dialect.decimal or layout.decimal_mark(sample, needs)
    values = layout.typed(sample, in_where, path, dialect, needs)
    if where:
        # A bad value matters only in a row that is picked, or is needed to pick.
        to_pick = [values.pop(n) if n in in_where else f"c{i}" for i, n in enumerate(names)]
        table = _select(table, to_pick, names)
        table = table.where(where) if spark else table.filter(arrow_filter(where, table.schema))
    table = _select(table, [values.get(name, f"c{i}") for i, name in enumerate(names)], names)
    if names[0] not in in_where and _holds_totals(table, bool(where), needs):
        raise InputError(
            f"{path} holds a row of totals, which is no account. Remove it, or pick the rows with "
            f"a where on {names[0]}."
        )
    return table


def _holds_totals(table: Any, is_filtered: bool, needs: Needs) -> bool:
    names = table.schema.names
    features = [names.index(name) for name in needs.features(names).values()]
    numbers = [f"nullif(nullif(try_cast(c{i} AS double), 0), double('nan'))" for i in features]
    marks = _select(table, [layout.is_labelled_total(names, needs), *numbers])
    sums = [layout.ends_in_its_sum(f"c{i + 1}", is_filtered) for i in range(len(numbers))]
    [(has_label, *verdicts)] = _first_rows(_select(marks, ["max(c0)", *sums]))
    return has_label or verdicts.count(True) > max(1, verdicts.count(False))


def _select(
    table: Any, columns: list[str], names: list[str] | None = None, where: str = "true"
) -> Any:
    """`columns` and `where` are Spark SQL, in which the table's columns are c0, c1 and so on."""
    numbered = [f"c{i}" for i in range(len(table.schema))]
    names = names or [f"c{i}" for i in range(len(columns))]
    if not isinstance(table, pa.Table):
        return table.toDF(*numbered).where(where).selectExpr(*columns).toDF(*names)
    import duckdb
    import sqlglot

    query = f"SELECT {', '.join(columns)} FROM t WHERE {where}"
    query = sqlglot.transpile(query, "spark", "duckdb")[0].replace("RAISE_ERROR(", "error(")
    # One thread keeps the rows in order. DuckDB gets no file, extension or network.
    with duckdb.connect(config={"threads": 1, "enable_external_access": False}) as db:
        db.register("t", table.rename_columns(numbered))
        try:
            return pa.table(db.sql(query)).rename_columns(names)
        except duckdb.InvalidInputException as error:
            message = str(error).split(layout.START)[-1]
            raise InputError(message.partition(layout.END)[0]) from None


def _first_rows(table: Any) -> list[Any]:
    if isinstance(table, pa.Table):
        return list(zip(*table[: layout.SAMPLE_ROWS].to_pydict().values(), strict=True))
    return table.take(layout.SAMPLE_ROWS)


def _split_on_spark(spark: Any, found: list[str], path: str, dialect: Dialect, needs: Needs) -> Any:
    from pyspark.sql.types import StringType, StructField, StructType

    options = {"encoding": dialect.encoding, "multiLine": dialect.multiline is not False}
    options |= dialect.model_extra or {}
    lines = spark.read.options(**options).csv(
        found, "line string", sep="\x1f", quote="", lineSep="\n"
    )
    top = [row.line or "" for row in lines.take(layout.HEADER_LINES)]
    sep, above = layout.read_header("\n".join(top), path, dialect, needs)
    is_one_file = len(lines.inputFiles()) == 1
    if is_one_file and options["multiLine"] and len(top) > 1:
        options["lineSep"] = "\n"  # Spark would expect the first line's ending throughout.
    fields = [f"{name}\n{i}" if name in above[-1][:i] else name for i, name in enumerate(above[-1])]
    # Without columnPruning, a row with too few or too many values is noticed.
    frame = spark.read.options(**options, columnPruning=False).csv(
        found,
        StructType([StructField(name, StringType()) for name in (*fields, _BAD_LINE)]),
        sep=sep,
        quote=dialect.quote,
        escape=dialect.escape or dialect.quote,
        header=True,
        enforceSchema=is_one_file,  # Otherwise each file's header is compared.
        columnNameOfCorruptRecord=_BAD_LINE,
    )
    cells = [f"c{i}" for i in range(len(frame.columns))]
    # The rest of a CRLF stays in the last value.
    cells[len(fields) - 1] = f"btrim(c{len(fields) - 1}, chr(13))"
    return _select(frame, cells, frame.columns), sep, above


def _split_in_process(found: list[str], path: str, dialect: Dialect, needs: Needs) -> Any:
    if dialect.model_extra:
        names = ", ".join(dialect.model_extra)
        raise InputError(f"The local engine lacks the reader option {names}. Use --engine spark.")
    parts = []
    for place in map(Path, found):
        for file in sorted(place.rglob("*")) if place.is_dir() else [place]:
            steps = file.relative_to(place).parts
            if file.is_dir() or any(step.startswith(("_", ".")) for step in steps):
                continue
            try:
                text = str(pa.input_stream(file).read_buffer(), dialect.encoding, "replace")
            except LookupError:
                raise InputError(f"encoding is {dialect.encoding!r}, which is unknown.") from None
            sep, (*title, header) = layout.read_header(text[: 1 << 20], str(file), dialect, needs)
            part = pyarrow.csv.read_csv(
                pa.py_buffer(text.encode()),
                pyarrow.csv.ReadOptions(block_size=1 << 24, skip_rows=len(title)),
                pyarrow.csv.ParseOptions(
                    delimiter=sep,
                    quote_char=dialect.quote,
                    escape_char=dialect.escape not in ("", dialect.quote) and dialect.escape,
                    newlines_in_values=dialect.multiline is not False,
                    invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header, pa.string())),
            )
            part = part.append_column(_BAD_LINE, pa.nulls(len(part), pa.string()))
            for name, value in (unquote(step).split("=", 1) for step in steps[:-1] if "=" in step):
                if name not in header:
                    part = part.append_column(name, pa.repeat(value, len(part)))
            parts.append(part)
    if len({part.schema for part in parts}) != 1:
        raise InputError(f"{path} must hold one or more files, all with the same first line.")
    return pa.concat_tables(parts), sep, [header]
