# Databricks notebook source
# MAGIC %md
# MAGIC # Quick start
# MAGIC Train a model on made-up marketplace accounts, turn it into a short list of rules, and give
# MAGIC every account that it flags a reason. Nothing is written to your catalog.
# MAGIC
# MAGIC Install `te2rules-spark` first, as `docs/databricks.md` describes.
# MAGIC Outside Databricks, run `python notebooks/quick_start.py`.

# COMMAND ----------

if "dbutils" not in globals():
    from outside_databricks import dbutils, display, displayHTML, spark

dbutils.widgets.text("rows", "100000", "Accounts to make")
dbutils.widgets.text("scratch", "", "Scratch schema (where caching is refused)")
rows = int(dbutils.widgets.get("rows"))
scratch = dbutils.widgets.get("scratch") or None

# COMMAND ----------

# MAGIC %md
# MAGIC ## A model and a table
# MAGIC Put your own here: any fitted tree ensemble, or the path or MLflow URI of a saved one, and
# MAGIC a Spark or pandas DataFrame with its features. No labels are needed, because the rules
# MAGIC describe what the model does.

# COMMAND ----------

from te2rules_spark.demo.accounts import CATEGORIES, make_accounts, train_model

history = make_accounts(rows)
model = train_model(history)
accounts = spark.createDataFrame(history)
display(accounts.select(accounts.columns[:8]).limit(5))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Mine the rules
# MAGIC Of the rows that a rule matches, the model must flag at least `min_precision`, 95%. A fifth
# MAGIC of the table is held out, to show how the list does on rows that it was not mined from.
# MAGIC `categories` is for XGBoost up to 3.0, which keeps no names for its category codes.
# MAGIC `features` says how people read each column, and which ones an account cannot change.

# COMMAND ----------

from te2rules_spark import RuleMiner
from te2rules_spark.demo.features import FEATURE_SETTINGS

print(FEATURE_SETTINGS["refund_rate"], FEATURE_SETTINGS["country"])
miner = RuleMiner(max_rules=20, categories=CATEGORIES, features=FEATURE_SETTINGS)
rules = miner.fit(model, accounts, holdout=0.2, scratch=scratch)
display(rules)

# COMMAND ----------

# MAGIC %md
# MAGIC The full report adds charts, the features in use and a filter. It is one file, which you
# MAGIC can save and send on.

# COMMAND ----------

displayHTML(rules.to_html())

# COMMAND ----------

# MAGIC %md
# MAGIC ## Use the rules without the model
# MAGIC `transform` gives each row the id of its rule, or null. Each rule is also plain SQL.

# COMMAND ----------

tonight = spark.createDataFrame(make_accounts(rows, seed=1, start=rows))
display(rules.transform(tonight).groupBy("rule_id").count().orderBy("count", ascending=False))

# COMMAND ----------

first_rule = rules.to_pandas().iloc[0]
print(first_rule["sql"])
print(f"selects {tonight.where(first_rule['sql']).count():,} of tonight's accounts")

# COMMAND ----------

# MAGIC %md
# MAGIC ## Explain every flagged account
# MAGIC An account that the list misses gets a *tail* rule, mined from tonight's table and held to
# MAGIC the same precision. Use or write the explanations inside the `with` block, while the table
# MAGIC is still cached.
# MAGIC
# MAGIC Each row also has `drivers`, what raised its score, and `clears_if`, the smallest change
# MAGIC that would clear its flag. A card shows them. They are facts about the model, and not
# MAGIC causes or advice.

# COMMAND ----------

with rules.explaining(model, tonight, "account_id", scratch=scratch) as run:
    explanations = run.explanations
    display(explanations.groupBy("status").count())
    riskiest = explanations.orderBy("score", ascending=False).take(3)

for row in riskiest:
    display(rules.card(row, tail=run.tail))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Ask about one account
# MAGIC `why` needs no table. For an account that is not flagged, it says what held the score
# MAGIC down and what would flag it. With `before`, it says what moved the score.

# COMMAND ----------

yesterday = tonight.first().asDict()
display(rules.why(model, yesterday, id_col="account_id"))

# COMMAND ----------

today = {**yesterday, "declines_7d": 15, "cards_added_30d": 6, "small_payment_share": 0.9}
display(rules.why(model, today, before=yesterday, id_col="account_id", tail=run.tail))

# COMMAND ----------

# MAGIC %md
# MAGIC Next: `nightly` runs this on a schedule, and `paper_method` shows how the search works.
