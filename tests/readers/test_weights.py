"""Node weights and the margin of contributions, against each library's own baseline."""

from dataclasses import replace

import numpy as np
import pytest

from te2rules_spark.data.binding import name_features
from te2rules_spark.data.plan import plan_reading
from te2rules_spark.engines.frames import as_frame
from te2rules_spark.readers.load import read_model
from te2rules_spark.settings import Settings
from tests.readers import walker, zoo


def forest_of(ensemble, table):
    frame, settings = as_frame(table), Settings(target=ensemble.output.classes[1])
    return plan_reading(name_features(ensemble, frame, settings), frame, settings).forest


def baseline(kind, case):
    if kind.startswith("xgboost"):
        rows = pytest.importorskip("xgboost").DMatrix(case.table)
        return case.model.get_booster().predict(rows, pred_contribs=True)[0, -1]
    if kind == "lightgbm":
        return case.model.predict(case.table, pred_contrib=True)[0, -1]
    if kind == "catboost":
        rows = pytest.importorskip("catboost").Pool(case.table)
        return case.model.get_feature_importance(rows, type="ShapValues")[0, -1]
    return case.model.decision_function(case.table).mean()


@pytest.mark.parametrize(
    "kind",
    ["xgboost", "xgboost pruned", "lightgbm", "catboost", "gradient boosting", "hist boosting"],
)
def test_the_weighted_mean_of_the_leaves_is_the_librarys_baseline(kind):
    case = zoo.build(kind)
    forest = forest_of(read_model(case.model), case.table)
    totals = np.repeat(forest.weights[forest.roots], np.diff([*forest.roots, len(forest.nodes)]))
    is_leaf = ~np.isin(np.arange(len(forest.nodes)), forest.parents)
    mean = forest.base[0] + (forest.values[:, 0] * forest.weights / totals)[is_leaf].sum()
    assert mean == pytest.approx(baseline(kind, case), abs=1e-5)
    assert forest.weights.min() > 0


def test_without_weights_all_leaves_count_alike():
    case = zoo.build("xgboost")
    ensemble = read_model(case.model)
    blank = replace(ensemble, trees=tuple(replace(t, weight=0 * t.weight) for t in ensemble.trees))
    forest = forest_of(blank, case.table)
    assert forest.weights[forest.roots].tolist() == [(t.left < 0).sum() for t in ensemble.trees]
    assert blank.id == ensemble.id


@pytest.mark.parametrize(
    ("kind", "name", "from_score"),
    [
        ("lightgbm", "log-odds", lambda p: np.log(p / (1 - p))),
        ("gradient boosting exponential", "log-odds", lambda p: np.log(p / (1 - p))),
        ("extra trees", "probability", lambda p: p),
        ("hist boosting poisson", "log of the prediction", np.log),
        ("isolation forest", "log2 of the anomaly score", np.log2),
    ],
)
def test_the_margin_of_contributions_is_what_its_name_says(kind, name, from_score):
    case = zoo.build(kind)
    ensemble, rows = read_model(case.model), case.table.head(30)
    decision = ensemble.output.decision(case.settings.get("threshold"), case.settings.get("target"))
    margin = decision.margin(len(ensemble.base))
    assert margin.name == name
    found = walker.margins(ensemble, rows) @ margin.weights
    np.testing.assert_allclose(found, from_score(case.predict(rows)[0]), atol=1e-9)
