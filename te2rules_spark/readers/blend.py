"""Several tree models averaged into one, each perhaps calibrated. Runs on executors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.readers.links import Floats

if TYPE_CHECKING:
    from te2rules_spark.readers.decision import Output

# Near even odds, a probability moves a quarter as fast as its log-odds.
_LOG_ODDS_PER_PROBABILITY = 4.0


@dataclass(frozen=True)
class Calibrator:
    method: Literal["sigmoid", "isotonic", "temperature"]
    numbers: tuple[float, ...]
    """A sigmoid's slope and offset; the knots' places and then their heights; or one factor."""
    is_float32: bool = False

    @property
    def falls(self) -> bool:
        return self.method == "sigmoid" and self.numbers[0] > 0

    def __call__(self, response: Floats) -> Floats:
        if self.method == "sigmoid":
            slope, offset = self.numbers
            return 1 / (1 + np.exp(slope * response.astype(np.float64) + offset))
        dtype = np.float32 if self.is_float32 else np.float64
        places, heights = np.reshape(self.numbers, (2, -1))
        return np.interp(response.astype(dtype), places, heights).astype(dtype)


@dataclass(frozen=True)
class Member:
    output: Output
    first: int
    """Where its margins begin among those of all members."""
    count: int
    is_float32: bool
    weight: float = 1.0
    calibrators: tuple[Calibrator, ...] = ()
    """One for the second of two classes, or else one per class."""
    calibrates_margins: bool = False
    """They take scikit-learn's `decision_function`, and not the probabilities."""

    def own(self, margins: Floats) -> Floats:
        own = margins[:, self.first : self.first + self.count]
        return own.astype(np.float32 if self.is_float32 else np.float64)

    def scores(self, margins: Floats) -> Floats:
        output, own = self.output, self.own(margins)
        if not self.calibrators:
            return output.scores(own)
        response = output.decision_function(own) if self.calibrates_margins else output.scores(own)
        if self.calibrators[0].method == "temperature":
            return self._tempered(response)
        if len(self.calibrators) == 1:
            second = self.calibrators[0](response[:, -1]).astype(np.float64)
            return np.column_stack([1 - second, second])
        pairs = zip(self.calibrators, response.T, strict=True)
        scores = np.column_stack([curve(values) for curve, values in pairs]).astype(np.float64)
        scores[~scores.any(axis=1)] = 1
        return scores / scores.sum(axis=1, keepdims=True)

    def _tempered(self, response: Floats) -> Floats:
        logits = response if self.calibrates_margins else np.log(response + 1e-12)
        logits = np.hstack([-logits, logits]) if logits.shape[1] == 1 else logits
        logits = logits * self.calibrators[0].numbers[0]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def meaning(self) -> tuple[Any, ...]:
        curves = [(curve.method, curve.numbers) for curve in self.calibrators]
        return self.output.meaning(), self.weight, curves, self.calibrates_margins


def averaged(members: Sequence[Member], parts: Sequence[Floats]) -> Floats:
    total = sum(m.weight * part.astype(np.float64) for m, part in zip(members, parts, strict=True))
    return np.asarray(total) / sum(member.weight for member in members)


def mean_margin(
    members: Sequence[Member], column: int, n_margins: int
) -> tuple[NDArray[np.float64], str]:
    """The weights and the name of the members' mean margin for the class in `column`."""
    margins = [member.output.margin(column, member.count) for member in members]
    names = {margin.name for margin in margins}
    weights = np.zeros(n_margins)
    for member, (own, name) in zip(members, margins, strict=True):
        size = member.weight / sum(each.weight for each in members)
        if len(names) > 1 and "probability" in name:
            size *= _LOG_ODDS_PER_PROBABILITY
        if member.calibrators and member.calibrators[column % len(member.calibrators)].falls:
            size = -size
        weights[member.first : member.first + member.count] = size * own
    name = names.pop() if len(names) == 1 else "margin"
    if len(members) > 1 and not name.startswith("mean "):
        name = f"mean {name}"
    return weights, name + " before calibration" * bool(members[0].calibrators)
