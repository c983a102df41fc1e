"""Which features LightGBM's lists of pandas categories belong to.

The model holds a list per category column, in column order, but not the columns' names. Neither
are they simply the categorical features: an ordered category is split as a number, and a column
of integers can be declared categorical. So each list is matched to the values its feature took.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence, Sized
from typing import NamedTuple

from te2rules_spark.errors import InputError


class _Match(NamedTuple):
    fit: int
    columns: tuple[int, ...]
    is_tied: bool = False


def category_columns(
    name_lists: Sequence[Sized], infos: Sequence[str], declared: Collection[int]
) -> tuple[int, ...]:
    """The feature of each list: the one best assignment that keeps their order."""
    # best[n] places the first n lists among the features seen so far.
    best: list[_Match | None] = [_Match(0, ()), *([None] * len(name_lists))]
    for column, info in enumerate(infos):
        for count in range(len(name_lists), 0, -1):
            before, rival = best[count - 1], best[count]
            fit = _fit(len(name_lists[count - 1]), info, column in declared)
            if before is None or fit is None:
                continue
            match = _Match(before.fit + fit, (*before.columns, column), before.is_tied)
            if rival is None or match.fit > rival.fit:
                best[count] = match
            elif match.fit == rival.fit and {info, infos[rival.columns[-1]]} != {"none"}:
                best[count] = rival._replace(is_tied=True)
    if best[-1] is None or best[-1].is_tied:
        raise InputError(
            "This LightGBM model does not say which columns its pandas categories belong to, "
            "because an ordered category or a column of integer codes looks just like another "
            "column. Train it with each categorical column as an unordered pandas category."
        )
    return best[-1].columns


def _fit(n_names: int, info: str, is_declared: bool) -> int | None:
    """How well `n_names` codes fit a feature's values in training, or None if they cannot."""
    if info == "none":
        return 3 if is_declared else 0
    values = [float(value) for value in info.strip("[]").split(":")]
    is_numeric = info.startswith("[")
    are_codes = all(value.is_integer() and value < n_names for value in values)
    if not are_codes or (is_numeric and min(values) < 0):
        return None
    return (1 if is_numeric else 3) + (max(values) == n_names - 1)
