"""What every public call does first: read the model, and open the table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from te2rules_spark.data.binding import name_features, source_of
from te2rules_spark.data.plan import plan_reading, reading_like, still_applicable
from te2rules_spark.data.reading import Reading
from te2rules_spark.engines.engine import Frame
from te2rules_spark.engines.frames import as_frame, is_spark
from te2rules_spark.errors import InputError
from te2rules_spark.readers.ensemble import Ensemble
from te2rules_spark.readers.load import read_model
from te2rules_spark.readers.slot_names import with_slot_names
from te2rules_spark.rules.book import RuleBook
from te2rules_spark.settings import Settings, validated

# These say what is flagged, so a list means nothing without them.
_ALWAYS_INHERITED = ("threshold", "target")
COUNTING_SETTINGS = ("min_precision", "min_support", "seed")


@dataclass(frozen=True)
class Inputs:
    ensemble: Ensemble
    """With its features named as in the table."""
    settings: Settings
    frame: Frame
    reading: Reading
    previous: RuleBook | None
    """Those of an earlier run's rules that can still be counted on this table."""

    def open_other(self, data: Any, name: str) -> tuple[Frame, Reading]:
        """A second table, such as a holdout, to be read onto the same grid."""
        frame = _open(self.ensemble, data, None)
        if type(frame) is not type(self.frame):
            raise InputError(f"{name} and the data must both be Spark DataFrames, or neither.")
        return frame, reading_like(self.reading, frame)

    def saved_settings(self) -> dict[str, Any]:
        """What later runs inherit."""
        names = dict.fromkeys(map(source_of, self.ensemble.features))
        resolved = {"missing": self.ensemble.missing, "feature_cols": list(names)}
        return {**self.settings.model_dump(), **resolved}


def open_inputs(
    model: Any,
    data: Any,
    given: Mapping[str, Any],
    scratch: str | None,
    *,
    book: RuleBook | None = None,
    previous: Any = None,
    inherit: Sequence[str] = (),
) -> Inputs:
    """Settings that are not `given` come from `book` or else from `previous`, a `RuleList`."""
    if previous is not None and not isinstance(getattr(previous, "book", None), RuleBook):
        raise InputError(
            f"previous is a {type(previous).__name__}, but must be a RuleList, "
            "such as RuleList.load(path) or the tail of an earlier run."
        )
    earlier = None if previous is None else previous.book
    heir_of = book or earlier
    inherited = {n: heir_of.settings[n] for n in (*_ALWAYS_INHERITED, *inherit)} if heir_of else {}
    settings = validated(Settings, {**inherited, **given})
    spark = data.sparkSession if is_spark(data) else None
    ensemble = read_model(model, missing=settings.missing, spark=spark, scratch=scratch)
    frame = _open(ensemble, data, scratch)
    if spark:
        ensemble = with_slot_names(ensemble, frame.data)
    if heir_of:
        # A wrapper knows what it takes for missing. A saved booster has forgotten.
        is_known = hasattr(model, "missing") and heir_of.model != ensemble.id
        if "missing" not in given and ensemble.missing is None and not is_known:
            ensemble = ensemble.with_missing(heir_of.settings["missing"])
        names = _inherited_names(heir_of, ensemble, settings)
        settings = settings.model_copy(update=names)
        if names.get("categories") and heir_of.model != ensemble.id:
            ensemble = _distrusting_codes(ensemble)
    ensemble = name_features(ensemble, frame, settings)
    ensemble = replace(ensemble, notes=(*ensemble.notes, *_vector_notes(ensemble, frame)))
    earlier = earlier and still_applicable(earlier, frame)
    reading = plan_reading(ensemble, frame, settings, [b for b in (book, earlier) if b])
    return Inputs(ensemble, settings, frame, reading, earlier)


def _distrusting_codes(ensemble: Ensemble) -> Ensemble:
    """A retrained model may number other categories. A value with no inherited name shows it."""
    features = (replace(f, accepts_unseen=False) if f.codes_only else f for f in ensemble.features)
    note = (
        "This model stores no category names, so the earlier model's were used. "
        "If it numbers them differently, set categories."
    )
    return replace(ensemble, features=tuple(features), notes=(*ensemble.notes, note))


def _open(ensemble: Ensemble, data: Any, scratch: str | None) -> Frame:
    as_frame(data)  # Refuse what is no table before a pipeline stumbles on it.
    return as_frame(ensemble.prepare(data) if ensemble.prepare else data, scratch)


def _vector_notes(ensemble: Ensemble, frame: Frame) -> list[str]:
    sources = sorted({f.element_of[0] for f in ensemble.features if f.element_of})
    return [
        f"SQL cannot read the vector column {name!r}. Before running a rule's SQL, replace that "
        "column with pyspark.ml.functions.vector_to_array of it."
        for name in sources
        if name in frame.names and frame.is_vector(name)
    ]


def _inherited_names(book: RuleBook, ensemble: Ensemble, settings: Settings) -> dict[str, Any]:
    """A retrained model that names its own columns and categories needs none of the old ones."""
    names = {}
    is_unnamed = any(feature.name is None for feature in ensemble.features)
    own = {feature.name for feature in ensemble.features}
    is_renamed = book.model == ensemble.id and not own >= set(book.columns)
    if settings.feature_cols is None and (is_unnamed or is_renamed):
        names["feature_cols"] = book.settings["feature_cols"]
    if settings.categories is None and book.settings["categories"]:
        coded = {feature.name for feature in ensemble.features if feature.codes_only}
        saved = book.settings["categories"].items()
        names["categories"] = {
            n: c for n, c in saved if n in coded or (coded and "feature_cols" in names)
        }
    return names
