"""`RuleList`: mined rules with their exact counts, and all that can be done with them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

import pandas as pd

from te2rules_spark import storage
from te2rules_spark.api import segment_tables
from te2rules_spark.api.applying import with_rule_ids
from te2rules_spark.api.evaluating import evaluated
from te2rules_spark.api.explaining import Explainer, Request
from te2rules_spark.api.keywords import UNSET, checking_keywords, given_settings
from te2rules_spark.api.why import Asking, book_of
from te2rules_spark.engines.frames import is_spark
from te2rules_spark.report import html, terminal, tracking
from te2rules_spark.report.account import stored_card
from te2rules_spark.report.card import Card
from te2rules_spark.rules.book import CountedRule, ExplainSummary, Fidelity, RuleBook, Stage
from te2rules_spark.rules.rule import Category
from te2rules_spark.rules.saved import from_json, to_json
from te2rules_spark.rules.sql import first_match_sql, identifier, rule_sql
from te2rules_spark.rules.text import rule_text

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


class ExplainRun:
    def __init__(self, summary: ExplainSummary, explanations: Any) -> None:
        self.summary = summary
        self._explanations = lambda: explanations

    @property
    def explanations(self) -> Any:
        """A frame of the kind that went in, with a row per flagged account."""
        return self._explanations()

    @property
    def tail(self) -> RuleList:
        """This run's tail rules. Pass them to the next run as `previous`."""
        return RuleList(self.summary.tail)


@dataclass(frozen=True, repr=False)
class RuleList:
    """Rules in the order of what each adds. A row is positive if any of them matches."""

    book: RuleBook
    _asked: list[Asking] = field(default_factory=list, init=False, compare=False)
    """What `why` last prepared, if anything."""

    def __reduce__(self) -> tuple[type[RuleList], tuple[RuleBook]]:
        return RuleList, (self.book,)

    def __len__(self) -> int:
        return len(self.book.rules)

    def __iter__(self) -> Iterator[CountedRule]:
        return iter(self.book.rules)

    def __repr__(self) -> str:
        return terminal.book_text(self.book)

    def _repr_html_(self) -> str:
        return html.book_fragment(self.book)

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
        """
        columns, flagged = self.book.columns, self.fidelity.flagged
        places = {counted.rule: n for n, counted in enumerate(self.book.by_priority(), start=1)}
        records = [
            (
                rule.id,
                rule_text(shown, columns),
                rule_sql(shown, columns),
                len(rule.conditions),
                counts.support,
                counts.positives,
                counts.precision,
                counts.positives / flagged if flagged else float("nan"),
                counts.added,
                confirmed,
                places[rule],
            )
            for rule, shown, counts, confirmed in (
                (c.rule, c.shown, c.counts, c.confirmed) for c in self
            )
        ]
        names = ["rule_id", "text", "sql", *_TABLE_TYPES]
        table = pd.DataFrame(records, columns=names).astype(_TABLE_TYPES)
        return segment_tables.with_rule_outcomes(table, self.book)

    def to_sql(self, table: str | None = None) -> str:
        """A Spark SQL expression for a row's rule id or, given a table's name, a whole query."""
        rules = [counted.shown for counted in self.book.by_priority()]
        expression = first_match_sql(rules, self.book.columns)
        if table is None:
            return expression
        name = ".".join(map(identifier, table.split(".")))
        return f"SELECT *,\n{expression} AS rule_id\nFROM {name}"

    def to_html(self) -> str:
        """The report, as one page that needs no network."""
        return html.book_html(self.book)

    def log_to_mlflow(self) -> None:
        """Log the rules, their figures and the report to the active MLflow run, or a new one."""
        tracking.log_book(self.book)

    def save(self, path: storage.Location) -> None:
        """Write the list as JSON, to a file or to any URI that Spark can reach."""
        storage.write_text(path, to_json(self.book))

    @classmethod
    def load(cls, path: storage.Location) -> RuleList:
        return cls(from_json(storage.read_bytes(path), str(path)))

    def transform(self, data: Any) -> Any:
        """`data` with a column `rule_id`: the first rule that claims the row, or null."""
        return with_rule_ids(self.book, data)

    @checking_keywords
    def evaluate(
        self,
        model: Any,
        data: Any,
        *,
        by: str | Sequence[str] | None = None,
        label_col: str | None = None,
        scratch: str | None = None,
        min_precision: float = UNSET,
        threshold: float | None = UNSET,
        top: float | None = UNSET,
        target: Category | None = UNSET,
        prediction_col: str | None = UNSET,
        categories: Mapping[str, Sequence[Category]] | None = UNSET,
        feature_cols: Sequence[str] | None = UNSET,
        missing: float | None = UNSET,
        rounds: Literal["best", "all"] | int | None = UNSET,
        population: bool | None = UNSET,
        min_support: int = UNSET,
        seed: int = UNSET,
        features: Mapping[str, Mapping[str, Any]] | storage.Location | None = UNSET,
    ) -> RuleList:
        """The same rules, counted on other data or under another model.

        `by` names the columns that part the rows into `segments`. `label_col` holds what really
        happened, for `outcomes`.
        """
        given = given_settings(locals())
        return RuleList(evaluated(self.book, model, data, given, scratch, by, label_col))

    @checking_keywords
    def explain(
        self,
        model: Any,
        data: Any,
        id_col: str,
        *,
        reference: Any = None,
        previous: RuleList | None = None,
        carry: Sequence[str] | None = None,
        all_matches: bool = False,
        scratch: str | None = None,
        min_precision: float = UNSET,
        max_conditions: int | None = UNSET,
        num_stages: int | None = UNSET,
        threshold: float | None = UNSET,
        top: float | None = UNSET,
        target: Category | None = UNSET,
        prediction_col: str | None = UNSET,
        categories: Mapping[str, Sequence[Category]] | None = UNSET,
        feature_cols: Sequence[str] | None = UNSET,
        missing: float | None = UNSET,
        rounds: Literal["best", "all"] | int | None = UNSET,
        population: bool | None = UNSET,
        min_support: int = UNSET,
        time_limit: float | None = UNSET,
        seed: int = UNSET,
        features: Mapping[str, Mapping[str, Any]] | storage.Location | None = UNSET,
        drivers: int | Literal["all"] = UNSET,
        counterfactuals: bool = UNSET,
    ) -> Any:
        """A row per flagged account, with a rule that is true of it. Options: see `explaining`.

        A Spark result is computed from a copy of the flagged rows, which the executors hold for as
        long as it is in use. `explaining` also gives the run's summary and tail rules.
        """
        explainer = Explainer(self.book, Request.of(locals()))
        with explainer.engine.scope():
            summary = explainer.search()
            explanations = explainer.explanations(outliving_scope=True)
        if summary.unexplained or not summary.counted_here:
            warnings.warn(" ".join([*summary.notes, *summary.limits]), stacklevel=2)
        return explanations

    @checking_keywords
    @contextmanager
    def explaining(
        self,
        model: Any,
        data: Any,
        id_col: str,
        *,
        reference: Any = None,
        previous: RuleList | None = None,
        carry: Sequence[str] | None = None,
        all_matches: bool = False,
        scratch: str | None = None,
        min_precision: float = UNSET,
        max_conditions: int | None = UNSET,
        num_stages: int | None = UNSET,
        threshold: float | None = UNSET,
        top: float | None = UNSET,
        target: Category | None = UNSET,
        prediction_col: str | None = UNSET,
        categories: Mapping[str, Sequence[Category]] | None = UNSET,
        feature_cols: Sequence[str] | None = UNSET,
        missing: float | None = UNSET,
        rounds: Literal["best", "all"] | int | None = UNSET,
        population: bool | None = UNSET,
        min_support: int = UNSET,
        time_limit: float | None = UNSET,
        seed: int = UNSET,
        features: Mapping[str, Mapping[str, Any]] | storage.Location | None = UNSET,
        drivers: int | Literal["all"] = UNSET,
        counterfactuals: bool = UNSET,
    ) -> Iterator[ExplainRun]:
        """`explain` for jobs. Write `run.explanations` inside the `with` block.

        Options, besides the settings of `RuleMiner`, which override the list's own:
            reference: the population to count on, if `data` has only some of its accounts.
            previous: an earlier run's `tail`, so that unchanged accounts keep their rules.
            carry: more columns of `data` to bring along.
            all_matches: add `matching_rule_ids`.
            scratch: a folder or catalog schema to use instead of Spark's cache.
        """
        explainer = Explainer(self.book, Request.of(locals()))
        with explainer.engine.scope():
            summary = explainer.examine(explainer.search())
            run = ExplainRun(summary, explainer.explanations(outliving_scope=False))
            yield run
        if is_spark(data):
            run._explanations = cache(explainer.explanations_read_again)

    @checking_keywords
    def why(
        self,
        model: Any,
        account: Any,
        *,
        before: Any = None,
        tail: RuleList | None = None,
        id_col: str | None = None,
        threshold: float | None = UNSET,
        target: Category | None = UNSET,
        categories: Mapping[str, Sequence[Category]] | None = UNSET,
        feature_cols: Sequence[str] | None = UNSET,
        missing: float | None = UNSET,
        rounds: Literal["best", "all"] | int | None = UNSET,
        features: Mapping[str, Mapping[str, Any]] | storage.Location | None = UNSET,
        drivers: int | Literal["all"] = UNSET,
        counterfactuals: bool = UNSET,
    ) -> Card:
        """The card of one account, flagged or not: a dict, a pandas Series or a Spark Row.

        `before` is the same account at an earlier time. With the `tail` of a run, a flagged account
        gets the rule that it got in that run. `id_col` names the account in the heading.
        """
        given = given_settings(locals())
        asking = next((each for each in self._asked if each.is_for(model, tail, given)), None)
        self._asked[:] = [asking := asking or Asking(self.book, model, tail, given)]
        return asking.card(account, before, id_col)

    def card(self, row: Any, id_col: str | None = None, tail: RuleList | None = None) -> Card:
        """One row of `explain`'s result as a card. `id_col` defaults to its first column."""
        return stored_card(row, id_col, self.book, book_of(tail))
