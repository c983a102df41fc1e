"""`te2rules-spark why`: one account's card, as a run stored it or worked out from its values."""

from __future__ import annotations

import difflib
import json
import os
import sys
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.dataset as ds

from te2rules_spark import storage
from te2rules_spark.api.inheriting import read_inheriting
from te2rules_spark.api.keywords import settings_of
from te2rules_spark.api.rule_list import RuleList
from te2rules_spark.cli import runs
from te2rules_spark.cli.config import parse_yaml
from te2rules_spark.cli.history import History, PastRun
from te2rules_spark.cli.tables.needs import Needs
from te2rules_spark.cli.tables.reader import TableReader
from te2rules_spark.cli.why_options import WhyOptions
from te2rules_spark.errors import InputError
from te2rules_spark.rules.sql import identifier

if TYPE_CHECKING:
    from te2rules_spark.report.card import Card

Account = dict[str, Any]


def run_why(options: WhyOptions, spark: Any) -> str:
    """The text to print."""
    history = History(options.run_date, spark)
    run = history.explain_run(options.run) if options.run else None
    if options.is_stored:
        assert run is not None
        cards = _stored(options, run, spark)
    else:
        cards = [_worked_out(options, run, history)]
    if options.html:
        storage.write_text(options.html, cards[0].to_html(), spark)
    if options.as_json:
        return "\n".join(
            json.dumps(card.to_dict(), ensure_ascii=False, default=str) for card in cards
        )
    return "\n\n".join([*map(str, cards), *([f"From {_named(run)}."] if run else [])])


def _stored(options: WhyOptions, run: PastRun, spark: Any) -> list[Card]:
    """A card per row, as an id may repeat."""
    table, id_col = _explanations(run, spark), _id_col_of(run, spark)
    if spark is None:
        rows = table.to_table(filter=ds.field(id_col).cast(pa.string()) == options.id).to_pylist()
    else:
        rows = table.where(table[0].cast("string") == options.id).collect()
    if not rows:
        raise InputError(
            f"{id_col} {options.id} is not among the {run.counts['flagged']:,} flagged accounts of "
            f"{_named(run)}. To see why it was not flagged, pass its table as --account."
        )
    rules, tail = _lists_of(run)
    return [rules.card(row, id_col, tail=tail) for row in rows]


def _worked_out(options: WhyOptions, run: PastRun | None, history: History) -> Card:
    settings, tail = options.settings(), None
    if run:
        rules, tail = _lists_of(run)
        # That night may have had another threshold or precision than its list.
        # Its manifest leaves out the names of rare categories.
        stated = run.settings | {"categories": tail.book.used_settings.get("categories")}
        used = {name: stated.get(name) for name in settings_of(RuleList.why)}
        settings = {name: value for name, value in used.items() if value is not None} | settings
    else:
        rules = RuleList.load(history.find(str(options.rules), runs.RULES)[0].file)
    if options.tail:
        found = history.find(options.tail, runs.TAIL)
        tail = RuleList.load(found[0].file) if found else None
    model = options.model or (run and (run.model["resolved_to"] or run.model["location"]))
    ensemble = read_inheriting(
        model, settings, rules.book, allow_pickle=options.allow_pickle, spark=history.spark
    )
    id_col = options.id_col or (_id_col_of(run, history.spark) if run else None)
    if options.id and options.account and not id_col:
        raise InputError("An id is given, so id_col is required. Pass --id-col.")
    needs = Needs.of(ensemble, options, rules.book, [id_col] if id_col else [])
    reader = TableReader(
        needs, history.spark, options.account, options.format, options.reader_options
    )
    account = (
        _read(options.account, options.where, id_col, options.id, reader) if options.account else {}
    )
    account = _changed(account, options.values) if account else dict(options.values)
    if options.id:
        id_col = id_col or "id"
        account.setdefault(id_col, options.id)
    before = None
    if options.before:
        its_id = options.id or (account.get(id_col) if id_col else None)
        before = _read(options.before, options.before_where, id_col, its_id, reader)
        before = _changed(account, before) if options.before.startswith("{") else before
    id_col = id_col if id_col in account else None  # Typed values need no id.
    return rules.why(ensemble, account, before=before, tail=tail, id_col=id_col, **settings)


def _explanations(run: PastRun, spark: Any) -> Any:
    folder = storage.join(run.folder, runs.EXPLANATIONS)
    with storage.explained("read", folder):
        if spark is None:
            return ds.dataset(os.path.expanduser(folder))
        return spark.read.parquet(storage.without_wildcards(storage.for_spark(folder)))


def _id_col_of(run: PastRun, spark: Any) -> str:
    return _explanations(run, spark).schema.names[0]


def _lists_of(run: PastRun) -> list[RuleList]:
    return [RuleList.load(storage.join(run.folder, name)) for name in (runs.RULES, runs.TAIL)]


def _named(run: PastRun) -> str:
    day = f" for {run.run_date}" if run.run_date else ""
    return f"the run {run.folder}{day}" + ("" if run.passed else ", which failed a gate")


def _read(
    source: str, where: str | None, id_col: str | None, id: Any, reader: TableReader
) -> Account:
    """The one account in `source`: values in braces, a JSON file, or a table."""
    if source.startswith("{"):
        rows = [parse_yaml(source, "The account")]
    elif source == "-" or source.lower().endswith(".json"):
        text = (
            sys.stdin.buffer.read() if source == "-" else storage.read_bytes(source, reader.spark)
        )
        try:
            found = json.loads(text)
        except ValueError as error:
            raise InputError(f"{source} is not JSON: {error}.") from None
        rows = found if isinstance(found, list) else [found]
    else:
        quote = '"' if "'" in str(id) else "'"
        has_id = id_col and id is not None and f"{identifier(id_col)} = {quote}{id}{quote}"
        if "\\" in str(id) or quote in str(id):
            raise InputError(f"The id {id} holds quotes or a backslash. Pick its row by --where.")
        table = reader.read(source, " AND ".join(f"({c})" for c in (where, has_id) if c) or None)
        rows = [row.asDict() for row in table.take(2)] if reader.spark else table[:2].to_pylist()
        id = None
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(f'{source} must hold an account\'s values, as in {{"age": 31}}.')
    if id is not None and id_col:
        rows = [row for row in rows if str(row.get(id_col, id)) == str(id)]
    if not rows:
        raise InputError(f"{source} holds no such account. Check the id.")
    if len(rows) > 1:
        raise InputError(
            f"{source} holds several such accounts. Give an id, or pick one by --where."
        )
    return rows[0]


def _changed(account: Account, values: Account) -> Account:
    """A mistyped name would change nothing, and the card would answer another question."""
    for name in values.keys() - account.keys():
        close = difflib.get_close_matches(str(name), account, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise InputError(f"The account has no column {name}.{hint}")
    return account | values
