"""Models and tables on which a reader could give flags that are not the model's."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from te2rules_spark import RuleMiner
from te2rules_spark.data.binding import name_features
from te2rules_spark.data.plausibility import check_inputs
from te2rules_spark.engines.frames import as_frame
from te2rules_spark.errors import InputError
from te2rules_spark.readers.fingerprint import fingerprint_of_trees
from te2rules_spark.readers.load import read_model
from te2rules_spark.settings import Settings
from tests.readers import zoo
from tests.readers.test_traps import flagged_rows

SIZE = zoo.Size(trees=10)


def own_flags(model, table):
    return np.flatnonzero(model.predict(table)).tolist()


def graded(levels):
    """An ordered category whose top level is not met yet, beside a count that looks like codes."""
    rng = np.random.default_rng(0)
    grade = pd.Categorical.from_codes(rng.integers(0, 3, 300), levels, ordered=True)
    table = pd.DataFrame({"grade": grade, "children": rng.integers(0, 4, 300)})
    return table, zoo.lgbm()(SIZE).fit(table, table.grade == levels[2])


def test_the_tables_types_say_which_column_was_an_ordered_category():
    table, model = graded([1, 2, 3, 4])
    assert flagged_rows(model, table) == own_flags(model, table)
    table, model = graded(["low", "mid", "high", "top"])
    assert flagged_rows(model, table.astype({"grade": str})) == own_flags(model, table)


def test_an_ordered_category_of_plain_integers_is_never_guessed(tmp_path):
    table, model = graded([1, 2, 3, 4])
    plain = table.astype({"grade": int})
    with pytest.raises(InputError, match="which of 'grade', 'children' was a pandas category"):
        flagged_rows(model, plain)
    model.booster_.save_model(tmp_path / "model.txt")
    rules = RuleMiner(categories={"grade": [1, 2, 3, 4]}).fit(tmp_path / "model.txt", plain)
    assert flagged_rows(tmp_path / "model.txt", plain, rules) == own_flags(model, table)
    assert rules.to_pandas().text.tolist() == ["grade = 3"]


def test_an_unordered_category_of_plain_integers_needs_no_help():
    table = pd.DataFrame({"is_new": [0, 1] * 90, "plan": pd.Categorical([10, 20, 30] * 60)})
    model = zoo.lgbm()(SIZE).fit(table, (table.plan == 20) & (table.is_new == 1))
    assert flagged_rows(model, table.astype(int)) == own_flags(model, table)


def test_integers_that_xgboost_took_as_names_are_not_read_as_codes(tmp_path):
    table = pd.DataFrame({"tier": pd.Categorical([1, 2, 3, 4, 5] * 40)})
    model = zoo.xgb(enable_categorical=True)(SIZE).fit(table, table.tier.isin([2, 5]))
    document = json.loads(model.get_booster().save_raw("json"))
    document["learner"]["gradient_booster"]["model"].pop("cats", None)  # As before 3.1.
    (path := tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"holds [45], .* Set categories=\{'tier'"):
        flagged_rows(path, table.astype(int))
    found = flagged_rows(path, table.astype(int), categories={"tier": [1, 2, 3, 4, 5]})
    assert found == own_flags(model, table)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_memory_follows_the_number_of_codes_and_not_their_size(library):
    table = pd.DataFrame({"merchant": [1, 2, 3, 300_000] * 50})
    flags = table.merchant > 2
    if library == "lightgbm":
        model = zoo.lgbm()(SIZE).fit(table, flags, categorical_feature=["merchant"])
    else:
        table = table[table.merchant > 2].replace(3, 70_000)
        make = zoo.xgb(enable_categorical=True, feature_types=["c"], n_estimators=3)
        model = make(SIZE).fit(table.to_numpy(), table.merchant > 70_000)
    tracemalloc.start()
    ensemble = read_model(model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(ensemble.features[0].categories) <= 4 and peak < 5e6
    if library == "lightgbm":
        assert flagged_rows(model, table) == own_flags(model, table)


def test_sparse_codes_keep_the_fingerprint_of_the_first_release(monkeypatch):
    table = pd.DataFrame({"merchant": [1, 2, 3, 9_000] * 50})
    model = zoo.lgbm()(SIZE).fit(table, table.merchant > 2, categorical_feature=["merchant"])
    sparse = read_model(model)
    monkeypatch.setattr("te2rules_spark.readers.trees._ALWAYS_DENSE", 10_000)
    dense = read_model(model)
    assert len(dense.features[0].categories) == 9_001
    assert fingerprint_of_trees(sparse) == fingerprint_of_trees(dense)


def test_a_huge_unseen_category_is_cut_short_in_the_error():
    case = zoo.build("one-hot strict")
    with pytest.raises(InputError, match="country") as raised:
        RuleMiner().fit(case.model, case.table.head(3).assign(country="x" * 2_000_000))
    assert len(str(raised.value)) < 500


def loans(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(18, 80, rows),
            "income": rng.lognormal(10.5, 0.6, rows),
            "debt": rng.lognormal(10, 1, rows),
            "used": rng.random(rows),
            "late": rng.poisson(0.5, rows),
            "is_new": rng.integers(0, 2, rows),
        }
    )


@pytest.fixture(scope="module")
def nameless():
    table = loans(1000)
    risk = table.used + table.late / 2 - table.age / 80 + np.log(table.debt / table.income) / 3
    return zoo.xgb()(SIZE).fit(table.to_numpy(), risk + table.is_new / 4 > 0.6)


def check(model, table, **settings):
    ensemble = name_features(read_model(model), as_frame(table), Settings(**settings))
    check_inputs(ensemble, pa.Table.from_pandas(table))
    return ensemble


def test_a_run_says_which_column_fed_which_input(nameless):
    notes = RuleMiner().fit(nameless, loans(200)).book.notes
    assert any("0: age, 1: income, 2: debt" in note for note in notes)


@pytest.mark.parametrize("order", [[5, 4, 3, 2, 1, 0], [1, 0, 2, 3, 4, 5], [1, 2, 3, 4, 5, 0]])
def test_columns_that_plainly_do_not_fit_are_refused(nameless, order):
    table = loans(300, seed=1)
    with pytest.raises(InputError, match=r"do not fit it.*Set feature_cols"):
        check(nameless, table.iloc[:, order])
    assert not check(nameless, table.iloc[:, order], feature_cols=list(table)).notes


def test_a_queue_a_drifted_table_and_a_tiny_one_are_not_refused(nameless):
    table = loans(3000, seed=1)
    score = nameless.predict_proba(table.to_numpy())[:, 1]
    tables = [
        table[score > np.quantile(score, 0.98)],
        table[score < np.quantile(score, 0.02)],
        table[(table.age > 70) & (table.used > 0.8)],
        table.assign(income=table.income * 100, debt=table.debt * 100, used=table.used * 100),
        table.assign(income=table.income / 1000, age=np.nan, late=0),
        *(table.sample(rows, random_state=rows) for rows in (1, 2, 5, 20, 21, 30)),
    ]
    assert all(check(nameless, rows).is_fed_in_order for rows in tables)


def test_a_nameless_model_on_columns_in_another_order_is_refused_by_a_run(nameless, tmp_path):
    nameless.save_model(tmp_path / "model.json")
    with pytest.raises(InputError, match="do not fit it"):
        RuleMiner().fit(tmp_path / "model.json", loans(300).iloc[:, ::-1])


def test_rare_indicators_and_columns_of_nearly_all_zeros_are_not_refused():
    rng = np.random.default_rng(0)
    shares = [0.004, 0.01, 0.015, 0.3, 0.5, 0.99]
    table = pd.DataFrame({f"is_{share}": (rng.random(4000) < share) * 1 for share in shares})
    table["gain"] = np.where(rng.random(4000) < 0.02, rng.integers(5000, 9000, 4000), 0)
    flags = table.iloc[:, :3].any(axis=1) | (table.gain > 7000)
    model = zoo.xgb(min_child_weight=0)(SIZE).fit(table.to_numpy(), flags)
    tables = [table, table.head(400), table.head(30), table[flags], table[~flags]]
    assert all(check(model, rows).is_fed_in_order for rows in tables)
