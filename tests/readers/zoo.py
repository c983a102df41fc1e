"""A fitted model of every kind that needs no JVM, with its library's own scores and flags."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, model_selection, preprocessing, tree
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from te2rules_spark.data.binding import name_features
from te2rules_spark.engines.frames import as_frame
from te2rules_spark.readers.load import read_model
from te2rules_spark.settings import Settings

NUMBERS = ["amount", "visits", "opened", "ratio", "drift"]
CATEGORIES = ["country", "plan"]
COUNTRIES = ["DE", "FR", "US", "BR", "O'Hare \\", "<script>", "=${x}"]


@dataclass(frozen=True)
class Size:
    rows: int = 400
    trees: int = 6
    depth: int = 4


@dataclass(frozen=True, eq=False)
class Case:
    model: object
    table: pd.DataFrame
    """The rows that it was trained on."""
    predict: Callable
    """From a table to the library's own scores of the target, and its flags."""
    settings: dict = field(default_factory=dict)
    """What `RuleMiner` needs besides: a threshold or a target."""


def read(case):
    """The case's model as a run reads it, with what its file leaves open settled by the table."""
    return name_features(read_model(case.model), as_frame(case.table), Settings())


def accounts(rows, seed=0):
    """A table of awkward numbers and categories, with nulls, and each row's risk."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "amount": rng.integers(0, 100, rows) / 100,
            "visits": rng.poisson(3, rows),
            "opened": rng.integers(1_700_000_000, 1_700_002_000, rows),  # float32 steps by 128 here
            "ratio": rng.random(rows).round(2).astype(np.float32),
            "drift": rng.integers(-3, 4, rows) * 1e-6,
            "country": rng.choice(COUNTRIES, rows).astype(object),
            "plan": rng.choice([10, 20, 30], rows),
        }
    )
    for name in ("amount", "ratio", "country"):
        table.loc[rng.random(rows) < 0.12, name] = np.nan
    risk = (
        1.5 * ((table.amount > 0.6) | table.amount.isna())
        + 1.5 * table.country.isin(["DE", "O'Hare \\", "=${x}"])
        + 1.0 * table.country.isna()
        + 1.0 * (table.plan == 20)
        + 0.9 * (table.drift > 0)
        + 0.9 * (table.opened > 1_700_001_000)
        + 0.3 * table.visits
        + table.ratio.fillna(0)
        + rng.normal(0, 0.3, rows)
    )
    return table, risk.to_numpy()


def labels(risk, task):
    """The labels of a task, and the settings that pick what to explain."""
    if task == "value":
        return risk - risk.min() + 0.1, {}
    if task in ("grades", "named grades"):
        grades = np.digitize(risk, np.quantile(risk, [0.35, 0.7]))
        names = np.array(["low", "mid", "high"])
        return (grades, {"target": 2}) if task == "grades" else (names[grades], {"target": "high"})
    flags = risk > np.quantile(risk, 0.6)
    if task == "named flags":
        return np.where(flags, "abuse", "fine"), {"target": "abuse"}
    return flags.astype(int), {}


def between_values(predictions):
    """A threshold near the median that no prediction is within rounding of."""
    values = np.unique(predictions.round(4)).astype(np.float64)
    return float(values[len(values) // 2 - 1 :][:2].mean())


def numbers(table):
    return table[NUMBERS]


def complete(table):
    return table[NUMBERS].fillna(0.5)


def with_sentinel(table):
    return table[NUMBERS].fillna(-999)


def with_categories(table):
    return table.astype(dict.fromkeys(CATEGORIES, "category"))


def with_ordered_category(table):
    ordered = pd.CategoricalDtype([30, 10, 20], ordered=True)
    return table.astype({"country": "category", "plan": ordered})


def with_codes(table):
    return table[NUMBERS].assign(country=table.country.astype("category").cat.codes.astype(int) + 1)


def with_none(table):
    return table.assign(country=table.country.astype(object).where(table.country.notna(), None))


def with_bands(table):
    return table.assign(plan=pd.cut(table.ratio, [0.05, 0.5, 0.75, 1]))


def with_known_countries(table):
    return table.fillna({"country": "?"})


def everything(table):
    return table


def sklearn_style(make, columns, task, size, **fit_options):
    table, risk = accounts(size.rows)
    table, (truth, settings) = columns(table), labels(risk, task)
    if fit_options.pop("stop_early", False):
        noise = np.random.default_rng(0).random(len(table)) < 0.3
        fit_options["eval_set"] = [(table, truth ^ noise)]
    model = make(size).fit(table, truth, **fit_options)
    if task == "value":
        settings = {"threshold": between_values(model.predict(table))}

    def predict(rows):
        if task == "value":
            values = model.predict(rows).astype(np.float64)
            return values, values > settings["threshold"]
        if task == "outliers":
            return -model.score_samples(rows), model.predict(rows) == -1
        target = settings.get("target", 1)
        scores = model.predict_proba(rows)[:, list(model.classes_).index(target)]
        return scores, model.predict(rows).ravel() == target

    return Case(model, table, predict, settings)


def xgb(kind="XGBClassifier", **options):
    def make(size):
        sized = {"n_estimators": size.trees, "max_depth": size.depth, "n_jobs": 1}
        return getattr(pytest.importorskip("xgboost"), kind)(**sized | options)

    return make


def lgbm(kind="LGBMClassifier", **options):
    def make(size):
        sized = {"n_estimators": size.trees, "max_depth": size.depth, "num_leaves": 2**size.depth}
        small = {"min_child_samples": 5, "min_data_per_group": 5, "learning_rate": 0.3}
        library = pytest.importorskip("lightgbm")
        return getattr(library, kind)(**sized | small | options, n_jobs=1, verbose=-1)

    return make


def cat(kind="CatBoostClassifier", **options):
    def make(size):
        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
        library = pytest.importorskip("catboost")
        return getattr(library, kind)(iterations=size.trees, depth=size.depth, **quiet, **options)

    return make


def sk(kind, **options):
    def make(size):
        model = kind(random_state=0)
        sized = {"n_estimators": size.trees, "max_iter": size.trees, "max_depth": size.depth}
        sized |= {"learning_rate": 0.3}
        takes = model.get_params()
        return model.set_params(**{key: sized[key] for key in sized if key in takes} | options)

    return make


def piped(encoder, final, *, others="passthrough", sparse=False):
    def make(size):
        columns = make_column_transformer(
            (encoder, CATEGORIES), (others, NUMBERS), sparse_threshold=float(sparse)
        )
        return make_pipeline(clone(columns), final(size))

    return make


def after(*steps, final):
    return lambda size: make_pipeline(*map(clone, steps), final(size))


def calibrated(inner, **options):
    def make(size):
        pytest.importorskip("sklearn", "1.8" if options.get("method") == "temperature" else "1.3")
        return CalibratedClassifierCV(inner(size), cv=2, **options)

    return make


def cut(kind, inner, **options):
    def make(size):
        pytest.importorskip("sklearn", "1.5")
        return getattr(model_selection, kind)(inner(size), **options)

    return make


def voting(*members, **options):
    def make(size):
        named = [(f"member {n}", member(size)) for n, member in enumerate(members)]
        return ensemble.VotingClassifier(named, voting="soft", **options)

    return make


def bagging(member, kind=ensemble.BaggingClassifier):
    return lambda size: kind(member(size), n_estimators=3, max_features=4, random_state=0)


def log_target(inner):
    return lambda size: TransformedTargetRegressor(
        inner(size), func=np.log1p, inverse_func=np.expm1
    )


def own_features(table):
    return table.assign(visits=-np.sqrt(table.visits), amount=table.amount.clip(0.2, 0.8))


def in_bands(table):
    return table.assign(visits=pd.cut(table.visits, [-1, 1, 3, 6], labels=["few", "some", "many"]))


def by_country(table):
    return table.assign(country=table.country.map({"DE": 3, "FR": 1, "O'Hare \\": 2}))


def in_lower_case(table):
    return table.assign(country=table.country.str.lower().str[:1])


def squared_error(labels, scores):
    return scores - labels, np.ones_like(scores)


ONE_HOT = OneHotEncoder(handle_unknown="ignore")
RARE_ONE_HOT = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=5, drop="first")
ORDINAL = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
FILLED_ONE_HOT = make_pipeline(SimpleImputer(strategy="constant", fill_value="-"), ONE_HOT)
FILL = SimpleImputer(strategy="median")
BOOSTING, HIST = ensemble.GradientBoostingClassifier, ensemble.HistGradientBoostingClassifier
FOREST = ensemble.RandomForestClassifier
DEEPER = {"estimator": tree.DecisionTreeClassifier(max_depth=3)}
CATEGORICAL = {"cat_features": CATEGORIES}
COMBINED = {"cat_features": CATEGORIES, "max_ctr_complexity": 3, "model_size_reg": 0}
FILL_AND_SCALE = make_pipeline(FILL, StandardScaler())
LOG = FunctionTransformer(np.log1p)
MARK = SimpleImputer(add_indicator=True)
TARGET = preprocessing.TargetEncoder()
BANDS = make_column_transformer((OneHotEncoder(), ["visits"]), remainder="passthrough")

_KINDS = {
    "xgboost": (xgb(), numbers, "flags"),
    "xgboost categories": (xgb(enable_categorical=True), with_categories, "flags"),
    "xgboost zero missing": (xgb(enable_categorical=True, missing=0), with_categories, "flags"),
    "xgboost sentinel": (xgb(missing=-999), with_sentinel, "flags"),
    "xgboost dart": (xgb(booster="dart", rate_drop=0.4), numbers, "flags"),
    "xgboost pruned": (xgb(tree_method="exact", gamma=4, base_score=0.3), numbers, "flags"),
    "xgboost forest": (xgb("XGBRFClassifier"), numbers, "grades"),
    "xgboost multiclass": (xgb(num_parallel_tree=2, subsample=0.7), numbers, "grades"),
    "xgboost softmax": (xgb(objective="multi:softmax"), numbers, "grades"),
    "xgboost raw margin": (xgb(objective="binary:logitraw"), numbers, "flags"),
    "xgboost hinge": (xgb(objective="binary:hinge"), numbers, "flags"),
    "xgboost regressor": (xgb("XGBRegressor"), numbers, "value"),
    "xgboost poisson": (xgb("XGBRegressor", objective="count:poisson"), numbers, "value"),
    "lightgbm": (lgbm(), numbers, "named flags"),
    "lightgbm without nulls": (lgbm(sigmoid=0.7), complete, "flags"),
    "lightgbm categories": (lgbm(), with_categories, "flags"),
    "lightgbm ordered category": (lgbm(), with_ordered_category, "flags"),
    "lightgbm zero missing": (lgbm(zero_as_missing=True), with_categories, "flags"),
    "lightgbm forest": (
        lgbm(boosting_type="rf", subsample=0.7, subsample_freq=1),
        numbers,
        "flags",
    ),
    "lightgbm multiclass": (lgbm(boosting_type="dart"), numbers, "named grades"),
    "lightgbm one against rest": (lgbm(objective="multiclassova"), numbers, "grades"),
    "lightgbm regressor": (lgbm("LGBMRegressor", reg_sqrt=True), numbers, "value"),
    "lightgbm tweedie": (lgbm("LGBMRegressor", objective="tweedie"), numbers, "value"),
    "catboost": (cat(), numbers, "named flags"),
    "catboost nulls high": (cat(nan_mode="Max", boost_from_average=True), numbers, "flags"),
    "catboost lossguide": (cat(grow_policy="Lossguide"), numbers, "grades"),
    "catboost multiclass": (cat(), numbers, "named grades"),
    "catboost regressor": (cat("CatBoostRegressor"), numbers, "value"),
    "catboost poisson": (cat("CatBoostRegressor", loss_function="Poisson"), numbers, "value"),
    "catboost categories": (cat(**CATEGORICAL, one_hot_max_size=3), with_known_countries, "flags"),
    "catboost combinations": (cat(**COMBINED), with_known_countries, "grades"),
    "catboost lossguide categories": (
        cat("CatBoostRegressor", **CATEGORICAL, grow_policy="Lossguide"),
        with_known_countries,
        "value",
    ),
    "catboost filled categories": (
        piped(SimpleImputer(strategy="constant", fill_value="-"), cat(cat_features=[0, 1])),
        everything,
        "flags",
    ),
    "decision tree": (sk(tree.DecisionTreeClassifier), numbers, "named flags"),
    "random forest": (sk(FOREST, max_depth=None), complete, "flags"),
    "random forest regressor": (sk(ensemble.RandomForestRegressor), complete, "value"),
    "extra trees": (sk(ensemble.ExtraTreesClassifier), complete, "named grades"),
    "gradient boosting": (sk(BOOSTING), complete, "flags"),
    "gradient boosting exponential": (sk(BOOSTING, loss="exponential"), complete, "flags"),
    "gradient boosting multiclass": (sk(BOOSTING), complete, "grades"),
    "gradient boosting regressor": (sk(ensemble.GradientBoostingRegressor), complete, "value"),
    "hist boosting": (sk(HIST), numbers, "flags"),
    "hist boosting codes": (sk(HIST, categorical_features=["country"]), with_codes, "grades"),
    "hist boosting categories": (sk(HIST, categorical_features=CATEGORIES), everything, "flags"),
    "hist boosting poisson": (
        sk(ensemble.HistGradientBoostingRegressor, loss="poisson"),
        numbers,
        "value",
    ),
    "adaboost": (sk(ensemble.AdaBoostClassifier), complete, "named flags"),
    "adaboost multiclass": (sk(ensemble.AdaBoostClassifier, **DEEPER), complete, "grades"),
    "calibrated adaboost": (calibrated(sk(ensemble.AdaBoostClassifier)), complete, "flags"),
    "eliminated features": (
        lambda size: RFE(xgb()(size), n_features_to_select=3),
        numbers,
        "flags",
    ),
    "log target": (log_target(lgbm("LGBMRegressor")), numbers, "value"),
    "isolation forest": (sk(ensemble.IsolationForest, max_features=3), complete, "outliers"),
    "one-hot forest": (piped(ONE_HOT, sk(FOREST), others=FILL), everything, "flags"),
    "one-hot strict": (piped(OneHotEncoder(), sk(HIST)), everything, "flags"),
    "one-hot rare": (piped(RARE_ONE_HOT, lgbm()), everything, "flags"),
    "one-hot filled": (piped(FILLED_ONE_HOT, sk(BOOSTING), others=FILL), everything, "flags"),
    "one-hot sparse xgboost": (piped(ONE_HOT, xgb(), sparse=True), everything, "flags"),
    "ordinal xgboost": (piped(ORDINAL, xgb()), everything, "flags"),
    "ordinal hist": (piped(ORDINAL, sk(HIST, categorical_features=[0, 1])), everything, "flags"),
    "scaled xgboost": (after(StandardScaler(), final=xgb()), numbers, "flags"),
    "log xgboost": (after(LOG, preprocessing.MinMaxScaler(), final=xgb()), numbers, "flags"),
    "filled log forest": (after(FILL, LOG, final=sk(FOREST)), numbers, "flags"),
    "quantile lightgbm": (
        after(preprocessing.QuantileTransformer(n_quantiles=50), final=lgbm()),
        numbers,
        "flags",
    ),
    "power hist": (after(preprocessing.PowerTransformer(), final=sk(HIST)), numbers, "flags"),
    "one-hot bins": (after(preprocessing.KBinsDiscretizer(4), final=xgb()), complete, "flags"),
    "own function": (after(FunctionTransformer(own_features), final=xgb()), numbers, "flags"),
    "own bands": (after(FunctionTransformer(in_bands), BANDS, final=xgb()), numbers, "flags"),
    "own mapping": (after(FunctionTransformer(by_country), final=xgb()), everything, "flags"),
    "own spelling": (
        after(FunctionTransformer(in_lower_case), final=piped(ONE_HOT, lgbm())),
        everything,
        "flags",
    ),
    "marked categories": (
        piped(make_pipeline(clone(MARK).set_params(strategy="most_frequent"), ONE_HOT), xgb()),
        everything,
        "flags",
    ),
    "marked and selected": (after(MARK, SelectKBest(k=5), final=sk(BOOSTING)), numbers, "flags"),
    "target encoded": (piped(make_pipeline(TARGET, StandardScaler()), xgb()), everything, "grades"),
    "one-hot none": (piped(FILLED_ONE_HOT, xgb()), with_none, "flags"),
    "one-hot intervals": (piped(ONE_HOT, lgbm()), with_bands, "flags"),
    "sparse filled xgboost": (piped(ONE_HOT, xgb(), others=FILL, sparse=True), everything, "flags"),
    "sparse scaled xgboost": (
        piped(ONE_HOT, xgb(), others=FILL_AND_SCALE, sparse=True),
        everything,
        "flags",
    ),
    "calibrated folds": (calibrated(piped(RARE_ONE_HOT, lgbm())), everything, "named flags"),
    "calibrated isotonic": (calibrated(xgb(), method="isotonic", ensemble=False), numbers, "flags"),
    "calibrated multiclass": (calibrated(sk(BOOSTING), method="isotonic"), complete, "grades"),
    "calibrated temperature": (calibrated(sk(FOREST), method="temperature"), complete, "flags"),
    "tuned cut": (cut("TunedThresholdClassifierCV", sk(FOREST), cv=2), complete, "flags"),
    "fixed cut": (
        cut("FixedThresholdClassifier", calibrated(cat()), threshold=0.3, pos_label="abuse"),
        numbers,
        "named flags",
    ),
    "fixed margin": (
        cut("FixedThresholdClassifier", sk(HIST), threshold=1, response_method="decision_function"),
        numbers,
        "flags",
    ),
    "soft voting": (
        voting(xgb(), sk(FOREST), after(StandardScaler(), final=lgbm()), weights=[2, 1, 1]),
        complete,
        "named flags",
    ),
    "bagged trees": (bagging(sk(tree.DecisionTreeClassifier)), complete, "flags"),
    "bagged boosters": (
        bagging(lgbm("LGBMRegressor"), ensemble.BaggingRegressor),
        complete,
        "value",
    ),
    "lightgbm own loss": (lgbm("LGBMRegressor", objective=squared_error), numbers, "value"),
}
BUILDERS = {name: partial(sklearn_style, *recipe) for name, recipe in _KINDS.items()} | {
    "xgboost stopped early": partial(
        sklearn_style,
        xgb(n_estimators=40, early_stopping_rounds=3),
        numbers,
        "flags",
        stop_early=True,
        verbose=False,
    ),
    "lightgbm codes": partial(
        sklearn_style, lgbm(), with_codes, "flags", categorical_feature=["country"]
    ),
}


@cache
def build(kind, size=Size()):
    _require_library_support(kind)
    return BUILDERS[kind](size)


def _require_library_support(kind):
    if kind in ("xgboost categories", "xgboost zero missing"):
        pytest.importorskip("xgboost", "3.1")  # the first to store category names
    if kind in ("hist boosting categories", "target encoded"):
        pytest.importorskip(
            "sklearn", "1.4"
        )  # the first to take text, and a target of many classes
