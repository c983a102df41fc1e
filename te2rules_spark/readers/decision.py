"""From margins to scores and flags, in each library's own arithmetic. Runs on executors."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers.blend import Member, averaged, mean_margin
from te2rules_spark.readers.links import MARGIN_NAMES, Floats, Link, ProbabilityLink, linked
from te2rules_spark.rules.rule import Category

_LEAST_PROBABILITY = 1e-12


class Verdicts(NamedTuple):
    score: NDArray[np.float64]
    """The library's probability of the target class, or a regressor's value."""
    flagged: NDArray[np.bool_]
    gap: NDArray[np.float64]
    """How far the row is from flipping: in log-odds for a probability. Only for sampling."""


class Margin(NamedTuple):
    """The one number that contributions add up to: `margins @ weights`. The score rises with it."""

    weights: NDArray[np.float64]
    name: str


class Cut(NamedTuple):
    """A wrapper's own rule: the class in `column` wins where its response is at least `at`."""

    column: int
    at: Any
    """In the wrapper's own type, which decides how NumPy compares it with float32."""
    on_margins: bool
    """The response is `decision_function`, and not the probability."""


@dataclass(frozen=True)
class Output:
    """A model's scores are `link(margins * scale / divisor)`."""

    link: Link
    classes: tuple[Category, ...] | None = None
    """None for a regressor. Two classes may share one margin, which speaks for the second."""
    scale: float = 1.0
    divisor: float = 1.0
    """Apart from `scale`, because dividing by 3 and multiplying by a third round differently."""
    predicts_from_margins: bool = False
    """The library picks a class before the link, whose rounding can make a tie of a near miss."""
    cutoff: float = 0.5
    """With one margin, the second class wins above this score (or this margin)."""
    wins_at_cutoff: bool = False
    class_thresholds: tuple[float, ...] | None = None
    """Spark ML's `thresholds`: the class with the highest probability over threshold wins."""
    votes: int = 1
    """What the margins add up to, under the link "shares"."""
    members: tuple[Member, ...] = ()
    """Under the link "blend", the models whose scores are averaged."""
    cut: Cut | None = None
    skips_rows: bool = False
    """The last margin is above 0 in the rows that the model leaves out, and so never flags."""

    @property
    def is_probability(self) -> bool:
        return self.classes is not None and self.link in get_args(ProbabilityLink)

    def decision(self, threshold: float | None = None, target: Category | None = None) -> Decision:
        """Check the user's `threshold` and `target` against this model."""
        if self.classes is None:
            if threshold is None:
                raise InputError(
                    "This model predicts a value, not a class, so it flags nothing by itself. "
                    "Set threshold to the value above which a row is flagged."
                )
            if target is not None:
                raise InputError(
                    f"target is {target!r}, but this model predicts a value and has no classes. "
                    "Leave target out."
                )
            return Decision(self, float(threshold), None, 0)
        if threshold is not None and self.is_probability and not 0 <= threshold < 1:
            hint = f" For {threshold:g}%, use {threshold / 100:g}." if 1 < threshold < 100 else ""
            raise InputError(
                f"threshold is {threshold:g}, but this model's score is a probability, "
                f"so it must lie in [0, 1).{hint}"
            )
        index = _class_index(self.classes, target)
        threshold = None if threshold is None else float(threshold)
        return Decision(self, threshold, self.classes[index], index)

    def meaning(self) -> tuple[Any, ...]:
        """All that decides a flag. Labels count by their order, since a saved booster has none."""
        labels = [(isinstance(label, str), label) for label in self.classes or ()]
        numbers = (self.scale, self.divisor, self.cutoff, *(self.class_thresholds or ()))
        order = sorted(range(len(labels)), key=labels.__getitem__)
        cut = self.cut and (self.cut.column, float(self.cut.at), self.cut.on_margins)
        members = [member.meaning() for member in self.members]
        return self.link, order, [float(number) + 0.0 for number in numbers], cut, members

    def margin(self, column: int, n_margins: int) -> Margin:
        if self.members:
            return Margin(*mean_margin(self.members, column, n_margins))
        weights = np.zeros(n_margins)
        size = self.scale / self.divisor / self.votes * (-1 if self.link == "isolation" else 1)
        if n_margins - self.skips_rows > 1:
            weights[column] = size
        else:
            weights[0] = -size if self.classes and column == 0 else size
        is_raw = self.link == "identity" and self.classes is not None
        return Margin(weights, "margin" if is_raw else MARGIN_NAMES.get(self.link, "margin"))

    def scores(self, margins: Floats) -> Floats:
        """A column per class, or a regressor's one column, in the dtype of `margins`."""
        if self.members:
            with np.errstate(over="ignore"):
                return averaged(self.members, [member.scores(margins) for member in self.members])
        if self.scale != 1 or self.divisor != 1:
            margins = margins * self.scale / self.divisor
        with np.errstate(over="ignore"):
            scores = linked(self.link, margins)
        if self.classes is not None and scores.shape[1] < len(self.classes):
            return np.concatenate([1 - scores, scores], axis=1)
        return scores

    def decision_function(self, margins: Floats) -> Floats:
        """As scikit-learn's method of that name, with one column for two classes."""
        parts = [m.output.decision_function(m.own(margins)) for m in self.members]
        return averaged(self.members, parts) if parts else margins


@dataclass(frozen=True)
class Decision:
    """Which rows count as flagged. Made by `Output.decision`."""

    output: Output
    threshold: float | None
    """None leaves the choice to the library's own `predict`."""
    target: Category | None
    column: int
    """The target's place among the classes."""

    def margin(self, n_margins: int) -> Margin:
        return self.output.margin(self.column, n_margins)

    def apply(self, margins: Floats) -> Verdicts:
        """Judge `margins`, of shape (rows, margins) and in the dtype of the ensemble's base."""
        if not self.output.skips_rows:
            return self._judged(margins)
        (score, flagged, gap), is_skipped = self._judged(margins[:, :-1]), margins[:, -1] > 0
        return Verdicts(score, flagged & ~is_skipped, gap)

    def _judged(self, margins: Floats) -> Verdicts:
        scores = self.output.scores(margins)
        score = scores[:, self.column].astype(np.float64)
        if self.threshold is not None:
            return Verdicts(score, score > self.threshold, self._distance(score, self.threshold))
        if self.output.cut:
            return Verdicts(score, *self._against_cut(self.output.cut, margins, scores))
        if self.output.class_thresholds is not None:
            scores = scores / np.maximum(self.output.class_thresholds, np.finfo(np.float64).tiny)
            return Verdicts(score, scores.argmax(axis=1) == self.column, self._lead(scores))
        if margins.shape[1] == 1 and not self.output.members:
            return Verdicts(score, *self._against_cutoff(margins[:, 0], scores[:, 1]))
        winner = (margins if self.output.predicts_from_margins else scores).argmax(axis=1)
        return Verdicts(score, winner == self.column, self._lead(scores))

    def _against_cut(
        self, cut: Cut, margins: Floats, scores: Floats
    ) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
        if cut.on_margins:
            response = self.output.decision_function(margins)[:, 0] * (1 if cut.column else -1)
            gap = np.abs(response.astype(np.float64) - float(cut.at))
        else:
            response = scores[:, cut.column]
            gap = self._distance(response.astype(np.float64), float(cut.at))
        return (response >= cut.at) == (cut.column == self.column), gap

    def _against_cutoff(
        self, margin: Floats, score: Floats
    ) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
        output = self.output
        if output.predicts_from_margins:
            value = margin.astype(np.float64)
            gap = np.abs((value - output.cutoff) * output.scale)
        else:
            value = score.astype(np.float64)
            gap = self._distance(value, output.cutoff)
        second_wins = value >= output.cutoff if output.wins_at_cutoff else value > output.cutoff
        return (second_wins if self.column else ~second_wins), gap

    def _distance(self, score: NDArray[np.float64], cutoff: float) -> NDArray[np.float64]:
        if self.output.is_probability:
            return np.abs(_log_odds(score) - _log_odds(np.array([cutoff])))
        return np.abs(score - cutoff)

    def _lead(self, scores: Floats) -> NDArray[np.float64]:
        """The log-odds between the target and its strongest rival."""
        rival = np.delete(scores, self.column, axis=1).max(axis=1, initial=0)
        pair = np.maximum([scores[:, self.column], rival], _LEAST_PROBABILITY, dtype=np.float64)
        return np.abs(np.log(pair[0]) - np.log(pair[1]))


def _log_odds(probability: NDArray[np.float64]) -> NDArray[np.float64]:
    probability = np.clip(probability, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.log(probability / (1 - probability))


def _class_index(classes: tuple[Category, ...], target: Category | None) -> int:
    known = ", ".join(map(repr, classes))
    if target is None:
        if len(classes) == 2:
            return 1
        if len(classes) == 1:
            raise InputError(
                f"This model knows one class, {known}, so it tells no rows apart. "
                "Train it on rows of both classes."
            )
        raise InputError(
            f"This model has {len(classes)} classes, so set target to the one to explain: {known}."
        )
    if target in classes:
        return classes.index(target)
    # A command line gives every label as text, and Spark's StringIndexer stores it as text.
    alike = [i for i, label in enumerate(classes) if _as_number(label) == _as_number(target)]
    if len(alike) != 1:
        raise InputError(f"target is {target!r}, but the model's classes are {known}.")
    return alike[0]


def _as_number(label: Category) -> float:
    """NaN, which equals nothing, if `label` spells no number or truth value."""
    try:
        return float({"true": 1, "false": 0}.get(str(label).lower(), label))
    except ValueError:
        return math.nan
