"""Whether explanations are true of the model: do their rules hold, and do their conditions matter?

A table is cut in three. The model is trained and the list mined on the first part, the second is
explained, and the third is fresh. XGBoost's own predictions are the truth.
"""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd
import xgboost

from benchmarks.common import Folders, show
from benchmarks.tables import made_up
from te2rules_spark import RuleList, RuleMiner
from te2rules_spark.rules.rule import Condition, Rule
from tests import naive

_PUBLIC = {
    "give_me_credit": ["give_me_credit"],
    "heloc": ["heloc"],
    "bank_raw": ["bank_raw_test", "bank_raw_train"],
    "adult_raw": ["adult_raw_test", "adult_raw_train"],
}
_MADE_UP_ROWS = 300_000
_PROBED_ACCOUNTS, _REPLACEMENTS = 400, 24
_IDLE_LOG_ODDS, _LAPSED_PRECISION = 0.05, 0.9


def run(folders: Folders) -> None:
    rows = [
        {"table": name, **_measure(pd.concat(map(folders.table, parts)))}
        for name, parts in _PUBLIC.items()
    ]
    rows.append({"table": "mean of the four", **pd.DataFrame(rows).mean(numeric_only=True)})
    for kind in ("demo", "smooth", "overlapping"):
        table = made_up(kind, _MADE_UP_ROWS).drop(columns="account_id")
        rows.append({"table": kind, **_measure(table)})
    show(rows)


def _measure(table: pd.DataFrame) -> dict[str, float]:
    table = table.sample(frac=1, random_state=0).reset_index(drop=True)
    labels, third = table.pop("label"), len(table) // 3
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude=["number", "bool"]), "category"))
    mined, tonight, fresh = table[:third], table[third : 2 * third], table[2 * third : 3 * third]
    model = xgboost.XGBClassifier(
        n_estimators=200, max_depth=5, learning_rate=0.08, enable_categorical=True, n_jobs=1
    ).fit(mined, labels[:third])
    listed = RuleMiner().fit(model, mined)
    with listed.explaining(model, tonight.assign(row=tonight.index), "row") as explained:
        accounts = explained.explanations
    rules = {counted.rule.id: counted.rule for counted in (*listed, *explained.tail)}
    held = accounts["rule_id"].map(_precisions(rules, model, fresh))
    is_confirmed = accounts["confirmed"].astype(bool)
    probed = accounts["rule_id"].sample(min(_PROBED_ACCOUNTS, len(accounts)), random_state=0)
    return {
        "fresh": held.mean(),
        "confirmed": is_confirmed.mean(),
        "fresh if confirmed": held[is_confirmed].mean(),
        **_conditions(model, tonight, probed.map(rules)),
        "lapsed": _lapsed(listed, model, table[third : 3 * third]),
        "round bounds": _round_share(listed),
        "off": 100 * (1 - listed.evaluate(model, fresh).fidelity.overall),
    }


def _precisions(rules: dict[str, Rule], model: Any, table: pd.DataFrame) -> dict[str, float]:
    """A rule that matches no row is left out."""
    flagged = model.predict(table) == 1
    matched = {name: naive.matches(rule.conditions, table) for name, rule in rules.items()}
    return {name: flagged[rows].mean() for name, rows in matched.items() if rows.any()}


def _lapsed(listed: RuleList, model: Any, later: pd.DataFrame) -> float:
    precisions = _precisions({c.rule.id: c.rule for c in listed}, model, later)
    return sum(precision < _LAPSED_PRECISION for precision in precisions.values()) / len(listed)


def _round_share(listed: RuleList) -> float:
    """The share of the numbers in the list's text that have at most three significant digits."""
    numbers = re.findall(r"(?<![\w.])\d+(?:\.\d+)?(?![\w.])", " ".join(listed.to_pandas()["text"]))
    return np.mean([len(number.replace(".", "").strip("0")) <= 3 for number in numbers])


def _conditions(model: Any, table: pd.DataFrame, rules: pd.Series) -> dict[str, float]:
    """`rules` has an account's rule under that account's index in `table`."""
    matrix = xgboost.DMatrix(table.loc[rules.index], enable_categorical=True)
    shares = model.get_booster().predict(matrix, pred_contribs=True)
    drivers = table.columns[shares[:, :-1].argmax(axis=1)]
    random, probes, own = np.random.default_rng(0), [], []
    for (account, rule), margin in zip(rules.items(), shares.sum(axis=1), strict=True):
        probes += [_failing(table, account, condition, random) for condition in rule.conditions]
        own += [margin] * len(rule.conditions)
    probed = model.predict(pd.concat(probes), output_margin=True).reshape(len(own), -1)
    named = ({condition.feature for condition in rule.conditions} for rule in rules)
    return {
        "idle": np.mean(own - probed.mean(axis=1) < _IDLE_LOG_ODDS),
        "driver": np.mean([driver in names for driver, names in zip(drivers, named, strict=True)]),
        "conditions": len(own) / len(rules),
    }


def _failing(
    table: pd.DataFrame, account: Any, condition: Condition, random: np.random.Generator
) -> pd.DataFrame:
    """Copies of an account, each with the value of some row that fails the condition."""
    copies, column = table.loc[[account] * _REPLACEMENTS], table[condition.feature]
    values = column[~naive.passes(condition, table)]
    if not len(values):
        return copies
    drawn = values.iloc[random.integers(len(values), size=_REPLACEMENTS)]
    return copies.assign(**{condition.feature: drawn.array})
