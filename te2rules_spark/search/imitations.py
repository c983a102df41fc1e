"""More rows to fit rules to, if real ones are few. The model labels them; no figure counts them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.data.population import appeal
from te2rules_spark.data.sample import Sample
from te2rules_spark.kernels.bits import padded
from te2rules_spark.kernels.hashing import row_hashes
from te2rules_spark.kernels.scoring import margins
from te2rules_spark.search import tuning
from te2rules_spark.search.one_hot import one_hot_groups
from te2rules_spark.search.search import Search
from te2rules_spark.space.arrays import Bins, Floats, Ints

_MOST_CELLS = 40_000_000
_SURVEYED_ROWS = 4_096
_PATTERNS = 4_099


def imitations_of(search: Search, real: Sample) -> Sample:
    """Imitations that weigh as much in all as the real rows. None are made if those are many."""
    axes, total = real.cells.shape[1], real.weights.sum()
    if min(real.flagged.sum(), (~real.flagged).sum()) >= tuning.ENOUGH_ROWS or not axes:
        return real.where(np.zeros(len(real), np.bool_))
    count = int(min(max(tuning.MADE_ROWS, 6 * len(real)), 60 * total, _MOST_CELLS // axes))
    return _imitations(search, real, count)


def mixed(real: Sample, made: Sample) -> Sample:
    """The real rows, followed by their imitations. Together they weigh what the real rows did."""
    total, both = real.weights.sum(), Sample.joined([real, made])
    both.weights[: len(real)] *= tuning.REAL_ROW_WORTH * real.copies.sum() / total
    both.weights[:] *= total / both.weights.sum()
    return both


def _imitations(search: Search, real: Sample, count: int) -> Sample:
    """Cross real rows `count` times, and keep a share of the results, most near the boundary.

    Parents near the boundary are drawn more often, or a model that flags few rows would flag
    too few imitations to shape a rule.
    """
    random = search.random
    _, appeals = _scored(search, real.cells, real.weights)
    running = np.cumsum(real.weights * appeals)
    parents = np.searchsorted(running, (np.arange(count) + 0.5) * running[-1] / count)
    groups = one_hot_groups(real.cells[:_SURVEYED_ROWS])
    ties = _ties(real.cells[:_SURVEYED_ROWS], groups)
    cells, lineage = real.cells[parents], appeals[parents]
    for share in tuning.FURTHER_PARENTS:
        others, patterns = random.permutation(parents), _crossing_patterns(ties, share, random)
        cells ^= (cells ^ real.cells[others]) * np.resize(patterns[:, groups], cells.shape)
        lineage *= appeals[others]
    # Crossing makes flags rarer than they are. Weighting back by the mean parent offsets that.
    weights = lineage ** (-1 / (1 + len(tuning.FURTHER_PARENTS)))
    weights *= count / weights.sum()

    flagged, appeals = _scored(search, cells, weights)
    rates = np.minimum(weights * appeals * tuning.KEPT_SHARE * count / (weights * appeals).sum(), 1)
    rows = np.flatnonzero(random.random(count) < rates)
    # Equal rows become copies of one, as in any sample, or a split would put all on one side.
    hashes = row_hashes(padded(cells[rows].T), len(rows), search.settings.seed)
    _, first, twins = np.unique(hashes, return_index=True, return_inverse=True)
    totals = np.bincount(twins, weights[rows] / rates[rows]).astype(np.float64)
    return Sample(cells[rows[first]], flagged[rows[first]], totals, np.bincount(twins))


def _scored(search: Search, cells: Bins, weights: Floats) -> tuple[NDArray[np.bool_], Floats]:
    """The model's flags, and how worth drawing each row is."""
    population = search.population
    totals = margins(population.forest, padded(cells.T), len(cells))
    _, flagged, gap = population.decision.apply(totals)
    appeals, rarer = np.empty(len(cells)), min(weights[flagged].sum(), weights[~flagged].sum())
    for kind in (flagged, ~flagged):
        rows = np.flatnonzero(kind)
        rows = rows[np.argsort(gap[rows].astype(np.float32), kind="stable")]
        appeals[rows] = appeal(np.cumsum(weights[rows]), opposite=rarer)
    return flagged, appeals


def _crossing_patterns(
    ties: Floats, share: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """Which groups of axes come from a further parent. Tied groups tend to stay together."""
    patterns = random.random((len(ties), _PATTERNS)) < share
    # Prim's algorithm: each group follows the placed group to which it is most tied.
    is_placed = np.arange(len(ties)) == 0
    leader = np.zeros(len(ties), np.int64)
    for _ in range(len(ties) - 1):
        strength = np.where(is_placed, -1, ties[leader, np.arange(len(ties))])
        group = int(strength.argmax())
        follows = random.random(_PATTERNS) < strength[group]
        patterns[group, follows] = patterns[leader[group], follows]
        is_placed[group] = True
        leader[ties[group] > strength] = group
    return patterns.T


def _ties(cells: Bins, groups: Ints) -> Floats:
    """Between each two groups, the strongest correlation of their axes."""
    values = cells.astype(np.float64)
    # Sums of whole numbers are exact, so these come out the same on every machine.
    spread = len(values) * (values.T @ values) - np.outer(values.sum(axis=0), values.sum(axis=0))
    scale = np.sqrt(np.maximum(np.diag(spread), 1))
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    by_rows = np.maximum.reduceat(np.abs(spread) / np.outer(scale, scale), starts, axis=0)
    return np.maximum.reduceat(by_rows, starts, axis=1)
