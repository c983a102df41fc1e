"""CatBoost's target statistics and their combinations, against its own predict."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest

from te2rules_spark import RuleMiner
from te2rules_spark.errors import InputError
from tests.readers import walker, zoo
from tests.readers.test_traps import flagged_rows

VALUES = {"shop": list("abcdeé"), "tier": [-1, 0, 7, 10**10], "is_new": ["y", "n"]}


def fitted(**options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(values, 600) for name, values in VALUES.items()})
    table.insert(1, "amount", np.where(rng.random(600) < 0.1, np.nan, rng.random(600)))
    odd = table.shop.isin(["a", "é"]) ^ (table.tier > 0) ^ (table.is_new == "y")
    make = zoo.cat(cat_features=list(VALUES), max_ctr_complexity=4, model_size_reg=0, **options)
    return make(zoo.Size(trees=25)).fit(table, (odd ^ (table.amount > 0.7)).astype(int))


def every_row():
    """Each combination, with values that training never saw."""
    rows = itertools.product(
        [*VALUES["shop"], "z"], [0.1, 0.9, np.nan], [*VALUES["tier"], 3], "ynx"
    )
    return pd.DataFrame(rows, columns=["shop", "amount", "tier", "is_new"])


@pytest.mark.parametrize("statistics", [None, ["Buckets", "BinarizedTargetMeanValue", "Counter"]])
def test_every_combination_scores_as_in_catboost(statistics, tmp_path):
    model, table = fitted(simple_ctr=statistics, combinations_ctr=statistics), every_row()
    model.save_model(str(path := tmp_path / "model.json"), format="json")
    ctrs = json.loads(path.read_bytes())["features_info"]["ctrs"]
    assert len({part["combination_element"] for ctr in ctrs for part in ctr["elements"]}) > 1
    ensemble = zoo.read(zoo.Case(path, table, None))
    margins = model.predict(table, prediction_type="RawFormulaVal")
    np.testing.assert_allclose(walker.margins(ensemble, table)[:, 0], margins, atol=1e-12)


def test_a_saved_model_explains_a_table_of_other_categories(tmp_path):
    model, table = fitted(), every_row()
    model.save_model(str(path := tmp_path / "model.cbm"))
    rules = RuleMiner().fit(model, table[table.shop < "c"], holdout=table)
    assert rules.book.holdout.flagged == model.predict(table).sum()
    assert flagged_rows(path, table, rules) == np.flatnonzero(model.predict(table)).tolist()


def test_too_many_combinations_are_refused_with_a_way_out(monkeypatch):
    monkeypatch.setattr("te2rules_spark.readers.catboost.MOST_NODES", 100)
    with pytest.raises(InputError, match=r"combines so many categories.*prediction_col"):
        RuleMiner().fit(fitted(), every_row())


def test_a_category_of_booleans_is_hashed_as_catboost_spells_it():
    table = pd.DataFrame({"is_new": [True, False] * 30, "visits": np.arange(60) % 3})
    model = zoo.cat(cat_features=["is_new"])(zoo.Size()).fit(table, table.is_new.astype(int))
    assert flagged_rows(model, table) == list(range(0, 60, 2))
