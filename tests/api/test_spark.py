"""The engine seam: Spark, classic or Connect, gives what the in-process engine gives."""

from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from te2rules_spark import InputError, RuleList, RuleMiner
from te2rules_spark.errors import SetupError
from te2rules_spark.rules.book import CountedRule, Counts
from te2rules_spark.rules.rule import Range, Rule
from te2rules_spark.storage import has_jvm
from tests.cases import demo_case, demo_miner, demo_rules, random_case


@contextmanager
def setting(spark, name, value):
    before = spark.conf.get(name)
    spark.conf.set(name, value)
    try:
        yield
    finally:
        spark.conf.set(name, before)


def comparable(explanations):
    rows = explanations.to_dict("records") if isinstance(explanations, pd.DataFrame) else None
    rows = rows or [row.asDict(recursive=True) for row in explanations.collect()]
    arrays = ("reasons", "drivers", "clears_if")
    return {row["account_id"]: row | {name: list(row[name]) for name in arrays} for row in rows}


@pytest.mark.parametrize(("partitions", "ansi"), [(1, "true"), (7, "false")])
def test_mining_gives_the_in_process_rules(spark, upload, as_if_large, partitions, ansi):
    model, table, _ = demo_case(rows=4_000)
    miner = demo_miner(max_rules=None if partitions > 1 else 5)
    shuffled = upload(table.sample(frac=1, random_state=0)).repartition(partitions)
    with setting(spark, "spark.sql.ansi.enabled", ansi):
        rules = miner.fit(model, shuffled, holdout=0.1)
    expected = miner.fit(model, table, holdout=0.1)
    assert list(rules) == list(expected)
    assert rules.book.holdout == expected.book.holdout


def test_the_papers_method_gives_the_in_process_stages(upload):
    model, table, _ = random_case(3, trees=6)
    miner = RuleMiner(method="paper", max_rules=None, min_precision=1.0, num_stages=3)
    rules, expected = miner.fit(model, upload(table).repartition(3)), miner.fit(model, table)
    assert list(rules) == list(expected)
    assert [replace(s, seconds=0) for s in rules.stages] == [
        replace(s, seconds=0) for s in expected.stages
    ]
    assert len(rules.stages) == 3


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_sql_selects_the_counted_rows(spark, upload, ansi):
    model, tonight, _ = demo_case(1)
    table = upload(tonight)
    table.createOrReplaceTempView("tonight")
    expected = (
        demo_rules(50).transform(tonight).set_index("account_id")["rule_id"].dropna().to_dict()
    )
    with setting(spark, "spark.sql.ansi.enabled", ansi):
        rules = demo_rules(50).evaluate(model, table)
        counts = table.selectExpr(*(f"count_if({sql})" for sql in rules.to_pandas()["sql"])).first()
        assert list(counts) == rules.to_pandas()["support"].tolist()
        for labelled in (rules.transform(table), spark.sql(rules.to_sql("tonight"))):
            assert labelled.columns == [*table.columns, "rule_id"]
            assert dict(labelled.select("account_id", "rule_id").dropna().collect()) == expected


def test_explanations_equal_the_in_process_ones(upload, as_if_large):
    model, tonight, flagged = demo_case(1, rows=4_000)
    queue, reference = tonight[flagged], tonight[100:]
    expected = demo_rules().explain(model, queue, "account_id", reference=reference)
    result = demo_rules().explain(
        model, upload(queue), "account_id", reference=upload(reference, "reference").repartition(3)
    )
    assert comparable(result) == comparable(expected)


def test_ids_and_carried_columns_keep_their_types(spark, upload):
    from pyspark.sql import functions as F

    model, tonight, flagged = demo_case()
    table = upload(tonight).withColumns(
        {
            "key.s": F.struct(F.lit(None).cast("string").alias("a"), F.lit(7).alias("b")),
            "day": F.lit(date(2027, 1, 2)),
            "sum": F.lit(Decimal("1.50")),
        }
    )
    with demo_rules(None).explaining(model, table, "key.s", carry=["day", "sum"]) as run:
        assert run.explanations.dtypes[:3] == table.dtypes[-3:]
        rows = [tuple(row)[:3] for row in run.explanations.collect()]
    assert run.explanations.count() == len(rows)
    assert rows == [((None, 7), date(2027, 1, 2), Decimal("1.50"))] * flagged.sum()


def test_thousands_of_rules_apply(upload):
    bounds = np.linspace(0, 6, 3_001).tolist()
    counts = Counts(1, 1)
    many = [
        CountedRule(Rule((Range("amount", a, b),)), counts, counts, (0,))
        for a, b in pairwise(bounds)
    ]
    model, table, _ = random_case(1, trees=20)
    rules = RuleList(replace(RuleMiner().fit(model, table).book, rules=tuple(many)))
    found = rules.transform(upload(table)).select("amount", "rule_id").collect()
    slots = np.searchsorted(bounds, table["amount"]) - 1
    assert [row.rule_id for row in found] == [many[n].rule.id if n < 3_000 else None for n in slots]


def test_three_rows_in_eight_partitions_and_none_at_all(upload):
    model, table, flagged = demo_case()
    three = upload(pd.concat([table[flagged][:1], table[~flagged][:2]])).repartition(8)
    assert demo_miner().fit(model, three).fidelity.overall == 1
    assert "no rows" in str(demo_miner().fit(model, three.limit(0)))
    assert demo_rules().explain(model, three.limit(0), "account_id").count() == 0


def test_a_bad_value_on_an_executor_is_one_plain_error(upload):
    model, table, _ = demo_case()
    with pytest.raises(InputError, match=r"^prediction_col 'flag' has missing values"):
        demo_miner(prediction_col="flag").fit(model, upload(table.assign(flag=np.nan)))


def test_scratch_stands_in_where_caching_is_refused(spark, upload, tmp_path, monkeypatch):
    model, tonight, _ = demo_case(1, rows=2_000)
    table = upload(tonight)

    def refuse(*_):
        raise RuntimeError("[NOT_SUPPORTED_WITH_SERVERLESS] PERSIST TABLE is not supported")

    monkeypatch.setattr(type(table), "persist", refuse)
    with pytest.raises(SetupError, match="Set scratch"):
        demo_rules().evaluate(model, table)

    folder, tables = tmp_path / "scratch", spark.catalog.listTables("default")
    assert list(demo_miner(max_rules=3).fit(model, table, scratch=str(folder))) == list(
        demo_miner(max_rules=3).fit(model, tonight)
    )
    result = demo_rules().explain(model, table, "account_id", scratch="default")
    assert comparable(result) == comparable(demo_rules().explain(model, tonight, "account_id"))
    assert not list(folder.iterdir())
    # Connect 3.5 has no checkpoints, so a scratch table holds the result until Python exits.
    held = spark.version.startswith("3.") and not has_jvm(spark)
    assert len(spark.catalog.listTables("default")) == len(tables) + held


def test_a_large_shared_value_reaches_the_executors(upload, monkeypatch):
    monkeypatch.setattr("te2rules_spark.engines.shipping._LARGEST_IN_PLAN", 1_000)
    model, tonight, _ = demo_case(1)
    assert list(demo_rules().evaluate(model, upload(tonight))) == list(
        demo_rules().evaluate(model, tonight)
    )


@pytest.mark.classic_only
def test_all_is_released_and_no_setting_changes_even_after_an_interrupt(spark, upload, monkeypatch):
    model, tonight, _ = demo_case(1, rows=2_000)
    table, context = upload(tonight), spark.sparkContext
    made, broadcast = [], context.broadcast
    monkeypatch.setattr(
        context, "broadcast", lambda value: made.append(broadcast(value)) or made[-1]
    )

    def cached():
        return set(context._jsc.getPersistentRDDs())

    settings, before = spark.sql("SET").collect(), cached()
    with pytest.raises(KeyboardInterrupt), demo_rules().explaining(model, table, "account_id"):
        assert cached() - before
        raise KeyboardInterrupt
    assert spark.sql("SET").collect() == settings and cached() <= before
    assert made and not any(handle._jbroadcast.isValid() for handle in made)


def test_executors_that_lack_a_package_are_named(spark, upload, monkeypatch):
    monkeypatch.setattr("te2rules_spark.engines.spark_check._NEEDED", ("numpy", "not_installed"))
    monkeypatch.setattr("te2rules_spark.engines.spark_check._checked", set())
    model, table, _ = demo_case()
    with pytest.raises(SetupError, match=r"executors' Python .* lacks not_installed\. Install"):
        demo_rules().evaluate(model, upload(table))


@pytest.mark.parametrize("web", ["web", "web  "])
def test_a_char_column_is_read_as_sql_reads_it(spark, web):
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder
    from sklearn.tree import DecisionTreeClassifier

    table = pd.DataFrame({"channel": [web, "store", "phone"] * 20})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeClassifier())
    rules = RuleMiner().fit(model.fit(table, table.channel == web), table)
    spark.sql("CREATE TABLE chars (channel CHAR(5)) USING parquet")
    try:
        spark.sql("INSERT INTO chars VALUES ('web'), ('web'), ('store')")
        (counted,) = rules.evaluate(model, spark.table("chars")).to_pandas().itertuples()
        assert counted.positives == counted.support == 2
        assert spark.table("chars").where(counted.sql).count() == 2
    finally:
        spark.sql("DROP TABLE chars")


def test_columns_that_sql_would_read_otherwise_are_refused(spark, upload):
    model, tonight, _ = demo_case(rows=2_000)
    table = upload(tonight)
    with pytest.raises(InputError, match="if case is ignored"):
        demo_rules().evaluate(model, table.selectExpr("*", "1 AS DECLINES_7D"))
    if spark.version >= "4":
        caseless = table.withColumn("channel", table.channel.cast("string collate UTF8_LCASE"))
        with pytest.raises(InputError, match="COLLATE UTF8_BINARY"):
            demo_rules().evaluate(model, caseless)
