"""What changed between two lists. It is in words, with rare values masked, so it can be shared."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Described:
    """One rule of either list."""

    id: str
    number: int
    """Its place in its list, from 1. A kept rule has its place in the newer one."""
    conditions: tuple[str, ...]
    """A line per condition, the weightiest first."""
    is_written: bool = False


@dataclass(frozen=True)
class Retired:
    rule: Described
    cause: str
    """A sentence on why the newer list lacks it."""
    successor: Described | None = None
    """The rule of the newer list that is most like it, if any is."""
    changes: tuple[str, ...] = ()
    """A phrase per condition in which the successor differs, moved bounds first."""


@dataclass(frozen=True)
class Comparison:
    kept: tuple[Described, ...]
    retired: tuple[Retired, ...]
    new: tuple[Described, ...]
