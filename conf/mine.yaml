# te2rules-spark mine --config conf/mine.yaml
#
# Every key is also a flag (min_precision is --min-precision), and flags win.
# The values that are commented out are examples. Those under "The list" are the defaults.

model: models/abuse.json      # a path, a URI, or an MLflow URI such as models:/abuse@champion
data: data/accounts.parquet   # Parquet or CSV files, or a catalog table's name
out: out/rules                # each run makes a new folder in this one

# Which rows
population: true              # data holds every account, however many are flagged
# where: country <> 'US' AND orders_30d > 0
# holdout: 0.2                # test the list on a share of the rows, or on another table
# reader_options: {sep: ";", decimal: ",", encoding: iso-8859-1, nullValue: NA}

# The list
min_precision: 0.95           # least share of a rule's rows that the model flags
max_rules: 50                 # or `all`: as many as it takes to cover every flagged row
min_support: 1                # fewest rows that a rule may match
method: guided                # or `paper`: Algorithm 1 of the TE2Rules paper
seed: 0
# max_conditions: 5           # most columns that a rule may name
# num_stages: 3               # most tree nodes joined into one candidate
# time_limit: 600             # seconds after which the search stops with what it has

# Also count per segment, and against what really happened
# by: [country]
# label_col: charged_back

# Gates. A list that fails one is written, but later runs pass it over.
min_list_precision: 0.8       # least share of the list's matches that are flagged
min_explained: 0.5            # least share of the flagged rows that the list covers

# What "flagged" means. Later runs inherit these from the saved list.
# threshold: 0.8              # a score above this; by default, the model's own verdict
# top: 0.01                   # or an alert budget: at most this share of the rows
# target: fraud               # the class to explain; by default, the positive one
# prediction_col: flagged     # production's flags, which must agree with the model's

# How people read the columns: a mapping, or the path of a YAML file. It is saved with the list.
# features:
#   late_90: {label: Payments over 90 days late, code: R01, fixed: true}
#   utilization: {label: Share of credit used, format: .0%, direction: down}
#   age: {fixed: true, cite: false}       # no rule names it

# What the model does not store. Later runs inherit these too.
# feature_cols: [age, country, orders_30d]
# categories: {country: [DE, FR, NO, US]}   # in code order, for XGBoost up to 3.0
# missing: -999
# rounds: best                # or `all`, or a number of boosting rounds

engine: spark                 # or `local`: in this process, with no JVM
