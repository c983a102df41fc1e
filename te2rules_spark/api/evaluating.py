"""One run of `evaluate`: a list's rules, counted on other data or under another model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from te2rules_spark.accounts.profiling import profile_of_table
from te2rules_spark.api.inputs import Inputs, open_inputs
from te2rules_spark.api.thresholds import budget_notes
from te2rules_spark.data.bookkeeping import (
    columns_of,
    count_rules,
    fidelity_of,
    marked,
    verdicts_in,
)
from te2rules_spark.data.breakdown import Segmenter
from te2rules_spark.data.extent import why_a_part
from te2rules_spark.data.population import Population
from te2rules_spark.data.progress import Progress
from te2rules_spark.data.rarity import with_rare_values
from te2rules_spark.rules.book import RuleBook
from te2rules_spark.rules.counts import CountedRule
from te2rules_spark.rules.editing import as_first_counted
from te2rules_spark.settings import Settings

_UNUSED = (
    *("max_rules", "max_conditions", "method", "num_stages", "time_limit"),
    *("drivers", "counterfactuals"),
)
# The mined counts hold whatever these are, so the evaluated list takes them for its own.
_ADOPTED = {"min_precision", "min_support", "seed"}


def evaluated(
    book: RuleBook,
    model: Any,
    data: Any,
    given: Mapping[str, Any],
    scratch: str | None,
    by: str | Sequence[str] | None = None,
    label_col: str | None = None,
) -> RuleBook:
    progress = Progress()
    inputs = open_inputs(model, data, given, scratch, book=book, by=by, label_col=label_col)
    engine, reading = inputs.frame.engine, inputs.reading
    with engine.scope():
        with progress.phase("read"):
            population = inputs.read([(inputs.frame.select(reading.selected), reading)])
        inputs, segmenter = inputs.at(population.readings[0].budget), Segmenter(population)
        with progress.phase("count"):
            rules = count_rules(population, [counted.rule for counted in book.rules], book.rules)
        counted = inputs.with_flags_described(_book(book, rules, inputs, population), population)
        counted = segmenter.added_to(counted)
    return with_rare_values(replace(counted, seconds=progress.seconds), population)


def _book(
    book: RuleBook, rules: Sequence[CountedRule], inputs: Inputs, population: Population
) -> RuleBook:
    settings = inputs.settings
    rules = marked(rules, verdicts_in(book, inputs.model_id(book), inputs.saved_settings()))
    book = replace(book, settings={**book.settings, **settings.model_dump(include=_ADOPTED)})
    part = why_a_part(population, book.mined_fidelity, inputs.is_population)
    is_first_count = not (book.mined_fidelity.is_counted or part)
    other_flags = [] if is_first_count else _other_flags(book, settings)
    notes = *inputs.ensemble.notes, part, *budget_notes(population), *other_flags
    counted = RuleBook(
        rules=rules,
        columns=columns_of(population, book),
        settings=book.settings,
        overrides=inputs.overrides(book, _UNUSED),
        model=book.model,
        fidelity=fidelity_of(population, rules),
        mined_fidelity=book.mined_fidelity,
        mined_budget=book.mined_budget,
        evaluated_with=inputs.model_id(book),
        stages=book.stages,
        notes=tuple(filter(None, notes)),
        scale=replace(book.scale, unit=inputs.scale.unit),
        profile=book.profile,
        is_edited=book.is_edited,
        budget=population.readings[0].budget,
    )
    if not is_first_count:
        return counted
    profile = {**profile_of_table(population, but=book.profile), **book.profile}
    return as_first_counted(replace(counted, scale=inputs.scale, profile=profile))


def _other_flags(book: RuleBook, settings: Settings) -> list[str]:
    pairs = zip(_what_flags(settings.model_dump()), _what_flags(book.settings), strict=True)
    return [
        f"These counts are for {name}={value!r}. The list keeps its own {own[0]} for later runs."
        for (name, value), own in pairs
        if (name, value) != own
    ]


def _what_flags(settings: Mapping[str, Any]) -> list[tuple[str, Any]]:
    cut = "top" if settings.get("top") else "threshold"
    return [(name, settings[name]) for name in (cut, "target")]
