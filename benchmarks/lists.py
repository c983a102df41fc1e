"""Fidelity and in-process speed beside te2rules and a CART surrogate, at te2rules' rule count."""

from __future__ import annotations

import multiprocessing
import os
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple
from unittest import mock

import pandas as pd

from benchmarks import peers
from benchmarks.common import Folders, comparisons, geometric_mean, load_classifier, show
from te2rules_spark import RuleMiner
from te2rules_spark.search import tuning
from te2rules_spark.space import grid

# The share of the training rows and the stages at which te2rules still finishes, slowest first.
CASES = {
    "adult_100_5": (0.1, 3),
    "bank_100_5": (0.1, 2),
    "compas_100_5": (1, 3),
    "adult_50_3": (1, 3),
    "bank_100_3": (0.1, 3),
    "adult_100_3": (0.1, 3),
    "bank_20_3": (1, None),
    "compas_50_5": (1, 3),
    "compas_50_3": (1, None),
    "adult_10_3": (1, None),
    "compas_10_3": (1, None),
}
_SLOW_SECONDS = 15
_SEEDS = 5


class Case(NamedTuple):
    model: Any
    train: pd.DataFrame
    test: pd.DataFrame
    stages: int | None
    """Those that te2rules is given."""


def ours(model: Any, train: Any, test: Any, seeds: int = 1, **settings: Any) -> peers.Outcome:
    """The mean over some seeds, as one may be lucky. The time is the median CPU time."""
    outcomes = []
    for seed in range(seeds):
        started = time.process_time()
        rules = RuleMiner(seed=seed, **settings).fit(model, train)
        seconds = time.process_time() - started
        held = rules.evaluate(model, test).fidelity
        off, pos = 100 * (1 - held.overall), 100 * held.positive
        outcomes.append(peers.Outcome(len(rules), comparisons(rules), off, pos, seconds))
    rules, conditions, off, pos, times = zip(*outcomes, strict=True)
    sizes = (round(statistics.mean(counts)) for counts in (rules, conditions))
    return peers.Outcome(*sizes, *map(statistics.mean, (off, pos)), statistics.median(times))


def run(folders: Folders) -> None:
    cases = {name: _case(folders, name, *how) for name, how in CASES.items()}
    rivals = compare(cases)
    _largest(folders, rivals)
    sizes = {name: rival.rules for name, rival in rivals.items() if rival}
    stages_alone(cases, sizes)
    round_bounds(cases, sizes)


def stages_alone(cases: dict[str, Case], sizes: dict[str, int]) -> None:
    """The guided stages and the cover, with no polishing, beside the paper's method."""
    rows = []
    for name, size in sizes.items():
        with mock.patch.object(tuning, "POLISHES", False):
            guided = ours(*cases[name][:3], max_rules=size)
        paper = ours(*cases[name][:3], max_rules=size, method="paper", num_stages=3)
        ratio = guided.off / paper.off
        rows.append({"model": name, "off": guided.off, "paper off": paper.off, "ratio": ratio})
    mean = geometric_mean([max(row["ratio"], 0.01) for row in rows])
    show([*rows, {"model": "geometric mean", "ratio": mean}])


def round_bounds(cases: dict[str, Case], sizes: dict[str, int]) -> None:
    """Lists with round bounds, beside lists with the model's own."""
    rows = []
    for name, size in sizes.items():
        rounded = ours(*cases[name][:3], _SEEDS, max_rules=size)
        with (
            mock.patch.object(grid, "round_edges", lambda splits: splits[:0]),
            mock.patch.multiple(
                tuning, COST_BY_DIGITS=(0.0,) * 5, LONG_BOUND_ROWS=0.0, WIDENING=0.0
            ),
        ):
            plain = ours(*cases[name][:3], _SEEDS, max_rules=size)
        ratio = rounded.off / plain.off
        rows.append({"model": name, "off": rounded.off, "not round": plain.off, "ratio": ratio})
    show([*rows, {"model": "geometric mean", "ratio": geometric_mean([r["ratio"] for r in rows])}])


def compare(cases: dict[str, Case]) -> dict[str, peers.Outcome | None]:
    """Show the cases side by side, and return what te2rules made of each."""
    with ProcessPoolExecutor(os.cpu_count(), multiprocessing.get_context("spawn")) as pool:
        jobs = {name: pool.submit(peers.te2rules, *case) for name, case in cases.items()}
    rivals = {name: job.result() for name, job in jobs.items()}
    rows = []
    for name in sorted(cases, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(3), name)):
        (model, train, test, _), theirs = cases[name], rivals[name]
        if theirs is None:
            print(f"te2rules did not finish {name} in {peers.TIME_LIMIT} s.")
            continue
        tree = peers.cart(train, model.predict(train), test, model.predict(test), theirs.rules)
        mine = ours(model, train, test, seeds=_SEEDS, max_rules=theirs.rules)
        row: dict[str, Any] = {"model": name, "rows": len(train)}
        for field in peers.Outcome._fields:
            row |= {field: getattr(mine, field), f"te2rules {field}": getattr(theirs, field)}
        rows.append(row | {"times faster": theirs.seconds / mine.seconds, "CART off": tree.off})
    show(rows)
    _summarise(pd.DataFrame(rows))
    return rivals


def _case(folders: Folders, name: str, share: float = 1, stages: int | None = None) -> Case:
    train, test = folders.features(name, "train"), folders.features(name, "test")
    model = load_classifier(folders.model(name))
    return Case(model, train[: int(share * len(train))], test, stages)


def _summarise(table: pd.DataFrame) -> None:
    ratio, is_slow = (
        table["off"] / table["te2rules off"],
        table["te2rules seconds"] >= _SLOW_SECONDS,
    )
    figures = {
        "disagreement against te2rules', geometric mean": geometric_mean(ratio.clip(lower=0.01)),
        "the same, worst case": ratio.max(),
        "conditions": f"{table['conditions'].sum()} against {table['te2rules conditions'].sum()}",
        "mean pos": f"{table['pos'].mean():.1f} against {table['te2rules pos'].mean():.1f}",
        "closer than CART": f"{(table['off'] < table['CART off']).sum()} of {len(table)}",
        f"times faster where te2rules needs {_SLOW_SECONDS} s, geometric mean": geometric_mean(
            table["times faster"][is_slow]
        ),
        "most seconds elsewhere": table["seconds"][~is_slow].max(),
    }
    show([{"figure": name, "value": value} for name, value in figures.items()])


def _largest(folders: Folders, rivals: dict[str, peers.Outcome | None]) -> None:
    paper = {"method": "paper", "num_stages": 3, "max_rules": None}
    runs: list[tuple[str, dict[str, Any], str]] = [
        ("adult_500_5", {}, "adult_100_5"),
        ("bank_500_5", {}, "adult_100_5"),
        ("adult_50_3", paper, "adult_50_3"),
    ]
    rows = []
    for name, settings, beside in runs:
        model, train, test, _ = _case(folders, name)
        mine, theirs = ours(model, train, test, seeds=_SEEDS, **settings), rivals[beside]
        faster = (theirs.seconds if theirs else peers.TIME_LIMIT) / mine.seconds
        row = {"model": name, "method": settings.get("method", "guided"), **mine._asdict()}
        rows.append(row | {"beside te2rules on": beside, "times faster": faster})
    show(rows)
