# Databricks notebook source
# MAGIC %md
# MAGIC # Review a list
# MAGIC Take a mined list, shape it by hand, see how it treats each segment, follow it through a
# MAGIC retraining, and export it as SQL. Nothing is written to your catalog.
# MAGIC
# MAGIC Install `te2rules-spark` first, as `docs/databricks.md` describes.
# MAGIC Outside Databricks, run `python notebooks/review.py`.

# COMMAND ----------

if "dbutils" not in globals():
    from outside_databricks import dbutils, display, spark

dbutils.widgets.text("rows", "100000", "Accounts to make")
dbutils.widgets.text("scratch", "", "Scratch schema (where caching is refused)")
rows = int(dbutils.widgets.get("rows"))
scratch = dbutils.widgets.get("scratch") or None

# COMMAND ----------

# MAGIC %md
# MAGIC ## Mine a list that people can sign
# MAGIC No rule may name more than five columns, and none may name the country. The model may still
# MAGIC use it, and the report says how much.

# COMMAND ----------

from te2rules_spark import RuleList, RuleMiner
from te2rules_spark.demo.accounts import CATEGORIES, make_accounts, train_model
from te2rules_spark.demo.features import FEATURE_SETTINGS

history = make_accounts(rows)
model = train_model(history)
features = {**FEATURE_SETTINGS, "country": {"label": "Country", "cite": False}}
miner = RuleMiner(max_rules=8, max_conditions=5, categories=CATEGORIES, features=features)
mined = miner.fit(model, spark.createDataFrame(history), scratch=scratch)
display(mined)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Try a rule of your own
# MAGIC A rule is a conjunction in SQL, on any column of the table. `evaluate` counts it exactly.

# COMMAND ----------

tonight = spark.createDataFrame(make_accounts(rows, seed=1, start=rows))
own = "declines_7d >= 10 and cards_added_30d >= 5 and small_payment_share > 0.7"
display(RuleList.parse(own).evaluate(model, tonight, categories=CATEGORIES, scratch=scratch))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Edit the list
# MAGIC Keep the first six rules, drop the second, and add yours. The edited list shows no total
# MAGIC until it has been counted.

# COMMAND ----------

edited = mined[:6].without(mined[1].rule.id).adding(own)
display(edited)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Count it, by segment and against what really happened
# MAGIC Precision is agreement with the model. The outcome rate is the share of accounts that turned
# MAGIC out to be abusive. Both come from one read of the table.

# COMMAND ----------

counted = edited.evaluate(model, tonight, by="country", label_col="label", scratch=scratch)
display(counted.segments[["country", "rows", "flag_rate", "coverage", "precision"]])
display(counted.to_pandas()[["rule_id", "support", "precision", "outcome_rate"]])

# COMMAND ----------

# MAGIC %md
# MAGIC ## Follow it through a retraining
# MAGIC A refresh keeps the rules that still earn their place, yours included. Of each other one it
# MAGIC says why it went, which rule is most like it now, and which bounds moved.

# COMMAND ----------

retrained = train_model(make_accounts(rows, seed=2))
refreshed = RuleMiner().fit(retrained, tonight, previous=counted, scratch=scratch)
changes = counted.compare(refreshed)
display(changes)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Export it
# MAGIC The query gives each row the id of its rule. Take `"duckdb"` or `"sqlite"` for those
# MAGIC databases, and leave `dialect` out for Spark SQL.

# COMMAND ----------

query = refreshed.to_sql("accounts", dialect="postgres")
print(query)
