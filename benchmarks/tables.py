"""Large made-up tables with their models, written once and then reused.

`demo` has a few planted kinds of abuse. The others are hard for any rule list. The score of
`smooth` is mostly a sum over many columns, so its boundary is oblique. In `overlapping`, many
patterns of three columns overlap, on top of a few smooth effects.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

from benchmarks.common import Folders, in_new_process
from te2rules_spark.demo.accounts import make_accounts, train_model

ROWS_PER_FILE = 250_000
_TRAINING_ROWS = 300_000


def table_files(
    folders: Folders, kind: str, rows: int, columns: int = 40, night: int = 0
) -> list[str]:
    """Parquet files with `rows` rows. Each `night` has accounts of its own."""
    folder = folders.out / f"{kind}-{columns}-night-{night}"
    folder.mkdir(exist_ok=True)
    files = [folder / f"{part:03}.parquet" for part in range(rows // ROWS_PER_FILE)]
    if not all(file.exists() for file in files):
        in_new_process(_write_table, files, kind, columns, night)
    return list(map(str, files))


def model_file(folders: Folders, kind: str, trees: int = 300, columns: int = 40) -> Path:
    file = folders.out / f"{kind}-{columns}-{trees}-trees.json"
    if not file.exists():
        in_new_process(_write_model, file, kind, trees, columns)
    return file


def _write_table(files: list[Path], kind: str, columns: int, night: int) -> None:
    for part, file in enumerate(files):
        if not file.exists():
            rows = made_up(kind, ROWS_PER_FILE, columns, 1 + night, part * ROWS_PER_FILE)
            rows.drop(columns="label").to_parquet(file.with_suffix(".part"), index=False)
            file.with_suffix(".part").rename(file)


def _write_model(file: Path, kind: str, trees: int, columns: int) -> None:
    history = made_up(kind, _TRAINING_ROWS * 40 // columns, columns, 0, 0)
    if kind == "demo":
        model = train_model(history, trees, 6)
    else:
        model = XGBClassifier(n_estimators=trees, max_depth=6, learning_rate=0.1)
        model.fit(history.drop(columns=["account_id", "label"]), history["label"])
    model.save_model(file)


def made_up(kind: str, rows: int, columns: int = 40, seed: int = 0, start: int = 0) -> pd.DataFrame:
    if kind == "demo":
        return make_accounts(rows, seed, start)
    random = np.random.default_rng([seed, start])
    loadings = 0.35 * np.random.default_rng(0).normal(size=(6, columns))
    x = (random.normal(size=(rows, columns)) + random.normal(size=(rows, 6)) @ loadings).astype(
        "f4"
    )
    score = {"smooth": _smooth_score, "overlapping": _overlapping_score}[kind](x)
    label = random.random(rows) < 1 / (1 + np.exp(-1.5 * (score - 6)))
    x[:, ::2], x[:, 1::4] = np.exp(x[:, ::2]).round(2), np.floor(3 * x[:, 1::4])
    x[random.random(rows) < 0.1, 3] = np.nan
    table = pd.DataFrame(x, columns=[f"x{number}" for number in range(columns)])
    return table.assign(account_id=start + np.arange(rows), label=label)


def _smooth_score(x: np.ndarray) -> np.ndarray:
    score = x[:, :7] @ [1.3, 1, 0.8, 0.7, 0.5, 0.4, 0.3] + 0.6 * x[:, 11] * x[:, 12]
    return score + (3 * ((x[:, 7] > 1) & (x[:, 8] > 0.8)) + 2.5 * ((x[:, 9] < -1) & (x[:, 10] > 1)))


def _overlapping_score(x: np.ndarray) -> np.ndarray:
    plan = np.random.default_rng(1)
    score = 1.5 + x[:, :3] @ [0.5, 0.4, 0.3]
    for _ in range(14):
        columns, signs = plan.choice(24, 3, replace=False), plan.choice([-1, 1], 3)
        score += plan.uniform(3, 5.5) * (x[:, columns] * signs > plan.uniform(1, 1.6, 3)).all(
            axis=1
        )
    return score
