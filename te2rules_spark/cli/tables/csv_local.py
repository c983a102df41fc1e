"""CSV files as an Arrow table, for the local engine."""

from __future__ import annotations

import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from te2rules_spark.cli.tables import csv_layout, csv_rows
from te2rules_spark.cli.tables.csv_layout import Dialect, Kind
from te2rules_spark.cli.tables.needs import Needs
from te2rules_spark.cli.tables.where import arrow_filter, columns_named
from te2rules_spark.errors import InputError


def read_csv(
    found: list[str], path: str, where: str | None, dialect: Dialect, needs: Needs
) -> pa.Table:
    """`found` are the files and folders that `path` stands for."""
    if dialect.spark_only:
        names = ", ".join(dialect.spark_only)
        raise InputError(f"The local engine lacks the reader option {names}. Use --engine spark.")
    try:
        parts = [
            _read_file(*file, dialect, needs) for place in found for file in _files(Path(place))
        ]
    except (UnicodeError, pa.ArrowInvalid) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise InputError(csv_layout.wrong_encoding(path, dialect)) from None
        raise
    if not parts:
        raise InputError(f"Cannot read {path}: the folder holds no file.")
    if any(part.column_names != parts[0].column_names for part in parts):
        raise InputError(f"The files of {path} must all have the same first line.")
    table = pa.concat_tables(parts)
    in_where = columns_named(where, table.column_names)
    sample = table.slice(0, csv_layout.SAMPLE_ROWS).to_pydict()
    dialect = csv_layout.fitted(dialect, sample, needs)
    kinds = csv_layout.column_kinds(sample, table.column_names, in_where, dialect, needs)
    # As in Spark, a bad value matters only in a row that is picked, or is needed to pick.
    table = _typed(table, {c: kinds[c] for c in kinds if c in in_where}, path, dialect)
    if where:
        table = table.filter(arrow_filter(where, table.schema))
    if csv_layout.refuses_totals(sample, where, path, dialect, needs):
        labels = pc.coalesce(*(cells for cells in table.columns if cells.type == pa.string()))
        if pc.any(pc.match_substring_regex(labels, csv_rows.TOTAL)).as_py():
            raise InputError(csv_rows.row_of_totals(path, table.column_names[0]))
    return _typed(table, {c: kinds[c] for c in kinds if c not in in_where}, path, dialect)


def _files(place: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Each file that Spark would read, with the values that folders like `day=1` give it."""
    for file in sorted(place.rglob("*")) if place.is_dir() else [place]:
        names = file.relative_to(place).parts
        if file.is_file() and not any(name.startswith(("_", ".")) for name in names):
            pairs = (name.split("=", 1) for name in names[:-1] if "=" in name)
            yield str(file), {unquote(column): unquote(value) for column, value in pairs}


def _read_file(file: str, partition: dict[str, str], dialect: Dialect, needs: Needs) -> pa.Table:
    with _lines(file, dialect) as lines:
        top = list(islice(lines, csv_layout.HEADER_LINES))
    sep, (*title, header) = csv_layout.read_header(top, file, dialect, needs)
    table = pyarrow.csv.read_csv(
        file,
        pyarrow.csv.ReadOptions(
            skip_rows=len(title), encoding=dialect.encoding, block_size=1 << 24, use_threads=False
        ),
        pyarrow.csv.ParseOptions(
            delimiter=sep,
            quote_char=dialect.quote,
            escape_char=dialect.escape != dialect.quote and dialect.escape,
            newlines_in_values=dialect.multi_line,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(header, pa.string()),
            null_values=["", dialect.null_value],
            strings_can_be_null=True,
        ),
    )
    if "multiline" not in dialect.stated:
        _check_quotes(table, file, sep, dialect)
    # A spreadsheet saves an empty row as a line of separators.
    is_filled = pc.coalesce(*table.columns).is_valid()
    header = needs.spelled(header)
    table = table.filter(is_filled).rename_columns(header)
    table = table.select([i for i, name in enumerate(header) if header.count(name) == 1])
    for name, value in partition.items():
        if name not in header:
            table = table.append_column(name, pa.repeat(value, len(table)))
    return table


def _lines(file: str, dialect: Dialect) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.input_stream(file), dialect.encoding)


def _check_quotes(table: pa.Table, file: str, sep: str, dialect: Dialect) -> None:
    for position, (name, cells) in enumerate(zip(table.column_names, table.columns, strict=True)):
        broken = cells.filter(pc.match_substring(cells, "\n"))
        pattern = csv_rows.swallowed_rows(position, table.num_columns, sep)
        if len(broken) and len(found := broken.filter(pc.match_substring_regex(broken, pattern))):
            end = dialect.quote + found[0].as_py().splitlines()[0] + "\n"
            with _lines(file, dialect) as lines:
                named = (
                    f"{n} ({s.strip()[:80]})" for n, s in enumerate(lines, 1) if s.endswith(end)
                )
                line = next(named, f"that holds {end.strip()[:80]}")
            raise InputError(line.join(csv_rows.open_quote(file, name)))


def _typed(table: pa.Table, kinds: dict[str, Kind], path: str, dialect: Dialect) -> pa.Table:
    for column, kind in kinds.items():
        text = pc.utf8_trim(table[column], " ")
        is_missing = pc.match_substring_regex(
            text, "^$" if kind == "category" else csv_layout.NO_NUMBER
        )
        text = pc.if_else(is_missing, pa.scalar(None, pa.string()), text)
        bad = text.filter(pc.invert(pc.match_substring_regex(text, dialect.pattern(kind))))
        if len(bad):
            raise InputError(bad[0].as_py()[:80].join(csv_layout.bad_value(path, column, kind)))
        plain = pc.replace_substring(text, dialect.decimal, ".")
        if kind == "category":
            values = text
        elif kind == "boolean":
            values = pc.equal(pc.utf8_lower(text), "true")
        elif kind == "integer":
            values = pc.replace_substring_regex(plain, r"\.0*$", "").cast(pa.int64())
        else:
            values = pc.utf8_ltrim(plain, "+").cast(pa.float64())
        table = table.set_column(table.column_names.index(column), column, values)
    return table
