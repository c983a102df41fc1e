"""What a CSV file means: its header, and its values and checks as SQL that both engines run.

Every column is read as text. The model says which are numbers, and each of their values must
then parse. The rest stay text, so ids keep their leading zeros and the country NA is no null.
"""

import csv
import re
from itertools import chain, filterfalse
from typing import Annotated, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from te2rules_spark.cli.tables.needs import Needs
from te2rules_spark.cli.tables.spark_errors import END, START
from te2rules_spark.errors import InputError

Sample = dict[str, list[str]]
Kind = tuple[str, str, str]

HEADER_LINES = 20
SAMPLE_ROWS = 5_000
"""The first rows settle the decimal mark, and the types on which the model is silent."""
_WRONG_ENCODING = "{} is not {} text. Save it as UTF-8, or set the reader option encoding."
_RAGGED = "In {}, a row has more or fewer values than the header has names: <line>"
_OPEN_QUOTE = (
    "In {}, a quote in column <column> is not closed on the line <line>, so it swallows the rows "
    "below. Close it or, if one value truly holds them, set the reader option multiLine=true."
)
_BAD_VALUE = (
    "In {}, column {} holds '<value>', which is not {}. Correct it, or set the reader option "
    "nullValue (for a mark of missing), decimal or encoding."
)
_MISSING = r"(?i)^ *(n/?a|#n/a|null|none)? *$"
_DIGITS = "([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]+)?"
# A kind of column has a name, a pattern that Python, DuckDB and Java read alike, and its SQL.
_NUMBER = "a number", f"([-+]?({_DIGITS}|inf|infinity)|nan)", "cast({number} AS double)"
_WHOLE = "a whole number", "-?[0-9]{1,18}([.]0*)?", "cast(split_part({number}, '.', 1) AS bigint)"
_BOOLEAN = "true or false", "(true|false)", "cast(trim({cell}) AS boolean)"
_TEXT = "{} text", "[^\ufffd]*", "{cell}"  # This mark stands for bytes that did not decode.
_CATEGORY = *_TEXT[:2], "nullif(trim(BOTH ' ' FROM {cell}), '')"
_TOTAL = (
    r"(?i)^\s*((grand|sub|eind)[ -]?)?"
    r"(total|totals|totale|totaal|sum|summe|gesamt(summe|ergebnis)?)"
    r"( g.n.ral| geral| complessivo)?\s*(\(\d[^)]*\))?\s*:?\s*$"
)


def _one_character(text: str) -> str:
    if not (len(text := text.replace("\\t", "\t")) == 1 and text.isascii()):
        raise ValueError("must be one ASCII character")
    return text


Character = Annotated[str, BeforeValidator(_one_character)]


class Dialect(BaseModel, extra="allow"):
    """The reader options, under Spark's names in lower case. Extra ones are for Spark alone."""

    sep: Character = Field("", validation_alias=AliasChoices("sep", "delimiter"))
    quote: Character = '"'
    escape: Character = ""
    decimal: Literal[".", ","] | None = None
    encoding: str = Field("UTF-8", validation_alias=AliasChoices("encoding", "charset"))
    nullvalue: str = ""
    multiline: bool | None = None
    header: Annotated[Literal["true"], BeforeValidator(str.lower)] = "true"
    mode: Annotated[Literal["failfast"], BeforeValidator(str.lower)] = "failfast"
    inferschema: Annotated[Literal["false"], BeforeValidator(str.lower)] = "false"


def read_header(top: str, path: str, dialect: Dialect, needs: Needs) -> tuple[str, list[list[str]]]:
    """The separator, and the lines down to the header: the first that finds most of the model."""
    lines = re.split("\r\n?|\n", top.lstrip("\ufeff"))[:HEADER_LINES]
    first = next((n for n, line in enumerate(lines) if line.strip() and line[:4] != "sep="), None)
    if first is None:
        raise InputError(f"{path} is empty. A CSV file starts with a line of column names.")
    if re.search("[\0\ufffd]", lines[first]):
        raise InputError(_WRONG_ENCODING.format(path, dialect.encoding))
    cells = {
        (n, sep): next(csv.reader([line], delimiter=sep, quotechar=dialect.quote))
        for n, line in enumerate(lines)
        for sep in dialect.sep or ",;\t|"
    }
    found = {at: len(needs.features(needs.spelled(names))) for at, names in cells.items()}
    is_named = any(found.values()) and None not in needs.feature_names
    places = (at for at in cells if is_named or at[0] == first)
    last, sep = max(places, key=lambda at: (found[at], -at[0], len(cells[at])))
    if any(needs.feature_names) and not found[last, sep] and not needs.ensemble.prepare:
        raise InputError(
            f"The first line of {path} must name the columns, but has none of the model's, "
            f"such as {needs.feature_names[0]}. It reads: {lines[first][:80]}"
        )
    return sep, [cells[n, sep] for n in range(last + 1)]


def cell(position: int, dialect: Dialect) -> str:
    text = f"cast(c{position} AS string)"  # Spark gives the values of partition folders a type.
    return f"CASE WHEN {text} NOT IN ('', {_text(dialect.nullvalue)}) THEN {text} END"


def is_a_row(above: list[list[str]], sep: str, path: str, dialect: Dialect) -> str:
    """False for a title or an empty row, and an error for a line that would be misread."""
    count = len(above[-1])
    cells = ", ".join(f"ifnull(c{i}, '')" for i in range(count))
    row = f"concat_ws({_text(sep)}, {cells})"
    # Spark skips only the first line, and a spreadsheet saves an empty row as a line of separators.
    titles = "|".join(re.escape("".join(line).strip(" ")) for line in above if len(above) > 1)
    skipped = _text(f"^ *({titles})?[ \r]*$")
    # After a quote that stays open, several lines of one row each hold a whole row's cells. Spark
    # compiles no lambda, which also keeps a wide table's test within Java's 64 KB for a method.
    is_whole = f"line -> size(split(line, {_text(re.escape(sep))})) >= {count}"
    is_open = f"contains({row}, chr(10)) AND size(filter(split({row}, chr(10)), {is_whole})) > 1"
    position = f"size(split(split_part(concat_ws(chr(31), {cells}), chr(10), 1), chr(31)))"
    column = f"split_part({_text(chr(31).join(above[-1]))}, chr(31), {position})"
    line = f"left(split_part({row}, chr(10), 1), 80)"
    return f"""CASE WHEN concat_ws('', {cells}) RLIKE {skipped} THEN false
        WHEN c{count} IS NOT NULL THEN {_error(_RAGGED.format(path), line=f"left(c{count}, 200)")}
        WHEN {dialect.multiline is None} AND {is_open}
        THEN {_error(_OPEN_QUOTE.format(path), column=column, line=line)} ELSE true END"""


def decimal_mark(sample: Sample, needs: Needs) -> Literal[".", ","]:
    """A number such as 1,234 may hold a mark of thousands, so it shows no decimal comma."""
    comma = re.compile(r" *-?(?![1-9]\d{0,2},\d{3} *$)\d+,\d+ *")
    numbers = (sample[name] for name, named in needs.split_on(list(sample)).items() if not named)
    return "," if any(map(comma.fullmatch, chain(*numbers))) else "."


def typed(
    sample: Sample, in_where: set[str], path: str, dialect: Dialect, needs: Needs
) -> dict[str, str]:
    """The values of each column that the job uses, with an error for one that does not parse."""
    features, used = needs.split_on(list(sample)), needs.used(list(sample)) | in_where

    def pattern(kind: Kind) -> str:
        return f"(?i)^ *{kind[1]} *$".replace("[.]", f"[{dialect.decimal}]")

    def all_are(kind: Kind, name: str) -> bool:
        texts = list(filterfalse(re.compile(_MISSING).match, set(sample[name])))
        return bool(texts) and all(re.match(pattern(kind), text) for text in texts)

    def kind_of(name: str) -> Kind:
        categories = features.get(name) or ()
        if any(isinstance(category, str) for category in categories):
            return _CATEGORY if all(str(c) == str(c).strip(" ") for c in categories) else _TEXT
        if types := set(map(type, categories)):
            return _BOOLEAN if types == {bool} else _WHOLE if types == {int} else _NUMBER
        if name in features:
            return _BOOLEAN if all_are(_BOOLEAN, name) else _NUMBER
        if name in needs.verbatim or any(re.match(r"0\d|\d{16}", text) for text in sample[name]):
            return _TEXT
        return next((kind for kind in (_BOOLEAN, _NUMBER) if all_are(kind, name)), _TEXT)

    def value(cell: str, name: str, kind: Kind) -> str:
        called, _, sql = kind
        number = f"replace({cell}, ',', '.')" if dialect.decimal == "," else cell
        parsed = sql.format(cell=cell, number=number)
        message = _BAD_VALUE.format(path, name, called.format(dialect.encoding))
        error = _error(message, value=f"left(trim({cell}), 80)")
        return f"""CASE WHEN {cell} RLIKE {_text(pattern(kind))} THEN {parsed}
            WHEN NOT {cell} RLIKE {_text(_MISSING)} THEN {error} END"""

    return {n: value(f"c{i}", n, kind_of(n)) for i, n in enumerate(sample) if n in used}


def is_labelled_total(names: list[str], needs: Needs) -> str:
    """Whether a row starts with a word for totals. One with a known category is an account."""
    cells = {name: f"cast(c{i} AS string)" for i, name in enumerate(names)}
    known = [
        f" AND NOT ifnull(trim({cells[name]}) IN ({_text(*map(str, categories))}), false)"
        for name, categories in needs.split_on(names).items()
        if categories and isinstance(categories[0], str)
    ]
    return f"coalesce({', '.join(cells.values())}) RLIKE {_text(_TOTAL)}{''.join(known)}"


def ends_in_its_sum(x: str, is_filtered: bool) -> str:
    """Whether a column's last number is the sum of the others, or more if some were filtered."""
    is_sum = f"count({x}) > 3 AND abs(2 * last({x}) - sum({x})) <= 1e-4 * abs(last({x}))"
    is_more = f"{is_filtered} AND count({x}) > 100 AND 2 * abs(last({x})) > sum(abs({x}))"
    return f"CASE WHEN last({x}) IS NOT NULL THEN {is_sum} OR {is_more} END"


def _text(*texts: str) -> str:
    """In hex, so that neither a setting of Spark's nor the text itself changes how it is read."""
    return ", ".join(f"decode(unhex('{text.encode().hex()}'), 'utf-8')" for text in texts)


def _error(message: str, **values: str) -> str:
    """`values` are the SQL for what stands in angle brackets in the message."""
    sql = _text(f"{START}{message}{END}")
    for name, value in values.items():
        sql = f"replace({sql}, '<{name}>', {value})"
    return f"raise_error({sql})"
