"""Hold our reading of a model to the model's own `predict`, on a sample of the table.

The readers know the libraries, but not what a subclass, a wrapper or a last stage adds to them.
"""

from __future__ import annotations

import reprlib

import numpy as np
import pyarrow as pa

from te2rules_spark.data.reading import Reading
from te2rules_spark.errors import InputError
from te2rules_spark.kernels.binning import bin_columns
from te2rules_spark.kernels.scoring import margins
from te2rules_spark.readers.decision import Verdicts
from te2rules_spark.readers.ensemble import Ensemble
from te2rules_spark.readers.predictor import Prediction

# A library may add up its trees in another order, which can tip a row this near to the cut.
_ROUNDING = 1e-5
_MOST_COLUMNS_SHOWN = 12


def verify_flags(ensemble: Ensemble, reading: Reading, rows: pa.Table) -> None:
    """`rows` has the columns that `reading` selects."""
    # Flags that production gave are held to ours on every row, and they are what is explained.
    if ensemble.predictor is None or reading.prediction_col or not len(rows):
        return
    arrays = {name: rows[name].combine_chunks() for name in reading.grid.sources}
    columns = bin_columns(reading.grid, arrays, len(rows))
    ours = reading.decision.apply(margins(reading.forest, columns, len(rows)))
    theirs = ensemble.predictor.predict(ensemble, rows, reading.decision)
    is_clear = ours.gap >= _ROUNDING * np.maximum(np.abs(ours.score), 1)
    differing = np.flatnonzero((ours.flagged != theirs.flagged) & is_clear)
    if not len(differing):
        return
    row = int(differing[ours.gap[differing].argmax()])
    flagger, other = ("its trees", "it") if ours.flagged[row] else ("it", "its trees")
    raise InputError(
        f"This {ensemble.predictor.name} and its trees give different flags to {len(differing):,} "
        f"of {len(rows):,} sampled rows, so rules for the trees would not explain it. This row, "
        f"which the trees score {ours.score[row]:.6g}, is flagged by {flagger} and not by {other}: "
        f"{_shown(rows, row)}. {_likely_cause(ours, theirs)}"
    )


def _shown(rows: pa.Table, row: int) -> str:
    (values,) = rows.slice(row, 1).to_pylist()
    pairs = [f"{name}={reprlib.repr(value)}" for name, value in values.items()]
    return ", ".join(pairs[:_MOST_COLUMNS_SHOWN]) + ", ..." * (len(pairs) > _MOST_COLUMNS_SHOWN)


def _likely_cause(ours: Verdicts, theirs: Prediction) -> str:
    lowest_flagged = ours.score[theirs.flagged].min(initial=np.inf)
    highest_other = ours.score[~theirs.flagged].max(initial=-np.inf)
    if -np.inf < highest_other < lowest_flagged < np.inf:
        return (
            f"It seems to have a cut of its own, between {highest_other:.6g} and "
            f"{lowest_flagged:.6g}. Set threshold to that cut, and pass the plain tree model."
        )
    if theirs.score is not None and not np.allclose(theirs.score, ours.score, atol=1e-4):
        return (
            "Its scores differ too, so it seems to change the columns before the trees, or the "
            "score after them. Pass the plain tree model, and the columns as the trees get them."
        )
    return (
        "It seems to have a step of its own after the trees. Pass the plain tree model to explain "
        "the trees' flags. If under 1% of flags differ, prediction_col can name its own."
    )
