"""What each job can be told. Every field is both a flag and a config key."""

from __future__ import annotations

import re
from datetime import date, datetime, timedelta, timezone
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, PrivateAttr, field_validator

from te2rules_spark.settings import Settings

Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)]
Share = Annotated[float, Field(ge=0, le=1)]

A_LIST = "a run, a folder of runs, a rules.json or a text file of rules"

_DAYS_AGO = {"today": 0, "yesterday": 1}


class EngineOptions(Settings):
    unused: ClassVar[frozenset[str]] = frozenset()
    """Settings that mean nothing to this command."""

    engine: Literal["spark", "local"] = Field(
        default="spark", description="'local' works in this process, with no JVM"
    )

    def settings(self) -> dict[str, Any]:
        """Only the settings that were given, so that a saved list's own fill in the rest."""
        return self.model_dump(include=self.model_fields_set & set(Settings.model_fields))


class DemoOptions(EngineOptions):
    """Make an accounts table, train a model, mine its rules and explain its flags."""

    out: Text = Field(default="out/demo", description="each demo makes a new folder in this one")
    rows: int = Field(default=50_000, ge=1_000, description="accounts in the table")
    trees: int = Field(default=100, ge=1, description="trees in the model")
    depth: int = Field(default=4, ge=1, description="depth of each tree")


class ReadingOptions(EngineOptions):
    """What it takes to find and read a model and a table."""

    format: Text | None = Field(
        default=None, description="of files whose name does not say: csv, or another Spark format"
    )
    reader_options: dict[str, str] = Field(
        default={}, description="options of the table's reader, such as sep or encoding"
    )
    run_date: date | None = Field(
        default=None, description="YYYY-MM-DD, today or yesterday (in UTC); fills in {run_date}"
    )
    allow_pickle: bool = Field(
        default=False, description="load a pickled model, which can run any code"
    )

    @property
    def counted_columns(self) -> list[str]:
        """The columns of `by`, and `label_col`."""
        return []

    @field_validator("run_date", mode="before")
    @classmethod
    def _is_a_day(cls, value: Any) -> Any:
        if str(value) in _DAYS_AGO:
            return datetime.now(timezone.utc).date() - timedelta(days=_DAYS_AGO[value])
        if value is None or re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)):
            return value
        raise ValueError("must be YYYY-MM-DD, today or yesterday")

    @field_validator("reader_options", mode="before")
    @classmethod
    def _values_are_text(cls, options: Any) -> Any:
        if not isinstance(options, dict):
            return options
        return {
            name: str(value).lower() if isinstance(value, int | float) else value
            for name, value in options.items()
        }


class JobOptions(ReadingOptions):
    model: Text = Field(description="the saved model: a path, a URI or an MLflow URI")
    data: Text = Field(description="the table: Parquet or CSV files, or a catalog table's name")
    out: Text = Field(description="each run makes a new folder in this one")
    where: Text | None = Field(default=None, description="a SQL condition that picks the rows")
    scratch: Text | None = Field(
        default=None, description="a path or catalog schema to use where Spark refuses to cache"
    )
    mlflow: bool = Field(default=False, description="log the rules, figures and report to MLflow")
    min_fidelity: Share | None = Field(
        default=None, description="gate: least share of rows on which list and model agree"
    )
    min_explained: Share | None = Field(
        default=None, description="gate: least share of the flagged rows that get a rule"
    )
    min_list_precision: Share | None = Field(
        default=None, description="gate: least share of the list's matches that the model flags"
    )
    allow_empty: bool = Field(
        default=False, description="gate: let a table with no rows, or a list with no rule, pass"
    )


class CountingOptions(JobOptions):
    """What `mine` and `evaluate` can count besides agreement with the model."""

    by: Texts = Field(default=[], description="also count per segment of these columns")
    label_col: Text | None = Field(
        default=None, description="the column with what really happened, for each rule's real rate"
    )

    @property
    def counted_columns(self) -> list[str]:
        return [*self.by, self.label_col] if self.label_col else self.by


class MineOptions(CountingOptions):
    """Mine a rule list from a model and a table."""

    rules: Text | None = Field(default=None, description=f"a list to refresh: {A_LIST}")
    holdout: float | Text | None = Field(
        default=None, description="rows to test the list on: a table, or a share of the data"
    )
    holdout_where: Text | None = Field(
        default=None, description="a SQL condition that picks the rows of the holdout table"
    )

    @field_validator("holdout")
    @classmethod
    def _a_number_is_a_share(cls, value: float | str | None) -> float | str | None:
        if value is None or not re.fullmatch(r"-?\d*\.?\d+(e-\d+)?", str(value)):
            return value
        if not 0 < float(value) < 1:
            raise ValueError("must be a table, or a share in (0, 1) such as 0.2")
        return float(value)


class EvaluateOptions(CountingOptions):
    """Count a saved, edited or hand-written list on a table."""

    unused = frozenset(
        {"max_rules", "max_conditions", "method", "num_stages", "time_limit"}
        | {"drivers", "counterfactuals"}
    )

    rules: Text = Field(description=f"the list: {A_LIST}")
    first: int | None = Field(default=None, ge=1, description="edit: keep only this many rules")
    drop: Texts = Field(default=[], description="edit: the ids of rules to leave out")
    add: Texts = Field(default=[], description="edit: rules to add, each a conjunction in SQL")


class ExplainOptions(JobOptions):
    """Give each flagged account a rule that explains its flag."""

    only_for_refresh: ClassVar[frozenset[str]] = frozenset({"max_rules", "method"})

    _mine_section: dict[str, Any] = PrivateAttr(default_factory=dict)
    """The holdout and gates that the config gives `mine`, and so a refresh."""

    rules: Text = Field(description=f"the list: {A_LIST}")
    id_col: Text = Field(description="the column that names an account")
    carry: Texts = Field(default=[], description="columns to copy into the explanations")
    all_matches: bool = Field(default=False, description="also list every rule that matches")
    previous: Text | None = Field(
        default=None, description="tail rules to start from: their file, run or folder of runs"
    )
    reference: Text | None = Field(
        default=None, description="the population to count on, if the data holds only flagged rows"
    )
    reference_where: Text | None = Field(
        default=None, description="a SQL condition that picks the rows of the reference table"
    )
    refresh: bool = Field(
        default=False, description="refresh the list first if it was mined from another model"
    )
    table: Text | None = Field(default=None, description="a catalog table for the explanations")
    table_format: Literal["delta", "iceberg", "parquet", "orc"] | None = Field(
        default=None, description="that table's format"
    )
    date_col: Text = Field(default="run_date", description="that table's partition column")
    min_listed: Share | None = Field(
        default=None, description="gate: least share of the flagged rows that get a list rule"
    )

    def for_refresh(self, rules: str, out: str) -> MineOptions:
        """The options of the `mine` that a refresh is. Of two gates, the stricter holds."""
        given = self.model_dump(include=self.model_fields_set & set(JobOptions.model_fields))
        given |= {"rules": rules, "out": out, "min_explained": self.min_listed}
        if self.reference:
            # What population says of the data does not hold for the reference.
            given |= {"data": self.reference, "where": self.reference_where, "population": True}
        for name, value in self._mine_section.items():
            is_gate = name.startswith("min_")
            given[name] = max(value, given.get(name) or 0) if is_gate else value
        return MineOptions.model_construct(**given)


JOBS: dict[str, type[JobOptions]] = {
    "mine": MineOptions,
    "evaluate": EvaluateOptions,
    "explain": ExplainOptions,
}
