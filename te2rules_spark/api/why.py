"""`RuleList.why`: one account's card, with no table and no Spark."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from te2rules_spark.api.answering import Answering, categories_named
from te2rules_spark.api.inheriting import read_inheriting
from te2rules_spark.api.one_account import Fields, as_table, fields_of
from te2rules_spark.errors import InputError
from te2rules_spark.report.account import account_name
from te2rules_spark.report.card import Card
from te2rules_spark.rules.book import RuleBook

# What a run may have set for itself, and a card then follows.
_OF_THE_RUN = (
    *("threshold", "top", "target", "categories", "feature_cols", "missing", "rounds"),
    *("features", "drivers", "counterfactuals"),
)
_MOST_KEPT = 8


class Asking:
    """Keeps a model as it was read and prepared, since that takes far longer than an answer."""

    def __init__(self, book: RuleBook, model: Any, tail: Any, given: Mapping[str, Any]) -> None:
        self._book, self._tail = book, tail
        used = run.settings if (run := book_of(tail)) else {}
        own = {n: used[n] for n in _OF_THE_RUN if n in used and used[n] != book.settings.get(n)}
        if "threshold" in given:
            own.pop("top", None)
        self._given = {**own, **given}
        self._ensemble = read_inheriting(model, self._given, book).as_read_for(book.model)
        if run and not self._ensemble.is_model(run.model):
            raise InputError("tail is from a run with another model. Pass that run's model.")
        self._asked_with = list(_parts(model, tail, given))
        self._prepared: dict[Any, Answering] = {}

    def is_for(self, model: Any, tail: Any, given: Mapping[str, Any]) -> bool:
        now, then = list(_parts(model, tail, given)), self._asked_with
        pairs = zip(now, then, strict=False)
        return len(now) == len(then) and all(
            a is b or (type(a) is type(b) is str and a == b) for a, b in pairs
        )

    def card(self, account: Any, before: Any, id_col: str | None) -> Card:
        given = [fields_of(account, "account")]
        given += [] if before is None else [fields_of(before, "before")]
        if id_col is not None and id_col not in given[0]:
            raise InputError(f"id_col is {id_col!r}, but the account has no such column.")
        table = as_table([self._staged(fields) for fields in given], self._book)
        # A model that keeps no names for its categories learns them from the table.
        key = table.schema, _unusual(table, self._book) if self._ensemble.settled else ()
        if key not in self._prepared:
            if len(self._prepared) == _MOST_KEPT:
                self._prepared.clear()
            ensemble = replace(self._ensemble, prepare=None)
            self._prepared[key] = Answering(self._book, self._tail, ensemble, table, self._given)
        name = "This account" if id_col is None else account_name(id_col, given[0][id_col])
        return self._prepared[key].card(name, table)

    def _staged(self, fields: Fields) -> Fields:
        """With the columns of the pipeline's stages that rules cannot see through."""
        prepare = self._ensemble.prepare
        if prepare is None or all(c.source in fields for c in self._book.columns.values()):
            return fields
        return fields_of(prepare(pd.DataFrame([fields])), "account")


def book_of(tail: Any) -> RuleBook | None:
    if tail is not None and not isinstance(getattr(tail, "book", None), RuleBook):
        raise InputError(
            f"tail is a {type(tail).__name__}, but must be a RuleList: run.tail, or "
            "RuleList.load of a run's tail.json."
        )
    return None if tail is None else tail.book


def _parts(model: Any, tail: Any, given: Mapping[str, Any]) -> Iterator[Any]:
    """What must stay the same for an earlier reading to hold. Fitting again replaces some of it."""
    yield from (book_of(tail), repr(given))
    for each in (model, given.get("features")):
        if isinstance(each, str | os.PathLike):
            found = os.stat(each) if os.path.exists(each) else None
            yield f"{os.fspath(each)} {found and (found.st_ino, found.st_mtime_ns, found.st_size)}"
    waiting = [] if isinstance(model, str | os.PathLike) else [model]
    while waiting:
        yield (each := waiting.pop())
        own = getattr(each, "__dict__", {})
        yield from own.values()
        yield str(each.num_boosted_rounds()) if hasattr(each, "num_boosted_rounds") else None
        waiting += [step for _, step in own.get("steps", ())]


def _unusual(table: pa.Table, book: RuleBook) -> tuple[Any, ...]:
    return tuple(
        (name, value)
        for name, values in categories_named(book).items()
        for value in table[name].to_pylist()
        if value not in values
    )
