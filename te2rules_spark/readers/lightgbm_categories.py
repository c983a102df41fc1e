"""Which features LightGBM's lists of pandas categories belong to.

The model holds a list per category column, in column order, but not the columns' names. Neither
are they simply the categorical features: an ordered category is split as a number, and a column
of integers can be declared categorical. So each list is matched to the values that its feature
took, and where that leaves a choice, the table's types settle it.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from te2rules_spark.errors import InputError
from te2rules_spark.readers.ensemble import BY_ITS_FLAGS, Feature
from te2rules_spark.readers.questions import Lookup, TableColumn

# A column that the table holds as a category outweighs any number of columns that merely fit.
_SHOWN_BY_TABLE = 1 << 20


class _Match(NamedTuple):
    fit: int
    columns: tuple[int, ...]
    is_tied: bool = False


@dataclass(frozen=True)
class CategoryLists:
    name_lists: Sequence[Sequence[Any]]
    infos: Sequence[str]
    """Per feature, the values that it took in training."""
    declared: Collection[int]
    features: Sequence[Feature]

    def columns(self, lookup: Lookup | None) -> tuple[int, ...]:
        """The feature of each list. Without a table it is the likeliest, which scores no row."""
        likeliest = self._best(self._likelihood)
        if likeliest is None:
            raise InputError(
                f"This LightGBM model's pandas categories fit none of its features. {BY_ITS_FLAGS}"
            )
        if lookup is None:
            return likeliest.columns
        held = [lookup(position) for position in range(len(self.infos))]
        match = self._best(lambda names, column: self._evidence(names, column, held[column]))
        if match is not None and match.is_tied:
            doubtful = (
                repr(self.features[column].name)
                for column in range(len(self.infos))
                if any(self._evidence(n, column, held[column]) in (0, 1) for n in self.name_lists)
            )
            raise InputError(
                f"This LightGBM model does not say which of {', '.join(doubtful)} was a pandas "
                "category. Give that column the type category, or name it in categories, with its "
                "values in order."
            )
        # If the table's types allow no match, binding the columns says which one is wrong.
        if match is None or self._read(match.columns) == self._read(likeliest.columns):
            return likeliest.columns
        return match.columns

    def _read(self, columns: Sequence[int]) -> list[int | None]:
        return [None if self.infos[column] == "none" else column for column in columns]

    def _best(self, fit_of: Callable[[Sequence[Any], int], int | None]) -> _Match | None:
        """The best assignment that keeps the lists in order."""
        # best[n] places the first n lists among the features seen so far.
        best: list[_Match | None] = [_Match(0, ()), *([None] * len(self.name_lists))]
        for column, info in enumerate(self.infos):
            for count in range(len(self.name_lists), 0, -1):
                before, rival = best[count - 1], best[count]
                if before is None or (fit := fit_of(self.name_lists[count - 1], column)) is None:
                    continue
                match = _Match(before.fit + fit, (*before.columns, column), before.is_tied)
                if rival is None or match.fit > rival.fit:
                    best[count] = match
                elif match.fit == rival.fit and {info, self.infos[rival.columns[-1]]} != {"none"}:
                    best[count] = rival._replace(is_tied=True)
        return best[-1]

    def _likelihood(self, names: Sequence[Any], column: int) -> int | None:
        """How well the codes of `names` fit a feature's values, or None if they cannot."""
        info = self.infos[column]
        if info == "none":
            return 3 if column in self.declared else 0
        values = [float(value) for value in info.strip("[]").split(":")]
        is_numeric = info.startswith("[")
        are_codes = all(value.is_integer() and value < len(names) for value in values)
        if not are_codes or (is_numeric and min(values) < 0):
            return None
        return (1 if is_numeric else 3) + (max(values) == len(names) - 1)

    def _evidence(self, names: Sequence[Any], column: int, held: TableColumn | None) -> int | None:
        """Like `_likelihood`, but counting only what is known: no number beats another."""
        if self._likelihood(names, column) is None:
            return None
        if held is not None and not pa.types.is_null(held.type):
            is_text = held.type in (pa.string(), pa.large_string())
            if not is_text and not all(map(_spells_a_number, names)):
                return None
            if held.is_category:
                return _SHOWN_BY_TABLE
        info = self.infos[column]
        return int(column in self.declared if info == "none" else not info.startswith("["))


def _spells_a_number(name: Any) -> bool:
    try:
        float(name)
    except ValueError:
        return str(name).lower() in ("true", "false")
    return True
