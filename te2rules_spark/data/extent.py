"""Whether a table is a whole population, or a part of one such as a review queue.

A part lacks unflagged rows, so precision counted on it would be too high.
"""

from __future__ import annotations

from te2rules_spark.data.population import Population
from te2rules_spark.rules.counts import UNCOUNTED, Fidelity

# A bad night raises the odds of a flag too, but it keeps its unflagged rows.
_MOST_ODDS_RATIO = 2
_LEAST_SHARE_OF_UNFLAGGED = 0.5


def why_a_part(population: Population, mined: Fidelity, stated: bool | None) -> str | None:
    """A sentence on why the table is only a part, or None. `stated` is the setting `population`."""
    census = population.census
    if stated is False:
        return "population is false, so precision counted on this table would be too high."
    if not population.flagged or population.others:
        # At the threshold of mining, so that another one neither trips nor fools the test.
        flagged = int(census.flagged_as_mined[0])
        if stated or not looks_like_a_part(flagged, census.counted_rows, mined):
            return None
    if mined.rows is UNCOUNTED:
        return (
            f"All {population.flagged:,} rows are flagged, so precision on them would say nothing."
        )
    return (
        f"{population.flagged:,} of the {population.flagged + population.others:,} rows are "
        f"flagged, against {mined.flagged:,} of {mined.rows:,} at mining, so precision counted "
        "on them would be too high."
    )


def looks_like_a_part(flagged: int, rows: int, mined: Fidelity) -> bool:
    others, mined_others = rows - flagged, mined.rows - mined.flagged
    has_high_odds = flagged * mined_others > _MOST_ODDS_RATIO * mined.flagged * others
    return has_high_odds and others < _LEAST_SHARE_OF_UNFLAGGED * mined_others


def way_out(population: Population, stated: bool | None, remedy: str) -> str:
    """What to do about a part: the `remedy` of the call, or what else may be the matter."""
    if stated is False:
        return remedy
    if not population.others:
        return f"{remedy} If this table is that population, check its columns and the threshold."
    return f"{remedy} If this table is that population, set population=True (--population true)."
