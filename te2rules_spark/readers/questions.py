"""What a model's file leaves open, and only the table can settle.

A model is first read without a table, and each question gets a provisional answer. If the table
then answers otherwise, the model is read again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import pyarrow as pa

Key = str | int
"""One of a model's inputs: its name, or else its position."""
Answer = TypeVar("Answer")


class TableColumn(Protocol):
    @property
    def type(self) -> pa.DataType: ...

    @property
    def is_category(self) -> bool:
        """It is a pandas category or text, or the `categories` setting names it."""

    def null_kinds(self) -> set[str]:
        """Which of "none" and "nan" a pandas column holds. Other tables have neither."""

    def distinct(self) -> list[str]:
        """Its values as text, in order, without missing ones."""


Lookup = Callable[[Key], TableColumn | None]
"""None for an input that is not one of the table's columns as it stands."""
Question = Callable[[Lookup | None], Answer]


@dataclass(frozen=True)
class Questions:
    lookup: Lookup | None = None
    """None while there is no table."""
    asked: list[tuple[Question[Any], Any]] = field(default_factory=list)
    keys: Sequence[Key | None] | None = None
    """Behind a pipeline's steps: the raw column that each position holds, if it holds one."""
    fills: Sequence[Any] = ()
    """Behind a pipeline's steps: what they put in each position for a missing value, or None."""

    def ask(self, question: Question[Answer]) -> Answer:
        def of_raw_table(lookup: Lookup | None) -> Answer:
            keys = self.keys
            if lookup is None or keys is None:
                return question(lookup)
            return question(lambda at: None if (key := keys[int(at)]) is None else lookup(key))

        answer = of_raw_table(self.lookup)
        self.asked.append((of_raw_table, answer))
        return answer

    def is_answered_otherwise(self, lookup: Lookup) -> bool:
        return any(question(lookup) != answer for question, answer in self.asked)

    def dtype_of(self, key: Key) -> str:
        """The column's NumPy type, where that makes a step round otherwise than float64 does."""

        def question(lookup: Lookup | None) -> str:
            column = lookup(key) if lookup else None
            return "f8" if column is None else _NARROW_TYPES.get(str(column.type), "f8")

        return self.ask(question)


_NARROW_TYPES = {
    "float": "f4",
    "int16": "i2",
    "uint16": "u2",
    "int8": "i1",
    "uint8": "u1",
    "bool": "?",
}
