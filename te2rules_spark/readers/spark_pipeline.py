"""Tracing a Spark ML model's inputs back through its pipeline, as far as rules can follow."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from te2rules_spark.errors import InputError
from te2rules_spark.readers import spark_steps
from te2rules_spark.readers.ensemble import BY_ITS_FLAGS, Feature
from te2rules_spark.readers.questions import Lookup, Questions
from te2rules_spark.readers.slots import Slot
from te2rules_spark.readers.spark_stages import Stage, columns_of

_ONE_SLOT_FOR_EACH = (
    *spark_steps.SCALERS,
    "Normalizer",
    "ElementwiseProduct",
    "VectorIndexerModel",
)
_SELECTORS = (
    *("ChiSqSelectorModel", "UnivariateFeatureSelectorModel", "VarianceThresholdSelectorModel"),
    "VectorSlicer",
)
_VECTOR_MAKERS = (
    *(*_ONE_SLOT_FOR_EACH, *_SELECTORS, "VectorAssembler", "OneHotEncoderModel", "PCAModel"),
    *("PolynomialExpansion", "HashingTF", "CountVectorizerModel", "IDFModel", "Word2VecModel"),
    *("FeatureHasher", "Interaction", "DCT"),
)
_PRINTED_DOUBLE = re.compile(r"NaN|-?\d+\.\d+(E-?\d+)?")
_KEEPS_EVERY_COLUMN = re.compile(r"\s*select\s+\*\s*(,|from\b)", re.IGNORECASE)


class Lineage:
    """The stages before a model. Spark lets no stage overwrite a column, but for SQL and code."""

    def __init__(self, stages: Sequence[Stage], questions: Questions, sees_far: bool) -> None:
        """Unless it `sees_far`, it stops at all but assemblers and encoders, as version 0.1 did."""
        self._stages, self._questions, self._sees_far = stages, questions, sees_far
        self.gates: list[Slot] = []
        """A stage skips the rows in which one of these is NaN."""
        self.unselected: list[Slot] = []
        self._makers: dict[str, Stage] = {}
        self.unknown_until = 0
        for index, stage in enumerate(stages):
            if columns_of(stage, "output"):
                self._makers |= dict.fromkeys(columns_of(stage, "output"), stage)
            elif stage.kind != "VectorSizeHint":
                # It does not say what it writes, so any column may be its work.
                self.unknown_until = index + 1
                if not _KEEPS_EVERY_COLUMN.match(stage.params.get("statement", "")):
                    self._makers.clear()

    def labels_of(self, column: str | None) -> list[str] | None:
        stage = self._makers.get(column or "")
        if stage is None or stage.kind != "StringIndexerModel":
            return None
        return stage.labels()[columns_of(stage, "output").index(column or "")]

    def number(self, column: str) -> Slot:
        labels = self.labels_of(column)
        if labels is None:
            return self._mapped_number(column) or Slot(Feature(column))
        if "NaN" in labels and all(map(_PRINTED_DOUBLE.fullmatch, labels)):
            raise InputError(
                f"The pipeline's StringIndexer tells NaN from null in {self._input_of(column)}, "
                f"but a rule has one kind of missing. {BY_ITS_FLAGS}"
            )
        invalid = self._invalid(self._makers[column])
        accepts = invalid != "error"
        raw = Feature(
            self._input_of(column), tuple(labels), accepts_missing=accepts, accepts_unseen=accepts
        )
        if invalid != "skip":
            return Slot(raw, _codes_then_one_more(len(labels)))
        self.gates.append(Slot(raw, np.append(np.arange(len(labels)), [np.nan, np.nan])))
        return self.gates[-1]

    def _mapped_number(self, column: str) -> Slot | None:
        kind = self._kind_of(column)
        if not self._sees_far or kind not in ("ImputerModel", "Bucketizer", "Binarizer"):
            return None
        stage, name = self._makers[column], self._input_of(column)
        place, params = columns_of(stage, "output").index(column), stage.params
        # With these options, a stage tells NaN from null, where a rule has one kind of missing.
        is_apart = _keeps_invalid(stage) or not np.isnan(float(params.get("missingValue", "nan")))
        if kind == "Binarizer":  # Spark 3 hands a null on, where Spark 4 makes it 0.
            takers = [each for each in self._stages if column in columns_of(each, "input")]
            is_apart = not takers or any(self._invalid(each) != "error" for each in takers)
        if is_apart or name == column or self._is_vector(name):
            return None
        slot = self.number(name)
        if kind == "ImputerModel":
            surrogate = partial(spark_steps.surrogate_in, name, stage.surrogates()[name])
            return slot.filled(self._questions.ask(surrogate))
        if kind == "Binarizer":
            threshold = (
                params["thresholds"][place] if "thresholds" in params else params["threshold"]
            )
            return slot.mapped(partial(spark_steps.binarized, threshold))
        if self._invalid(stage) == "skip":
            self.gates.append(slot)
        splits = params["splitsArray"][place] if "splitsArray" in params else params["splits"]
        return slot.mapped(partial(spark_steps.bucketed, splits))

    def vector(self, column: str, width: int) -> list[Slot]:
        """The slots of a vector: raw columns where they can be traced, else its own elements."""
        if slots := self._traced(column, width):
            return slots
        labels: Sequence[object] = range(width)
        if self._kind_of(column) in _ONE_SLOT_FOR_EACH:
            apart = Lineage(self._stages, Questions(), sees_far=False)
            sources = apart.vector(self._input_of(column), width)
            names = [_slot_label(slot) for slot in sources]
            if len(set(names)) == width and not any(slot.raw.element_of for slot in sources):
                labels = names
        return [
            Slot(Feature(f"{column}[{label}]", element_of=(column, index)))
            for index, label in enumerate(labels)
        ]

    def _traced(self, column: str, width: int | None) -> list[Slot] | None:
        kind, n_gates, slots = self._kind_of(column), len(self.gates), None
        if kind == "OneHotEncoderModel":
            slots = self._one_hot(column)
        elif kind == "VectorAssembler":
            slots = self._assembled(column, width)
        elif self._sees_far and kind in spark_steps.SCALERS:
            functions = spark_steps.scalings(self._makers[column])
            sources = self.vector(self._input_of(column), len(functions))
            slots = [slot.mapped(each) for slot, each in zip(sources, functions, strict=True)]
        elif self._sees_far and kind == "VectorIndexerModel":
            slots = self._indexed(column)
        elif self._sees_far and kind in _SELECTORS:
            slots = self._selected(column)
        if slots is None:
            del self.gates[n_gates:]
        return slots

    def _indexed(self, column: str) -> list[Slot] | None:
        stage = self._makers[column]
        slots = self.vector(self._input_of(column), stage.learned("numFeatures"))
        for index, code_of in stage.category_maps().items():
            if slots[index].codes is None and slots[index].curve:
                return None
            slots[index] = spark_steps.indexed(slots[index], code_of, self._invalid(stage))
            self.gates += [slots[index]] * (self._invalid(stage) == "skip")
        return slots

    def _selected(self, column: str) -> list[Slot] | None:
        stage, slots = self._makers[column], self._traced(self._input_of(column), None)
        is_slicer = stage.kind == "VectorSlicer"
        kept = stage.params["indices"] if is_slicer else sorted(stage.learned("selectedFeatures"))
        if slots is None or stage.params.get("names") or max(kept, default=0) >= len(slots):
            return None
        self.unselected += slots
        self._questions.ask(partial(_require_single_values, slots))
        return [slots[index] for index in kept]

    def _assembled(self, column: str, width: int | None) -> list[Slot] | None:
        """None if the inputs' widths cannot be told apart: an assembler does not store them."""
        inputs = self._assembler_inputs(column)
        parts = [
            self._traced(name, None) if self._is_vector(name) else [self.number(name)]
            for name, _ in inputs
        ]
        rest = 0 if width is None else width - sum(len(part or ()) for part in parts)
        if parts.count(None) == 1 and rest > 0:
            index = parts.index(None)
            parts[index] = self.vector(inputs[index][0], rest)
        elif None in parts or rest:
            return None
        slots = []
        for (_, invalid), part in zip(inputs, parts, strict=True):
            self.gates += part if part and invalid == "skip" else []
            slots += [_refusing_missing(s) if invalid == "error" else s for s in part or ()]
        return slots

    def _assembler_inputs(self, column: str) -> list[tuple[str, str]]:
        """Each input, with inner assemblers opened up, and what a missing value in it leads to."""
        stage, inputs = self._makers[column], []
        for name in columns_of(stage, "input"):
            if self._kind_of(name) == "VectorAssembler":
                inputs += self._assembler_inputs(name)
            else:
                # An assembler lets NaN inside a vector pass.
                inputs.append((name, "keep" if self._is_vector(name) else self._invalid(stage)))
        return inputs

    def _one_hot(self, column: str) -> list[Slot]:
        stage = self._makers[column]
        size = stage.learned("categorySizes")[columns_of(stage, "output").index(column)]
        keeps = _keeps_invalid(stage)
        source = self.number(self._input_of(column))
        if source.codes is not None:
            slot = replace(source, codes=np.minimum(source.codes, size))
        elif source.curve:
            slot = source.mapped(lambda codes: np.fmin(codes, size).astype(np.intp))
            slot = replace(slot, codes=np.arange(size + 3.0))
        else:
            is_filled = source.fill is not None
            raw = Feature(
                source.raw.name, tuple(range(size)), accepts_missing=is_filled, accepts_unseen=keeps
            )
            missing = min(source.fill, size) if is_filled else size
            slot = Slot(raw, np.append(np.arange(size + 1.0), missing))
        return [replace(slot, hot=hot) for hot in range(size + keeps - stage.params["dropLast"])]

    def _invalid(self, stage: Stage) -> str:
        invalid = stage.params.get("handleInvalid", "error")
        return "error" if invalid == "skip" and not self._sees_far else invalid

    def _is_vector(self, column: str) -> bool:
        hints = (stage for stage in self._stages if stage.kind == "VectorSizeHint")
        is_hinted = any(column in columns_of(stage, "input") for stage in hints)
        return is_hinted or self._kind_of(column) in _VECTOR_MAKERS

    def _kind_of(self, column: str) -> str:
        return self._makers[column].kind if column in self._makers else ""

    def _input_of(self, column: str) -> str:
        stage = self._makers[column]
        return columns_of(stage, "input")[columns_of(stage, "output").index(column)]


def _require_single_values(slots: Sequence[Slot], lookup: Lookup | None) -> None:
    """A selector does not store how wide its input was, so a raw vector would shift the rest."""
    for slot in slots:
        column = lookup(slot.key) if lookup else None
        if column is not None and hasattr(column.type, "value_type"):
            raise InputError(
                f"The pipeline selects from the vector column {slot.key!r} without saying how "
                "long it is. Put a VectorSizeHint for it first among the pipeline's stages."
            )


def _keeps_invalid(stage: Stage) -> bool:
    return stage.params.get("handleInvalid") == "keep"


def _codes_then_one_more(size: int) -> Any:
    """Spark gives unseen and missing values one shared code, after the known ones."""
    return np.minimum(np.arange(size + 2.0), size)


def _refusing_missing(slot: Slot) -> Slot:
    if slot.codes is not None or slot.fill is not None or slot.curve:
        return slot
    return replace(slot, raw=replace(slot.raw, accepts_missing=False))


def _slot_label(slot: Slot) -> str:
    if slot.hot is None or slot.codes is None:
        return str(slot.raw.name)
    names = [*(slot.raw.categories or ()), "other"]
    return f"{slot.raw.name}={names[min(slot.hot, len(names) - 1)]}"
