"""Which settings a call takes, where the others come from, and what a run says that it used."""

import inspect
import re

import pytest

from te2rules_spark import InputError, RuleList, RuleMiner
from te2rules_spark.api.keywords import settings_of
from te2rules_spark.report.html import explain_html
from te2rules_spark.settings import Settings
from tests.cases import demo_case, demo_miner, demo_rules, random_case


def test_every_setting_is_a_real_keyword():
    assert settings_of(RuleMiner) == list(Settings.model_fields)
    explain, explaining = map(inspect.signature, (RuleList.explain, RuleList.explaining))
    assert explain.parameters == explaining.parameters
    for call in (RuleMiner, RuleList.evaluate, RuleList.explain):
        assert all(p.kind != p.VAR_KEYWORD for p in inspect.signature(call).parameters.values())


def test_a_keyword_that_means_nothing_is_an_error():
    rules, (model, table, _) = demo_rules(), demo_case()
    with pytest.raises(InputError, match=r"max_rule is not a setting\. Did you mean max_rules\?"):
        RuleMiner(max_rule=3)
    for call in (rules.explain, rules.explaining):
        with pytest.raises(InputError, match=r"(?s)max_rules has no effect on expl.*method has no"):
            call(model, table, "account_id", max_rules=5, method="paper")
    with pytest.raises(TypeError, match="time_limit has no effect on evaluate"):
        rules.evaluate(model, table, time_limit=5)


def test_a_refresh_takes_what_it_is_not_given_from_its_list():
    model, table, _ = random_case(1)
    kept = {"min_precision": 0.99, "max_rules": 3, "min_support": 2, "num_stages": 4, "seed": 7}
    rules = RuleMiner(**kept, time_limit=900, population=True).fit(model, table)
    refreshed = RuleMiner().fit(model, table, previous=rules).book.settings
    assert refreshed == {**rules.book.settings, "time_limit": None, "population": None}
    changed = RuleMiner(min_precision=0.95, max_rules=None).fit(model, table, previous=rules)
    assert changed.book.settings == {**refreshed, "min_precision": 0.95, "max_rules": None}


def test_a_run_reports_the_settings_that_it_used_and_the_list_keeps_its_own():
    rules, (model, tonight, _) = demo_rules(), demo_case(1, rows=2_000)
    given = {"min_precision": 0.99, "min_support": 30, "threshold": 0.8}
    with rules.explaining(model, tonight, "account_id", **given) as run:
        assert run.summary.settings == run.tail.book.settings == {**rules.book.settings, **given}
    assert run.summary.listed.settings == rules.book.settings
    evaluated = rules.evaluate(model, tonight, **given)
    for page in (explain_html(run.summary), evaluated.to_html()):
        words = " ".join(re.sub("<[^>]+>", " ", page).split())
        assert all(f"{name} {value}" in words for name, value in given.items())
    assert evaluated.book.settings["threshold"] is None


def test_rules_are_not_mined_or_refreshed_on_a_queue():
    model, table, flagged = demo_case()
    with pytest.raises(InputError, match="cannot be mined on a queue"):
        demo_miner(population=False).fit(model, table)
    queue = table[flagged | (table.index < 500)]
    with pytest.raises(InputError, match=r"too high\. Pass the whole population"):
        demo_miner().fit(model, queue, previous=demo_rules())
    assert len(demo_miner(population=True).fit(model, queue, previous=demo_rules()))
    assert "too high" in demo_rules().evaluate(model, queue).book.notes[-1]
