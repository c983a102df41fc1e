"""The one rule by which a run takes settings from the list that it starts from.

A setting that is given wins. Any other comes from the list, unless it belongs to one run, or the
model knows it better.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from te2rules_spark.errors import InputError
from te2rules_spark.readers.ensemble import Ensemble
from te2rules_spark.readers.fingerprint import fingerprint_of_trees
from te2rules_spark.readers.load import read_model
from te2rules_spark.rules.book import RuleBook
from te2rules_spark.settings import Settings, validated

_OF_ONE_RUN = ("population", "prediction_col", "time_limit")
_OF_THE_MODEL = ("missing", "feature_cols", "categories")
# These say how long the list is and how it is found. They do not hold back a tail.
_OF_THE_LIST = ("max_rules", "method", "num_stages")


def inherited_settings(
    given: Mapping[str, Any], book: RuleBook | None, *, is_mining: bool = False
) -> Settings:
    """All but what the model may know better: see `read_inheriting` and `finish_inheriting`."""
    left_out = {*_OF_ONE_RUN, *_OF_THE_MODEL, *(() if is_mining else _OF_THE_LIST)}
    if "threshold" in given or given.get("top") is not None:  # Either takes the place of both.
        left_out |= {"threshold", "top"}
    saved = book.settings if book else {}
    names = (Settings.model_fields.keys() & saved.keys()) - left_out
    return validated(Settings, {**{name: saved[name] for name in names}, **given})


def read_inheriting(
    model: Any, given: Mapping[str, Any], book: RuleBook | None, **how: Any
) -> Ensemble:
    """Read a model as a run that starts from `book` does. `how` is for `read_model`."""
    settings = inherited_settings(given, book)
    read = partial(read_model, model, missing=settings.missing, **how)
    if book and _is_inherited_count(settings, given):
        with suppress(InputError):  # A retrained model may have fewer rounds.
            ensemble = read(rounds=settings.rounds)
            if is_mined_from(book, ensemble):
                return _inheriting_missing(model, ensemble, given, book)
        return _inheriting_missing(model, read(), given, book)
    return _inheriting_missing(model, read(rounds=settings.rounds), given, book)


def _is_inherited_count(settings: Settings, given: Mapping[str, Any]) -> bool:
    """A number of rounds says nothing of another model, so it holds for the list's own alone."""
    return "rounds" not in given and isinstance(settings.rounds, int)


def _inheriting_missing(
    model: Any, ensemble: Ensemble, given: Mapping[str, Any], book: RuleBook | None
) -> Ensemble:
    if book is None or "missing" in given or ensemble.missing is not None:
        return ensemble
    # A wrapper knows what it takes for missing. A saved booster has forgotten.
    is_wrapper = hasattr(model, "missing")
    if is_wrapper and not is_mined_from(book, ensemble):
        return ensemble
    return ensemble.with_missing(book.settings["missing"])


def is_mined_from(book: RuleBook, ensemble: Ensemble) -> bool:
    return ensemble.is_model(book.model)


def flags_as_mined(book: RuleBook, ensemble: Ensemble) -> bool:
    """Stricter than `is_mined_from`: version 0.1 cut some boosters short at their best round."""
    saved = book.model.fingerprint
    has_its_trees = saved == ensemble.id.fingerprint or saved == fingerprint_of_trees(ensemble)
    return has_its_trees and ensemble.missing == book.settings["missing"]


def finish_inheriting(
    ensemble: Ensemble, settings: Settings, given: Mapping[str, Any], book: RuleBook
) -> tuple[Ensemble, Settings]:
    """Inherit what depends on the model, now that it is read."""
    updates = inherited_names(book, ensemble, settings)
    if not is_mined_from(book, ensemble):
        if updates.get("categories"):
            ensemble = _distrusting_codes(ensemble)
        if _is_inherited_count(settings, given):
            updates["rounds"] = None
    return ensemble, settings.model_copy(update=updates)


def inherited_names(book: RuleBook, ensemble: Ensemble, settings: Settings) -> dict[str, Any]:
    """A retrained model that names its own columns and categories needs none of the old ones."""
    names = {}
    is_unnamed = any(feature.name is None for feature in ensemble.features)
    own = {feature.name for feature in ensemble.features}
    is_renamed = is_mined_from(book, ensemble) and not own >= set(book.columns)
    if settings.feature_cols is None and (is_unnamed or is_renamed):
        names["feature_cols"] = book.settings["feature_cols"]
    if settings.categories is None and book.settings["categories"]:
        coded = {feature.name for feature in ensemble.features if feature.codes_only}
        saved = book.settings["categories"].items()
        # Names may also have settled what the model's file leaves open.
        has_settled = ensemble.settled is not None and is_mined_from(book, ensemble)
        takes_all = has_settled or (bool(coded) and "feature_cols" in names)
        names["categories"] = {n: c for n, c in saved if n in coded or takes_all}
    return names


def _distrusting_codes(ensemble: Ensemble) -> Ensemble:
    """A retrained model may number other categories. A value with no inherited name shows it."""
    features = (replace(f, accepts_unseen=False) if f.codes_only else f for f in ensemble.features)
    note = (
        "This model stores no category names, so the earlier model's were used. "
        "If it numbers them differently, set categories."
    )
    return replace(ensemble, features=tuple(features), notes=(*ensemble.notes, note))
