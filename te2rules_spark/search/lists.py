"""A list by either method: the stages, what is done with their solutions, and the set cover."""

from __future__ import annotations

from collections.abc import Container, Sequence
from itertools import compress
from typing import NamedTuple

from te2rules_spark.data.blocks import Role
from te2rules_spark.data.sample import Sample
from te2rules_spark.rules.book import Stage
from te2rules_spark.search import apriori, tuning
from te2rules_spark.search.cover import Candidates, cover
from te2rules_spark.search.guided import Guided, Reach
from te2rules_spark.search.imitations import imitations_of, mixed
from te2rules_spark.search.polish import Polisher
from te2rules_spark.search.search import Search
from te2rules_spark.search.stages import run_stages, stage_records
from te2rules_spark.search.tail import mine_tail
from te2rules_spark.search.vetting import Evidence, confirmed_parts
from te2rules_spark.space.boxes import Box


class Mined(NamedTuple):
    boxes: list[Box]
    verdicts: dict[Box, bool]
    """Whether a box is confirmed, for those that have been tried."""
    stages: list[Stage]


def mine_paper(search: Search, pinned: Sequence[Box]) -> Mined:
    """`pinned` are rules of a previous list that still qualify. The search covers the rest."""
    population, most = search.population, search.settings.max_rules
    if len(population.forest.nodes) > apriori.MOST_NODES:
        search.limit(
            f"The model has {len(population.forest.nodes):,} nodes, and method='paper' takes at "
            f"most {apriori.MOST_NODES:,}. Use method='guided'."
        )
        return Mined([], {}, [])
    kept = cover(population, Candidates.of(pinned), most)
    with search.progress.phase("stages"):
        method = apriori.Apriori(search, kept)
        stages = stage_records(search, method, run_stages(search, method))
    with search.progress.phase("cover"):
        new = cover(population, method.solutions, most and most - len(kept), kept)
    return Mined(kept + _without_rare_names(search, new, kept), {}, stages)


def _without_rare_names(search: Search, boxes: list[Box], kept: list[Box]) -> list[Box]:
    """The stages take the nodes as they are. A rule that loses a name must qualify anew."""
    unnamed = [search.list_vocabulary.whole(box) for box in boxes]
    if unnamed == boxes:
        return boxes
    tally = search.population.tally(unnamed)
    unnamed = list(compress(unnamed, search.qualifies(tally.positives, tally.support)))
    return cover(search.population, Candidates.of(unnamed), closed=kept)


def mine_guided(search: Search, pinned: Sequence[Box]) -> Mined:
    """`pinned` are rules of a previous list that still qualify, in its order."""
    population, most, progress = search.population, search.settings.max_rules, search.progress
    with progress.phase("sample"):
        real, _ = search.working_parts
        made, unseen_made = imitations_of(search, search.working_set).split(tuning.UNSEEN_ONE_IN)
    with progress.phase("stages"), population.engine.scope():
        rows = mixed(real, made)
        wanted, unwanted = rows.of_kind(flagged=True), rows.of_kind(flagged=False)
        most_stages = tuning.LIST_STAGES if len(made) else tuning.LARGE_LIST_STAGES
        reach = Reach(most_stages, negligible=tuning.NEGLIGIBLE * wanted.weights.sum())
        method = Guided(search, search.list_vocabulary, wanted, unwanted, reach)
        stages = stage_records(search, method, run_stages(search, method))
    rules, verdicts, is_pinned = method.covering, {}, set(pinned)
    if tuning.POLISHES:
        size = most or tuning.BROAD_RULES
        with progress.phase("polish", size, "rules"):
            # A long list's later rules are narrow ones, which polishing would only slow down.
            broad = pinned[: max(size, tuning.BROAD_RULES)]
            others, flagged = population.tally(broad).added
            broad = list(compress(broad, (flagged > 0) & (flagged >= others)))
            rules = Polisher(search, real, made, size).best(method.joined, broad)
        with progress.phase("confirm"):
            new = _confirmed(search, [box for box in rules if box not in is_pinned], unseen_made)
        # A previous rule may have made room for a new one that was then not confirmed.
        kept = [box for box in rules if box in is_pinned]
        kept += [box for box in broad if box not in kept][: max(size - len(kept) - len(new), 0)]
        rules, verdicts = [box for box in broad if box in kept] + new, dict.fromkeys(new, True)
    # Where no broad rule is worth its price, narrow ones are better than none.
    if most is None or not rules:
        with progress.phase("tail", population.flagged, "flagged rows"):
            rules = list(dict.fromkeys([*rules, *pinned]))
            tail = mine_tail(search, Role.FLAGGED, rules)
        rules, verdicts = rules + list(tail), tail | verdicts
    with progress.phase("cover"):
        return Mined(_in_order(search, rules, is_pinned), verdicts, stages)


def _in_order(search: Search, rules: list[Box], pinned: Container[Box]) -> list[Box]:
    """Previous rules go first, or new ones would take their rows and leave them nothing to add."""
    population, most = search.population, search.settings.max_rules
    rows = search.working_set.of_kind(flagged=True) if len(rules) <= tuning.BROAD_RULES else None
    kept = cover(population, Candidates.of([box for box in rules if box in pinned]), most, (), rows)
    new = Candidates.of([box for box in rules if box not in pinned])
    return kept + cover(population, new, most and most - len(kept), kept, rows)


def _confirmed(search: Search, boxes: list[Box], unseen_made: Sample) -> list[Box]:
    """Of each box, the part that is confirmed, if exact counts accept it."""
    real = search.working_set
    if boxes and not real.is_whole:
        # Polishing has found the sample's holes. The rules' own rows close them.
        real = Sample.joined([search.population.rows_inside(boxes), real.outside(boxes)])
    parts = confirmed_parts(
        search, boxes, Evidence(real, [real.split(tuning.UNSEEN_ONE_IN)[1], unseen_made])
    )
    tally = search.population.tally(parts)
    return list(compress(parts, search.qualifies(tally.positives, tally.support)))
