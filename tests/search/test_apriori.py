import pytest

from te2rules_spark import RuleMiner
from tests import naive
from tests.cases import demo_case, demo_miner, random_case


def paper(**settings):
    return RuleMiner(**{"method": "paper", "max_rules": None, **settings})


@pytest.mark.parametrize("min_precision", [0.8, 0.95, 1.0])
@pytest.mark.parametrize("seed", range(8))
def test_each_stage_covers_what_brute_force_covers(seed, min_precision):
    model, table, flagged = random_case(seed, trees=5)
    rules = paper(min_precision=min_precision, num_stages=3).fit(model, table)
    expected = naive.covered_by_stage(naive.node_rows(model, table), flagged, min_precision, 3)
    found = [stage.covered for stage in rules.stages]
    assert found + found[-1:] * (3 - len(found)) == expected
    assert rules.fidelity.covered == expected[-1]
    naive.assert_counts_are_exact(rules, table, flagged)


@pytest.mark.parametrize("seed", range(4))
def test_the_cover_misses_nothing_when_it_sees_only_samples(seed, monkeypatch):
    model, table, flagged = random_case(seed, rows=2_000, trees=6)
    monkeypatch.setattr("te2rules_spark.data.population.SAMPLE_ROWS", 5)
    rules = paper(min_precision=1.0, num_stages=2).fit(model, table)
    expected = naive.covered_by_stage(naive.node_rows(model, table), flagged, 1.0, 2)
    assert rules.fidelity.covered == rules.stages[-1].covered == expected[-1]


@pytest.mark.parametrize("method", ["paper", "guided"])
@pytest.mark.parametrize("seed", range(8))
def test_full_precision_gives_full_fidelity(seed, method):
    model, table, _ = random_case(seed, trees=6, depth=3)
    for target in (0, 1):
        fidelity = paper(method=method, min_precision=1.0, target=target).fit(model, table).fidelity
        assert (fidelity.positive, fidelity.negative) == (1, 1)


def test_max_rules_keeps_the_start_of_the_greedy_cover():
    model, table, _ = random_case(3, trees=8, depth=3)
    whole, short = (paper(max_rules=most).fit(model, table) for most in (None, 2))
    assert len(whole) > 2
    assert list(short) == list(whole)[:2]


def test_a_stage_without_pairs_ends_cleanly_and_says_so():
    model, table, _ = random_case(0)
    rules = paper(min_support=len(table)).fit(model, table)
    assert len(rules) == 0
    assert "No pairs were left" in str(rules)


def test_the_majority_class_stops_at_the_candidate_limit(monkeypatch):
    monkeypatch.setattr("te2rules_spark.search.apriori.MOST_CANDIDATES", 1_000)
    model, table, flagged = demo_case()
    rules = demo_miner(method="paper", max_rules=None, target=0, min_precision=1.0).fit(
        model, table
    )
    assert 0 < rules.fidelity.covered < rules.fidelity.flagged
    assert "over the limit of 1,000. Use method='guided', or set num_stages" in rules.book.limits[0]
    naive.assert_counts_are_exact(rules, table, ~flagged)
