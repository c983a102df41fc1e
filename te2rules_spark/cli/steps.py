"""The steps that the jobs share, from reading their inputs to writing the manifest."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from te2rules_spark import storage
from te2rules_spark.api.inheriting import read_inheriting
from te2rules_spark.api.rule_list import RuleList
from te2rules_spark.cli import manifest, runs
from te2rules_spark.cli.gates import Gate, book_gates
from te2rules_spark.cli.history import Found, History
from te2rules_spark.cli.options import ExplainOptions, JobOptions
from te2rules_spark.cli.tables.needs import Needs
from te2rules_spark.cli.tables.reader import TableReader
from te2rules_spark.cli.tables.versions import Versions
from te2rules_spark.readers.ensemble import Ensemble
from te2rules_spark.report import html, terminal, tracking
from te2rules_spark.report.filing import Filing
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
        self.history = History(options.run_date, spark)
        self.versions = Versions()
        self.facts: dict[str, Any] = {"command": command, "run_date": options.run_date}
        self._inputs: dict[str, Any] = {}
        self._seconds: dict[str, float] = {}
        self._started = runs.now()
        storage.prepare_folder(options.out, spark)

    @cached_property
    def ensemble(self) -> Ensemble:
        """Load the list first: the model is read with its `missing` and `rounds`."""
        return read_inheriting(
            self.options.model,
            self.options.settings(),
            None if self.rules is None else self.rules.book,
            allow_pickle=self.options.allow_pickle,
            spark=self.spark,
            scratch=self.options.scratch,
        )

    def load_list(self, found: Found) -> None:
        self.use_list(self.read_list("rules", found), found.file)
        vars(self).pop("ensemble", None)

    def use_list(self, rules: RuleList, file: str) -> None:
        self.rules, self._inputs["rules"] = rules, file

    def read_list(self, role: str, found: Found) -> RuleList:
        self._inputs[role] = found.file
        return RuleList.load(found.file)

    def table(self, role: str, source: str, where: str | None) -> Any:
        self._inputs[role] = {"source": source, "where": where}
        options, book = self.options, None if self.rules is None else self.rules.book
        copied = [options.id_col, *options.carry] if isinstance(options, ExplainOptions) else []
        needs = Needs.of(self.ensemble, options, book, copied)
        reader = TableReader(
            needs, self.spark, options.data, options.format, options.reader_options, self.versions
        )
        table = reader.read(source, where)
        if source in self.versions.by_source:
            # It is text, because many JSON readers would round a snapshot id.
            self._inputs[role]["version"] = str(self.versions.by_source[source])
        return table

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[phase] = round(time.perf_counter() - start, 3)

    def write_list(self, rules: RuleList, report: str, set_aside: Collection[str] = ()) -> None:
        used = tuple(counted for counted in rules if counted.rule.id not in set_aside)
        sql = RuleList(replace(rules.book, rules=used)).to_sql()
        self.folder.write(runs.RULES, to_json(rules.book))
        self.folder.write("rules.sql", sql.rstrip("\n") + "\n")
        self.folder.write("report.html", report)

    def filing(self, gates: Sequence[Gate]) -> Filing:
        """What a report needs to name this run, and to say first that it failed."""
        model = self.ensemble.source or self.options.model
        refreshed = "refresh" in self._seconds
        return Filing(self.folder.id, self.options.run_date, model, self._inputs, gates, refreshed)

    def finish_list(self, rules: RuleList, more_gates: Sequence[Gate] = ()) -> Outcome:
        book = rules.book
        gates = [*book_gates(book, self.options), *more_gates]
        filing = self.filing(gates)
        self.write_list(rules, html.book_html(book, filing))
        if self.options.mlflow:
            self.facts["mlflow_run"] = tracking.log_book(book, filing)
        text = terminal.book_text(book, filing=filing)
        return self.finish(manifest.book_figures(book), text, gates)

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
