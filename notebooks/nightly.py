# Databricks notebook source
# MAGIC %md
# MAGIC # The nightly run
# MAGIC Reads one date of a catalog table and a model from MLflow, and writes one explanation per
# MAGIC flagged account to another table. Schedule it as a job, with `run_date` set to
# MAGIC `{{job.start_time.iso_date}}`.
# MAGIC
# MAGIC With `model` and `accounts_table` blank it runs on made-up data, and writes the tables
# MAGIC `te2rules_demo_accounts` and `te2rules_demo_explanations` to the current schema.
# MAGIC
# MAGIC Install `te2rules-spark` first, as `docs/databricks.md` describes.
# MAGIC Outside Databricks, run `python notebooks/nightly.py`.

# COMMAND ----------

import os
from datetime import date

if "dbutils" not in globals():
    from outside_databricks import dbutils, display, displayHTML, spark

on_databricks = "DATABRICKS_RUNTIME_VERSION" in os.environ
widgets = {
    "model": ("", "Model, such as models:/main.risk.abuse@champion"),
    "accounts_table": ("", "Table of accounts"),
    "id_col": ("account_id", "Its id column"),
    "date_col": ("snapshot_date", "Its date column"),
    "run_date": ("", "Date to explain (blank: today)"),
    "output_table": ("account_explanations", "Table for the explanations"),
    "out": ("/Volumes/main/default/te2rules" if on_databricks else "out", "Folder for the runs"),
    "mine": ("yes", "Mine or refresh the list first (yes or no)"),
    "population": ("yes", "The table holds every account, flagged or not (yes or no)"),
    "allow_pickle": ("no", "Load a pickled model, which can run any code (yes or no)"),
    "min_list_precision": ("0.8", "Least share of the list's matches that are flagged"),
    "min_covered": ("0.5", "Least share of the flagged rows that a new list covers"),
    "min_fidelity": ("", "Least agreement between list and model (blank: no gate)"),
    "features": ("", "YAML file of the columns' labels and formats"),
    "scratch": ("", "Scratch schema (where caching is refused)"),
    "demo_rows": ("50000", "Made-up accounts"),
}
for name, (default, label) in widgets.items():
    dbutils.widgets.text(name, default, label)
given = {name: dbutils.widgets.get(name) for name in widgets}
run_date = date.fromisoformat(given["run_date"]) if given["run_date"] else date.today()
for name in ("mine", "population", "allow_pickle"):
    if given[name] not in ("yes", "no"):
        raise ValueError(f"{name} is {given[name]!r}, but must be yes or no.")

# COMMAND ----------

# MAGIC %md
# MAGIC ## Made-up data, if you named none

# COMMAND ----------

import json

import mlflow
from pyspark.sql import functions as F

from te2rules_spark.demo.accounts import CATEGORIES, make_accounts, train_model
from te2rules_spark.demo.features import FEATURE_SETTINGS

table_format = "delta" if on_databricks else "parquet"
passed_on = (
    "population",
    "allow_pickle",
    "min_list_precision",
    "min_fidelity",
    "features",
    "scratch",
)
shared_flags = [f"--{name.replace('_', '-')}={given[name]}" for name in passed_on if given[name]]

if not given["model"] and not given["accounts_table"]:
    rows = int(given["demo_rows"])
    with mlflow.start_run(run_name="te2rules demo model"):
        booster = train_model(make_accounts(rows)).get_booster()
        logged = mlflow.xgboost.log_model(
            booster, "model", model_format="json", pip_requirements=["xgboost"]
        )
    given |= {
        "model": logged.model_uri,
        "accounts_table": "te2rules_demo_accounts",
        "output_table": "te2rules_demo_explanations",
        "out": f"{given['out']}/demo",
    }
    accounts = spark.createDataFrame(make_accounts(rows, seed=run_date.toordinal()))
    dated = accounts.withColumn(given["date_col"], F.lit(run_date))
    dated.write.format(table_format).mode("overwrite").saveAsTable(given["accounts_table"])
    # XGBoost up to 3.0 keeps no names for its category codes.
    shared_flags += ["--categories", json.dumps(CATEGORIES)]
    shared_flags += ["--features", given["features"] or json.dumps(FEATURE_SETTINGS)]

# COMMAND ----------

# MAGIC %md
# MAGIC ## Mine, then explain
# MAGIC These are the commands that `spark-submit` runs, here in the notebook's own session. Each
# MAGIC makes a new folder under `out`, and both log to one MLflow run.
# MAGIC - `mine` starts from the last list, so the rules that still hold keep their ids.
# MAGIC - `explain` starts from last night's tail rules, and replaces only this date's rows.
# MAGIC - A run that fails a gate stops the notebook and leaves the output table as it was.

# COMMAND ----------

from te2rules_spark.cli.main import main

rules_folder, explained_folder = f"{given['out']}/rules", f"{given['out']}/explained"
shared_flags += [
    *("--model", given["model"], "--data", given["accounts_table"]),
    *("--where", f"`{given['date_col']}` = '{run_date}'", "--run-date", str(run_date)),
    *("--rules", rules_folder, "--mlflow"),
]
explain_flags = [
    *("--out", explained_folder, "--previous", explained_folder, "--refresh"),
    *("--id-col", given["id_col"]),
    *("--table", given["output_table"], "--table-format", table_format),
]


def run_command(command: str, flags: list[str]) -> None:
    if exit_code := main([command, *shared_flags, *flags]):
        raise RuntimeError(f"{command} ended with exit code {exit_code}. The cause is above.")


with mlflow.start_run(run_name=f"te2rules {run_date}") as tracked:
    if given["mine"] == "yes":
        run_command("mine", ["--out", rules_folder, "--min-explained", given["min_covered"]])
    run_command("explain", explain_flags)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Tonight's report, and the first accounts to review

# COMMAND ----------

displayHTML(mlflow.artifacts.load_text(f"{tracked.info.artifact_uri}/te2rules/explain/report.html"))

# COMMAND ----------

from te2rules_spark import RuleList
from te2rules_spark.cli.history import History

night = History(run_date, spark).explain_run(explained_folder).folder
rules, tail = RuleList.load(f"{night}/rules.json"), RuleList.load(f"{night}/tail.json")
tonight = spark.table(given["output_table"]).where(F.col("run_date") == F.lit(run_date))
for row in tonight.orderBy("score", ascending=False).take(3):
    display(rules.card(row, tail=tail))
