"""What rules may say: round bounds, few columns, and none that may not be cited."""

import math
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from te2rules_spark import RuleMiner
from te2rules_spark.data.blocks import Block, Role, unpack_blocks
from te2rules_spark.rules.column import Column
from te2rules_spark.search import tuning
from te2rules_spark.space.grid import Axis, Grid
from te2rules_spark.space.rounding import Digits, digits_of, round_edges
from tests import naive
from tests.cases import Case, random_case, rules_by_id

UNCITED = {"b": {"cite": False}}


def digits(number):
    return len(Decimal(number).normalize().as_tuple().digits)


@pytest.fixture(scope="module")
def case():
    random = np.random.default_rng(0)
    values = random.normal(size=(6_000, 5))
    table = pd.DataFrame(values * [1, 1e-4, 3e6, 40, 1], columns=list("abcde"))
    table.loc[::7, "e"] = np.nan
    label = values @ [1.3, 1, 0.8, 0.6, 0.5] + random.normal(0, 0.3, len(table)) > 2.3
    model = XGBClassifier(n_estimators=40, max_depth=3, n_jobs=1).fit(table, label)
    return Case(model, table.assign(account_id=table.index), model.predict(table) == 1)


def explain(rules, case, **settings):
    with rules.explaining(case.model, case.table, "account_id", **settings) as run:
        return run


def columns_of(*lists):
    return [{c.feature for c in rule.conditions} for rule in rules_by_id(*lists).values()]


def test_an_edges_digits_are_those_of_its_shortest_saying():
    random = np.random.default_rng(0)
    numbers = random.normal(size=3_000) * 10.0 ** random.integers(-9, 9, 3_000)
    said = [float(f"{x:.{n}e}") for x, n in zip(numbers, random.integers(0, 6, 3_000), strict=True)]
    expected = [min(digits(repr(x)), 4) for x in said]
    for edges in (np.array(said), np.nextafter(said, -np.inf)):
        assert np.minimum(digits_of(edges), 4).tolist() == expected


def test_a_small_table_does_not_buy_a_long_bound_for_one_row():
    random = np.random.default_rng(5_001)
    table = pd.DataFrame({"amount": random.uniform(0, 1_000, 1_500), "ratio": random.random(1_500)})
    table.loc[:1] = [[500.23, 0.9], [500.87, 0.9]]
    label = (table["amount"] > 500.4) & (table["ratio"] > 0.6333)
    model = DecisionTreeClassifier().fit(table, label)
    [text] = RuleMiner().fit(model, table).to_pandas()["text"]
    assert max(map(digits, re.findall(r"[\d.]+", text))) <= 3


@pytest.mark.parametrize("split", [0.32742316, -1234.5678, 7.0001e-9, 99_950.5, 1e-35, -1e-35])
def test_a_split_gets_round_edges_within_a_unit_of_its_third_digit(split):
    edges = round_edges(np.array([split, math.inf, 3e38]))
    assert (digits_of(edges) <= Digits.THREE).all()
    assert np.abs(edges - split).min() <= max(abs(split) / 200, 1e-35)


def test_the_sql_of_list_and_tail_has_round_bounds_and_is_counted_with_them(case):
    rules = RuleMiner(max_rules=10).fit(case.model, case.table)
    run = explain(rules, case)
    for listed in (rules, run.tail):
        sql = " ".join(listed.to_pandas()["sql"])
        bounds = re.findall(r"[<>]=? (-?[\d.]+(?:[eE][-+]?\d+)?)", sql)
        assert len(bounds) > 20 and np.mean([digits(bound) <= 3 for bound in bounds]) >= 0.9
    naive.assert_counts_are_exact(rules, case.table, case.flagged)
    naive.assert_explanations_hold(
        run.explanations, rules_by_id(rules, run.tail), case.table, case.flagged
    )


def test_a_bound_keeps_the_digits_that_it_needs():
    table = pd.DataFrame({"year": np.random.default_rng(0).integers(2001, 2027, 2_000)})
    model = XGBClassifier(n_estimators=5, n_jobs=1).fit(table, table["year"] >= 2016)
    rules = RuleMiner().fit(model, table)
    assert len(rules) == 1 and rules.fidelity.overall == 1


@pytest.mark.parametrize("bins", [3, 256, 257, 512, 513])
def test_a_block_keeps_bins_of_every_width(bins):
    grid = Grid([Axis(Column(name, "float64"), np.arange(bins - 2.0)) for name in "ab"])
    columns = np.resize(np.arange(bins, dtype=np.uint16), (2, 1_027))
    packed = Block(Role.OTHER, columns, np.zeros(1_027, np.uint8)).packed(grid, 0)
    assert (next(unpack_blocks(iter([packed]), grid)).columns[:, :1_027] == columns).all()


@pytest.mark.parametrize("region_rows", [tuning.REGION_ROWS, 400])
@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"max_conditions": 2}, "max_conditions=2"), ({"features": UNCITED}, "cite: false")],
)
def test_list_and_tail_keep_to_the_limits(case, settings, cause, region_rows, monkeypatch):
    monkeypatch.setattr(tuning, "REGION_ROWS", region_rows)
    rules = RuleMiner(**settings).fit(case.model, case.table)
    run = explain(rules, case)
    for columns in columns_of(rules, run.tail):
        assert len(columns) <= 2 if "max_conditions" in settings else "b" not in columns
    naive.assert_counts_are_exact(rules, case.table, case.flagged)
    assert len(rules) and len(run.explanations) == case.flagged.sum()
    assert run.summary.failure is None and run.summary.unexplained < 0.5 * case.flagged.sum()
    assert bool(run.summary.unexplained) == (cause in " ".join(run.summary.limits))


def test_an_uncited_column_is_still_among_the_drivers(case):
    run = explain(RuleMiner(features=UNCITED).fit(case.model, case.table), case)
    assert "b" in {d["feature"] for drivers in run.explanations["drivers"] for d in drivers}


@pytest.mark.parametrize("seed", range(4))
def test_the_papers_method_keeps_to_the_limits(seed):
    model, table, flagged = random_case(seed, trees=6)
    settings = {"max_conditions": 2, "features": {"level": {"cite": False}}, "min_precision": 0.8}
    rules = RuleMiner(method="paper", **settings).fit(model, table)
    assert all(len(columns) <= 2 and "level" not in columns for columns in columns_of(rules))
    assert rules.fidelity.covered
    naive.assert_counts_are_exact(rules, table, flagged)


def test_earlier_rules_that_break_a_new_limit_go(case):
    rules = RuleMiner(max_rules=10).fit(case.model, case.table)
    assert any("b" in columns for columns in columns_of(rules))
    refreshed = RuleMiner(features=UNCITED).fit(case.model, case.table, previous=rules)
    assert all("b" not in columns for columns in columns_of(refreshed))
    run = explain(rules, case, previous=explain(rules, case).tail, features=UNCITED)
    by_id = rules_by_id(rules, run.tail)
    used = [by_id[rule_id] for rule_id in run.explanations["rule_id"].dropna()]
    assert used and all(c.feature != "b" for rule in used for c in rule.conditions)
