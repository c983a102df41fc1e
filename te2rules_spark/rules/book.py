"""The record of a run: rules with their exact counts. It holds no row of the data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from te2rules_spark.rules.column import Columns
from te2rules_spark.rules.comparison import Comparison
from te2rules_spark.rules.counts import CountedRule, Counts, Fidelity
from te2rules_spark.rules.features import Names
from te2rules_spark.rules.flags import Budget, Contributions
from te2rules_spark.rules.profile import Profile
from te2rules_spark.rules.rule import Categories, Category, Rule
from te2rules_spark.rules.segments import Breakdown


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


NO_MODEL = ModelId("no model", "")
"""The model of a hand-written list, until it is counted against one."""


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
    comparison: Comparison | None = None
    """`refresh` in words. A list that version 0.1 refreshed has only the ids."""
    is_edited: bool = False
    """A person wrote or changed the list. "At mining" then means "when it was first counted"."""
    budget: Budget | None = None
    """The threshold that `top` came to on the table that the book describes."""
    mined_budget: Budget | None = None
    alarm: str | None = None
    """A sentence to show before all else: a fixed threshold flags a very different share now."""
    breakdown: Breakdown | None = None
    """Segments and outcomes, fit for sharing: small segments are pooled."""
    whole_breakdown: Breakdown | None = field(default=None, compare=False, repr=False)
    """With every segment apart. It is never saved or reported."""
    contributions: Contributions | None = None

    @property
    def is_counted(self) -> bool:
        """If not, the list's totals and what its rules add are unknown until `evaluate`."""
        return self.fidelity.is_counted

    @property
    def has_history(self) -> bool:
        """Whether `mined` and `mined_fidelity` hold earlier figures to set beside these."""
        if not (self.evaluated_with and self.mined_fidelity.is_counted):
            return False
        is_same = self.fidelity == self.mined_fidelity and all(
            counted.counts == counted.mined for counted in self.rules
        )
        return not (self.is_edited and is_same)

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

    def objection_to(self, rule: Rule) -> str | None:
        """How a rule breaks `cite` or `max_conditions`, in words that follow "It", if it does."""
        columns = list(dict.fromkeys(condition.feature for condition in rule.conditions))
        names, most = self.names, self.used_settings.get("max_conditions")
        if uncited := [name for name in columns if not names.is_cited(name)]:
            return f"names {names.label(uncited[0])}, which has cite: false"
        if most and len(columns) > most:
            return f"names more columns than max_conditions={most} allows"
        return None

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
            run = tail or self
            settings = run.used_settings
            return [
                counted
                for counted in self.by_priority()
                if counted.counts.support >= settings["min_support"]
                and counted.counts.precision >= settings["min_precision"]
                and not run.objection_to(counted.rule)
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
    """Ids of the list's rules that fall short on this data, or that the settings forbid."""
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
