# One file for all three jobs. Mine once, then schedule explain:
#
#   spark-submit --py-files te2rules_spark.zip jobs/mine.py    --config conf/nightly.yaml --run-date 2027-01-01
#   spark-submit --py-files te2rules_spark.zip jobs/explain.py --config conf/nightly.yaml --run-date today
#
# Keys at the top apply to every job that has them. A job's section wins over them, and flags win
# over both. On a cluster, make each `out` and `rules` a URI or a volume, such as s3://bucket/rules.

model: models/abuse.json              # or an MLflow URI, such as models:/abuse@champion
data: risk.accounts                   # a catalog table, or files such as s3://bucket/accounts/{run_date}
where: snapshot_date = '{run_date}'
population: true                      # data holds every account, however many are flagged tonight
min_precision: 0.95
# top: 0.01                           # an alert budget: flag at most this share of the rows
# max_conditions: 5                   # most columns that a rule may name
# features: features.yaml             # labels, formats, and what may change to clear a flag
min_list_precision: 0.8               # a gate: least share of the list's matches that are flagged

mine:
  out: out/rules
  rules: out/rules                    # refresh the last list, so that rules which hold keep their ids
  max_rules: 50
  holdout: 0.2                        # a refresh inside explain uses this holdout and these gates too
  min_explained: 0.5                  # a gate: least share of the flagged rows that the list covers

evaluate:
  rules: out/rules                    # the newest complete run there that passed its gates
  out: out/evaluated
  by: [country]                       # also count per segment
  # label_col: charged_back           # and each rule's real rate of this outcome
  min_explained: 0.5

explain:
  rules: out/rules
  refresh: true                       # when a new model is promoted, refresh the list first
  out: out/explained
  previous: out/explained             # start from last night's tail rules
  id_col: account_id
  carry: [country]
  drivers: 4                          # columns that raised each score; `all` or 0
  counterfactuals: true               # what would clear each flag
  table: risk.account_explanations    # a rerun replaces its own date's rows, and no others
  table_format: parquet               # delta on Databricks
  min_explained: 1.0                  # a gate: every flagged account gets a rule
