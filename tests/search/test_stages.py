"""The stage loop does the work, in the required shape."""

import numpy as np
import pytest

from te2rules_spark import RuleMiner
from te2rules_spark.search import tuning
from tests import naive
from tests.cases import demo_case, demo_miner, random_case


def test_the_stages_and_the_cover_alone_are_as_faithful_as_the_papers_method(monkeypatch):
    monkeypatch.setattr(tuning, "POLISHES", False)
    errors = np.zeros(2)
    for seed in range(4):
        model, table, flagged = random_case(seed, rows=9_000, trees=15, depth=3)
        guided = RuleMiner().fit(model, table[:3_000])
        paper = RuleMiner(method="paper", num_stages=3).fit(model, table[:3_000])
        errors += [1 - r.evaluate(model, table[3_000:]).fidelity.overall for r in (guided, paper)]
        naive.assert_counts_are_exact(guided, table[:3_000], flagged[:3_000])
        assert guided.stages[-1].covered == guided.fidelity.covered
    assert errors[0] <= errors[1]


def test_the_record_of_the_stages_owes_nothing_to_polishing(monkeypatch):
    model, table, _ = demo_case()
    polished = demo_miner().fit(model, table)
    monkeypatch.setattr(tuning, "POLISHES", False)
    plain = demo_miner().fit(model, table)
    assert [vars(s) | {"seconds": 0} for s in plain.stages] == [
        vars(s) | {"seconds": 0} for s in polished.stages
    ]
    assert polished.book.seconds.keys() - plain.book.seconds.keys() == {"polish"}


def test_refreshing_a_long_list_polishes_only_its_first_rules(monkeypatch):
    from te2rules_spark.search.polish import Polisher

    model, table, flagged = random_case(0, rows=4_000, trees=40, depth=4)
    monkeypatch.setattr(tuning, "BROAD_RULES", 5)
    long = RuleMiner(max_rules=None).fit(model, table)
    held, best = [], Polisher.best
    monkeypatch.setattr(Polisher, "best", lambda s, j, p: held.append(len(p)) or best(s, j, p))
    refreshed = RuleMiner().fit(model, table, previous=long)
    assert held == [5] and len(refreshed.book.refresh.kept) == len(long) > 30
    naive.assert_counts_are_exact(refreshed, table, flagged)


@pytest.mark.classic_only
def test_every_stage_is_a_join_and_an_aggregation_in_sparks_plans(spark, as_if_large, monkeypatch):
    from te2rules_spark.data.progress import Progress
    from te2rules_spark.engines.spark import SparkEngine

    events, collect = [], SparkEngine.collect

    def noting_the_plan(engine, table):
        events.append(table._jdf.queryExecution().optimizedPlan().toString())
        return collect(engine, table)

    monkeypatch.setattr(SparkEngine, "collect", noting_the_plan)
    monkeypatch.setattr(Progress, "say", lambda _, line: events.append(line))
    model, table, _ = random_case(0, rows=2_000, trees=12, depth=3)
    frame = spark.createDataFrame(table.assign(id=0))
    rules = RuleMiner(max_rules=1, num_stages=2).fit(model, frame)
    with rules.explaining(model, frame, "id"):
        ends = [number for number, event in enumerate(events) if event.startswith("stage ")]
    assert len(ends) > len(rules.stages) == 2  # The tail has stages too.
    for end in ends:
        joining, counting = events[end - 2 : end]
        assert "Join Inner" in joining and "broadcast" in joining
        assert counting.startswith("Aggregate") and "InMemoryRelation" in counting
