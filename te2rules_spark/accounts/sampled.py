"""What the model responds to among the flagged rows, from the sample that the read drew."""

from __future__ import annotations

import numpy as np

from te2rules_spark.accounts.combined import Combined
from te2rules_spark.accounts.findings import Accounts, Examiner
from te2rules_spark.data.population import Population
from te2rules_spark.kernels.bits import padded
from te2rules_spark.readers.ensemble import Ensemble
from te2rules_spark.rules.features import Names
from te2rules_spark.rules.flags import Contribution, Contributions
from te2rules_spark.rules.rule import FEWEST_ROWS_TO_NAME

# Exact contributions visit every node, so a very large forest gets a part of the sample.
_MOST_VISITS, _FEWEST_ROWS = 50_000_000, 64


def sampled_contributions(population: Population, ensemble: Ensemble) -> Contributions | None:
    """None if so few rows are flagged that their means would describe single accounts."""
    sample, grid = population.flagged_sample, population.grid
    rows = max(_MOST_VISITS // len(population.forest.nodes), _FEWEST_ROWS)
    cells, copies = sample.cells[:rows], sample.copies[:rows]
    if copies.sum() < FEWEST_ROWS_TO_NAME:
        return None
    examiner = Examiner(
        population.readings[0], Combined.of(ensemble, grid), "all", None, Names.of({})
    )
    accounts = Accounts(grid, padded(cells.T), {}, len(cells))
    found = examiner.examine(accounts).contributions
    absolute, positive = (
        [float(f"{mean:.6g}") for mean in np.average(sizes, axis=0, weights=copies)]
        for sizes in (np.abs(found), np.maximum(found, 0))
    )
    columns = map(Contribution, examiner.features, absolute, positive)
    return Contributions(int(copies.sum()), tuple(sorted(columns, key=lambda c: -c.mean_absolute)))
