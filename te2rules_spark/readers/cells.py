"""Mapping a model's bounds back through any steps, by bisecting with the steps themselves.

A cell is a stretch of a raw column within which the trees cannot tell values apart. Its ends are
found to the last bit, so no step needs an inverse.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers.ensemble import Feature
from te2rules_spark.readers.questions import Key
from te2rules_spark.readers.slots import Floats, Probe, Slot

PASS_THE_LAST_STEP = (
    "Pass pipeline[-1] as the model and pipeline[:-1].transform(table) as a data frame."
)

_LARGEST = 1e38
_SIZES = np.concatenate([np.arange(1, 20) / 20, np.arange(1, 101), 10.0 ** np.arange(-12, 39)])
_FIRST_PROBES = np.unique(np.concatenate([-_SIZES, [0], _SIZES]))
# A call costs as much as some thousands of values, so a stretch is cut in up to 16 parts at once.
_VALUES_PER_CALL, _MOST_PARTS = 2048, 16
_MOST_CELLS = 5_000_000
_MISSING, _REFUSED = -1, -2


class Reader(NamedTuple):
    """A slot, and how the trees read it."""

    slot: Slot
    inner: Feature
    bounds: Floats


class Cells(NamedTuple):
    ends: Floats
    """The largest value of each cell. The last is infinity."""
    values: list[Floats]
    """Per reader, its slot's value in each cell and then for a missing value. NaN is missing."""
    raw: Feature
    """With the values that count as missing, and those that cannot be scored."""


def find_cells(columns: Mapping[Key, Sequence[Reader]]) -> dict[Key, Cells]:
    """All columns go through the steps together, which keeps the calls few."""
    if not columns:
        return {}
    points = {key: _in_order(_FIRST_PROBES)[None, :] for key in columns}
    ends: dict[Key, list[NDArray[np.int64]]] = {key: [] for key in columns}
    is_first = True
    while points:
        probe, wider = (
            Probe({key: _as_floats(p.ravel()) for key, p in points.items()}, is_first),
            {},
        )
        for key, grid in points.items():
            marks = _marks(key, columns[key], probe)[:, : grid.size]
            if is_first:
                _require_monotone(key, marks)
            marks = marks.reshape(-1, *grid.shape)
            changes = (marks[:, :, 1:] != marks[:, :, :-1]).any(axis=0)
            low, high = grid[:, :-1][changes], grid[:, 1:][changes]
            if len(low) > _MOST_CELLS:
                raise _not_monotone(key)
            is_found = high - low == 1
            ends[key].append(low[is_found])
            if not is_found.all():
                wider[key] = _divided(low[~is_found], high[~is_found])
        points, is_first = wider, False
    found = {key: _as_floats(np.sort(np.concatenate(parts))) for key, parts in ends.items()}
    probe = Probe({key: np.append(values, [_LARGEST, np.nan]) for key, values in found.items()})
    return {key: _cells(key, columns[key], found[key], probe) for key in columns}


def _in_order(numbers: Floats) -> NDArray[np.int64]:
    """Neighbouring floats become neighbouring integers."""
    return np.abs(numbers).view(np.int64) * np.where(numbers < 0, -1, 1)


def _as_floats(ranks: NDArray[np.int64]) -> Floats:
    return np.abs(ranks).view(np.float64) * np.where(ranks < 0, -1, 1)


def _divided(low: NDArray[np.int64], high: NDArray[np.int64]) -> NDArray[np.int64]:
    parts = min(max(_VALUES_PER_CALL // len(low), 3), _MOST_PARTS)
    steps = -((low - high) // parts)
    return np.minimum(low[:, None] + steps[:, None] * np.arange(parts + 1), high[:, None])


def _held(reader: Reader, probe: Probe) -> Floats:
    with np.errstate(all="ignore"):
        try:
            return np.asarray(reader.slot.at(probe), dtype=np.float64)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The pipeline turns the numbers in {reader.slot.key!r} into labels for its model "
                f"({error}). {PASS_THE_LAST_STEP}"
            ) from error


def _marks(key: Key, readers: Sequence[Reader], probe: Probe) -> NDArray[Any]:
    """Per reader, a number that changes wherever its trees could route a value differently."""
    marks: dict[Any, NDArray[Any]] = {}
    for reader in readers:
        slot, inner, bounds = reader
        if slot.curve and slot.codes is not None:
            if slot.curve not in marks:
                cell = slot.curve(probe)
                marks[slot.curve] = np.where(cell >= len(slot.codes) - 2, _MISSING, cell)
            continue
        values = _held(reader, probe)
        if inner.categories is not None:
            bounds = np.nextafter(np.array(inner.categories, float)[:, None] + [0, 1], -np.inf)
        edges = np.sort(np.append(bounds, inner.sentinel or ()))
        marks[id(reader)] = np.where(np.isnan(values), _MISSING, np.searchsorted(edges, values))
    return np.where(probe.refused[key], _REFUSED, np.array(list(marks.values())))


def _require_monotone(key: Key, marks: NDArray[Any]) -> None:
    """A step may turn at zero, as `abs` does. Elsewhere a turn could hide between two probes."""
    for side in (marks[:, _FIRST_PROBES < 0], marks[:, _FIRST_PROBES > 0]):
        for row in side:
            row = row[row >= 0]
            runs = row[np.diff(row, prepend=-1) != 0]
            if len(set(runs.tolist())) < len(runs):
                raise _not_monotone(key)


def _not_monotone(key: Key) -> InputError:
    return InputError(
        f"The pipeline maps the column {key!r} in a way that rises and falls, so the model's "
        f"bounds have no exact place in it. {PASS_THE_LAST_STEP}"
    )


def _cells(key: Key, readers: Sequence[Reader], ends: Floats, probe: Probe) -> Cells:
    ends = np.append(ends, np.inf)
    values = np.array([_held(reader, probe)[: len(ends) + 1] for reader in readers])
    is_nan = np.isnan(values)
    strict = np.array([not reader.inner.accepts_missing for reader in readers])
    is_refused = probe.refused[key][: len(ends) + 1] | is_nan[strict].any(axis=0)
    for row, reader in zip(values, readers, strict=True):
        if sentinel := reader.inner.sentinel:
            row[(sentinel[0] < row) & (row <= sentinel[1])] = np.nan
    raw = readers[0].slot.raw
    raw = replace(raw, accepts_missing=raw.accepts_missing and not is_refused[-1])
    starts, is_kept = np.append(-_LARGEST, ends[:-1]), ~is_refused[:-1]

    # Values that reach the trees as a missing one does are missing to the rules too.
    missing = values[:, -1:]
    is_alike = ((values == missing) | (np.isnan(values) & np.isnan(missing))).all(axis=0)[:-1]
    alike = np.flatnonzero(is_alike & is_kept)
    if np.isnan(missing).any() and len(alike) and raw.accepts_missing and not raw.sentinel:
        last = alike[np.argmax(np.diff(alike, append=-1) != 1)]
        if last - alike[0] + 1 < is_kept.sum():
            raw = replace(raw, sentinel=(float(starts[alike[0]]), min(float(ends[last]), _LARGEST)))
            is_kept[alike[0] : last + 1] = False

    # Beyond a step's domain, as for the log of a negative number, the table must hold no value.
    is_scored = is_kept & ~is_nan[:, :-1].any(axis=0)
    scored = np.flatnonzero(is_scored if is_scored.any() else np.ones_like(is_kept))
    is_kept[: scored[0]] = is_kept[scored[-1] + 1 :] = False
    is_kept[scored[0]] = True
    low, high = float(starts[scored[0]]), float(ends[scored[-1]])
    if low > -_LARGEST or high < np.inf:
        raw = replace(raw, domain=(low if low > -_LARGEST else -np.inf, high))
    ends = np.append(ends[is_kept][:-1], np.inf)
    return Cells(ends, list(values[:, np.append(is_kept, True)]), raw)
