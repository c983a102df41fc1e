"""What the steps of a scikit-learn Pipeline make of each raw column."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from te2rules_spark.readers.bounds import values_read_as
from te2rules_spark.readers.ensemble import Feature
from te2rules_spark.readers.questions import Lookup, Questions
from te2rules_spark.readers.sklearn_encoders import encoded
from te2rules_spark.readers.sklearn_steps import Step, cannot_see_through, dtype_name, is_one_to_one
from te2rules_spark.readers.slots import Slot


def input_slots(step: Any) -> list[Slot]:
    if not hasattr(step, "n_features_in_"):
        raise cannot_see_through(step, "does not say which columns it takes")
    names = list(map(str, getattr(step, "feature_names_in_", ())))
    if names == [f"Column_{index}" for index in range(len(names))]:  # LightGBM's, for an array.
        return [Slot(Feature(None), position=index) for index in range(step.n_features_in_)]
    return [Slot(Feature(name), position=index) for index, name in enumerate(names)]


def changing_steps(steps: Sequence[Any]) -> list[Any]:
    """The steps that change something when predicting, with inner pipelines opened up."""
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import FunctionTransformer
    from sklearn.utils import check_array

    flat = []
    for step in steps:
        if type(step).__name__ == "FrozenEstimator":
            flat += changing_steps([step.estimator])
        elif isinstance(step, Pipeline):
            flat += changing_steps([part for _, part in step.steps])
        elif isinstance(step, FunctionTransformer):
            # HistGradientBoosting passes its numeric columns through `partial(check_array)`.
            if getattr(step.func, "func", step.func) not in (None, check_array):
                flat.append(step)
        elif step not in (None, "passthrough") and not hasattr(step, "fit_resample"):
            flat.append(step)
    return flat


@dataclass(frozen=True)
class Tracer:
    """Follows slots through fitted steps."""

    questions: Questions
    lists_categories: bool = False
    """A user's own step is tried on the table's categories, and not on numbers."""
    unselected: list[Slot] = field(default_factory=list)
    """What selectors dropped. The steps before them still take those columns."""

    def through(self, step: Any, slots: list[Slot], names: Any = None) -> list[Slot]:
        """The slots that come out of `step`. `names` are those of the frame that goes in."""
        for part in changing_steps([step]):
            slots, names = self._through_one(part, slots, names), None
        return slots

    def _through_one(self, step: Any, slots: list[Slot], names: Any) -> list[Slot]:
        from sklearn.impute import MissingIndicator, SimpleImputer
        from sklearn.preprocessing import KBinsDiscretizer, PowerTransformer

        if getattr(step, "n_features_in_", len(slots)) != len(slots):
            raise cannot_see_through(step, "takes other columns than the step before it makes")
        if hasattr(step, "transformers_") or hasattr(step, "transformer_list"):
            return self._side_by_side(step, slots)
        if hasattr(step, "get_support"):
            kept = step.get_support().tolist()
            self.unselected.extend(s for s, keep in zip(slots, kept, strict=True) if not keep)
            alike = self._as_one_array(step, slots)
            return [slot for slot, keep in zip(alike, kept, strict=True) if keep]
        if hasattr(step, "categories_"):
            return encoded(step, slots, self.questions)
        if isinstance(step, SimpleImputer):
            slots = self._as_one_array(None, slots)
            if step.strategy in ("mean", "median"):
                slots = [s if s.dtype in ("f2", "f4") else replace(s, dtype="f8") for s in slots]
            return _imputed(step, slots)
        if isinstance(step, MissingIndicator):
            return _indicators(step, [_with_stand_in(step, slot) for slot in slots])
        if isinstance(step, KBinsDiscretizer) and step.encode != "ordinal":
            return self._one_hot_bins(step, slots)
        if isinstance(step, PowerTransformer) and step.standardize:
            # Taken whole, it raises on a value whose power overflows, and does not say which.
            power = copy.copy(step).set_params(standardize=False)
            return self._through_one(step._scaler, self._through_one(power, slots, names), None)
        if self.lists_categories and not is_one_to_one(step):
            slots = [self.questions.ask(partial(_listed, slot)) for slot in slots]
        return Step(step, self._typed(slots), names).outputs()

    def _side_by_side(self, step: Any, slots: list[Slot]) -> list[Slot]:
        """A ColumnTransformer or a FeatureUnion."""
        made, names = [], getattr(step, "feature_names_in_", None)
        is_union = hasattr(step, "transformer_list")
        for name, part, *_ in step.transformer_list if is_union else step.transformers_:
            columns = range(len(slots)) if is_union else step._transformer_to_input_indices[name]
            if part == "drop" or not len(columns):
                continue
            taken = None if names is None else [names[column] for column in columns]
            outputs = self.through(part, [slots[column] for column in columns], taken)
            if (weight := (step.transformer_weights or {}).get(name)) is not None:
                outputs = [slot.mapped(partial(np.multiply, weight)) for slot in outputs]
            made += outputs
        is_sparse = getattr(step, "sparse_output_", any(slot.is_sparse for slot in made))
        return [replace(slot, is_sparse=is_sparse) for slot in self._as_one_array(step, made)]

    def _as_one_array(self, step: Any, slots: Sequence[Slot]) -> list[Slot]:
        """An array has one type for all its columns, where a data frame keeps each one's own."""
        slots = self._typed(slots)
        if getattr(step, "_sklearn_output_config", {}).get("transform") == "pandas" or not slots:
            return slots
        common = np.result_type(*{slot.dtype for slot in slots})
        return [replace(slot, dtype=dtype_name(common)) for slot in slots]

    def _one_hot_bins(self, step: Any, slots: list[Slot]) -> list[Slot]:
        ordinal = copy.copy(step)
        ordinal.encode, ordinal._sklearn_output_config = "ordinal", {"transform": "default"}
        made = []
        for slot, size in zip(
            Step(ordinal, self._typed(slots)).outputs(), step.n_bins_, strict=True
        ):
            if slot.codes is None:
                slot = replace(slot, curve=_as_position(slot), codes=np.arange(size + 2.0))
            elif slot.hot is not None:
                raise cannot_see_through(step, "comes after a one-hot encoder")
            is_sparse = step.encode == "onehot"
            made += [replace(slot, hot=hot, is_sparse=is_sparse) for hot in range(size)]
        return made

    def _typed(self, slots: Sequence[Slot]) -> list[Slot]:
        """A step rounds differently in float32, and a model's bounds often lie on a value."""
        return [
            slot if slot.dtype else replace(slot, dtype=self.questions.dtype_of(slot.key))
            for slot in slots
        ]


def _listed(slot: Slot, lookup: Lookup | None) -> Slot:
    """A column of categories, as a slot that holds each of the table's own values."""
    column = lookup(slot.key) if lookup and slot.is_passed_on else None
    if column is None or not column.is_category:
        return slot
    is_integer = pa.types.is_integer(column.type)
    known = [int(name) if is_integer else name for name in column.distinct()]
    is_none = "none" in column.null_kinds()
    missing = None if is_none and not slot.takes_none else math.nan
    missing = missing if slot.fill is None or missing is None else slot.fill
    raw = Feature(
        slot.raw.name, tuple(known), accepts_unseen=False, form="none" if is_none else "plain"
    )
    return Slot(
        raw, np.array([*known, *(known[:1] or ["?"]), missing], object), position=slot.position
    )


def _as_position(slot: Slot) -> Any:
    return lambda probe: slot.at(probe).astype(np.intp)


def _imputed(imputer: Any, slots: Sequence[Slot]) -> list[Slot]:
    slots = [_with_stand_in(imputer, slot) for slot in slots]
    filled = [
        slot.filled(fill)
        for slot, fill in zip(slots, imputer.statistics_.tolist(), strict=True)
        # The imputer drops a column that was empty in training.
        if fill is None or not pd.isna(fill)
    ]
    return filled + (_indicators(imputer.indicator_, slots) if imputer.add_indicator else [])


def _with_stand_in(step: Any, slot: Slot) -> Slot:
    """The slot, with NaN for what the step takes for missing."""
    stand_in = step.missing_values
    if pd.isna(stand_in):
        takes_none = slot.is_passed_on and (stand_in is None or stand_in is pd.NA)
        return replace(slot, takes_none=True) if takes_none else slot
    if isinstance(stand_in, str) or (not slot.is_passed_on and slot.codes is None):
        raise cannot_see_through(
            step, f"takes {stand_in!r} for missing in text or a changed number"
        )
    if slot.codes is not None:
        return slot.mapped(lambda values: np.where(values == stand_in, math.nan, values))
    sentinel = values_read_as(float(stand_in), float32=False)
    return replace(slot, raw=replace(slot.raw, sentinel=sentinel))


def _indicators(indicator: Any, slots: Sequence[Slot]) -> list[Slot]:
    marked = (replace(slots[n], marks_missing=slots[n].is_passed_on) for n in indicator.features_)
    return [slot.mapped(lambda values: pd.isna(values).astype(np.float64)) for slot in marked]
