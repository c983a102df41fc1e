"""The order in which a list's rules claim a row that several of them match.

The broadest rule is not always the one that says why. An account flagged for one large amount
should be shown the rule about that amount, even if it also fits a long, common pattern.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from te2rules_spark.kernels.bits import padded, to_mask
from te2rules_spark.kernels.counting import matches
from te2rules_spark.search import tuning
from te2rules_spark.search.search import Search
from te2rules_spark.space.arrays import Bins, Floats, Ints
from te2rules_spark.space.boxes import Box, BoxSet


def precedence_of(search: Search, boxes: Sequence[Box]) -> Ints:
    """Per rule, a number. The highest claims first, and rules with equal numbers go by recall.

    Each place goes to the rule whose unclaimed rows lose least by not getting their best rule.
    """
    flagged = search.working_set.of_kind(flagged=True)
    steps = (np.arange(tuning.SAMPLED_ROWS) + 0.5) / tuning.SAMPLED_ROWS * flagged.weights.sum()
    rows, copies = np.unique(np.searchsorted(np.cumsum(flagged.weights), steps), return_counts=True)
    cells = flagged.cells[rows]
    bits = matches(padded(cells.T), len(cells), BoxSet.of(boxes))
    inside = np.array([to_mask(rule, len(cells)) for rule in bits])
    flaws = _flaws(search, boxes, cells)
    precedence, waiting = np.zeros(len(boxes), np.int64), inside * copies
    losses = flaws - flaws.min(axis=0, where=inside, initial=flaws.max())
    for place in range(len(boxes), 0, -1):
        counts = waiting.sum(axis=1)
        if not counts.any():
            break
        # With a small loss added, the broadest goes first among rules whose rows lose nothing.
        mean_loss = ((waiting * losses).sum(axis=1) + tuning.SIDE_LOSS) / np.maximum(counts, 1e-9)
        first = int(mean_loss.argmin())
        precedence[first] = place
        waiting[:, inside[first]] = 0
    return precedence


def _flaws(search: Search, boxes: Sequence[Box], cells: Bins) -> Floats:
    """Shape (rules, rows): how far a rule falls short of explaining a row."""
    responses = search.responses
    drivers = responses.contributions(cells).argmax(axis=1)
    is_idle = responses.idle_sides(cells, {side for box in boxes for side in box})
    flaws = np.zeros((len(boxes), len(cells)))
    for of_rule, box in zip(flaws, boxes, strict=True):
        of_rule += tuning.DRIVER_LOSS * ~np.isin(drivers, [axis for axis, _ in box])
        of_rule += sum(tuning.SIDE_LOSS + is_idle[side] for side in box)
    return flaws
