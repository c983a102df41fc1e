import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from te2rules_spark.data.plan import plan_reading
from te2rules_spark.engines.frames import as_frame
from te2rules_spark.kernels.binning import bin_columns
from te2rules_spark.kernels.scoring import margins, path_nodes
from te2rules_spark.readers.load import read_model
from te2rules_spark.settings import Settings


@pytest.mark.parametrize(("depth", "trees"), [(1, 3), (8, 3), (9, 3), (None, 36)])
def test_rows_reach_the_librarys_leaves_in_and_below_the_crown(depth, trees):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=4_200), "y": random.normal(size=4_200)})
    model = ExtraTreesRegressor(trees, max_depth=depth, random_state=0)
    model.fit(table, random.normal(size=len(table)))
    frame = as_frame(table)
    reading = plan_reading(read_model(model), frame, Settings(threshold=0))
    # The deep forest has more thresholds on a column than two bytes can number.
    assert (reading.grid.dtype == np.uint32) == (depth is None)

    arrays = frame.engine.collect(frame.select(reading.names)).to_batches()[0].columns
    columns = bin_columns(reading.grid, dict(zip(reading.names, arrays, strict=False)), len(table))
    scores = reading.decision.apply(margins(reading.forest, columns, len(table))).score
    np.testing.assert_allclose(scores, model.predict(table), atol=1e-12)
    steps = model.decision_path(table[:1])[0].sum() - trees
    assert len(path_nodes(reading.forest, columns[:, 0].copy())) == steps
