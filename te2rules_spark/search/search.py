"""What every part of a search shares: the population, the settings, the clock and the log."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.data.population import Population
from te2rules_spark.data.sample import Sample
from te2rules_spark.kernels.merit import Goal
from te2rules_spark.rules.features import Names
from te2rules_spark.rules.rule import FEWEST_ROWS_TO_NAME, Rule
from te2rules_spark.search import tuning
from te2rules_spark.search.confirm import Standard
from te2rules_spark.search.responses import Responses
from te2rules_spark.space.arrays import Floats, Ints
from te2rules_spark.space.lumps import Lumps
from te2rules_spark.space.vocabulary import Vocabulary

if TYPE_CHECKING:
    from te2rules_spark.data.progress import Progress
    from te2rules_spark.settings import Settings


@dataclass
class Search:
    population: Population
    settings: Settings
    progress: Progress
    limits: list[str] = field(default_factory=list)
    """A sentence per limit that was hit."""

    def __post_init__(self) -> None:
        self.random = np.random.default_rng(self.settings.seed)
        self.deadline = self.progress.started + (self.settings.time_limit or math.inf)

    @cached_property
    def working_set(self) -> Sample:
        return self.population.working_set()

    @cached_property
    def working_parts(self) -> tuple[Sample, Sample]:
        """The rows that rules are fitted to, and those that are kept unseen to confirm them."""
        return self.working_set.split(tuning.UNSEEN_ONE_IN)

    @cached_property
    def responses(self) -> Responses:
        return Responses(self.population, self.working_set)

    @cached_property
    def list_vocabulary(self) -> Vocabulary:
        """A list is meant for sharing, so it names no value that could single out an account."""
        return self._vocabulary(FEWEST_ROWS_TO_NAME)

    @cached_property
    def tail_vocabulary(self) -> Vocabulary:
        return self._vocabulary(0)

    def _vocabulary(self, fewest_rows: int) -> Vocabulary:
        grid, census = self.population.grid, self.population.census
        lumps = Lumps.of(grid, self.population.forest, census.rows_by_bin, fewest_rows)
        return Vocabulary.of(grid, lumps, self.is_cited, tuning.COST_BY_DIGITS)

    @cached_property
    def is_cited(self) -> list[bool]:
        """Per axis, whether a rule may name it."""
        return [self._names.is_cited(axis.column.name) for axis in self.population.grid.axes]

    @cached_property
    def _names(self) -> Names:
        return Names.of(self.settings.model_dump(include={"features"}))

    def permits(self, rule: Rule) -> bool:
        """Whether a rule from an earlier run keeps to `max_conditions` and `cite`."""
        columns = {condition.feature for condition in rule.conditions}
        is_short = len(columns) <= (self.settings.max_conditions or math.inf)
        return is_short and all(map(self._names.is_cited, columns))

    @property
    def restricts_rules(self) -> bool:
        """Whether the settings can leave a flagged row with no rule that qualifies."""
        settings = self.settings
        is_limited = settings.min_support > 1 or settings.num_stages or settings.max_conditions
        return bool(is_limited) or not all(self.is_cited)

    def qualifies(self, positives: Ints, support: Ints) -> NDArray[np.bool_]:
        """The one test, on exact counts, that accepts a rule."""
        is_precise = positives / np.maximum(support, 1) >= self.settings.min_precision
        return is_precise & (support >= self.settings.min_support)

    def safe_precision(self, support: float) -> float:
        """What a list rule aims at. At `min_precision` itself it would fail every other night."""
        least = self.settings.min_precision
        standard_error = math.sqrt(least * (1 - least) / max(support, 1))
        return least + min(2 * standard_error, (1 - least) / 2)

    @property
    def goal(self) -> Goal:
        """The test of `qualifies` for refinement, which adds no more sides than stages could."""
        depth = max(int(self.population.forest.depths.max()), 1)
        most_sides = (self.settings.num_stages or math.inf) * depth
        return Goal(
            precision=float(self.settings.min_precision),
            min_support=float(self.settings.min_support),
            most_sides=float(min(most_sides, self.settings.max_conditions or math.inf)),
        )

    def standard(self, vocabulary: Vocabulary) -> Standard:
        return Standard(self.responses, vocabulary, self.goal, self.settings.seed)

    def is_out_of_time(self) -> bool:
        if self.progress.now() < self.deadline:
            return False
        self.limit(
            f"The search stopped at time_limit={self.settings.time_limit:g} seconds. "
            "Raise it for more rules, and for the same rules on every run."
        )
        return True

    def limits_on_rules(self) -> list[str]:
        """The settings that can leave a flagged row with no rule that qualifies."""
        settings, sentences = self.settings, []
        if settings.min_support > 1:
            sentences.append(
                f"For some flagged rows no precise rule of min_support={settings.min_support} "
                "rows was found. Lower it to explain them."
            )
        if settings.num_stages:
            sentences.append(
                f"For some flagged rows no precise rule within num_stages={settings.num_stages} "
                "was found. Raise it to explain them."
            )
        if settings.max_conditions:
            sentences.append(
                "For some flagged rows no precise rule within "
                f"max_conditions={settings.max_conditions} was found. Raise it to explain them."
            )
        if not all(self.is_cited):
            sentences.append(
                "For some flagged rows no precise rule was found without the columns that have "
                "cite: false. The model uses those columns."
            )
        if self.population.census.agreement[[0, 1], [1, 0]].any():
            sentences.append(
                "prediction_col contradicts the model on some rows, so some flagged rows have no "
                "rule. Leave it out to explain the model's own flags."
            )
        return sentences

    def limit(self, sentence: str) -> None:
        if sentence not in self.limits:
            self.limits.append(sentence)
            self.progress.say(sentence)


def pick_rows(random: np.random.Generator, weights: Floats, count: int) -> Ints:
    """Up to `count` different rows, drawn in proportion to their weights."""
    rows = np.flatnonzero(weights > 0)
    arrivals = random.exponential(size=len(rows)) / weights[rows]
    first = np.argpartition(arrivals, count)[:count] if count < len(rows) else np.arange(len(rows))
    return rows[first[np.argsort(arrivals[first])]]
