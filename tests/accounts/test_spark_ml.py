"""Drivers of Spark ML's models against Shapley's formula, on the nodes that Spark saves."""

import numpy as np
import pandas as pd
import pytest

from te2rules_spark import RuleMiner
from tests.accounts.changes import changed
from tests.kernels.test_contributions import shapley
from tests.readers import spark_zoo, zoo
from tests.readers.spark_zoo import to_spark

INPUTS = ["amount", "visits", "ratio", "country_code"]


def expected_value(nodes, is_forest, row, known, number=0):
    """The mean of a tree's leaves, and the weight of the node."""
    node = nodes[number]
    stats, split = node["impurityStats"], node["split"]
    weight = sum(stats) if is_forest else stats[0]
    if node["leftChild"] < 0:
        return stats[2] / weight if is_forest else node["prediction"], weight
    children = node["leftChild"], node["rightChild"]
    values, weights = zip(
        *(expected_value(nodes, is_forest, row, known, c) for c in children), strict=True
    )
    if split["featureIndex"] not in known:
        return np.average(values, weights=weights), weight
    value, left = row[split["featureIndex"]], split["leftCategoriesOrThreshold"]
    return values[not (value in left if split["numCategories"] > 0 else value <= left[0])], weight


@pytest.mark.classic_only
@pytest.mark.parametrize("is_forest", [True, False])
def test_drivers_equal_shapleys_formula(spark, is_forest, tmp_path):
    from pyspark.ml import Pipeline, classification, feature

    table, risk = zoo.accounts(400)
    table = table.fillna({"amount": 0.5, "ratio": 0.5})
    labels, settings = zoo.labels(risk, "grades" if is_forest else "flags")
    frame = to_spark(spark, table.assign(label=labels, row=range(400))).coalesce(1)
    stages = [
        feature.StringIndexer(inputCol="country", outputCol="country_code", handleInvalid="keep"),
        feature.VectorAssembler(inputCols=INPUTS, outputCol="features"),
        classification.RandomForestClassifier(numTrees=3, maxDepth=5, seed=0)
        if is_forest
        else classification.GBTClassifier(maxIter=3, maxDepth=4, seed=0),
    ]
    model = Pipeline(stages=stages).fit(frame)
    model.stages[-1].write().save(str(tmp_path / "trees"))
    saved = pd.read_parquet(tmp_path / "trees" / "data").groupby("treeID")["nodeData"]
    trees = [{node["id"]: node for node in nodes} for _, nodes in saved]
    scales = [1 / 3] * 3 if is_forest else 2 * np.array(model.stages[-1].treeWeights)
    model.write().save(str(tmp_path / "model"))

    rules = RuleMiner(max_rules=2, drivers="all", **settings).fit(tmp_path / "model", table)
    scored = model.transform(frame).where(f"prediction = {settings.get('target', 1)}")
    for row in scored.orderBy("country").take(4):

        def worth(known, vector=row.features):
            return np.dot(scales, [expected_value(t, is_forest, vector, known)[0] for t in trees])

        names = [name.removesuffix("_code") for name in INPUTS]
        truth = dict(zip(names, shapley(worth, len(names)), strict=True))
        drivers = rules.why(tmp_path / "model", row).drivers
        assert {d["feature"]: d["contribution"] for d in drivers} == pytest.approx(truth, abs=1e-12)


@pytest.mark.parametrize("kind", ["vector tree", "skipping forest"])
def test_a_row_gets_its_card_and_spark_clears_it(spark, kind):
    case = spark_zoo.build(kind, spark)
    rules = RuleMiner(max_rules=2, **case.settings).fit(case.model, to_spark(spark, case.table))
    row = to_spark(spark, case.table[case.predict(case.table)[1]]).first()
    card, account = rules.why(case.model, row), case.table[case.predict(case.table)[1]][:1]
    assert card.flagged and card.drivers and card.clears_if
    if kind == "vector tree":
        values = list(account["vector"].iloc[0])
        for change in card.clears_if:
            values[int(change["feature"].strip("vector[]"))] = float(change["becomes"])
        after = pd.DataFrame({"vector": [values]})
    else:
        after = changed(account, [card.clears_if])
    assert not case.predict(pd.concat([after, case.table], ignore_index=True))[1][0]
