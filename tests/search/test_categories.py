"""Values that the model cannot tell apart are one value, and a list names no rare one."""

import re

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from te2rules_spark import RuleMiner
from te2rules_spark.demo.accounts import CATEGORIES, make_accounts, train_model
from te2rules_spark.kernels.counting import matches
from te2rules_spark.rules.rule import Categories
from te2rules_spark.rules.saved import to_json
from te2rules_spark.space.boxes import BoxSet
from te2rules_spark.space.lumps import Lumps
from tests import naive
from tests.kernels.binned import binned

COMMON = ["clerk", "driver", "nurse", "teacher"]


def applicants(seed, rows=4_000):
    """Half have one of 600 rare job titles."""
    random = np.random.default_rng(seed)
    rare = [f"title {number}" for number in random.integers(600, size=rows)]
    job = np.where(random.random(rows) < 0.5, random.choice(COMMON, rows), rare)
    table = pd.DataFrame({"job": job, "debt": random.random(rows).round(2)})
    table["age"] = random.integers(18, 70, rows)
    risk = 4 * table.debt - table.age / 30 + 1.5 * ~table.job.isin(COMMON[:3])
    return table, risk + random.normal(0, 0.5, rows) > 2.2


def named(rules):
    conditions = (condition for counted in rules for condition in counted.rule.conditions)
    return {value for c in conditions if isinstance(c, Categories) for value in c.values}


@pytest.mark.parametrize("handle_unknown", ["infrequent_if_exist", "ignore", "error"])
def test_rare_titles_that_share_one_input_are_never_listed(handle_unknown):
    table, label = applicants(0)
    encoder = OneHotEncoder(min_frequency=50, handle_unknown=handle_unknown, sparse_output=False)
    steps = make_column_transformer((encoder, ["job"]), remainder="passthrough")
    model = make_pipeline(steps, GradientBoostingClassifier(n_estimators=30, random_state=0))
    rules = RuleMiner(max_rules=4).fit(model.fit(table, label), table)
    with rules.explaining(model, table.assign(id=0), "id") as run:
        assert set() < named([*rules, *run.tail]) <= set(COMMON)
    naive.assert_counts_are_exact(rules, table, model.predict(table))


def test_titles_that_every_split_sends_the_same_way_stay_together():
    random = np.random.default_rng(0)
    job, debt = random.integers(158, size=6_000), random.random(6_000).round(2)
    table = pd.DataFrame({"job": pd.Categorical([f"title {n:03}" for n in job]), "debt": debt})
    model = LGBMClassifier(n_estimators=8, num_leaves=4, min_data_per_group=10, verbose=-1)
    model.fit(table, debt + 0.4 * (job < 20) + random.normal(0, 0.1, 6_000) > 0.9)
    splits = model.booster_.trees_to_dataframe().query("split_feature == 'job'")["threshold"]
    lefts = [{f"title {int(code):03}" for code in split.split("||")} for split in splits]
    ways = {title: tuple(title in left for left in lefts) for title in table.job.cat.categories}
    with RuleMiner().fit(model, table).explaining(model, table.assign(id=0), "id") as run:
        rules = [*run.summary.listed.rules, *run.tail]
    sets = [c.values for r in rules for c in r.rule.conditions if isinstance(c, Categories)]
    assert sets and max(map(len, sets)) <= 158 / 2
    for values in sets:
        assert {ways[v] for v in values}.isdisjoint(ways[v] for v in ways.keys() - set(values))


def with_addresses():
    """The model knows 40 addresses of 6 rows each for bad, and 8 of 60 rows each."""
    random = np.random.default_rng(0)
    addresses = [f"user{n}@example.com" for n in range(400)] * 6
    addresses += [f"shop{n}@example.com" for n in range(16)] * 60
    table = pd.DataFrame(
        {"email": pd.Categorical(addresses), "debt": random.random(len(addresses))}
    )
    is_known = table.email.astype(str).str.match(r"user\d*0@|shop\d*[02468]@")
    lax = {"min_data_per_group": 1, "cat_smooth": 0, "min_child_samples": 1, "max_bin": 500}
    model = LGBMClassifier(n_estimators=12, num_leaves=6, verbose=-1, max_cat_threshold=99, **lax)
    return model.fit(table, is_known | (table.debt > 0.9)), table


@pytest.mark.parametrize("method", ["guided", "paper"])
@pytest.mark.parametrize("max_rules", [50, None])
def test_a_list_names_no_value_that_under_ten_rows_hold(method, max_rules):
    model, table = with_addresses()
    rules = RuleMiner(method=method, max_rules=max_rules).fit(model, table)
    assert "shop" in to_json(rules.book) and not re.search(
        r"user\d", to_json(rules.book) + rules.to_html()
    )
    naive.assert_counts_are_exact(rules, table, model.predict(table))
    if max_rules is None:
        assert "under 10 rows" in " ".join(rules.book.limits)


def test_a_tail_rule_may_name_a_rare_value_so_that_every_account_is_explained():
    model, table = with_addresses()
    with RuleMiner().fit(model, table).explaining(model, table.assign(id=0), "id") as run:
        assert run.summary.unexplained == 0
        assert "user10@example.com" in named(run.tail)


def test_a_refresh_retires_a_rule_that_names_a_rare_value():
    model, table = with_addresses()
    older = RuleMiner().fit(model, pd.concat([table, table]))
    assert "user10@example.com" in named(older)
    assert not any("user" in name for name in named(RuleMiner().fit(model, table, previous=older)))


@pytest.mark.parametrize("trees", [3, 8, 20])
def test_lumps_move_no_row_across_a_node_unless_its_value_is_rare(trees):
    table = make_accounts(2_000)
    model = train_model(make_accounts(8_000, seed=1), trees=trees, depth=4)
    reading, columns = binned(model, table, categories=CATEGORIES)
    grid, forest = reading.grid, reading.forest
    counts = (
        np.bincount(c[: len(table)], minlength=a.bins)
        for c, a in zip(columns, grid.axes, strict=True)
    )
    lumps = Lumps.of(grid, forest, np.concatenate(list(counts)), fewest_rows=10)
    nodes = [forest.box(node, grid) for node in range(len(forest.nodes))]
    lumped = [lumps.whole(box, grid) for box in nodes]
    before, after = (matches(columns, len(table), BoxSet.of(boxes)) for boxes in (nodes, lumped))
    assert np.array_equal(before, after)
