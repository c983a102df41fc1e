"""The record of a run: rules with their exact counts. It holds no row of the data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from te2rules_spark.rules.column import Columns
from te2rules_spark.rules.features import Names
from te2rules_spark.rules.profile import Profile
from te2rules_spark.rules.rule import Categories, Category, Rule


@dataclass(frozen=True)
class Counts:
    """One rule's rows in one table."""

    support: int
    """Rows that the rule matches."""
    positives: int
    """Those of them that are flagged."""
    added: int = 0
    """Flagged rows that no earlier rule of the list matches."""
    added_others: int = 0
    """Unflagged rows that no earlier rule of the list matches."""

    @property
    def precision(self) -> float:
        return _share(self.positives, self.support)

    def precision_interval(self) -> tuple[float, float]:
        """The 95% Wilson score interval."""
        if not self.support:
            return 0.0, 1.0
        z, n, p = 1.959964, self.support, self.precision
        centre = p + z * z / (2 * n)
        spread = z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
        scale = 1 + z * z / n
        return max(0.0, min(p, (centre - spread) / scale)), min(
            1.0, max(p, (centre + spread) / scale)
        )


@dataclass(frozen=True)
class CountedRule:
    rule: Rule
    counts: Counts
    """On the table that the book describes."""
    mined: Counts
    """On the table that the rule was mined from."""
    telling: tuple[int, ...]
    """Positions of the rule's conditions, the one whose removal costs most precision first."""
    confirmed: bool = False
    """The rule has been shown to hold beyond the rows that it was fitted to."""
    precedence: int = 0
    """Rules of higher precedence claim a row first; among equals, the highest recall at mining."""


@dataclass(frozen=True)
class Fidelity:
    """Agreement between a list and the model. A share of no rows is NaN."""

    rows: int
    flagged: int
    covered: int
    """Flagged rows that a rule matches."""
    wrongly_matched: int
    """Unflagged rows that a rule matches."""

    @property
    def overall(self) -> float:
        disagreements = self.flagged - self.covered + self.wrongly_matched
        return _share(self.rows - disagreements, self.rows)

    @property
    def positive(self) -> float:
        return _share(self.covered, self.flagged)

    @property
    def negative(self) -> float:
        others = self.rows - self.flagged
        return _share(others - self.wrongly_matched, others)

    def __repr__(self) -> str:
        return (
            f"Fidelity(overall={self.overall:.6g}, positive={self.positive:.6g}, "
            f"negative={self.negative:.6g}, rows={self.rows}, flagged={self.flagged})"
        )


@dataclass(frozen=True)
class Stage:
    stage: int
    candidates: int
    solutions: int
    covered: int
    """Flagged rows that the solutions of this and earlier stages cover."""
    seconds: float


@dataclass(frozen=True)
class ModelId:
    description: str
    """Such as "XGBoost, 300 trees"."""
    fingerprint: str
    """A hash of the trees, the same however the model was saved or loaded."""


@dataclass(frozen=True)
class Scale:
    """How to read a model's figures, where the model itself is not at hand."""

    unit: str = "contribution"
    """What contributions are measured in, such as "log-odds"."""
    cut: float | None = None
    """The score that parts flagged rows from others, if one does."""


@dataclass(frozen=True)
class DriverTotal:
    """One column's part in the scores of all of a run's accounts."""

    feature: str
    first: int
    """Accounts whose score it raised most."""
    among: int
    """Accounts that have it among the drivers that raised their score."""
    mean: float
    """Its mean contribution, over all accounts."""


@dataclass(frozen=True)
class Use:
    """How a run used one rule of the list."""

    counts: Counts
    confirmed: bool


@dataclass(frozen=True)
class Refresh:
    """What became of a previous list, by rule id."""

    kept: tuple[str, ...]
    retired: tuple[str, ...]
    new: tuple[str, ...]

    @classmethod
    def between(cls, previous: RuleBook, current: RuleBook) -> Refresh:
        before, now = (dict.fromkeys(c.rule.id for c in book.rules) for book in (previous, current))
        return cls(
            kept=tuple(rule for rule in now if rule in before),
            retired=tuple(rule for rule in before if rule not in now),
            new=tuple(rule for rule in now if rule not in before),
        )


@dataclass(frozen=True)
class RuleBook:
    """A rule list and all that is known of it: what is saved, printed and reported."""

    rules: tuple[CountedRule, ...]
    columns: Columns
    settings: Mapping[str, Any]
    """The fields of `Settings`, with `feature_cols` resolved."""
    model: ModelId
    """The model that the rules were mined from."""
    fidelity: Fidelity
    """On the table that the book describes."""
    mined_fidelity: Fidelity
    evaluated_with: ModelId | None = None
    """Set when the counts come from `evaluate` and not from mining."""
    holdout: Fidelity | None = None
    """On rows that the list was not mined from."""
    refresh: Refresh | None = None
    stages: tuple[Stage, ...] = ()
    limits: tuple[str, ...] = ()
    """A sentence per limit that ended the search, with the setting to change."""
    notes: tuple[str, ...] = ()
    """Other sentences that a reader needs, such as why the list is empty."""
    seconds: Mapping[str, float] = field(default_factory=dict, compare=False)
    """Time per phase."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """The settings that these counts were taken with, where they are not the list's own."""
    rare: Mapping[str, frozenset[Category]] = field(default_factory=dict)
    """Per column, the values named here that too few rows hold. What is for sharing masks them."""
    scale: Scale = Scale()
    profile: Profile = field(default_factory=dict)
    """What is usual in each column. A tail has only the columns that its list lacks."""
    list_used: Mapping[str, Use] | None = None
    """In a tail that was counted: the list's rules that its run did not set aside, by id."""

    @property
    def names(self) -> Names:
        return Names.of(self.used_settings)

    @property
    def used_settings(self) -> dict[str, Any]:
        """What to report beside the counts. Later runs inherit `settings`."""
        return {**self.settings, **self.overrides}

    def names_rare_values(self, rule: Rule) -> bool:
        return any(
            not self.rare[c.feature].isdisjoint(c.values)
            for c in rule.conditions
            if isinstance(c, Categories) and c.feature in self.rare
        )

    def by_priority(self) -> list[CountedRule]:
        """The order in which rules claim a row: by precedence, then by recall at mining."""
        return sorted(self.rules, key=lambda c: (-c.precedence, -c.mined.positives))

    def as_run_with(self, tail: RuleBook | None) -> RuleBook:
        """This list with the settings, cut and columns of the run that made `tail`."""
        if tail is None:
            return self
        # A run from before there were labels takes the list's.
        said = {n: v for n, v in tail.settings.items() if n != "features" or v}
        return replace(
            self,
            columns={**self.columns, **tail.columns},
            overrides=said,
            scale=tail.scale,
            profile={**tail.profile, **self.profile},
        )

    def as_used_by(self, tail: RuleBook | None) -> list[CountedRule]:
        """The rules that could claim an account in the run of `tail`, by priority."""
        if tail is None or tail.list_used is None:
            settings = (tail or self).used_settings
            return [
                counted
                for counted in self.by_priority()
                if counted.counts.support >= settings["min_support"]
                and counted.counts.precision >= settings["min_precision"]
            ]
        uses = ((counted, tail.list_used.get(counted.rule.id)) for counted in self.by_priority())
        return [replace(c, counts=use.counts, confirmed=use.confirmed) for c, use in uses if use]


def claim_order(listed: Iterable[CountedRule], tail: Iterable[CountedRule]) -> list[CountedRule]:
    """The order in which rules claim an account: confirmed ones first, then list before tail."""
    return sorted([*listed, *tail], key=lambda counted: not counted.confirmed)


@dataclass(frozen=True)
class ExplainSummary:
    """What a run of `explain` did, without any account."""

    listed: RuleBook
    """The list, counted on this run's data unless `counted_here` is false."""
    tail: RuleBook
    """The tail rules that explain at least one account. A later run can start from them."""
    counted_here: bool
    rows: int
    """Rows of the table given."""
    flagged: int
    """Flagged rows of the table given: one explanation each."""
    accounts: Mapping[str, int]
    """Accounts explained, per rule id, for the list's rules and the tail's."""
    set_aside: tuple[str, ...] = ()
    """Ids of the list's rules that fall short of `min_precision` or `min_support` on this data."""
    reused: int = 0
    """Tail rules that came from the previous run."""
    limits: tuple[str, ...] = ()
    """A sentence per cause of unexplained accounts."""
    notes: tuple[str, ...] = ()
    seconds: Mapping[str, float] = field(default_factory=dict, compare=False)
    failure: str | None = None
    """Why the run must not be published: it fell short in a way that the user did not ask for."""
    drivers: tuple[DriverTotal, ...] = ()
    """The largest mean contribution first. Empty if no drivers were asked for."""
    cleared: int | None = None
    """Accounts with a `clears_if`. None if none was sought."""

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that the run used, whether given or inherited."""
        return self.listed.used_settings

    @property
    def by_list(self) -> int:
        return sum(self.accounts.get(counted.rule.id, 0) for counted in self.listed.rules)

    @property
    def by_tail(self) -> int:
        return sum(self.accounts.values()) - self.by_list

    @property
    def borderline(self) -> int:
        """Accounts whose rule is not confirmed: it failed on new rows, or was never tried."""
        rules = (*self.listed.rules, *self.tail.rules)
        return sum(
            self.accounts.get(rule, 0) for rule in {c.rule.id for c in rules if not c.confirmed}
        )

    @property
    def unexplained(self) -> int:
        return self.flagged - sum(self.accounts.values())


def _share(part: int, whole: int) -> float:
    return part / whole if whole else math.nan
