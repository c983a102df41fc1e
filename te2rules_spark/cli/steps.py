"""The steps that the jobs share, from reading their inputs to writing the manifest."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from te2rules_spark import storage
from te2rules_spark.api.rule_list import RuleList
from te2rules_spark.cli import manifest, runs
from te2rules_spark.cli.gates import Gate, book_gates
from te2rules_spark.cli.options import ExplainOptions, JobOptions
from te2rules_spark.cli.tables.csv_layout import Needs
from te2rules_spark.cli.tables.reader import TableReader
from te2rules_spark.readers.ensemble import Ensemble
from te2rules_spark.readers.load import read_model
from te2rules_spark.report import html, terminal, tracking
from te2rules_spark.rules.saved import to_json


@dataclass(frozen=True)
class Outcome:
    folder: str
    text: str
    """The result, for a terminal."""
    gates: list[Gate]

    @property
    def passed(self) -> bool:
        return all(gate.passed for gate in self.gates)


class Run:
    """One run of a job, with the facts that its steps leave for the manifest."""

    def __init__(self, command: str, options: JobOptions, spark: Any) -> None:
        self.options = options
        self.spark = spark
        self.rules: RuleList | None = None
        self.folder = runs.RunFolder(options.out, spark)
        self.facts: dict[str, Any] = {"command": command, "run_date": options.run_date}
        self._inputs: dict[str, Any] = {}
        self._seconds: dict[str, float] = {}
        self._started = runs.now()
        storage.prepare_folder(options.out, spark)

    @cached_property
    def ensemble(self) -> Ensemble:
        return read_model(
            self.options.model,
            missing=self.options.missing,
            allow_pickle=self.options.allow_pickle,
            spark=self.spark,
            scratch=self.options.scratch,
        )

    def load_list(self, location: str, may_lack_runs: bool = False) -> runs.Found | None:
        found = runs.find(location, runs.RULES, self.spark, may_lack_runs)
        self.rules = self.read_list("rules", found) if found else None
        return found

    def read_list(self, role: str, found: runs.Found) -> RuleList:
        self._inputs[role] = found.file
        return RuleList.load(found.file)

    def mining_settings(self) -> dict[str, Any]:
        """A refreshed list is mined as the old one was, but for the settings that are given."""
        saved = self.rules.book.settings if self.rules is not None else {}
        search = ("min_precision", "max_rules", "method", "num_stages", "min_support", "seed")
        return {name: saved[name] for name in search if name in saved} | self.options.settings()

    def table(self, role: str, source: str, where: str | None) -> Any:
        self._inputs[role] = {"source": source, "where": where}
        return TableReader(self.options, self._needs(), self.spark).read(source, where)

    def _needs(self) -> Needs:
        options = self.options
        copied = [options.id_col, *options.carry] if isinstance(options, ExplainOptions) else []
        needs = Needs(
            self.ensemble, options.feature_cols, options.categories, options.prediction_col, copied
        )
        if self.rules is None:
            return needs
        book = self.rules.book
        # A retrained model that names its own columns may have others than the list's.
        inherits_names = book.model == self.ensemble.id or None in needs.feature_names
        return replace(
            needs,
            feature_cols=needs.feature_cols
            or (book.settings["feature_cols"] if inherits_names else None),
            categories=needs.categories or book.settings["categories"],
            rule_columns=[name for name, column in book.columns.items() if column.kind != "string"],
        )

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[phase] = round(time.perf_counter() - start, 3)

    def write_list(self, rules: RuleList, report: str) -> None:
        self.folder.write(runs.RULES, to_json(rules.book))
        self.folder.write("rules.sql", rules.to_sql().rstrip("\n") + "\n")
        self.folder.write("report.html", report)

    def finish_list(self, rules: RuleList, more_gates: Sequence[Gate] = ()) -> Outcome:
        book = rules.book
        self.write_list(rules, html.book_html(book))
        if self.options.mlflow:
            self.facts["mlflow_run"] = tracking.log_book(book)
        gates = [*book_gates(book, self.options), *more_gates]
        return self.finish(manifest.book_figures(book), terminal.book_text(book), gates)

    def finish(self, figures: Mapping[str, Any], text: str, gates: list[Gate]) -> Outcome:
        outcome = Outcome(self.folder.path, text, gates)
        finished = runs.now()
        total = round((finished - self._started).total_seconds(), 3)
        model = {"location": self.options.model, "resolved_to": self.ensemble.source}
        self.folder.finish(
            {
                **self.facts,
                "passed": outcome.passed,
                "gates": [asdict(gate) for gate in gates],
                "started": self._started.isoformat(),
                "finished": finished.isoformat(),
                "model": asdict(self.ensemble.id) | model,
                "inputs": self._inputs,
                **figures,
                "seconds": {**figures["seconds"], **self._seconds, "total": total},
                "versions": manifest.versions(self.spark),
            }
        )
        return outcome
