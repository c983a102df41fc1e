"""From margins to scores, rounded as each library rounds. Runs on executors."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
ValueLink = Literal["identity", "exp", "expm1", "softplus", "signed_square"]
ProbabilityLink = Literal[
    "probability", "logistic", "softmax", "shares", "step", "isolation", "blend"
]
Link = ValueLink | ProbabilityLink

# What the margin measures, once it is scaled. Under the other links it has no better name.
MARGIN_NAMES = {
    "identity": "prediction",
    "exp": "log of the prediction",
    "expm1": "log1p of the prediction",
    "logistic": "log-odds",
    "probability": "probability",
    "shares": "probability",
    "softmax": "margin of the class",
    "isolation": "log2 of the anomaly score",
}


def linked(link: Link, margins: Floats) -> Floats:
    if link == "logistic":
        return 1 / (1 + _exp(-margins))
    if link == "softmax":
        return _shares(_exp(margins - margins.max(axis=1, keepdims=True)))
    if link == "shares":
        return _shares(margins)
    if link == "exp":
        return _exp(margins)
    if link == "expm1":
        return np.expm1(margins)
    if link == "softplus":
        return np.log1p(_exp(margins))
    if link == "signed_square":
        return margins * np.abs(margins)
    if link == "step":
        return (margins > 0).astype(margins.dtype)
    if link == "isolation":
        return 2.0**-margins
    return margins


def _exp(values: Floats) -> Floats:
    # NumPy's float32 exp can be two units off; rounding the float64 one matches C's expf.
    return np.exp(values, dtype=np.float64).astype(values.dtype, copy=False)


def _shares(weights: Floats) -> Floats:
    return weights / weights.sum(axis=1, keepdims=True, dtype=np.float64).astype(weights.dtype)
