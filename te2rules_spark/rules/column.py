"""A feature as a table holds it: all that text and SQL need besides a rule's bounds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from te2rules_spark.rules.rule import Category

Kind = Literal["boolean", "integer", "float32", "float64", "decimal", "string"]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    scale: int = 0
    """Digits after the point, for a decimal."""
    element_of: tuple[str, int] | None = None
    """The array or vector column that holds this feature, and its position there."""
    sentinel: tuple[float, float] | None = None
    """Values with `sentinel[0] < x <= sentinel[1]` count as missing."""
    yes_no: bool = False
    """The column holds only 0 and 1, so its conditions read as yes or no."""
    in_vector: bool = False
    """What holds it is a Spark ML vector, which SQL cannot index as it does an array."""
    is_guessed: bool = False
    """Only a written rule has named it so far, and no table has told its type."""

    @property
    def source(self) -> str:
        """The table's column to read."""
        return self.element_of[0] if self.element_of else self.name

    def value_of(self, category: Category) -> Category | None:
        """`category` in this column's type, or None if no value of that type is it.

        Spark's StringIndexer names the number 3 as "3" and the boolean true as "true".
        """
        if self.kind == "string":
            return str(category)
        if self.kind == "boolean":
            return _BOOLEANS.get(str(category).lower())
        try:
            number = float(category)
            if self.kind != "integer":
                return number
            if not number.is_integer():
                return None
            # A float cannot hold every 64-bit id.
            return int(category) if abs(number) >= 2**53 else int(number)
        except ValueError:
            return None


Columns = Mapping[str, Column]

_BOOLEANS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
