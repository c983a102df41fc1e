"""Category names, stand-ins for missing values, and the rarer shapes of a pipeline."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from te2rules_spark.errors import InputError
from te2rules_spark.readers.load import read_model
from tests.readers import walker, zoo
from tests.readers.test_readers import assert_agrees

SIZE = zoo.Size(rows=300, trees=3)


def by_name(ensemble):
    return {feature.name: feature for feature in ensemble.features}


def check(make, columns, edge_rows=200):
    case = zoo.sklearn_style(make, columns, "flags", SIZE)
    ensemble = zoo.read(case)
    assert_agrees(ensemble, case, walker.with_edge_rows(ensemble, case.table, most=edge_rows))
    return read_model(case.model)


@pytest.mark.parametrize(
    ("kind", "accepts_unseen"),
    [
        ("xgboost categories", False),
        ("lightgbm ordered category", True),
        ("hist boosting categories", True),
        ("one-hot strict", False),
        ("one-hot rare", True),
    ],
)
def test_features_are_the_raw_columns_with_their_own_categories(kind, accepts_unseen):
    case = zoo.build(kind)
    features = by_name(read_model(case.model))
    assert list(features) == list(case.table)
    assert set(features["country"].categories) == set(zoo.COUNTRIES)
    assert set(features["plan"].categories) == {10, 20, 30}
    assert features["country"].accepts_unseen == accepts_unseen


def test_a_library_that_refuses_missing_values_says_so():
    assert not by_name(read_model(zoo.build("gradient boosting").model))["amount"].accepts_missing
    assert by_name(read_model(zoo.build("one-hot filled").model))["amount"].accepts_missing


def test_xgboost_without_stored_names_gives_codes():
    types = ["q"] * len(zoo.NUMBERS) + ["c"]
    make = zoo.xgb(feature_types=types, enable_categorical=True)
    table, risk = zoo.accounts(SIZE.rows)
    table = zoo.with_codes(table)
    model = make(SIZE).fit(table.to_numpy(float), zoo.labels(risk, "flags")[0])
    ensemble = read_model(model)
    assert ensemble.features[-1].codes_only and ensemble.features[-1].name is None

    def predict(rows):
        return model.predict_proba(rows.to_numpy(float))[:, 1], model.predict(rows.to_numpy(float))

    assert_agrees(ensemble, zoo.Case(model, table, predict), walker.with_edge_rows(ensemble, table))


def test_xgboost_names_beyond_ascii_are_right_or_not_given():
    pytest.importorskip("xgboost", "3.1")
    names = ["abc", "öl", "über"]
    table = pd.DataFrame({"word": pd.Categorical(names * 20, names)})
    model = zoo.xgb(enable_categorical=True)(SIZE).fit(table, table.word == "öl")
    ensemble = read_model(model)
    (word,) = ensemble.features
    assert word.categories == ((0, 1, 2) if word.codes_only else tuple(names))
    assert bool(ensemble.notes) == word.codes_only


@pytest.mark.parametrize("kind", ["xgboost", "lightgbm", "hist boosting"])
def test_a_number_given_as_missing_goes_where_nan_goes(kind):
    case = zoo.build(kind)
    ensemble = read_model(case.model, missing=-999)
    assert_agrees(ensemble, case, case.table, case.table.fillna(-999))
    assert (ensemble.missing, ensemble.id) == (-999, read_model(case.model).id)
    assert read_model(ensemble, missing=-999) is ensemble


def test_a_missing_setting_that_contradicts_the_model_is_refused():
    with pytest.raises(InputError, match="missing is -1, but this model takes -999"):
        read_model(zoo.build("xgboost sentinel").model, missing=-1)


@pytest.mark.parametrize("kind", ["lightgbm zero missing", "one-hot sparse xgboost"])
def test_zeros_that_a_model_takes_for_missing_are_not_handed_on_to_its_successor(kind):
    ensemble = read_model(zoo.build(kind).model)
    assert ensemble.missing is None and ensemble.with_missing(0) is ensemble
    with pytest.raises(InputError, match="this model takes 0"):
        ensemble.with_missing(-1)


def test_a_column_may_be_encoded_twice_and_passed_on_as_a_number():
    columns = make_column_transformer(
        (OneHotEncoder(), ["plan"]),
        (OrdinalEncoder(categories=[zoo.COUNTRIES]), ["country"]),
        (OneHotEncoder(), ["country"]),
        ("passthrough", ["plan", "amount"]),
        sparse_threshold=0,
    )
    ensemble = check(
        lambda size: make_pipeline(columns, zoo.sk(zoo.HIST)(size)),
        lambda table: table.dropna(subset="country").reindex(table.index).ffill().bfill(),
    )
    kinds = sorted((f.name, f.categories is not None) for f in ensemble.features)
    assert kinds == [("amount", False), ("country", True), ("plan", False), ("plan", True)]
    with pytest.raises(InputError, match="its own copy"):
        read_model(ensemble, missing=10)


def test_a_pipeline_without_names_keeps_each_columns_position():
    table, risk = zoo.accounts(SIZE.rows)
    table = table[["amount", "visits", "plan"]]
    columns = make_column_transformer((zoo.ONE_HOT, [2]), ("passthrough", [0]), sparse_threshold=0)
    model = make_pipeline(columns, zoo.lgbm()(SIZE)).fit(table.to_numpy(), risk > np.median(risk))
    ensemble = read_model(model)
    assert [feature.categories for feature in ensemble.features] == [None, None, (10, 20, 30)]

    def predict(rows):
        return model.predict_proba(rows.to_numpy())[:, 1], model.predict(rows.to_numpy())

    assert_agrees(ensemble, zoo.Case(model, table, predict), walker.with_edge_rows(ensemble, table))


def test_a_pipeline_that_hands_on_data_frames_is_read():
    make = zoo.piped(OneHotEncoder(sparse_output=False, handle_unknown="ignore"), zoo.sk(zoo.HIST))
    check(lambda size: make(size).set_output(transform="pandas"), zoo.everything)


def test_the_fingerprint_follows_every_part_of_a_tree():
    ensemble = read_model(zoo.build("lightgbm categories").model)
    tree, *others = ensemble.trees
    changes = [
        {"bound": tree.bound + 1},
        {"missing_left": ~tree.missing_left},
        {"value": tree.value * 2},
        {"categories_left": {node: ~mask for node, mask in tree.categories_left.items()}},
    ]
    changed = [replace(ensemble, trees=(replace(tree, **change), *others)) for change in changes]
    assert len({model.id for model in [ensemble, *changed]}) == 5
