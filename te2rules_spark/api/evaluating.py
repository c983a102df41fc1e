"""One run of `evaluate`: a list's rules, counted on other data or under another model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from te2rules_spark.api.inputs import open_inputs
from te2rules_spark.data.bookkeeping import (
    columns_of,
    count_rules,
    fidelity_of,
    marked,
    verdicts_in,
)
from te2rules_spark.data.extent import why_a_part
from te2rules_spark.data.progress import Progress
from te2rules_spark.data.rarity import with_rare_values
from te2rules_spark.rules.book import RuleBook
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
    inputs = open_inputs(model, data, given, scratch, book=book)
    engine, reading, settings = inputs.frame.engine, inputs.reading, inputs.settings
    with engine.scope():
        with progress.phase("read"):
            population = inputs.read([(inputs.frame.select(reading.selected), reading)])
        with progress.phase("count"):
            rules = count_rules(population, [counted.rule for counted in book.rules], book.rules)
    rules = marked(rules, verdicts_in(book, inputs.model_id(book), inputs.saved_settings()))
    book = replace(book, settings={**book.settings, **settings.model_dump(include=_ADOPTED)})
    part = why_a_part(population, book.mined_fidelity, settings.population)
    counted = RuleBook(
        rules=rules,
        columns=columns_of(population, book),
        settings=book.settings,
        overrides=inputs.overrides(book, _UNUSED),
        model=book.model,
        fidelity=fidelity_of(population, rules),
        mined_fidelity=book.mined_fidelity,
        evaluated_with=inputs.model_id(book),
        stages=book.stages,
        notes=(*inputs.ensemble.notes, *filter(None, [part]), *_other_flags(book, settings)),
        seconds=progress.seconds,
        scale=book.scale,
        profile=book.profile,
    )
    return with_rare_values(counted, population)


def _other_flags(book: RuleBook, settings: Settings) -> list[str]:
    return [
        f"These counts are for {name}={value!r}. The list keeps its own {name} for later runs."
        for name, value in settings.model_dump(include={"threshold", "target"}).items()
        if value != book.settings[name]
    ]
