"""Which boosting rounds of a model count."""

from __future__ import annotations

from typing import Literal

from te2rules_spark.errors import InputError

Rounds = Literal["best", "all"] | int | None


def rounds_in_use(
    rounds: Rounds, total: int, best: int | None = None, *, stops_at_best: bool = False
) -> int:
    """`best` is a count, and None if the model was not stopped early or has forgotten where."""
    if rounds is None:
        rounds = "best" if stops_at_best else "all"
    if isinstance(rounds, str):
        return min(best or total, total) if rounds == "best" else total
    if not 0 < rounds <= total:
        raise InputError(
            f"rounds is {rounds}, but this model has {total}. Use 1 to {total}, 'best' or 'all'."
        )
    return rounds


def require_no_count(rounds: Rounds, kind: str) -> None:
    if isinstance(rounds, int):
        raise InputError(f"rounds is {rounds}, but a {kind} is not boosted. Leave rounds out.")
