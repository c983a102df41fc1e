"""A list and its model, prepared to work out one account's card."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from te2rules_spark.accounts.findings import DRIVER, Accounts, Examiner
from te2rules_spark.accounts.rows import REASON
from te2rules_spark.accounts.single import contributions_since, holds, nearest
from te2rules_spark.api.inputs import Inputs, open_inputs
from te2rules_spark.api.thresholds import saved_budgets
from te2rules_spark.errors import InputError
from te2rules_spark.kernels.binning import bin_columns
from te2rules_spark.kernels.counting import first_matches
from te2rules_spark.kernels.scoring import margins
from te2rules_spark.readers.ensemble import Ensemble
from te2rules_spark.report.card import Card
from te2rules_spark.rules.book import CountedRule, RuleBook, claim_order
from te2rules_spark.rules.rule import Categories
from te2rules_spark.rules.text import condition_text
from te2rules_spark.space.boxes import BoxSet


def categories_named(*books: RuleBook) -> dict[str, set[Any]]:
    """The categories that profiles and rules name, by column."""
    named: dict[str, set[Any]] = {}
    for book in books:
        for name, usual in book.profile.items():
            if usual.below is None:
                named.setdefault(name, set()).update(usual.values)
        for test in (test for counted in book.rules for test in counted.rule.conditions):
            if isinstance(test, Categories):
                named.setdefault(test.feature, set()).update(test.values)
    columns = books[0].columns
    return {
        name: set(map(columns[name].value_of, values))
        for name, values in named.items()
        if name in columns and not columns[name].element_of
    }


def _like_the_mined(table: pa.Table, books: Sequence[RuleBook], ensemble: Ensemble) -> pa.Table:
    """`table`, lengthened to hold every known category, for a model that asks the table."""
    if not ensemble.settled:
        return table
    named = categories_named(*books)
    rows = len(table) + max(map(len, named.values()), default=0)
    longer = table.take(np.minimum(np.arange(rows), len(table) - 1))
    coded = {feature.name for feature in ensemble.features if feature.codes_only}
    for name, values in named.items():
        own = [*table[name].to_pylist(), *sorted(values, key=str)]
        array = pa.array(own + own[:1] * (rows - len(own)), table[name].type)
        array = array if name in coded else array.dictionary_encode()
        longer = longer.set_column(longer.column_names.index(name), name, array)
    return longer


def _at_the_saved_threshold(inputs: Inputs, books: Sequence[RuleBook | None]) -> Inputs:
    """One account has no share to take, so `top` means what it last came to in `books`."""
    settings = inputs.settings
    if settings.top is None:
        return inputs
    saved = [each for book in books for each in saved_budgets(book, inputs.ensemble, settings)]
    if not saved:
        raise InputError(
            f"This list flags top={settings.top:g} of a table, and holds no threshold for this "
            "model and target. Set threshold, or use the list that evaluate gives for them."
        )
    return inputs.at(saved[-1])


def _cited(rules: Sequence[CountedRule], book: RuleBook) -> list[CountedRule]:
    """A card may be asked for with `features` that the list and its run did not have."""
    is_cited = book.names.is_cited
    return [c for c in rules if all(is_cited(test.feature) for test in c.rule.conditions)]


class Answering:
    """For accounts whose columns have the types of `table`."""

    def __init__(
        self,
        book: RuleBook,
        tail: Any,
        ensemble: Ensemble,
        table: pa.Table,
        given: Mapping[str, Any],
    ) -> None:
        run = None if tail is None else tail.book
        table = _like_the_mined(table, [book, *([run] if run else [])], ensemble)
        inputs = open_inputs(ensemble, table, given, None, book=book, previous=tail)
        inputs.require_model_of(book)
        inputs = _at_the_saved_threshold(inputs, [book, run])
        self._reading, grid = inputs.reading, inputs.reading.grid
        self._book = replace(
            book.as_run_with(run), overrides=inputs.overrides(book, ()), scale=inputs.scale
        )
        self._examiner = inputs.examiner(self._book.profile)
        self._has_tail = run is not None
        self._seeks_changes = inputs.settings.counterfactuals
        self._listed = _cited(book.as_used_by(run), self._book)
        self._ids_listed = {counted.rule.id for counted in self._listed}
        in_tail = _cited(inputs.previous.rules if inputs.previous else (), self._book)
        self._rules = claim_order(self._listed, in_tail)
        self._boxes = BoxSet.of([grid.box(counted.rule) for counted in self._rules])
        is_recounted = bool(book.evaluated_with or (run and run.list_used is not None))
        self._counted_on = {
            "list": "this run" if is_recounted else "mining run",
            "tail": "this run",
        }
        self._notes: tuple[str, ...] = ()
        is_counted_at_this_cut = is_recounted and (run or inputs.reading.budget)
        if inputs.reading.mined_decision and not is_counted_at_this_cut:
            self._notes = ("The rule's counts are of what another cut flagged.",)

    def card(self, name: str, table: pa.Table) -> Card:
        grid, examiner = self._reading.grid, self._examiner
        arrays = {source: table[source].combine_chunks() for source in grid.sources}
        columns = bin_columns(grid, arrays, len(table))
        verdicts = self._reading.decision.apply(margins(self._reading.forest, columns, len(table)))
        flagged, given = bool(verdicts.flagged[0]), Accounts(grid, columns, arrays, len(table))
        account = given.part(0, 1)
        found = examiner.examine(account, to_flag=not flagged)
        changes = examiner.changes(account, found.changes)[0].as_py()
        facts: dict[str, Any] = {
            "drivers": examiner.drivers(account, found.contributions, 1 if flagged else -1)[
                0
            ].as_py(),
            "clears_if" if flagged else "flags_if": changes if self._seeks_changes else None,
        }
        if len(table) > 1:
            facts["before"] = {
                "score": float(verdicts.score[1]),
                "flagged": bool(verdicts.flagged[1]),
            }
            facts["moved"] = _moved(given.part(1, 1), account, examiner)
        if flagged:
            first = int(first_matches(columns, 1, self._boxes)[0])
            counted = self._rules[first] if first >= 0 else None
        else:
            boxes = [grid.box(counted.rule) for counted in self._listed]
            counted = self._listed[nearest(boxes, account, self._book.profile)] if boxes else None
        if counted:
            facts |= self._fit(counted, account, found.contributions)
        elif flagged and not self._has_tail:
            facts["notes"] = ("Only the list's rules were tried. A run's tail has more.",)
        return Card(name, flagged, float(verdicts.score[0]), book=self._book, **facts)

    def _fit(self, counted: CountedRule, account: Accounts, contributions: Any) -> dict[str, Any]:
        rule, book = counted.rule, self._book
        box, telling = account.grid.box(rule), np.array(counted.telling, np.int64)
        axes, rows = np.array([axis for axis, _ in box], np.int64), np.zeros(len(box), np.int64)
        order = telling[self._examiner.order_of(contributions, rows, axes[telling])]
        tests = [rule.conditions[n] for n in order]
        texts = [condition_text(c, book.columns[c.feature], names=book.names) for c in tests]
        reasons = account.entries(REASON, rows, axes[order], pa.array(texts, pa.string()))[
            0
        ].as_py()
        reasons = [
            {**r, "holds": holds(box[n], account)} for r, n in zip(reasons, order, strict=True)
        ]
        status = "list" if rule.id in self._ids_listed else "tail"
        return {
            "rule": rule,
            "rule_id": rule.id,
            "status": status,
            # Version 0.1 saved no profile, and put no rule to the test.
            "confirmed": counted.confirmed if book.profile else None,
            "support": counted.counts.support,
            "positives": counted.counts.positives,
            "counted_on": self._counted_on[status],
            "reasons": sorted(reasons, key=lambda reason: reason["holds"]),
            "notes": self._notes,
        }


def _moved(before: Accounts, account: Accounts, examiner: Examiner) -> list[dict[str, Any]]:
    """The columns that have changed, those that moved the score most first."""
    if not examiner.features:
        return []
    moves, rows = pa.array(contributions_since(before, account, examiner)), 0 * examiner.axes
    then, now = (
        each.entries(DRIVER, rows, examiner.axes, moves)[0].as_py() for each in (before, account)
    )
    pairs = zip(then, now, strict=True)
    moved = [{**new, "was": old["value"]} for old, new in pairs if old["value"] != new["value"]]
    return sorted(moved, key=lambda each: -abs(each["contribution"]))
