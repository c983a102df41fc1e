"""`RuleList`: mined rules with their exact counts, and all that can be done with them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from te2rules_spark import storage
from te2rules_spark.api.applying import typed_for
from te2rules_spark.api.evaluating import evaluated
from te2rules_spark.api.explaining import Explainer, Request
from te2rules_spark.api.keywords import UNSET, checking_keywords, given_settings
from te2rules_spark.api.listed import Listed
from te2rules_spark.api.why import Asking, book_of
from te2rules_spark.engines.frames import is_spark
from te2rules_spark.errors import InputError
from te2rules_spark.report.account import stored_card
from te2rules_spark.report.card import Card
from te2rules_spark.rules.book import ExplainSummary, RuleBook
from te2rules_spark.rules.rule import Category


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
class RuleList(Listed):
    """Rules in the order of what each adds. A row is positive if any of them matches.

    A refresh puts the rules that it kept before the new ones, and `adding` puts its rules last.
    """

    _asked: list[Asking] = field(default_factory=list, init=False, compare=False)
    """What `why` last prepared, if anything."""

    def __reduce__(self) -> tuple[type[RuleList], tuple[RuleBook]]:
        return RuleList, (self.book,)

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
        book = typed_for(self.book, data)
        return RuleList(evaluated(book, model, data, given, scratch, by, label_col))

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
        explainer = Explainer(typed_for(self.book, data), Request.of(locals()))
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
        explainer = Explainer(typed_for(self.book, data), Request.of(locals()))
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
        if not all(counted.counts.is_counted for counted in self):
            raise InputError(
                "A card shows its rule's counts, and this list has rules that are not counted "
                "yet. Call why on the result of evaluate."
            )
        asking = next((each for each in self._asked if each.is_for(model, tail, given)), None)
        self._asked[:] = [asking := asking or Asking(self.book, model, tail, given)]
        return asking.card(account, before, id_col)

    def card(self, row: Any, id_col: str | None = None, tail: RuleList | None = None) -> Card:
        """One row of `explain`'s result as a card. `id_col` defaults to its first column."""
        return stored_card(row, id_col, self.book, book_of(tail))
