from dataclasses import asdict

import numpy as np
import pytest

from te2rules_spark import RuleList
from te2rules_spark.rules.saved import to_json
from tests.cases import demo_case, demo_miner, demo_rules, rule_ids


def test_a_retired_rule_has_its_closest_successor_and_what_moved():
    older = RuleList.parse(["a >= 2 and b < 0.5 and c = 'x'", "d > 1", "e > 1"])
    newer = RuleList.parse(["a < 2 and b > 0.5", "1 < d", "a >= 3 and b < 0.5 and f is null"])
    changes = older.compare(newer)
    assert [(rule.number, rule.conditions) for rule in changes.kept] == [(2, ("d > 1",))]
    assert [rule.number for rule in changes.new] == [1, 3]
    followed, alone = changes.retired
    assert followed.successor == changes.new[1] and alone.successor is None
    assert followed.changes == ("a >= 2 became >= 3", "dropped c = x", "added f is missing")
    assert "a >= 2 became >= 3" in repr(changes)
    assert "a &gt;= 2 became &gt;= 3" in changes.to_html()
    assert changes.to_pandas()["status"].tolist() == ["kept", "retired", "retired", "new", "new"]


def test_a_range_that_lies_outside_a_bound_is_not_its_successor():
    older = RuleList.parse("income >= 6300")
    within, outside = (RuleList.parse(f"income between {low} and {2 * low}") for low in (6000, 900))
    assert older.compare(within).retired[0].successor
    assert not older.compare(outside).retired[0].successor


@pytest.fixture(scope="module")
def refresh():
    """A list with a rule for each cause, and its refresh."""
    model, table, flagged = demo_case()
    best = demo_rules().to_pandas()["sql"][0]
    owner = np.where(table["account_id"] == table["account_id"][flagged].iloc[0], "Ana", "other")
    table = table.assign(owner=owner)
    written = [
        f"{best} and account_id >= 0",
        "declines_7d >= 1",
        "declines_7d > 999",
        "gone > 1",
        f"{best} and account_id >= {table['account_id'].median():.0f}",
        "owner = 'Ana'",
        "logins_7d > 1",
    ]
    older = RuleList.parse(written)
    miner = demo_miner(max_rules=5, features={"logins_7d": {"cite": False}})
    return older, miner.fit(model, table, previous=older)


def test_a_refresh_knows_why_each_rule_went(refresh):
    (older, newer), (_, table, flagged) = refresh, demo_case()
    imprecise = table["declines_7d"] >= 1
    expected = [
        f"of 95%: {(imprecise & flagged).sum():,} of {imprecise.sum():,} such rows are flagged",
        "matches no row",
        "no longer has gone",
        "redundant",
        "a value that under 10 rows hold",
        "logins_7d, which has cite: false",
    ]
    for retired, cause in zip(newer.book.comparison.retired, expected, strict=True):
        assert cause in retired.cause
    assert newer.book.refresh.kept == (rule_ids(older)[0],)
    assert [counted.is_written for counted in newer] == [True] + [False] * (len(newer) - 1)
    assert "matches no row" in repr(newer) and "matches no row" in newer.to_html()


def test_a_written_rule_stays_while_it_qualifies():
    model, table, flagged = demo_case()
    older = RuleList.parse("watched")
    newer = demo_miner(max_rules=3).fit(model, table.assign(watched=flagged), previous=older)
    assert rule_ids(newer) == rule_ids(older)


def test_the_comparison_is_saved_and_names_no_rare_value(refresh, tmp_path):
    older, newer = refresh
    newer.save(tmp_path / "rules.json")
    loaded = RuleList.load(tmp_path / "rules.json")
    assert asdict(older.compare(loaded)) == asdict(newer.book.comparison)
    for shared in (repr(newer), newer.to_html(), to_json(newer.book, masked=True)):
        assert "Ana" not in shared and "[a rare value]" in shared
