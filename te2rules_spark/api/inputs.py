"""What every public call does first: read the model, and open the table."""

from __future__ import annotations

import difflib
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from te2rules_spark.accounts.combined import Combined
from te2rules_spark.accounts.findings import Examiner
from te2rules_spark.accounts.profiling import profile_of_model
from te2rules_spark.accounts.sampled import sampled_contributions
from te2rules_spark.accounts.scale import scale_of
from te2rules_spark.api import thresholds
from te2rules_spark.api.inheriting import (
    finish_inheriting,
    flags_as_mined,
    inherited_settings,
    read_inheriting,
)
from te2rules_spark.api.segment_columns import segmenting_of
from te2rules_spark.data import plausibility
from te2rules_spark.data.binding import name_features, source_of
from te2rules_spark.data.extent import looks_like_a_part
from te2rules_spark.data.plan import plan_reading, reading_like, still_applicable
from te2rules_spark.data.population import Population
from te2rules_spark.data.ranking import Ranking
from te2rules_spark.data.raw_sample import Part, Sampling
from te2rules_spark.data.reading import Reading
from te2rules_spark.data.verifying import verify_flags
from te2rules_spark.engines.engine import Frame, Table
from te2rules_spark.engines.frames import as_frame, is_spark
from te2rules_spark.errors import InputError
from te2rules_spark.readers.ensemble import Ensemble
from te2rules_spark.readers.slot_names import with_slot_names
from te2rules_spark.rules.book import NO_MODEL, ModelId, RuleBook, Scale
from te2rules_spark.rules.features import Names
from te2rules_spark.rules.flags import Budget
from te2rules_spark.rules.profile import Profile
from te2rules_spark.settings import Settings
from te2rules_spark.space.grid import Grid


@dataclass(frozen=True)
class Inputs:
    ensemble: Ensemble
    """With its features named as in the table."""
    settings: Settings
    frame: Frame
    reading: Reading
    previous: RuleBook | None
    """Those of an earlier run's rules that can still be counted on this table."""
    other: tuple[Frame, Reading] | None
    """A second table, such as a holdout, to be read onto the same grid."""
    is_as_mined: bool
    """The model is the list's own, and is read as it was then."""
    heir_of: RuleBook | None
    """The list that the run starts from."""
    is_population: bool | None
    """The setting `population`, but true where `top` and a new model leave no flags to judge by."""

    def read(
        self, tables: Sequence[tuple[Table, Reading]], *, is_whole: bool = False
    ) -> Population:
        """Read the tables, and check our reading of the model on the first.

        `is_whole` says that they hold the whole population, whatever their flag rate.
        """
        engine, top = self.frame.engine, self.settings.top
        if top is None:
            population = Population(engine, tables)
        elif self.settings.population is False and not is_whole:
            budget = thresholds.budget_for_a_queue(self.heir_of, self.ensemble, self.settings)
            population = Population(engine, [(table, how.at(budget)) for table, how in tables])
        else:
            ranking = Ranking(engine, tables, top)
            population = ranking.population(self._budget(ranking, is_whole))
            if not is_whole and self._is_a_queue_by_its_matches(population):
                raise thresholds.no_budget_for_a_queue(self.settings)
        sample = population.raw_samples[0]
        plausibility.check_inputs(self.ensemble, sample.rows(Part.UNIFORM))
        verify_flags(self.ensemble, population.readings[0], sample.rows(*Part))
        return population

    def _budget(self, ranking: Ranking, is_whole: bool) -> Budget | None:
        if not ranking.rows:
            return None
        book = None if is_whole or self.is_population else self.heir_of
        if book and looks_like_a_part(ranking.flagged_as_mined, ranking.rows, book.mined_fidelity):
            return thresholds.budget_for_a_queue(book, self.ensemble, self.settings)
        return ranking.budget()

    def _is_a_queue_by_its_matches(self, population: Population) -> bool:
        is_assumed = self.is_population and not self.settings.population
        if not (self.heir_of and is_assumed):
            return False
        return thresholds.matches_like_a_queue(
            still_applicable(self.heir_of, self.frame), population
        )

    def at(self, budget: Budget | None) -> Inputs:
        """With the threshold that `top` has come to, in place of its stand-in."""
        reading = self.reading.at(budget)
        if reading.mined_decision == reading.decision:
            reading = replace(reading, mined_decision=None)
        return replace(self, reading=reading)

    def alarm(self, population: Population) -> str | None:
        return thresholds.alarm(self.heir_of, self.ensemble, self.settings, population)

    def with_flags_described(self, book: RuleBook, population: Population) -> RuleBook:
        """`book`, with what this run found of the model's flags in place of an earlier run's."""
        return replace(
            book,
            budget=population.readings[0].budget,
            alarm=self.alarm(population),
            contributions=sampled_contributions(population, self.ensemble),
            breakdown=None,
            whole_breakdown=None,
        )

    def model_id(self, book: RuleBook) -> ModelId:
        """An older list knows the same model by another fingerprint."""
        return book.model if self.is_as_mined else self.ensemble.id

    def require_model_of(self, book: RuleBook) -> None:
        ensemble, model = self.ensemble, self.ensemble.id
        if book.model == NO_MODEL:
            return
        if any(known and ensemble.is_model(known) for known in (book.model, book.evaluated_with)):
            return
        raise InputError(
            f"These rules were mined from another model ({book.model.description}, fingerprint "
            f"{book.model.fingerprint}) than this one ({model.description}, {model.fingerprint}). "
            "Pass that model with the same rounds, or refresh the list with mine --rules, or "
            "RuleMiner().fit(model, data, previous=rules)."
        )

    @property
    def scale(self) -> Scale:
        scale = scale_of(self.reading)
        return replace(scale, cut=None) if self.settings.top and not self.reading.budget else scale

    def examiner(self, profile: Profile) -> Examiner:
        """The model's own thresholds stand in for any column that `profile` lacks."""
        settings, grid = self.settings, self.reading.grid
        whole = (
            {**profile_of_model(grid, but=profile), **profile} if settings.counterfactuals else None
        )
        combined = Combined.of(self.ensemble, grid) if settings.drivers else None
        return Examiner(
            self.reading, combined, settings.drivers, whole, Names.of(settings.model_dump())
        )

    def saved_settings(self) -> dict[str, Any]:
        """What later runs inherit."""
        names = dict.fromkeys(map(source_of, self.ensemble.features))
        resolved = {"missing": self.ensemble.missing, "feature_cols": list(names)}
        return {**self.settings.model_dump(), **resolved}

    def overrides(self, book: RuleBook, unused: Container[str]) -> dict[str, Any]:
        """The settings in which this run differs from the list, but for `unused` ones."""
        used = self.saved_settings().items()
        return {n: value for n, value in used if n not in unused and value != book.settings.get(n)}


def open_inputs(
    model: Any,
    data: Any,
    given: Mapping[str, Any],
    scratch: str | None,
    *,
    book: RuleBook | None = None,
    previous: Any = None,
    other: tuple[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    label_col: str | None = None,
) -> Inputs:
    """Settings that are not `given` come from `book` or else from `previous`, a `RuleList`.

    `other` is the name of the argument that holds a second table, and that table.
    """
    if previous is not None and not isinstance(getattr(previous, "book", None), RuleBook):
        raise InputError(
            f"previous is a {type(previous).__name__}, but must be a RuleList, "
            "such as RuleList.load(path) or the tail of an earlier run."
        )
    earlier = None if previous is None else previous.book
    heir_of = book or earlier
    settings = inherited_settings(given, heir_of, is_mining=book is None)
    spark = data.sparkSession if is_spark(data) else None
    ensemble = read_inheriting(model, given, heir_of, spark=spark, scratch=scratch)
    ensemble = ensemble.as_read_for(book.model) if book else ensemble
    is_as_mined = book is not None and flags_as_mined(book, ensemble)
    frame = _open(ensemble, data, scratch)
    others = [_open_like(frame, ensemble, *other)] if other else []
    if spark:
        ensemble = with_slot_names(ensemble, frame.data)
    if heir_of:
        ensemble, settings = finish_inheriting(ensemble, settings, given, heir_of)
    unnamed, ensemble = ensemble, name_features(ensemble, frame, settings, others)
    settings = settings.model_copy(update={"categories": _needed(settings, unnamed, ensemble)})
    if "features" in given:
        _check_features(settings, ensemble, frame)
    earlier = earlier and still_applicable(earlier, frame)
    planned = settings.model_copy(update={"threshold": thresholds.STAND_IN} if settings.top else {})
    reading = plan_reading(ensemble, frame, planned, [b for b in (book, earlier) if b])
    reading = replace(reading, sampling=Sampling.of(len(ensemble.features)))
    mined = heir_of and thresholds.decision_at_mining(heir_of, ensemble, settings)
    if settings.top or mined != reading.decision:
        reading = replace(reading, mined_decision=mined)
    second = (others[0], reading_like(reading, others[0])) if others else None
    for each in (frame, *others):
        announce_categories(each, reading.grid)
    reading = _sampling_for_checks(reading, ensemble, frame)
    reading = replace(reading, segmenting=segmenting_of(frame, reading.grid, by, label_col))
    stated = settings.population
    if stated is None and heir_of and not mined and (settings.top or heir_of.settings.get("top")):
        stated = True
    return Inputs(ensemble, settings, frame, reading, earlier, second, is_as_mined, heir_of, stated)


def _check_features(settings: Settings, ensemble: Ensemble, frame: Frame) -> None:
    known = {str(feature.name) for feature in ensemble.features} | set(frame.names)
    unordered = {feature.name for feature in ensemble.features if feature.categories is not None}
    for name, said in (settings.features or {}).items():
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            raise InputError(
                f"features names {name!r}, which neither the model nor the table has. "
                + (f"Did you mean {close[0]!r}?" if close else "Leave it out.")
            )
        if said.direction and name in unordered:
            raise InputError(
                f"features gives {name!r} a direction, but the model reads it as categories, "
                "which have no order. Leave the direction out, or set fixed."
            )


def announce_categories(frame: Frame, grid: Grid) -> None:
    for axis in grid.axes:
        if axis.categories is not None:
            frame.expect_categories(axis.column.source, axis.categories)


def _sampling_for_checks(reading: Reading, ensemble: Ensemble, frame: Frame) -> Reading:
    """The checks also need the columns that the model takes, but none of its trees splits on."""
    needed = list(map(source_of, ensemble.features)) if plausibility.is_needed(ensemble) else []
    if ensemble.predictor and not reading.prediction_col:
        needed += ensemble.predictor.columns(ensemble, frame.names)
    more = tuple(name for name in dict.fromkeys(needed) if name not in reading.names)
    return replace(reading, sampling=reading.sampling._replace(more_columns=more))


def _needed(settings: Settings, unnamed: Ensemble, named: Ensemble) -> dict[str, Any] | None:
    """The `categories` that the model lacks. Saving others would only spread their names."""
    if unnamed.settled:
        return settings.categories
    pairs = zip(unnamed.features, named.features, strict=True)
    coded = {after.name for before, after in pairs if before.codes_only}
    return {name: c for name, c in (settings.categories or {}).items() if name in coded} or None


def _open(ensemble: Ensemble, data: Any, scratch: str | None) -> Frame:
    as_frame(data)  # Refuse what is no table before a pipeline stumbles on it.
    return as_frame(ensemble.prepare(data) if ensemble.prepare else data, scratch)


def _open_like(frame: Frame, ensemble: Ensemble, name: str, data: Any) -> Frame:
    other = _open(ensemble, data, None)
    if type(other) is not type(frame):
        raise InputError(f"{name} and the data must both be Spark DataFrames, or neither.")
    return other
