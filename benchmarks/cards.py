"""Drivers, counterfactuals and `why`, beside woodelf-explainer, XGBoost's own and dice-ml.

Every time is CPU time on one thread, with the preparation of the trees and without compiling.
Set CARDS_SCALE to a share, such as 0.05, for a quick trial.
"""

from __future__ import annotations

import contextlib
import io
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xgboost
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from benchmarks.common import Folders, show
from benchmarks.tables import made_up
from te2rules_spark import RuleList, RuleMiner
from te2rules_spark.accounts.findings import Accounts, Examiner
from te2rules_spark.api.inputs import open_inputs
from te2rules_spark.kernels.binning import bin_columns
from te2rules_spark.rules.features import RAW_NAMES

_SCALE = float(os.environ.get("CARDS_SCALE", 1))
_TRAINING_ROWS, _ACCOUNTS, _DICED = 300_000, 100_000, 40
_PUBLIC = ("give_me_credit", "heloc", "bank_raw")


def run(folders: Folders) -> None:
    history = made_up("smooth", _scaled(_TRAINING_ROWS, 20_000)).drop(columns="account_id")
    # dice-ml and older forests take no missing values.
    history, labels = history.drop(columns="label").fillna(0), history["label"]
    models = {
        "XGBoost, 300 trees of depth 6": (
            xgboost.XGBClassifier(n_estimators=300, max_depth=6, learning_rate=0.1),
            1,
        ),
        "LightGBM, 100 trees of 255 leaves": (LGBMClassifier(num_leaves=255, verbose=-1), 0.05),
        "forest, 100 trees fully grown": (RandomForestClassifier(max_samples=0.1, n_jobs=-1), 0.02),
    }
    weighed, asked = [], []
    for name, (model, share) in models.items():
        model.fit(history, labels)
        accounts = _flagged(model, _scaled(int(_ACCOUNTS * share), 200))
        rules = RuleMiner(max_rules=10).fit(model, history[:50_000])
        with threadpool_limits(1):
            model.set_params(n_jobs=1)
            weighed.append({"model": name, **_contributions(rules, model, accounts)})
            asked.append({"model": name, **_why(rules, model, accounts, history)})
            if isinstance(model, xgboost.XGBClassifier):
                diced = _beside_dice(rules, model, accounts, history)
    for table in (weighed, asked, diced, [_cleared(*case) for case in _cases(folders)]):
        show(table)


def _scaled(size: int, least: int) -> int:
    return max(int(size * _SCALE), least)


def _flagged(model: Any, count: int) -> pd.DataFrame:
    parts: list[pd.DataFrame] = []
    while sum(map(len, parts)) < count:
        rows = made_up("smooth", min(60 * count, 500_000), seed=1, start=len(parts))
        rows = rows.drop(columns=["account_id", "label"]).fillna(0)
        parts.append(rows[model.predict(rows) == 1])
    return pd.concat(parts, ignore_index=True)[:count]


def _microseconds(function: Callable[[pd.DataFrame], Any], rows: pd.DataFrame) -> tuple[Any, float]:
    """The result, and the time a row."""
    started = time.process_time()
    return function(rows), 1e6 * (time.process_time() - started) / len(rows)


def _ours(rules: RuleList, model: Any, kind: str) -> Callable[[pd.DataFrame], Any]:
    """From reading the model to the result, as a task of `explain` finds it."""

    def examine(rows: pd.DataFrame) -> Any:
        reading = open_inputs(model, rows, {}, None, book=rules.book).reading
        wanted = ("all", None) if kind == "drivers" else (0, rules.book.profile)
        examiner = Examiner(reading, None, *wanted, RAW_NAMES)
        arrays = {name: pa.array(rows[name]) for name in reading.grid.sources}
        columns = bin_columns(reading.grid, arrays, len(rows))
        accounts = Accounts(reading.grid, columns, arrays, len(rows))
        found = examiner.examine(accounts)
        if kind == "drivers":
            return pd.DataFrame(found.contributions, columns=examiner.features)
        return examiner.changes(accounts, found.changes)

    return examine


def _contributions(rules: RuleList, model: Any, accounts: pd.DataFrame) -> dict[str, Any]:
    ours = _ours(rules, model, "drivers")
    ours(accounts[:20])
    found, own_time = _microseconds(ours, accounts)
    figures = {"accounts": len(accounts), "drivers, µs an account": own_time}
    for name, peer, rows in _shap_peers(model, accounts):
        theirs, their_time = _microseconds(peer, rows)
        theirs = pd.DataFrame(np.asarray(theirs)[:, : rows.shape[1]], columns=rows.columns)
        off = (found[: len(rows)] - theirs[found.columns]).abs().max(axis=1)
        figures |= {f"{name}, µs": their_time, f"times {name}": their_time / own_time}
        # On LightGBM, woodelf-explainer differs from the library itself for some rows.
        is_own = name != "woodelf-explainer"
        figures["largest difference" if is_own else "median difference"] = (
            off.max() if is_own else off.median()
        )
    return figures


def _shap_peers(model: Any, accounts: pd.DataFrame) -> Iterator[tuple[str, Any, pd.DataFrame]]:
    """woodelf-explainer repays its preparation over many rows, so it gets them all."""
    from woodelf import WoodelfExplainer

    def woodelf(rows: pd.DataFrame) -> Any:
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):
            values = np.asarray(WoodelfExplainer(model).shap_values(rows))
        return -values if isinstance(model, RandomForestClassifier) else values  # Its class is 0.

    def own(rows: pd.DataFrame) -> Any:
        if isinstance(model, LGBMClassifier):
            return model.predict(rows, pred_contrib=True)
        return model.get_booster().predict(xgboost.DMatrix(rows), pred_contribs=True)

    yield "woodelf-explainer", woodelf, accounts
    if not isinstance(model, RandomForestClassifier):
        yield "the library's own", own, accounts[: _scaled(1_000, 50)]


def _why(
    rules: RuleList, model: Any, accounts: pd.DataFrame, others: pd.DataFrame
) -> dict[str, Any]:
    ours = _ours(rules, model, "changes")
    ours(accounts[:20])
    figures = {"counterfactuals, µs an account": _microseconds(ours, accounts)[1]}
    flagged, unflagged = (
        rows[:20].to_dict("records")
        for rows in (accounts, others[:99][model.predict(others[:99]) == 0])
    )
    for name, rows, before in (
        ("flagged", flagged, None),
        ("unflagged", unflagged, None),
        ("with before", flagged, unflagged[0]),
    ):
        times = []
        for row in rows:
            started = time.process_time()
            str(rules.why(model, row, before=before))
            times.append(time.process_time() - started)
        figures[f"why, {name}, ms"] = 1000 * np.median(times)
    return figures


def _beside_dice(
    rules: RuleList, model: Any, accounts: pd.DataFrame, history: pd.DataFrame
) -> list[dict[str, Any]]:
    import dice_ml

    known, asked = history[:20_000].astype(float), accounts[: _scaled(_DICED, 3)].astype(float)
    data = dice_ml.Data(
        dataframe=known.assign(flag=model.predict(known)),
        continuous_features=list(known),
        outcome_name="flag",
    )

    def dice(rows: pd.DataFrame) -> pd.DataFrame:
        explainer = dice_ml.Dice(data, dice_ml.Model(model, backend="sklearn"), method="random")
        with contextlib.redirect_stderr(io.StringIO()):
            found = explainer.generate_counterfactuals(rows, 1, desired_class=0, random_seed=0)
        examples = (each.final_cfs_df_sparse for each in found.cf_examples_list)
        return pd.concat(examples, ignore_index=True)[list(rows)].astype(float)

    changes, own_time = _microseconds(_ours(rules, model, "changes"), accounts)
    theirs, their_time = _microseconds(dice, asked)
    results = []
    for name, after, seconds in (
        ("ours", _changed(asked, changes[: len(asked)].to_pylist()), own_time),
        ("dice-ml", theirs, their_time),
    ):
        passed = sum(
            np.abs(np.diff(np.sort(known[c]).searchsorted([asked[c], after[c]], "right"), axis=0))
            for c in known
        )
        results.append(
            {
                "counterfactuals": name,
                "µs an account": seconds,
                "times ours": seconds / own_time,
                "cleared %": 100 * (model.predict(after) == 0).mean(),
                "changes": (~np.isclose(after, asked, rtol=1e-6)).sum(axis=1).mean(),
                "median share of rows passed": np.median(passed) / len(known),
            }
        )
    return results


def _changed(rows: pd.DataFrame, changes: Any) -> pd.DataFrame:
    """`rows`, with each change made from the text that is shown."""
    records = rows.to_dict("records")
    for record, own in zip(records, changes, strict=True):
        for name, text in ((change["feature"], change["becomes"]) for change in own):
            is_text = rows[name].dtype == "category"
            record[name] = text if is_text else float({"true": 1, "false": 0}.get(text, text))
    return pd.DataFrame(records).astype(rows.dtypes.to_dict())


def _cases(folders: Folders) -> Iterator[tuple[str, pd.DataFrame]]:
    for name in _PUBLIC:
        files = sorted((folders.given / "data").glob(f"{name}*.parquet"))
        yield name, pd.concat(map(pd.read_parquet, files)).sample(frac=1, random_state=0)
    yield "demo", made_up("demo", _scaled(200_000, 20_000)).drop(columns="account_id")


def _cleared(name: str, table: pd.DataFrame) -> dict[str, Any]:
    """The model is trained and the list mined on one half, and the other half is explained."""
    rows, half = table.drop(columns="label").reset_index(drop=True), len(table) // 2
    rows = rows.astype({c: "category" for c in rows if not pd.api.types.is_numeric_dtype(rows[c])})
    model = xgboost.XGBClassifier(
        n_estimators=300, max_depth=6, learning_rate=0.05, enable_categorical=True
    ).fit(rows[:half], table["label"][:half])
    tonight = rows[half:].reset_index(drop=True)
    explained = RuleMiner().fit(model, rows[:half]).explain(model, tonight.reset_index(), "index")
    counts = explained["clears_if"].map(len)
    after = _changed(tonight.iloc[explained["index"]], explained["clears_if"])
    return {
        "table": name,
        "accounts": len(explained),
        "with a clears_if %": 100 * (counts > 0).mean(),
        "of those, cleared by predict %": 100 * (model.predict(after)[counts > 0] == 0).mean(),
        "one change %": 100 * (counts == 1).mean(),
        "most changes": counts.max(),
    }
