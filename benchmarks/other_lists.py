"""The comparison of `lists` on other tables, and on scikit-learn's models too."""

from __future__ import annotations

from typing import Any

import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from xgboost import XGBClassifier

from benchmarks.common import Folders
from benchmarks.lists import Case, compare
from benchmarks.tables import made_up

# A table, a kind of model, its trees and depth, and the rows and stages that te2rules can manage.
_CASES = [
    ("smooth", "xgboost", 60, 4, 8_000, 2),
    ("heloc", "xgboost", 40, 4, 4_000, 2),
    ("give_me_credit", "xgboost", 80, 4, 12_000, 2),
    ("demo", "boosting", 60, 4, 12_000, 2),
    ("vehicle_fraud", "xgboost", 60, 5, 8_000, 2),
    ("give_me_credit", "boosting", 30, 3, 20_000, 3),
    ("heloc", "forest", 20, 4, 6_000, 2),
    ("adult_train", "forest", 30, 5, 6_000, 2),
    ("bank_train", "boosting", 40, 4, 8_000, 2),
]
_TABLE_ROWS = 100_000


def run(folders: Folders) -> None:
    compare(
        {
            "{}, {} {}x{}".format(*case).replace("_train", ""): _case(folders, *case)
            for case in _CASES
        }
    )


def _case(
    folders: Folders, name: str, kind: str, trees: int, depth: int, rows: int, stages: int
) -> Case:
    table = (
        made_up(name, _TABLE_ROWS).drop(columns="account_id")
        if name in ("demo", "smooth")
        else folders.table(name).sample(frac=1, random_state=1)
    )
    label, cut = table.pop("label").astype(int), int(0.7 * len(table))
    # te2rules takes no categories, no missing values, and no XGBoost model with names of its own.
    table = pd.get_dummies(table).astype(float).fillna(-1)
    table.columns = [f"f{number}" for number in range(table.shape[1])]
    size: dict[str, Any] = {"n_estimators": trees, "max_depth": depth, "random_state": 0}
    model = {
        "xgboost": XGBClassifier(**size, learning_rate=0.1, n_jobs=1),
        "boosting": GradientBoostingClassifier(**size, max_features=0.3),
        "forest": RandomForestClassifier(**size),
    }[kind]
    return Case(model.fit(table[:cut], label[:cut]), table[:rows], table[cut:], stages)
