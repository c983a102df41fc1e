"""Each reader against its library's own predict, through a naive walk of the ensemble."""

import numpy as np
import pytest

from tests.readers import walker, zoo

pytestmark = pytest.mark.filterwarnings("ignore:Found unknown categories", "ignore:X does not have")


def assert_agrees(ensemble, case, table, prepared=None):
    decision = ensemble.output.decision(case.settings.get("threshold"), case.settings.get("target"))
    verdicts = decision.apply(walker.margins(ensemble, table if prepared is None else prepared))
    scores, flags = case.predict(table)
    tolerance = 2e-6 if "XGBoost" in ensemble.library else 1e-12
    scored = ~np.isnan(scores)
    np.testing.assert_allclose(verdicts.score[scored], scores[scored], rtol=0, atol=tolerance)
    np.testing.assert_array_equal(verdicts.flagged, flags)
    assert 0 < flags.sum() < len(flags)
    assert np.isfinite(verdicts.gap).all() and verdicts.gap.min() >= 0


@pytest.mark.parametrize("kind", zoo.BUILDERS)
def test_scores_and_flags_are_the_librarys_own(kind):
    case = zoo.build(kind)
    ensemble = zoo.read(case)
    assert_agrees(ensemble, case, walker.with_edge_rows(ensemble, case.table))
    for tree in ensemble.trees:
        children = np.concatenate([tree.left, tree.right])
        assert sorted(children[children >= 0]) == list(range(1, len(tree.left)))
