"""What a list offers without a model: its figures, edits, comparison, SQL and files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import pandas as pd

from te2rules_spark import storage
from te2rules_spark.api import segment_tables
from te2rules_spark.api.applying import with_rule_ids
from te2rules_spark.api.comparing import ListComparison
from te2rules_spark.errors import InputError
from te2rules_spark.report import html, terminal, tracking
from te2rules_spark.rules import editing
from te2rules_spark.rules.book import RuleBook, Stage
from te2rules_spark.rules.comparing import changes_between
from te2rules_spark.rules.counts import CountedRule, Fidelity
from te2rules_spark.rules.opening import book_in
from te2rules_spark.rules.saved import to_json
from te2rules_spark.rules.sql import list_sql, rule_sql
from te2rules_spark.rules.text import rule_text

Self = TypeVar("Self", bound="Listed")

_TABLE_TYPES = {
    "conditions": int,
    "support": int,
    "positives": int,
    "precision": float,
    "recall": float,
    "added": int,
    "confirmed": bool,
    "claims": int,
}


@dataclass(frozen=True, repr=False)
class Listed:
    book: RuleBook

    def __len__(self) -> int:
        return len(self.book.rules)

    def __iter__(self) -> Iterator[CountedRule]:
        return iter(self.book.rules)

    @overload
    def __getitem__(self, places: int) -> CountedRule: ...

    @overload
    def __getitem__(self: Self, places: slice) -> Self: ...

    def __getitem__(self, places: int | slice) -> Any:
        """One rule, or a list. The first so many rules keep their figures."""
        if isinstance(places, slice):
            return type(self)(editing.keeping(self.book, self.book.rules[places]))
        return self.book.rules[places]

    def __repr__(self) -> str:
        return terminal.book_text(self.book)

    def _repr_html_(self) -> str:
        return html.book_fragment(self.book)

    @classmethod
    def parse(cls: type[Self], rules: str | Iterable[str]) -> Self:
        """A list of hand-written rules, each a conjunction in SQL. `evaluate` counts it.

        >>> RuleList.parse(["country in ('DE', 'FR') and amount >= 500"]).evaluate(model, tonight)
        """
        return cls(editing.written_book(rules))

    def adding(self: Self, *rules: str | Iterable[str]) -> Self:
        """This list with hand-written rules at its end. `evaluate` counts it."""
        texts = [text for each in rules for text in editing.texts_in(each)]
        return type(self)(editing.adding(self.book, texts))

    def without(self: Self, *rule_ids: str | Iterable[str]) -> Self:
        """This list less the rules with these ids. `evaluate` counts it."""
        ids = [rule_id for each in rule_ids for rule_id in editing.several(each)]
        return type(self)(editing.without(self.book, ids))

    def compare(self, newer: Listed) -> ListComparison:
        """The rules that `newer` kept, retired and brought in, and which bounds moved."""
        if not isinstance(newer, Listed):
            raise InputError(
                f"newer is a {type(newer).__name__}, but must be a RuleList, "
                "such as RuleList.load(path)."
            )
        return ListComparison(**vars(changes_between(self.book, newer.book)))

    @property
    def fidelity(self) -> Fidelity:
        """Agreement with the model: `overall`, on flagged rows (`positive`), on the others."""
        return self.book.fidelity

    @property
    def stages(self) -> tuple[Stage, ...]:
        """Per stage: candidates, solutions, flagged rows covered so far, and seconds."""
        return self.book.stages

    @property
    def threshold(self) -> float | None:
        """The threshold that `top` came to on this table, or else the one that was set."""
        budget = self.book.budget
        return budget.threshold if budget else self.book.used_settings["threshold"]

    @property
    def segments(self) -> pd.DataFrame:
        """A row per segment of `by`: counts, then flag rate, coverage and precision."""
        return segment_tables.segments_table(self.book)

    @property
    def rules_by_segment(self) -> pd.DataFrame:
        """A row per segment and rule: its hit rate and precision there."""
        return segment_tables.rules_by_segment_table(self.book)

    @property
    def outcomes(self) -> pd.DataFrame:
        """The real rate of `label_col`: overall, among the flagged, the matched and each rule's."""
        return segment_tables.outcomes_table(self.book)

    def to_pandas(self) -> pd.DataFrame:
        """A row per rule. `added` is the flagged rows that no earlier rule covers.

        `claims` is the rule's place in the order in which rules claim a row, 1 for the first.
        A figure that has not been counted since an edit is missing.
        """
        columns, flagged = self.book.columns, self.fidelity.flagged
        places = {counted.rule: n for n, counted in enumerate(self.book.by_priority(), start=1)}
        records = [
            (
                counted.rule.id,
                rule_text(counted.shown, columns),
                rule_sql(counted.shown, columns),
                len(counted.rule.conditions),
                counted.counts.support,
                counted.counts.positives,
                counted.counts.precision,
                counted.counts.positives / flagged if flagged else float("nan"),
                counted.counts.added,
                counted.confirmed,
                places[counted.rule],
            )
            for counted in self
        ]
        counts = () if self.book.is_counted else ("support", "positives", "added")
        types = _TABLE_TYPES | dict.fromkeys(counts, "Int64")
        table = pd.DataFrame(records, columns=["rule_id", "text", "sql", *types]).astype(types)
        return segment_tables.with_rule_outcomes(table, self.book)

    def to_sql(self, table: str | None = None, *, dialect: str = "spark") -> str:
        """An SQL expression for a row's rule id or, given a table's name, a whole query.

        `dialect` is "spark", "postgres", "duckdb" or "sqlite". Others that sqlglot writes are
        offered, but were not run.
        """
        rules = [counted.shown for counted in self.book.by_priority()]
        return list_sql(rules, self.book.columns, table, dialect)

    def to_html(self) -> str:
        """The report, as one page that needs no network."""
        return html.book_html(self.book)

    def log_to_mlflow(self) -> None:
        """Log the rules, their figures and the report to the active MLflow run, or a new one."""
        if not self.book.is_counted:
            raise InputError("This list has no figures to log yet. Evaluate it first.")
        tracking.log_book(self.book)

    def save(self, path: storage.Location) -> None:
        """Write the list as JSON, to a file or to any URI that Spark can reach."""
        storage.write_text(path, to_json(self.book))

    @classmethod
    def load(cls: type[Self], path: storage.Location) -> Self:
        """Open what `save` wrote, or a text file of hand-written rules."""
        return cls(book_in(storage.read_bytes(path), str(path)))

    def transform(self, data: Any) -> Any:
        """`data` with a column `rule_id`: the first rule that claims the row, or null."""
        return with_rule_ids(self.book, data)
