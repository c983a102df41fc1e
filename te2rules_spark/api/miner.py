"""`RuleMiner`: from a model and a table to a `RuleList`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

from te2rules_spark import storage
from te2rules_spark.accounts.profiling import profile_of_table
from te2rules_spark.api.applying import typed_for
from te2rules_spark.api.inputs import Inputs, open_inputs
from te2rules_spark.api.keywords import UNSET, checking_keywords, given_settings
from te2rules_spark.api.refreshing import as_refresh_of
from te2rules_spark.api.rule_list import RuleList
from te2rules_spark.api.thresholds import budget_notes
from te2rules_spark.data.breakdown import Segmenter
from te2rules_spark.data.extent import way_out, why_a_part
from te2rules_spark.data.population import COUNTED, HELD_OUT, Population
from te2rules_spark.data.progress import Progress
from te2rules_spark.data.rarity import with_rare_values
from te2rules_spark.errors import InputError
from te2rules_spark.kernels.ahead import compiling_ahead
from te2rules_spark.rules.counts import Fidelity
from te2rules_spark.rules.rule import Category
from te2rules_spark.search.mine import mine_book
from te2rules_spark.search.search import Search
from te2rules_spark.settings import Settings, validated

_WHOLE = "Pass the whole population."


class RuleMiner:
    """Mines a short list of rules that flags the same rows as a tree model.

    >>> rules = RuleMiner(min_precision=0.95, max_rules=50).fit(model, accounts)

    Settings, with their defaults. A refresh takes those that are not given from its list.
        min_precision (0.95): least share of a rule's rows that the model flags.
        max_rules (50): most rules in the list. None covers every flagged row.
        max_conditions (no limit): most columns that a rule may name.
        method ("guided"): "paper" is Algorithm 1 of the TE2Rules paper.
        num_stages (no limit): most tree nodes joined into one candidate.
        threshold (the model's own): a row is flagged if it scores above this.
        top: an alert budget. Flag at most this share of the rows, in place of threshold.
        target (the positive class): the class to explain.
        prediction_col: the column with the flags that production gave.
        categories: per column, its categories in code order, if the model stores none.
        feature_cols: the model's input columns in order, if it stores no names.
        missing: a number that stands for missing.
        rounds (those that the model's predict uses): "best", "all" or a number of rounds.
        population: True if the table is the whole population, however many are flagged.
        min_support (1): fewest rows that a rule may match.
        time_limit: seconds after which the search stops with what it has.
        seed (0): seed of the samples.
        features: per column a label, format, code, fixed, direction or cite. Or a YAML file.
        drivers (4): how many drivers an account gets. "all" gives every column.
        counterfactuals (True): whether to find what would clear each flag.
    """

    @checking_keywords
    def __init__(
        self,
        *,
        min_precision: float = UNSET,
        max_rules: int | Literal["all"] | None = UNSET,
        max_conditions: int | None = UNSET,
        method: Literal["guided", "paper"] = UNSET,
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
    ) -> None:
        self.settings = validated(Settings, given_settings(locals()))

    def __repr__(self) -> str:
        changed = self.settings.model_dump(exclude_unset=True).items()
        return f"RuleMiner({', '.join(f'{name}={value!r}' for name, value in changed)})"

    @checking_keywords
    def fit(
        self,
        model: Any,
        data: Any,
        *,
        previous: RuleList | None = None,
        holdout: Any = None,
        by: str | Sequence[str] | None = None,
        label_col: str | None = None,
        scratch: str | None = None,
    ) -> RuleList:
        """Mine rules for `model`, a fitted model or the path or URI of one, on `data`.

        `data` is a Spark DataFrame, a pandas DataFrame or a pyarrow Table, with flagged and
        unflagged rows alike. `previous` is a list to refresh: its rules stay while they earn
        their place. `holdout`, a table or a share of `data`, is left out of mining and
        measured apart. `by` and `label_col` count the list by segment and beside a real outcome,
        and have no part in mining. `scratch` is a folder or catalog schema to use instead of
        Spark's cache.
        """
        if self.settings.population is False:
            raise InputError(f"population is false, but rules cannot be mined on a queue. {_WHOLE}")
        progress = Progress()
        given = self.settings.model_dump(exclude_unset=True)
        other = None if holdout is None or isinstance(holdout, Real) else ("holdout", holdout)
        if isinstance(previous, RuleList):
            previous = RuleList(typed_for(previous.book, data))
        inputs = open_inputs(
            model, data, given, scratch, previous=previous, other=other, by=by, label_col=label_col
        )
        with compiling_ahead(), inputs.frame.engine.scope():
            with progress.phase("read"):
                population = _read(inputs, holdout)
            inputs, segmenter = inputs.at(population.readings[0].budget), Segmenter(population)
            if previous is not None:
                _require_the_whole(inputs, population, previous.book.mined_fidelity)
            search = Search(population, inputs.settings, progress)
            book = mine_book(search, inputs.ensemble, inputs.previous, holdout is not None)
            if previous is not None and inputs.previous:
                book = as_refresh_of(previous.book, inputs.previous, book, population)
            book = segmenter.added_to(inputs.with_flags_described(book, population))
        notes = (*budget_notes(population), *book.notes)
        book = replace(book, mined_budget=book.budget, notes=notes)
        book = replace(book, settings=inputs.saved_settings())
        book = replace(book, scale=inputs.scale, profile=profile_of_table(population))
        return RuleList(with_rare_values(book, population))


def _require_the_whole(inputs: Inputs, population: Population, mined: Fidelity) -> None:
    stated = inputs.is_population
    if why := why_a_part(population, mined, stated):
        sentences = inputs.alarm(population), why, way_out(population, stated, _WHOLE)
        raise InputError(" ".join(filter(None, sentences)))


def _read(inputs: Inputs, holdout: Any) -> Population:
    if isinstance(holdout, Real):
        return _read_holding_out(inputs, float(holdout))
    tables = [(inputs.frame.select(inputs.reading.selected), inputs.reading)]
    if inputs.other:
        frame, reading = inputs.other
        tables.append((frame.select(reading.selected), replace(reading, held_share=1.0)))
    return inputs.read(tables)


def _read_holding_out(inputs: Inputs, share: float) -> Population:
    if not 0 < share < 1:
        raise InputError(f"holdout is {share:g}, but must be a table or a share in (0, 1).")
    frame, reading = inputs.frame, replace(inputs.reading, held_share=share)
    population = inputs.read([(frame.select(reading.selected), reading)])
    if _is_fair(population, share, leeway=0.1):
        return population
    # Equal rows fell on one side. Telling them apart takes a shuffle, so it is not done at first.
    numbered = frame.select_numbering_copies(reading.selected)
    reading = replace(reading.at(population.readings[0].budget), has_copy_numbers=True)
    population = Population(frame.engine, [(numbered, reading)])
    if _is_fair(population, share, leeway=0.3):
        return population
    raise InputError(
        f"The table's rows repeat too much to hold out a share of {share:g} fairly. "
        "Split it by id, and pass the held part as holdout."
    )


def _is_fair(population: Population, share: float, leeway: float) -> bool:
    for kept, held in zip(COUNTED, HELD_OUT, strict=True):
        found = population.census.rows(held)
        expected = share * (found + population.census.rows(kept))
        if abs(found - expected) > max(5 * math.sqrt(expected), leeway * expected):
            return False
    return True
