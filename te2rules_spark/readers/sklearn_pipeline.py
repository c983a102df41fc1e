"""What the steps of a scikit-learn Pipeline make of each raw column."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from te2rules_spark.errors import InputError
from te2rules_spark.readers.bounds import values_read_as
from te2rules_spark.readers.encoders import Slot, onto_raw, plain_labels
from te2rules_spark.readers.ensemble import Ensemble, Feature


def behind(steps: Sequence[Any], final: Ensemble) -> Ensemble:
    """The model `final`, as it reads the columns that go into `steps`."""
    steps = _flattened(steps)
    if not steps:
        return final
    inputs = input_slots(steps[0])
    slots, is_sparse = inputs, False
    for step in steps:
        slots = through(step, slots)
        is_sparse = getattr(step, "sparse_output_", getattr(step, "sparse_output", is_sparse))
    if is_sparse and final.library == "XGBoost":
        final = _with_absent_zeros(final)
    read = {slot.key for slot in slots}
    # Without names, a column that the pipeline drops still holds its place in the table.
    kept = [slot for slot in inputs if slot.raw.name is None or slot.key in read]
    return replace(onto_raw(final, slots, first=kept), underscores_spaces=False)


def input_slots(step: Any) -> list[Slot]:
    names = getattr(step, "feature_names_in_", None)
    if not hasattr(step, "n_features_in_"):
        raise _cannot_see_through(step)
    names = [None] * step.n_features_in_ if names is None else list(map(str, names))
    return [Slot(Feature(name), position=index) for index, name in enumerate(names)]


def through(step: Any, slots: list[Slot]) -> list[Slot]:
    """The slots that come out of a fitted `step`, given those that go in."""
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

    for part in _flattened([step]):
        if isinstance(part, ColumnTransformer) and not part.transformer_weights:
            slots = [
                slot
                for name, transformer, _ in part.transformers_
                if transformer != "drop" and (columns := part._transformer_to_input_indices[name])
                for slot in through(transformer, [slots[column] for column in columns])
            ]
        elif any(slot.codes is not None for slot in slots):
            raise _cannot_see_through(part, " after an encoder")
        elif isinstance(part, OneHotEncoder | OrdinalEncoder):
            slots = _encoded(part, slots, is_one_hot=isinstance(part, OneHotEncoder))
        elif isinstance(part, SimpleImputer):
            slots = _imputed(part, slots)
        else:
            raise _cannot_see_through(part)
    return slots


def _flattened(steps: Sequence[Any]) -> list[Any]:
    """The steps that change something, with inner pipelines opened up."""
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import FunctionTransformer
    from sklearn.utils import check_array

    flat = []
    for step in steps:
        if isinstance(step, Pipeline):
            flat += _flattened([part for _, part in step.steps])
        elif isinstance(step, FunctionTransformer):
            # HistGradientBoosting passes its numeric columns through `partial(check_array)`.
            if getattr(step.func, "func", step.func) not in (None, check_array):
                flat.append(step)
        elif step not in (None, "passthrough"):
            flat.append(step)
    return flat


def _cannot_see_through(step: Any, where: str = "") -> InputError:
    return InputError(
        f"Rules cannot see through this pipeline's {type(step).__name__}{where}; they see through "
        "SimpleImputer, then OneHotEncoder or OrdinalEncoder, alone or in an unweighted "
        "ColumnTransformer. Pass pipeline[-1] as the model and pipeline[:-1].transform(table) "
        "as a data frame."
    )


def _imputed(imputer: Any, slots: Sequence[Slot]) -> list[Slot]:
    if imputer.add_indicator or not _is_missing(imputer.missing_values):
        raise _cannot_see_through(imputer, " with add_indicator or its own missing_values")
    return [
        slot if slot.fill is not None else replace(slot, fill=fill)
        for slot, fill in zip(slots, imputer.statistics_.tolist(), strict=True)
        # The imputer drops a column that was empty in training.
        if not _is_missing(fill)
    ]


def _encoded(encoder: Any, slots: Sequence[Slot], is_one_hot: bool) -> list[Slot]:
    """Ask the encoder itself, so that dropped, rare and unknown categories follow its options."""
    accepts_unseen = encoder.handle_unknown != "error"
    features, probes = [], []
    for slot, learned in zip(slots, encoder.categories_, strict=True):
        present = [category for category in learned if not _is_missing(category)]
        absent = [category for category in learned if _is_missing(category)]
        if len(absent) > 1 or (slot.fill is not None and any(c is None for c in absent)):
            raise InputError(
                f"The pipeline's encoder tells None from NaN in {slot.raw.name}, but a rule has "
                "one kind of missing. Make them all NaN before training."
            )
        categories = plain_labels(present, f"categories of {slot.raw.name}")
        missing: Any = slot.fill if slot.fill is not None else next(iter(absent), math.nan)
        accepts_missing = accepts_unseen or bool(absent) or missing in categories
        features.append(
            replace(
                slot.raw,
                categories=categories,
                accepts_unseen=accepts_unseen,
                accepts_missing=accepts_missing,
                form="none" if missing is None else "plain",
            )
        )
        unseen = _not_among(categories) if accepts_unseen else learned[0]
        probes.append([*present, unseen, missing if accepts_missing else learned[0]])
    encoded = _transformed(encoder, probes)
    made, start = [], 0
    for index, (slot, raw, probe) in enumerate(zip(slots, features, probes, strict=True)):
        if not is_one_hot:
            codes = np.asarray(encoded[: len(probe), index], dtype=np.float64)
            made.append(Slot(raw, codes, position=slot.position))
            continue
        width = encoder._n_features_outs[index]
        codes = encoded[: len(probe), start : start + width] @ np.arange(1.0, width + 1) - 1
        made += [Slot(raw, codes, hot, position=slot.position) for hot in range(width)]
        start += width
    return made


def _transformed(encoder: Any, probes: Sequence[Sequence[Any]]) -> Any:
    table = np.empty((max(map(len, probes)), len(probes)), dtype=object)
    for column, probe in enumerate(probes):
        table[:, column] = probe[0]
        table[: len(probe), column] = probe
    encoder = copy.copy(encoder)
    encoder._sklearn_output_config = {"transform": "default"}
    encoder.sparse_output = True
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the probes' unknown category and lack of names
        return encoder.transform(table)


def _not_among(categories: Sequence[Any]) -> Any:
    if any(isinstance(category, str) for category in categories):
        return max(map(str, categories)) + "?"
    return 2 * max(map(abs, categories), default=0) + 2


def _is_missing(value: Any) -> bool:
    import pandas as pd

    return bool(pd.isna(value))


def _with_absent_zeros(final: Ensemble) -> Ensemble:
    """A sparse matrix stores no zeros, and XGBoost takes what is not stored for missing."""
    if final.missing is not None:
        if final.missing != 0:
            raise InputError(
                f"This pipeline gives XGBoost a sparse matrix, so both 0 and {final.missing:g} "
                "count as missing, but a rule has one stand-in for missing. Train it on dense "
                "input: set sparse_threshold=0 on the ColumnTransformer."
            )
        return final
    zero = values_read_as(0.0, float32=False)
    features = tuple(replace(feature, sentinel=zero) for feature in final.features)
    return replace(final, features=features)
