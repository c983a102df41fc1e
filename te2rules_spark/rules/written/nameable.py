"""The columns that a written rule may name, as far as they are known."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Container
from dataclasses import dataclass, replace

from te2rules_spark.rules.column import Column
from te2rules_spark.rules.features import RAW_NAMES, Names

_ELEMENT = re.compile(r"(.+)\[(\d+)\]")


class NotARule(Exception):
    """Its message says why, and what to write instead."""


@dataclass(frozen=True)
class Nameable:
    known: Collection[str] = ()
    """The names of the columns whose types are known."""
    typed: Callable[[Column], Column] = lambda column: column
    """Gives one of those, or an element of one, its type."""
    names: Names = RAW_NAMES
    categorical: Container[str] = ()
    """The columns that the model reads as categories, though they may hold numbers."""

    def column(self, written: str) -> Column:
        """As in SQL, letter case matters only between columns that differ in nothing else."""
        if name := self._resolved(written):
            return self.typed(Column(name, "float64"))
        if not (element := _ELEMENT.fullmatch(written)):
            return Column(written, "float64", is_guessed=True)
        source, at = self._resolved(element[1]), int(element[2])
        column = Column(f"{source or element[1]}[{at}]", "float64", 0, (source or element[1], at))
        return self.typed(column) if source else replace(column, is_guessed=True)

    def _resolved(self, written: str) -> str | None:
        if written in self.known:
            return written
        alike = [name for name in self.known if name.lower() == written.lower()]
        labelled = [name for name in self.known if self.names.label(name) == written]
        return next((names[0] for names in (alike, labelled) if len(names) == 1), None)
