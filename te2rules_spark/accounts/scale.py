"""The unit of a model's contributions, and the score at which it flags."""

from __future__ import annotations

import numpy as np

from te2rules_spark.data.reading import Reading
from te2rules_spark.readers.decision import Decision
from te2rules_spark.rules.book import Scale


def scale_of(reading: Reading) -> Scale:
    decision = reading.decision
    cut = decision.threshold if decision.threshold is not None else _own_cut(decision)
    return Scale(decision.margin(len(reading.forest.base)).name, cut)


def _own_cut(decision: Decision) -> float | None:
    """None where no one score decides, as among three classes."""
    output = decision.output
    if len(output.classes or ()) != 2:
        return None
    if own := output.cut:
        if own.on_margins:
            return None
        cut, column = float(own.at), own.column
    elif output.class_thresholds:
        cut, column = output.class_thresholds[1] / sum(output.class_thresholds), 1
    elif output.predicts_from_margins and output.link == "logistic":
        cut, column = float(output.scores(np.array([[output.cutoff]]))[0, 1]), 1
    elif output.predicts_from_margins and output.link in ("softmax", "shares", "probability"):
        cut, column = 0.5, 1
    else:
        cut, column = output.cutoff, 1
    return float(f"{cut if column == decision.column else 1 - cut:.6g}")
