# Databricks notebook source
# MAGIC %md
# MAGIC # The paper's method, stage by stage
# MAGIC TE2Rules (Lal, Chen and Mithal, arXiv 2206.14359) builds rules from a model's own tree
# MAGIC nodes. A node stands for the tests on the path to it. This notebook follows the search on a
# MAGIC model small enough to read, then sets it beside the default method.
# MAGIC
# MAGIC Install `te2rules-spark` first, as `docs/databricks.md` describes.
# MAGIC Outside Databricks, run `python notebooks/paper_method.py`.

# COMMAND ----------

if "dbutils" not in globals():
    from outside_databricks import dbutils, display, spark

dbutils.widgets.text("rows", "20000", "Accounts to make")
dbutils.widgets.text("scratch", "", "Scratch schema (where caching is refused)")
rows = int(dbutils.widgets.get("rows"))
scratch = dbutils.widgets.get("scratch") or None

# COMMAND ----------

# MAGIC %md
# MAGIC ## A small model
# MAGIC Its flags are the only labels from here on. This is the first of its trees.

# COMMAND ----------

from te2rules_spark.demo.accounts import CATEGORIES, make_accounts, train_model

accounts = make_accounts(rows)
model = train_model(accounts, trees=12, depth=3)
print(model.get_booster().get_dump()[0])

# COMMAND ----------

# MAGIC %md
# MAGIC ## Stage 1: single nodes
# MAGIC Every node but the roots is a candidate, and is counted on the table.
# MAGIC - One that matches no flagged row is dropped.
# MAGIC - One that reaches `min_precision` is a *solution*.
# MAGIC - The rest *survive* to the next stage.
# MAGIC
# MAGIC A greedy set cover then picks the list from the solutions. A table this small needs no
# MAGIC Spark, so these cells pass the pandas frame.

# COMMAND ----------

from te2rules_spark import RuleMiner

exact = {"min_precision": 1.0, "max_rules": None, "categories": CATEGORIES}
display(RuleMiner(method="paper", num_stages=1, **exact).fit(model, accounts))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Stage 2: pairs of nodes
# MAGIC Survivors from different trees are joined, and a row must pass the tests of both. The
# MAGIC rules get narrower, and so precise enough to explain rows that no single node could.

# COMMAND ----------

display(RuleMiner(method="paper", num_stages=2, **exact).fit(model, accounts))

# COMMAND ----------

# MAGIC %md
# MAGIC ## To the end, on Spark
# MAGIC Stage *k* joins survivors that share all their nodes but one. It always ends, because a
# MAGIC row's leaves together fix its score. At precision 1.0 the list then agrees with the model
# MAGIC on every row. On Spark, each stage is a DataFrame join and a distributed count.

# COMMAND ----------

from dataclasses import asdict

import pandas as pd

on_spark = spark.createDataFrame(accounts)
paper = RuleMiner(method="paper", **exact).fit(model, on_spark, scratch=scratch)
display(pd.DataFrame(asdict(stage) for stage in paper.book.stages))
print(paper.fidelity)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Beside the default method
# MAGIC The number of candidates grows as a power of the number of nodes, which rules out deep
# MAGIC stages on a large model. `method="guided"` joins only the nodes on the paths of rows that
# MAGIC are still unexplained, and then polishes and confirms each rule. Its counts are as exact.

# COMMAND ----------

guided = RuleMiner(method="guided", **exact).fit(model, accounts)
fresh = make_accounts(rows, seed=1)
comparison = pd.DataFrame(
    {
        "method": method,
        "rules": len(rules),
        "conditions": rules.to_pandas()["conditions"].sum(),
        "fidelity": rules.fidelity.overall,
        "fidelity on fresh rows": rules.evaluate(model, fresh).fidelity.overall,
    }
    for method, rules in {"paper": paper, "guided": guided}.items()
)
display(comparison)
