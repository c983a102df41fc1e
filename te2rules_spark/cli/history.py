"""Which earlier run a job starts from.

Runs stand in the order of their dates, so rerunning an old date neither sees what came later nor
changes what later nights pick up. A run without a date goes on top of all that finished before it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from pydantic import AwareDatetime, BaseModel, ValidationError

from te2rules_spark import __version__, storage
from te2rules_spark.cli.runs import EXPLANATIONS, MANIFEST, RULES, TAIL
from te2rules_spark.errors import InputError
from te2rules_spark.rules.book import ModelId


class PastRun(BaseModel):
    """The part of a manifest by which runs are chosen."""

    folder: str = ""
    command: str
    run_date: date | None
    finished: AwareDatetime
    passed: bool
    model: dict[str, Any]
    settings: dict[str, Any]
    inputs: dict[str, Any]
    counts: dict[str, Any]
    files: list[str]
    versions: dict[str, Any] = {}

    @property
    def model_id(self) -> ModelId:
        return ModelId(self.model["description"], self.model["fingerprint"])

    def has_rules_in(self, name: str) -> bool:
        """A night without flags, or on a queue, says nothing about which rules still hold."""
        return bool(self.counts.get("tail_rules" if name == TAIL else "rules"))

    def started_from(self, other: PastRun, role: str = "rules") -> bool:
        return str(self.inputs.get(role)).split("/")[-2:-1] == [os.path.basename(other.folder)]

    @property
    def is_repeatable(self) -> bool:
        """Whether the same inputs would lead the search to the same rules again."""
        # A run that counted no borderline accounts had a search that confirmed no rule.
        is_alike = (
            self.versions.get("te2rules_spark") == __version__ and "borderline" in self.counts
        )
        return is_alike and not self.settings.get("time_limit")


@dataclass(frozen=True)
class Found:
    file: str
    run: PastRun | None = None
    """Set if the file was picked among the runs of a folder."""


@dataclass
class History:
    """The runs that a job of `day` can see. Each folder is read once."""

    day: date | None
    spark: Any
    _folders: dict[str, dict[str, PastRun | None]] = field(default_factory=dict)

    def find(self, location: str, name: str, may_lack_runs: bool = False) -> list[Found]:
        """The files `name` to choose from, best first. `location` is one, its run, or many runs."""
        if location.endswith((".json", ".txt", ".sql")) or os.path.isfile(location):
            return [Found(location)]
        if storage.holds(location, MANIFEST, self.spark):
            return [Found(storage.join(location, name))]
        for folder, run in self._read(location).items():
            if run is None:
                raise InputError(
                    f"{storage.join(folder, MANIFEST)} is not the manifest of a run. Move its "
                    "folder away, or name the run to use."
                )
        complete = [run for run in self._read(location).values() if run and name in run.files]
        passed = [run for run in complete if run.passed]
        good = self._best_first(run for run in passed if run.has_rules_in(name))
        if good or may_lack_runs or (passed and name == TAIL):
            return [Found(storage.join(run.folder, name), run) for run in good]
        if complete:
            raise InputError(
                f"No run in {location} passed its gates{' with a rule' if name == RULES else ''}. "
                "To use one all the same, name its folder."
            )
        command = "explain" if name == TAIL else "mine"
        raise InputError(
            f"{location} holds no complete run with a {name}. Check the path, or run `{command}` "
            "first."
        )

    def explain_run(self, location: str) -> PastRun:
        """The run at `location` or, in a folder of runs, the last that passed for the day."""
        runs = [run for run in self._read(location).values() if run and run.passed]
        if storage.holds(location, MANIFEST, self.spark):
            text = storage.read_bytes(storage.join(location, MANIFEST), self.spark)
            runs = list(filter(None, [_parse(text, location.rstrip("/"))]))
        runs = [
            run for run in runs if EXPLANATIONS in run.files and self.day in (None, run.run_date)
        ]
        if not runs:
            day = f" for {self.day}" if self.day else ""
            raise InputError(f"{location} holds no good run of explain{day}. Check the path.")
        return self._best_first(runs)[0]

    def is_old(self, out: str) -> bool:
        """Whether a later date has passed, in `out` or in a folder that `find` has searched."""
        day = self.day
        return bool(day and any(run.run_date and run.run_date > day for run in self._passed(out)))

    def last_of_the_day(self, out: str, matches: Callable[[PastRun], bool]) -> PastRun | None:
        """The run that this one repeats, if any."""
        if self.day is None:
            return None
        same = (run for run in self._passed(out) if run.run_date == self.day and matches(run))
        return max(same, key=lambda run: run.finished, default=None)

    def _passed(self, out: str) -> list[PastRun]:
        self._read(out)
        runs = (run for folder in self._folders.values() for run in folder.values())
        return [run for run in runs if run and run.passed]

    def _best_first(self, runs: Iterable[PastRun]) -> list[PastRun]:
        """Back in time from the day, and only then forward."""
        dated, latest = [], date.min
        for run in sorted(runs, key=lambda run: run.finished):
            latest = max(latest, run.run_date or latest)
            dated.append((run.run_date or latest, run))
        dated.sort(key=lambda pair: pair[0])
        day = self.day or date.max
        until = [run for its_day, run in dated if its_day <= day]
        return until[::-1] + [run for _, run in dated[len(until) :]]

    def _read(self, location: str) -> dict[str, PastRun | None]:
        """By folder. None stands for a manifest that is not one of ours."""
        place = _place(location)
        if place not in self._folders:
            texts = storage.read_in_subfolders(location, MANIFEST, self.spark)
            folders = {storage.join(location, name): text for name, text in texts.items()}
            self._folders[place] = {f: _parse(text, f) for f, text in folders.items()}
        return self._folders[place]


def is_same_place(one: str, other: str) -> bool:
    return _place(one) == _place(other)


def _place(location: str) -> str:
    return storage.for_spark(location).rstrip("/")


def _parse(text: bytes, folder: str) -> PastRun | None:
    try:
        return PastRun.model_validate_json(text).model_copy(update={"folder": folder})
    except ValidationError:
        return None
