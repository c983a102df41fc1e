"""A split that is written out as several tests is scored as one, and with the same result."""

import numpy as np
import pytest

from te2rules_spark.kernels.scoring import margins
from tests.kernels.binned import binned
from tests.readers import walker, zoo


@pytest.mark.parametrize("kind", ["one-hot bins", "sparse filled xgboost", "sparse scaled xgboost"])
def test_scoring_passes_fewer_levels_and_gives_the_pipelines_scores(kind):
    case = zoo.build(kind)
    table = walker.with_edge_rows(zoo.read(case), case.table)
    reading, columns = binned(case.model, table, **case.settings)
    forest = reading.forest
    assert forest.crowns.depths.max() <= zoo.Size().depth < forest.depths.max()
    scores = reading.decision.apply(margins(forest, columns, len(table))).score
    np.testing.assert_allclose(scores, case.predict(table)[0], rtol=0, atol=2e-6)
