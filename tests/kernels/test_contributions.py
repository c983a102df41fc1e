"""Contributions against each library's own, and against Shapley's formula."""

from itertools import combinations
from math import comb

import numpy as np
import pytest

from te2rules_spark.kernels.contributions import contributions
from te2rules_spark.kernels.scoring import margins
from te2rules_spark.kernels.terms import Terms
from tests.kernels.binned import binned
from tests.readers.zoo import BUILDERS, Size, build

ROWS = 300


def ours(case):
    """The contributions by column, and what they add up to."""
    reading, columns = binned(case.model, case.table, **case.settings)
    forest = reading.forest
    mix = reading.decision.margin(len(forest.base)).weights
    terms = Terms.of(forest, mix)
    found = contributions(terms, columns, ROWS)
    np.testing.assert_allclose(
        found.sum(axis=1) + terms.expected,
        margins(forest, columns, len(case.table))[:ROWS] @ mix,
        atol=1e-5,
    )
    # Few rows are walked, and many are looked up. Not a bit may differ.
    assert (contributions(terms, columns[:, 7:], 5) == found[7:12]).all()
    names = [axis.column.name for axis in reading.grid.axes]
    return {name: found[:, [each == name for each in names]].sum(axis=1) for name in names}


def assert_same(found, truth, names, atol):
    for name in set(names):
        summed = truth[:, [each == name for each in names]].sum(axis=1)
        np.testing.assert_allclose(found.get(name, 0 * summed)[: len(truth)], summed, atol=atol)


def librarys_own(model, rows, target):
    library = type(model).__module__.split(".")[0]
    module = pytest.importorskip(library)
    if library == "xgboost":
        matrix = module.DMatrix(rows, missing=model.missing, enable_categorical=True)
        found = model.get_booster().predict(matrix, pred_contribs=True)
    elif library == "lightgbm":
        found = model.predict(rows, pred_contrib=True)
    else:
        pool = module.Pool(rows, cat_features=model.get_cat_feature_indices())
        found = model.get_feature_importance(pool, type="ShapValues")
    found = found.reshape(rows.shape[0], -1, rows.shape[1] + 1)[:, :, :-1]
    place = list(model.classes_).index(target)
    return found[:, place] if found.shape[1] > 1 else found[:, 0] * (1 if place else -1)


@pytest.mark.parametrize(
    ("kind", "depth"),
    [
        ("xgboost", 6),
        ("xgboost categories", 4),
        ("xgboost sentinel", 4),
        ("xgboost pruned", 4),
        ("xgboost multiclass", 4),
        ("lightgbm", 8),
        ("lightgbm categories", 14),
        ("lightgbm zero missing", 4),
        ("lightgbm multiclass", 4),
        ("catboost", 6),
        ("catboost nulls high", 9),
        ("catboost lossguide", 4),
        ("catboost multiclass", 4),
        ("catboost categories", 4),
    ],
)
def test_they_equal_the_librarys_own(kind, depth):
    case = build(kind, Size(depth=depth))
    truth = librarys_own(case.model, case.table[:ROWS], case.settings.get("target", 1))
    assert_same(ours(case), truth, list(case.table), 1e-5)


@pytest.mark.parametrize("kind", ["one-hot rare", "one-hot sparse xgboost"])
def test_one_hot_inputs_add_up_to_their_column(kind):
    case = build(kind)
    encoder, model = case.model[:-1], case.model[-1]
    truth = librarys_own(model, encoder.transform(case.table[:ROWS]), 1)
    names = [name.split("__")[1].split("_")[0] for name in encoder.get_feature_names_out()]
    assert_same(ours(case), truth, names, 1e-5)


def shapley(worth, players):
    """`worth` takes a set of players."""
    worths = {
        frozenset(known): worth(set(known))
        for size in range(players + 1)
        for known in combinations(range(players), size)
    }
    return [
        sum(
            (worths[known | {player}] - value) / players / comb(players - 1, len(known))
            for known, value in worths.items()
            if player not in known
        )
        for player in range(players)
    ]


def expected_value(tree, values, row, known, node=0):
    left, right = tree.children_left[node], tree.children_right[node]
    if left < 0:
        return values[node]
    if tree.feature[node] in known:
        child = left if np.float32(row[tree.feature[node]]) <= tree.threshold[node] else right
        return expected_value(tree, values, row, known, child)
    weights = tree.weighted_n_node_samples[[left, right]]
    below = [expected_value(tree, values, row, known, child) for child in (left, right)]
    return weights @ below / weights.sum()


@pytest.mark.parametrize("kind", ["random forest", "extra trees", "random forest regressor"])
def test_they_equal_shapleys_formula_on_scikit_learn_forests(kind):
    case = build(kind, Size(trees=3))
    trees = [each.tree_ for each in case.model.estimators_]
    values = [tree.value[:, 0] for tree in trees]
    if hasattr(case.model, "classes_"):
        place = list(case.model.classes_).index(case.settings.get("target", 1))
        values = [each[:, place] / each.sum(axis=1) for each in values]

    def worth(row, known):
        pairs = zip(trees, values, strict=True)
        return np.mean([expected_value(tree, own, row, known) for tree, own in pairs])

    rows = case.table[:3].to_numpy()
    truth = [shapley(lambda known, row=row: worth(row, known), len(row)) for row in rows]
    assert_same(ours(case), np.array(truth), list(case.table), 1e-12)


@pytest.mark.parametrize("kind", BUILDERS)
def test_they_add_up_to_the_margin_of_every_kind_of_model(kind):
    assert any(values.any() for values in ours(build(kind)).values())
