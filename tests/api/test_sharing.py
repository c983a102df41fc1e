"""What is meant for sharing singles out no account, and long sets do not swell a worker."""

import re
import uuid
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from te2rules_spark import InputError, RuleList, RuleMiner
from te2rules_spark.accounts import rows
from te2rules_spark.report import html, terminal, tracking
from te2rules_spark.rules.book import CountedRule, Counts
from te2rules_spark.rules.rule import Categories, Rule
from te2rules_spark.rules.saved import from_json, to_json
from tests.cases import demo_case, demo_rules


def fitted(values, flagged):
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeClassifier())
    return model.fit(pd.DataFrame({"email": values}), flagged)


def naming(rules, values):
    """The list with one rule in place of its own, as version 0.1 could have mined it."""
    counts = Counts(1, 1, 1)
    counted = CountedRule(Rule((Categories("email", tuple(values)),)), counts, counts, (0,))
    return RuleList(replace(rules.book, rules=(counted,)))


@pytest.fixture
def logged(monkeypatch):
    files = {}
    monkeypatch.setattr(tracking, "_log", lambda job, book, figures, sent: files.update(sent))
    return files


@pytest.mark.parametrize("is_older_list", [False, True])
def test_rare_values_reach_the_explanations_alone(logged, is_older_list):
    values = ["bad"] * 10 + ["good"] * 200 + [f"p{n}@example.org" for n in range(12)] * 9
    table = pd.DataFrame({"email": values, "id": range(len(values))})
    model = fitted(values, table.email.str.match("bad|p[0-3]@"))
    rules = RuleMiner(max_rules=1).fit(model, table)
    rules = naming(rules, ["bad", "p0@example.org"] if is_older_list else ["bad"])
    with rules.explaining(model, table, "id") as run:
        assert run.explanations["rule_sql"].str.contains("@example").any()
    tracking.log_explain(run.summary)
    tail, evaluated = RuleList(from_json(to_json(run.summary.tail))), rules.evaluate(model, table)
    assert tail == run.tail
    shared = [html.explain_html(run.summary), terminal.explain_text(run.summary), *logged.values()]
    for each in (tail, evaluated):
        each.log_to_mlflow()
        shared += [str(each), each.to_html(), each._repr_html_(), *logged.values()]
    assert not any("@example" in text for text in shared)
    assert re.search(r"email (= bad|in \(bad, \[a rare value\]\))", str(evaluated))
    with pytest.raises(InputError, match="rare values are masked"):
        from_json(logged["tail.json"])


def test_category_names_are_saved_only_where_needed_and_shared_only_where_common(logged):
    xgboost = pytest.importorskip("xgboost")
    codes = np.array([0] * 50 + [1] * 50 + [2])
    matrix = xgboost.DMatrix(
        codes[:, None],
        codes == 0,
        feature_names=["email"],
        feature_types=["c"],
        enable_categorical=True,
    )
    names = ["bad", "good", "p@example.org"]
    table, miner = (
        pd.DataFrame({"email": np.take(names, codes)}),
        RuleMiner(categories={"email": names}),
    )
    rules = miner.fit(xgboost.train({"objective": "binary:logistic"}, matrix, 5), table)
    rules.log_to_mlflow()
    assert rules.book.settings["categories"] == {"email": names}
    assert not any("@example" in text for text in logged.values())
    assert list(RuleList(from_json(logged["rules.json"]))) == list(rules)
    assert "@example" not in to_json(miner.fit(fitted(table.email, codes == 0), table).book)


def test_a_rule_of_a_thousand_names_prints_short_and_is_handed_out_in_small_batches(monkeypatch):
    names = [str(uuid.UUID(int=n)) for n in range(1_000)]
    model = fitted(["good", "bad"], [0, 1])
    table = pd.DataFrame({"email": ["good", "bad"] * 1_000, "id": 0})
    rules = naming(RuleMiner().fit(model, table), ["bad", *names])
    assert len(str(rules)) < 2_000
    sizes, numbered = [], rows._numbered
    monkeypatch.setattr(
        rows, "_numbered", lambda c: sizes.append(numbered(c).nbytes) or numbered(c)
    )
    assert len(rules.explain(model, table, "id")) == 1_000
    assert sum(sizes) > 40e6 and max(sizes) < 10e6


def test_explanations_do_not_depend_on_their_batches(monkeypatch):
    model, table, _ = demo_case(rows=2_000)
    whole = demo_rules().explain(model, table, "account_id", all_matches=True)
    monkeypatch.setattr(rows, "_BYTES_AT_ONCE", 5_000)
    pd.testing.assert_frame_equal(
        demo_rules().explain(model, table, "account_id", all_matches=True), whole
    )
