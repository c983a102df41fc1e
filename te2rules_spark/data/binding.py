"""Match a model's features to a table's columns. Every mistake is found before any job runs."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from te2rules_spark.data.table_columns import TableColumns
from te2rules_spark.engines.engine import Frame
from te2rules_spark.errors import InputError
from te2rules_spark.readers.ensemble import Ensemble, Feature
from te2rules_spark.rules.column import Column, Kind
from te2rules_spark.rules.rule import Category

if TYPE_CHECKING:
    from te2rules_spark.settings import Settings

_MOST_NOTED = 40
_KINDS: Sequence[tuple[Kind, str]] = (
    ("boolean", "is_boolean"),
    ("integer", "is_integer"),
    ("float32", "is_float32"),
    ("float32", "is_float16"),
    ("float64", "is_float64"),
    ("decimal", "is_decimal"),
    ("string", "is_string"),
    ("string", "is_large_string"),
)


def name_features(
    ensemble: Ensemble, frame: Frame, settings: Settings, others: Sequence[Frame] = ()
) -> Ensemble:
    """The ensemble with each feature named as in the table, and its categories named too.

    `others` are further tables that will be read the same way, such as a holdout.
    """
    categories = settings.categories or {}
    first, features = ensemble, _with_column_names(ensemble, frame, settings)
    columns = TableColumns(first.features, features, [frame, *others], categories)
    if again := first.settled and first.settled(columns.get):
        again = again.with_missing(first.missing)
        features = _with_column_names(again, frame, settings)
        ensemble = replace(first, trees=again.trees, predictor=again.predictor, settled=None)
    is_categorical = {str(f.name) for f in features if f.categories is not None}
    if strays := sorted(set(categories) - is_categorical):
        known = _listed(sorted(is_categorical)) or "none"
        raise InputError(
            f"categories names {_listed(strays)}, but the model's categorical inputs are: {known}."
        )
    features = [_with_category_names(feature, categories) for feature in features]
    if ensemble.library.startswith("XGBoost"):
        features = list(map(_with_only_its_codes, features))
    is_unnamed = any(feature.name is None for feature in first.features)
    is_fed_in_order = is_unnamed and settings.feature_cols is None and not features[0].element_of
    return replace(
        ensemble,
        features=tuple(features),
        notes=(*ensemble.notes, *([_order_note(features)] if is_fed_in_order else [])),
        is_fed_in_order=is_fed_in_order,
        first_reading=first,
    )


def _order_note(features: Sequence[Feature]) -> str:
    fed = [f"{position}: {feature.name}" for position, feature in enumerate(features[:_MOST_NOTED])]
    return (
        "The model does not name its inputs, so it took the table's columns in order "
        f"({', '.join(fed)}{', and so on' * (len(features) > _MOST_NOTED)}). "
        "If it was trained in another order, set feature_cols."
    )


def _with_only_its_codes(feature: Feature) -> Feature:
    """Before 3.1, XGBoost forgets that code 0 stood for the category 1. A stray value shows it."""
    if not feature.codes_only:
        return feature
    codes = feature.categories if len(feature.categories or ()) > 1 else (0, 1)
    return replace(feature, categories=codes, accepts_unseen=False)


def source_of(feature: Feature) -> str:
    """The table's column that holds a named feature."""
    return feature.source


def bind_features(features: Sequence[Feature], frame: Frame) -> dict[str, Column]:
    """Each named feature's column, checked against how the model reads it."""
    blank = (
        Column(str(f.name), "string" if _has_text(f) else "float64", 0, f.element_of, f.sentinel)
        for f in features
    )
    columns = rebind(blank, frame, "model")
    for feature in features:
        _check_reading(feature, columns[str(feature.name)], frame)
    return columns


def rebind(columns: Iterable[Column], frame: Frame, needed_by: str) -> dict[str, Column]:
    """The same columns, in the types that this table has for them."""
    columns = list(columns)
    require_columns(frame, [column.source for column in columns], f"the {needed_by}")
    typed = (_typed(column, frame.type_of(column.source)) for column in columns)
    return {
        c.name: replace(c, in_vector=frame.is_vector(c.source), is_guessed=False) for c in typed
    }


def require_columns(frame: Frame, names: Iterable[str], needed_by: str) -> None:
    names, present = list(dict.fromkeys(names)), set(frame.names)
    if absent := [name for name in names if name not in present]:
        others = {name.lower(): name for name in frame.names if name not in names}
        close = difflib.get_close_matches(str(absent[0]).lower(), others, n=1)
        hint = f"Is {others[close[0]]!r} meant? Then rename it." if close else "Add or rename it."
        raise InputError(
            f"The table has no column {_listed(absent)}, needed by {needed_by}. {hint}"
        )
    if len(present) < len(frame.names) and (
        twice := [n for n in names if frame.names.count(n) > 1]
    ):
        raise InputError(
            f"The table has more than one column {_listed(twice)}. Drop or rename one."
        )


def _with_column_names(ensemble: Ensemble, frame: Frame, settings: Settings) -> list[Feature]:
    features, names = list(ensemble.features), settings.feature_cols
    own = [feature.name for feature in features]
    if None not in own and (names is None or set(names) == set(own)):
        if not ensemble.underscores_spaces:
            return features
        stored_as = {name.replace(" ", "_"): name for name in frame.names}
        stored_as.update((name, name) for name in frame.names)
        return [replace(f, name=stored_as.get(str(f.name), f.name)) for f in features]
    if names is None:
        names = [name for name in frame.names if name != settings.prediction_col]
    if len(names) == 1 and names[0] in frame.names and _is_list(frame.type_of(names[0])):
        if (length := frame.length_of(names[0])) not in (0, len(features)):
            raise InputError(
                f"Column {names[0]!r} has {length} values, but the model takes {len(features)}."
            )
        slots = enumerate(features)
        return [replace(f, name=f"{names[0]}[{n}]", element_of=(names[0], n)) for n, f in slots]
    if len(names) != len(features):
        given = (
            "feature_cols names" if settings.feature_cols else "it has no names, and the table has"
        )
        raise InputError(
            f"The model takes {len(features)} features, but {given} {len(names)} columns. "
            "Set feature_cols to the model's input columns, in the order of training."
        )
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"{_listed(twice)} stands for more than one feature. Name each once.")
    return [replace(f, name=name, element_of=None) for f, name in zip(features, names, strict=True)]


def _with_category_names(feature: Feature, categories: Mapping[str, Sequence[Category]]) -> Feature:
    names = categories.get(str(feature.name))
    if names is None or not feature.codes_only:
        return feature
    own = [int(code) for code in feature.categories or ()]
    codes = max(len(names), own[-1] + 1)
    if len(set(names)) < codes:
        raise InputError(
            f"categories[{feature.name!r}] must name each of the model's codes once, in order: "
            f"it has {len(set(names))} different names for {codes} codes."
        )
    if len(own) <= own[-1]:  # The model holds only the few codes that it met.
        names = [names[code] for code in own]
    return replace(feature, categories=tuple(names), codes_only=False)


def _typed(column: Column, held_as: pa.DataType) -> Column:
    if column.element_of:
        if not _is_list(held_as):
            raise InputError(
                f"Column {column.source!r} must be a vector or an array, not {held_as}."
            )
        held_as = held_as.value_type
    if pa.types.is_dictionary(held_as):
        held_as = held_as.value_type
    if pa.types.is_null(held_as):
        return column
    for kind, test in _KINDS:
        if getattr(pa.types, test)(held_as):
            return replace(column, kind=kind, scale=getattr(held_as, "scale", 0))
    raise InputError(
        f"Column {column.source!r} holds {held_as}, which no tree or rule reads. Convert it to "
        "numbers or text: for a model, to those that it was trained on."
    )


def _check_reading(feature: Feature, column: Column, frame: Frame) -> None:
    name, is_text = column.name, column.kind == "string"
    if feature.codes_only and (is_text or pa.types.is_dictionary(frame.type_of(column.source))):
        raise InputError(
            f"The model reads {name!r} as category codes, and stores no names for them. Set "
            f"categories={{{name!r}: [...]}} to the names in the order of training."
        )
    if is_text and not _has_text(feature):
        raise InputError(
            f"Column {name!r} holds text, but the model reads it as numbers. "
            "Cast it, or encode it as in training."
        )
    if feature.categories and all(column.value_of(c) is None for c in feature.categories):
        raise InputError(
            f"Column {name!r} holds {column.kind} values, but the model knows it by names such as "
            f"{feature.categories[0]!r}. Pass the column as it was before encoding."
        )


def _has_text(feature: Feature) -> bool:
    return feature.form == "object" or any(
        isinstance(category, str) for category in feature.categories or ()
    )


def _is_list(kind: pa.DataType) -> bool:
    return (
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more
