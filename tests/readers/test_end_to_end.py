"""Every kind of model through the public API, held to its library and to Spark SQL."""

import numpy as np
import pandas as pd
import pytest

from te2rules_spark import RuleList, RuleMiner
from te2rules_spark.readers.encoders import plain_labels
from te2rules_spark.readers.load import read_model
from tests.readers import spark_zoo, walker, zoo

pytestmark = pytest.mark.filterwarnings("ignore:Found unknown categories", "ignore:X does not have")


def mine_save_load_explain(case, table, frame, tmp_path):
    """The reloaded rules and their explanations of `frame`, which holds `table` with ids."""
    mined = RuleMiner(max_rules=5, **case.settings).fit(case.model, frame)
    mined.save(tmp_path / "rules.json")
    rules = RuleList.load(tmp_path / "rules.json")
    pd.testing.assert_frame_equal(rules.to_pandas(), mined.to_pandas())
    explained = rules.explain(case.model, frame, id_col="id")
    if not isinstance(explained, pd.DataFrame):
        explained = pd.DataFrame([row.asDict() for row in explained.collect()])
    explained = explained.sort_values("id")

    scores, flags = case.predict(table)
    assert explained.id.tolist() == np.flatnonzero(flags).tolist()
    np.testing.assert_allclose(explained.score, scores[flags], rtol=0, atol=2e-6)
    assert len(rules) and "unexplained" not in set(explained.status)
    return rules, explained, flags


def assert_sql_selects_the_counted_rows(frame, rules, explained, flags):
    listed = rules.to_pandas()[["sql", "support", "positives"]].to_numpy().tolist()
    used = explained[["rule_sql", "support", "positives"]].to_numpy().tolist()
    counts = {sql: (support, positives) for sql, support, positives in listed + used}
    found = frame.selectExpr("id", f"array({', '.join(counts)}) AS hits").collect()
    hits = np.array([row.hits for row in sorted(found)]) == True  # noqa: E712 (null is no match)
    selected = dict(zip(counts, hits.T, strict=True))
    assert {sql: (rows.sum(), flags[rows].sum()) for sql, rows in selected.items()} == counts
    assert all(selected[row.rule_sql][row.id] for row in explained.itertuples())


def with_ids(table):
    return table.assign(id=np.arange(len(table)))


@pytest.mark.parametrize("kind", zoo.BUILDERS)
def test_a_model_is_explained_exactly(spark, kind, tmp_path):
    case = zoo.build(kind)
    table = walker.with_edge_rows(zoo.read(case), case.table, most=300)
    found = mine_save_load_explain(case, table, with_ids(table), tmp_path)
    if kind == "one-hot intervals":  # Outside pandas, an interval is its text.
        names = plain_labels(table.plan.cat.categories, "categories")
        table = table.assign(plan=table.plan.cat.rename_categories(names))
    with_ids(table).to_parquet(tmp_path / "table")
    assert_sql_selects_the_counted_rows(spark.read.parquet(str(tmp_path / "table")), *found)


@pytest.mark.parametrize("kind", spark_zoo.KINDS)
def test_a_spark_model_is_explained_exactly(spark, kind, tmp_path, request):
    from pyspark.ml.functions import vector_to_array

    case = spark_zoo.build(kind, spark)
    ensemble = read_model(case.model)
    table = (
        case.table if ensemble.prepare else walker.with_edge_rows(zoo.read(case), case.table, 300)
    )
    frame = spark_zoo.to_spark(spark, with_ids(table))
    # The engines give the same rules, so Spark mines only where the model's input needs it.
    needs_spark = ensemble.prepare or "vector" in table
    if needs_spark or request.config.getoption("--connect"):
        found = mine_save_load_explain(case, table, frame, tmp_path)
    else:
        found = mine_save_load_explain(case, table, with_ids(table), tmp_path)
    prepared = ensemble.prepare(frame) if ensemble.prepare else frame
    assert_sql_selects_the_counted_rows(prepared, *found)
    if "vector" in table:
        as_array = prepared.withColumn("vector", vector_to_array("vector"))
        assert_sql_selects_the_counted_rows(as_array, *found)
