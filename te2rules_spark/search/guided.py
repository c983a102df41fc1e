"""The guided method: grow from witnesses, refine into a list, and accept by exact counts."""

from __future__ import annotations

from collections.abc import Container, Sequence

import numpy as np

from te2rules_spark.data.blocks import Role
from te2rules_spark.data.population import Sample
from te2rules_spark.rules.book import Stage
from te2rules_spark.search.cover import Solutions, cover
from te2rules_spark.search.growing import Growth, grow, pick_witnesses
from te2rules_spark.search.imitations import with_imitations
from te2rules_spark.search.listing import Listing
from te2rules_spark.search.search import Search
from te2rules_spark.search.tail import mine_tail
from te2rules_spark.space.boxes import Box

# With no limit on the list, so many broad rules come first and the tail covers the rest.
_BROAD_RULES = 100
_WITNESSES = 48


def mine_guided(search: Search, pinned: Sequence[Box]) -> tuple[list[Box], list[Stage]]:
    """`pinned` are rules of a previous list that still qualify."""
    population, settings, progress = search.population, search.settings, search.progress
    with progress.phase("sample"):
        working = population.working_set()
        most = settings.max_rules or max(_BROAD_RULES, len(pinned))
        listing = Listing(search, working, with_imitations(search, working), most)
    with progress.phase("grow"):
        witnesses = pick_witnesses(search, listing.by_kind[0], _WITNESSES)
        growth = grow(
            search,
            listing.refiner.cells,
            listing.by_kind,
            witnesses,
            is_done=lambda box: listing.precision(box) >= settings.min_precision,
        )
    started = progress.now()
    with progress.phase("refine", most, "rules"):
        rules = listing.best(growth.candidates, pinned)
        variants = [[box] for box in rules]
        if rules and not working.is_whole:
            # Refinement has found the sample's holes. The rules' own rows close them.
            inner = population.rows_inside(rules)
            variants = Listing(search, inner, inner, most).narrowed(rules, pinned)
    with progress.phase("count"):
        boxes = [candidate.box for candidate in growth.candidates]
        qualified = _qualified(search, [*boxes, *(box for ladder in variants for box in ladder)])
        ladders = ([box for box in ladder if box in qualified] for ladder in variants)
        rules = [max(ladder, key=qualified.__getitem__) for ladder in ladders if ladder]
    # Where no broad rule is worth its price, narrow ones are better than none.
    if settings.max_rules is None or not rules:
        with progress.phase("tail", population.flagged, "flagged rows"):
            rules += [box for box in pinned if box not in rules]
            rules += mine_tail(search, Role.FLAGGED, rules, working)
    with progress.phase("cover"):
        stages = _stages(search, growth, qualified, rules, progress.now() - started)
        rows = working.only_flagged() if len(rules) <= most else None
        return _in_order(search, rules, pinned, rows), stages


def _in_order(
    search: Search, rules: list[Box], pinned: Container[Box], rows: Sample | None
) -> list[Box]:
    """Previous rules go first, or new ones would take their rows and leave them nothing to add."""
    population, most = search.population, search.settings.max_rules
    kept = cover(population, Solutions.of([box for box in rules if box in pinned]), most, rows=rows)
    new = Solutions.of([box for box in rules if box not in pinned])
    return kept + cover(population, new, most and most - len(kept), kept, None if kept else rows)


def _qualified(search: Search, boxes: list[Box]) -> dict[Box, bool]:
    """The boxes that exact counts accept, and whether each does so with a safe margin."""
    boxes = list(dict.fromkeys(boxes))
    tally = search.population.tally(boxes)
    positives, support = tally.positives, tally.support
    return {
        boxes[n]: bool(positives[n] / support[n] >= search.safe_precision(support[n]))
        for n in np.flatnonzero(search.qualifies(positives, support))
    }


def _stages(
    search: Search, growth: Growth, qualified: Container[Box], refined: list[Box], seconds: float
) -> list[Stage]:
    """What refinement made of the candidates counts towards the last stage."""
    pairs, times = growth.pairs or [0], growth.seconds or [0.0]
    solutions: list[list[Box]] = [[] for _ in pairs]
    for candidate in growth.candidates:
        if candidate.box in qualified:
            solutions[max(candidate.nodes - 1, 0)].append(candidate.box)
    solutions[-1] += refined
    times = [*times[:-1], times[-1] + seconds]
    in_order = [box for found in solutions for box in found]
    added = search.population.tally(in_order, [Role.FLAGGED]).added[1]
    ends = np.cumsum([len(found) for found in solutions])
    stages = [
        Stage(
            n + 1, pairs[n], len(set(solutions[n])), int(added[: ends[n]].sum()), round(times[n], 3)
        )
        for n in range(len(pairs))
    ]
    search.report(stages[-1])
    return stages
