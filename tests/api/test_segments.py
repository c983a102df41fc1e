"""`by` and `label_col` against plain pandas and Spark SQL."""

from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import binomtest
from xgboost import DMatrix, XGBClassifier

from te2rules_spark import InputError, RuleList, RuleMiner
from te2rules_spark.data.labels import outcomes_of
from te2rules_spark.readers.decision import Output
from te2rules_spark.rules.saved import to_json
from te2rules_spark.rules.segments import Breakdown, Outcomes, Rate, Segment
from tests import naive
from tests.cases import random_case

ROWS = 900
COUNTS = ["rows", "flagged", "covered", "wrongly_matched"]


@cache
def case():
    model, table, flagged = random_case(1, ROWS, trees=8, depth=3)
    random = np.random.default_rng(0)
    region = random.choice(np.array(["north", "south", "", None], object), ROWS)
    region[:3], region[3:5] = "tiny isle", "lone rock"
    came_true = random.random(ROWS) < 0.2 + 0.5 * flagged
    label = np.where(random.random(ROWS) < 0.1, np.nan, came_true)
    return model, table.assign(region=region, label=label, flag=flagged)


@cache
def rules():
    return RuleMiner(max_rules=4, min_precision=0.85).fit(*case())


@cache
def counted():
    return rules().evaluate(*case(), by="region", label_col="label")


@cache
def truth():
    """The table, with a column for each rule and one for the list."""
    table = case()[1]
    hits = pd.DataFrame({c.rule.id: naive.matches(c.rule.conditions, table) for c in rules()})
    return table.assign(**hits, matched=hits.any(axis=1), region=table["region"].fillna("null"))


def test_segments_equal_pandas():
    segments = counted().segments
    assert list(segments["region"]) == ["", "lone rock", "north", "south", "tiny isle", None]
    for row in segments.fillna({"region": "null"}).itertuples():
        own = truth()[truth()["region"] == row.region]
        flagged, matched = own[own["flag"]], own[own["matched"]]
        covered = flagged["matched"].sum()
        expected = [len(own), len(flagged), covered, len(matched) - covered]
        assert [getattr(row, name) for name in COUNTS] == expected
        np.testing.assert_allclose(
            [row.flag_rate, row.coverage, row.precision],
            [own["flag"].mean(), flagged["matched"].mean(), matched["flag"].mean()],
        )
        np.testing.assert_allclose(
            [row.outcome_rate, row.flagged_outcome_rate, row.matched_outcome_rate],
            [each["label"].mean() for each in (own, flagged, matched)],
        )
        interval = binomtest(row.flagged, row.rows).proportion_ci(method="wilson")
        assert (row.flag_rate_low, row.flag_rate_high) == pytest.approx(interval, abs=1e-6)


def test_each_rules_figures_equal_pandas():
    by_segment = counted().rules_by_segment.fillna({"region": "null"})
    assert len(by_segment) == 6 * len(rules())
    for row in by_segment.itertuples():
        own = truth()[truth()["region"] == row.region]
        assert row.hit_rate == pytest.approx(own[row.rule_id].mean())
        assert row.positives == own["flag"][own[row.rule_id]].sum()
    among = [
        slice(None),
        *(truth()[n] for n in ("flag", "matched", *counted().to_pandas().rule_id)),
    ]
    expected = [[truth()["label"][rows].count(), truth()["label"][rows].sum()] for rows in among]
    assert counted().outcomes[["labelled", "outcomes"]].to_numpy().tolist() == expected
    assert counted().to_pandas()[["labelled", "outcomes"]].to_numpy().tolist() == expected[3:]


def test_fit_gives_them_too_and_mines_the_same_rules():
    miner = RuleMiner(max_rules=4, min_precision=0.85)
    mined = miner.fit(*case(), by="region", label_col="label")
    assert mined.book.rules == rules().book.rules
    assert mined.book.whole_breakdown == counted().book.whole_breakdown
    held = miner.fit(*case(), by="region", holdout=case()[1].drop(columns="region"))
    assert held.segments["rows"].sum() == ROWS


def test_columns_are_crossed_and_may_be_the_models_own():
    model, table = case()
    segments = rules().evaluate(model, table, by=["level", "flag"]).segments
    expected = table.groupby(["level", "flag"]).size().reset_index()
    assert segments[["level", "flag", "rows"]].to_numpy().tolist() == expected.to_numpy().tolist()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array([2.0, None, float("nan"), -0.0, 0.0]), [0, 2, None]),
        (pa.array([0.1, float("inf")], pa.float32()), [0.1, "inf"]),
        (pa.array(["10-14", "5-9", None]).dictionary_encode(), ["5-9", "10-14", None]),
        (pa.array([Decimal("1.50"), Decimal("2.00")]), [1.5, 2]),
        (pa.array([1, 0], pa.date32()), ["1970-01-01", "1970-01-02"]),
        (pa.nulls(1), [None]),
    ],
)
def test_any_plain_type_makes_segments(values, expected):
    model, table = case()
    rows = pa.Table.from_pandas(table[: len(values)]).append_column("rows", values)
    segments = rules().evaluate(model, rows, by="rows").segments
    assert list(segments["by_rows"]) == expected
    assert segments["rows"].sum() == len(values)


def test_what_is_for_sharing_pools_small_segments(tmp_path):
    counted().save(tmp_path / "rules.json")
    loaded = RuleList.load(tmp_path / "rules.json")
    assert loaded == counted()
    for text in (to_json(counted().book), counted().to_html(), repr(counted())):
        assert "isle" not in text
        assert "lone rock" not in text
    # The five rows of two small segments could be told from the totals, so a third joins them.
    assert loaded.segments["region"].str.endswith(" and 2 small segments").sum() == 1
    assert loaded.segments["rows"].min() >= 10
    totals = [*COUNTS, "labelled", "outcomes"]
    assert loaded.segments[totals].sum().equals(counted().segments[totals].sum())


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([10, 50], {"0": 10, "1": 50}),
        ([6, 50, 4], {"1": 50, "(2 small segments)": 10}),
        ([20, 1, 50], {"0 and 1 small segment": 21, "2": 50}),
        ([3], {"(1 small segment)": 3}),
    ],
)
def test_no_small_segment_can_be_told_from_the_totals(sizes, expected):
    segments = tuple(Segment((n,), rows, 0, 0, 0, {}, {}) for n, rows in enumerate(sizes))
    shared = Breakdown(("x",), segments).for_sharing().segments
    assert [(each.name, each.rows) for each in shared] == list(expected.items())


def test_a_withheld_outcome_cannot_be_told_from_the_totals():
    rates = [Rate(1, 1), Rate(0, 0), Rate(5, 30), Rate(5, 20)]
    segments = tuple(
        Segment((n,), 100, 0, 0, 0, {}, {}, Outcomes(Rate(9, 99), rate, rate))
        for n, rate in enumerate(rates)
    )
    totals = Outcomes(Rate(36, 396), Rate(11, 51), Rate(11, 51))
    shared = Breakdown(("x",), segments, outcomes=totals).for_sharing()
    assert [each.outcomes.flagged for each in shared.segments] == [None, *rates[1:3], None]
    assert shared.outcomes == totals


def test_the_outcomes_of_a_few_accounts_are_not_shared():
    model, table = case()
    few = rules().evaluate(model, table[:20], label_col="label").book
    small = {rule for rule, rate in few.whole_breakdown.rule_outcomes.items() if 0 < rate.rows < 10}
    assert small
    assert rules().evaluate(model, table[:9]).book.contributions is None
    assert few.breakdown.rule_outcomes.keys() == few.whole_breakdown.rule_outcomes.keys() - small


@pytest.mark.parametrize(
    ("classes", "target", "outcomes", "others", "unknown"),
    [
        ((0, 1), None, [True], [False], [None]),
        ((0, 1), None, ["1.0", "Yes", " TRUE"], ["0", "n"], ["", "NULL"]),
        ((0, 1), None, [1], [-1], []),
        ((0, 1), 0, ["no"], ["yes"], []),
        (("bad", "good"), "bad", ["bad"], ["good"], ["N/A"]),
        (("bad", "good"), "bad", [1], [0], []),
        (("fraud", "none"), "fraud", ["fraud"], ["none"], []),
        ((0, 1, 2), 2, [2], [0, 1], []),
        ((0, 1, 2), 2, [True], [False], []),
        (None, None, [1], [0], []),
    ],
)
def test_labels_as_people_store_them(classes, target, outcomes, others, unknown):
    decision = Output("identity", classes).decision(0.5, target)
    found, words = outcomes_of([*outcomes, *others, *unknown], decision, "y")
    assert found == {**dict.fromkeys(outcomes, True), **dict.fromkeys(others, False)}
    assert str(outcomes[0]) in words


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "id"}, "over 500 segments"),
        ({"label_col": "id"}, "over 500 different values"),
        ({"label_col": "region"}, "does not say which is the outcome"),
        ({"by": "regoin"}, "Is 'region' meant"),
        ({"by": "lists"}, "holds list"),
        ({"label_col": np.zeros(3)}, "takes a column's name"),
    ],
)
def test_refusals(options, message):
    model, table = case()
    with pytest.raises(InputError, match=message):
        rules().evaluate(model, table.assign(id=range(ROWS), lists=[[1]] * ROWS), **options)


def test_a_table_without_rows_has_no_segments():
    model, table = case()
    empty = rules().evaluate(model, table[:0], by="region", label_col="label")
    assert list(empty.segments.columns) == list(counted().segments.columns)
    assert (len(empty.segments), empty.outcomes["labelled"].sum()) == (0, 0)


def test_contributions_equal_xgboosts_while_the_sample_is_whole():
    table = random_case(2, 600).table
    model = XGBClassifier(n_estimators=4, max_depth=3, n_jobs=1)
    model.fit(table, (table["count"] > 3) & (table["amount"] > 1) | (table["level"] > 3))
    flagged = table[model.predict(table) == 1]
    theirs = model.get_booster().predict(DMatrix(flagged), pred_contribs=True)[:, :-1]
    theirs = pd.DataFrame(theirs, columns=table.columns)
    mined = RuleMiner(max_rules=1).fit(model, table)
    for found in (mined.book.contributions, mined.evaluate(model, table).book.contributions):
        assert found.sampled == len(flagged)
        for column in found.columns:
            own = theirs[column.feature]
            expected = pytest.approx((own.abs().mean(), own.clip(lower=0).mean()), abs=1e-5)
            assert (column.mean_absolute, column.mean_positive) == expected
        sizes = theirs.abs().sum()
        assert found.share_of({"level"}) == pytest.approx(sizes["level"] / sizes.sum(), abs=1e-4)


def test_spark_equals_spark_sql_and_pandas(spark, upload):
    model, table = case()
    rows = upload(table).repartition(3)
    on_spark = rules().evaluate(model, rows, by="region", label_col="label")
    assert on_spark.book == counted().book
    assert on_spark.book.whole_breakdown == counted().book.whole_breakdown
    matched = f"({rules().to_sql()}) IS NOT NULL"
    figures = ["count(*)", "count_if(flag)", f"count_if(flag AND {matched})", "sum(label)"]
    query = f"SELECT region, {', '.join(figures)} FROM segmented GROUP BY 1 ORDER BY 1 NULLS LAST"
    rows.createOrReplaceTempView("segmented")
    ours = on_spark.segments[["region", "rows", "flagged", "covered", "outcomes"]]
    assert ours.to_numpy().tolist() == list(map(list, spark.sql(query).collect()))
