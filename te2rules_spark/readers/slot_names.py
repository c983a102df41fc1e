"""Names for the elements of a features column, from the metadata that Spark ML puts on it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from te2rules_spark.readers.ensemble import Ensemble, Feature


def with_slot_names(ensemble: Ensemble, frame: Any) -> Ensemble:
    """Call `features[3]` by the name that the Spark DataFrame `frame` has for it, if any."""
    if not any(feature.element_of for feature in ensemble.features):
        return ensemble
    names = {
        (field.name, slot["idx"]): slot["name"]
        for field in frame.schema
        for slots in field.metadata.get("ml_attr", {}).get("attrs", {}).values()
        for slot in slots
        if "name" in slot
    }

    def renamed(feature: Feature) -> Feature:
        place = feature.element_of
        if place is None or place not in names or feature.name != f"{place[0]}[{place[1]}]":
            return feature
        return replace(feature, name=names[place])

    features = tuple(map(renamed, ensemble.features))
    if len({feature.name for feature in features}) < len(features):
        return ensemble
    return replace(ensemble, features=features)
