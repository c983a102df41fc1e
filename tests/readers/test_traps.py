"""Models and tables that break tools like this one, through the public API."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from te2rules_spark import RuleMiner
from te2rules_spark.errors import InputError
from tests.readers import spark_zoo, zoo

SIZE = zoo.Size(trees=3)
NAMES = ["V1", "class", "7d amount", "a.b", "country=US", "größe", "back`tick", "it's"]


def flagged_rows(model, table, rules=None, **settings):
    table = table.assign(id=np.arange(len(table)))
    rules = rules or RuleMiner(min_precision=1, max_rules=None, **settings).fit(model, table)
    return sorted(rules.explain(model, table, id_col="id").id)


def texts(model, table, **settings):
    return RuleMiner(min_precision=1, **settings).fit(model, table).to_pandas().text.tolist()


@pytest.mark.parametrize(
    "make",
    [zoo.xgb(), zoo.lgbm(), zoo.cat(), zoo.sk(zoo.FOREST)],
    ids=["xgboost", "lightgbm", "catboost", "scikit-learn"],
)
def test_columns_match_by_name_in_any_order(make):
    table = pd.DataFrame(np.random.default_rng(0).random((300, len(NAMES))), columns=NAMES)
    model = make(SIZE).fit(table, (table.iloc[:, 2:].sum(axis=1) > 3).astype(int))
    assert flagged_rows(model, table[NAMES[::-1]]) == np.flatnonzero(model.predict(table)).tolist()


@pytest.mark.parametrize(
    "make", [zoo.xgb(), zoo.sk(DecisionTreeClassifier)], ids=["xgboost", "scikit-learn"]
)
@pytest.mark.parametrize("middle", [0.6, 20_240_131.0, 1_700_000_000.0, 1e-6])
def test_a_value_on_a_split_takes_the_librarys_own_side(make, middle):
    low, high = middle * 0.5, middle * 1.5
    model = make(SIZE).fit(pd.DataFrame({"x": [low, high] * 30}), [0, 1] * 30)
    near = [split * (1 + step * 2.0**-25) for split in (middle, high) for step in range(-8, 9)]
    table = pd.DataFrame({"x": [low, *near, high]})
    assert flagged_rows(model, table) == np.flatnonzero(model.predict(table)).tolist()


@pytest.mark.parametrize("absent", [np.nan, -999.0])
def test_a_rule_says_or_missing_only_where_it_is_so(absent):
    table = pd.DataFrame({"a": [1.0, 5.0, absent] * 90, "b": np.repeat([1.0, 5.0, absent], 90)})
    model = zoo.xgb(missing=absent)(SIZE).fit(table, (table.a != 1) & (table.b == 5))
    (text,) = texts(model, table)
    on_a, on_b = sorted(text.split(" and "), key=lambda part: "b >" in part)
    assert "missing" in on_a and "missing" not in on_b


def test_lightgbm_trained_without_nulls_reads_one_as_zero():
    trained = pd.DataFrame({"x": [-5.0, 0.0, 5.0] * 30})
    model = zoo.lgbm()(zoo.Size(trees=10)).fit(trained, trained.x == 0)
    assert flagged_rows(model, pd.DataFrame({"x": [-5, 0, 5, np.nan]})) == [1, 3]


def grades(values):
    return pd.DataFrame({"grade": pd.Categorical(values)})


def test_categories_match_by_name_and_an_unseen_one_goes_where_the_library_sends_it():
    trained = grades(list("ABC") * 60)
    model = zoo.lgbm()(zoo.Size(trees=10)).fit(trained, trained.grade != "B")
    tonight = grades(list("BCBCD"))
    assert flagged_rows(model, tonight) == np.flatnonzero(model.predict(tonight)).tolist()
    assert flagged_rows(model, tonight)[:2] == [1, 3]


def test_an_unseen_category_is_named_where_the_library_refuses_it():
    pytest.importorskip("xgboost", "3.1")
    trained = grades(list("ABC") * 60)
    model = zoo.xgb(enable_categorical=True)(SIZE).fit(trained, trained.grade == "B")
    assert flagged_rows(model, grades(list("CBC"))) == [1]
    with pytest.raises(InputError, match=r"grade.*'D'|'D'.*grade"):
        flagged_rows(model, grades(list("BCD")))


def test_names_that_xgboost_does_not_hold_come_from_the_categories_setting():
    names = ["abc", "öl", "über"]
    codes = pd.DataFrame({"word": [0, 1, 2] * 60})
    make = zoo.xgb(enable_categorical=True, feature_types=["c"])
    model = make(SIZE).fit(codes.to_numpy(), codes.word == 1)
    tonight = pd.DataFrame({"word": ["über", "öl", "abc"] * 10})
    with pytest.raises(InputError, match="categories="):
        texts(model, tonight)
    assert texts(model, tonight, categories={"word": names}) == ["word = öl"]


def test_a_missing_value_is_named_where_the_library_refuses_it():
    case = zoo.build("gradient boosting")
    with pytest.raises(InputError, match="amount"):
        texts(case.model, case.table.assign(amount=case.table.amount.shift()))


def test_a_column_that_was_one_hot_encoded_beforehand_reads_as_yes_or_no():
    table = pd.get_dummies(grades(list("ABC") * 30)).astype(int)
    model = zoo.sk(DecisionTreeClassifier)(SIZE).fit(table, table.grade_B)
    (text,) = texts(model, table)
    assert "grade_B" in text and "yes" in text and "0.5" not in text


def test_a_spark_pipeline_gives_rules_in_the_raw_columns_values(spark):
    case = spark_zoo.build("indexed gbt", spark)
    rules = " ".join(texts(case.model, case.table))
    assert "DE" in rules and "country" in rules and "_code" not in rules
