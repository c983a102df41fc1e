"""Tracing a Spark ML model's inputs back through its pipeline, as far as rules can follow."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from te2rules_spark.errors import InputError
from te2rules_spark.readers.ensemble import Feature
from te2rules_spark.readers.slots import Slot
from te2rules_spark.readers.spark_stages import Stage

_ONE_SLOT_FOR_EACH = (
    *("StandardScalerModel", "MinMaxScalerModel", "MaxAbsScalerModel", "RobustScalerModel"),
    *("Normalizer", "ElementwiseProduct", "VectorIndexerModel"),
)
_VECTOR_MAKERS = (
    *_ONE_SLOT_FOR_EACH,
    *("VectorAssembler", "OneHotEncoderModel", "VectorSlicer", "PCAModel", "PolynomialExpansion"),
    *("HashingTF", "CountVectorizerModel", "IDFModel", "Word2VecModel", "FeatureHasher"),
    *("Interaction", "DCT", "ChiSqSelectorModel", "UnivariateFeatureSelectorModel"),
    "VarianceThresholdSelectorModel",
)
_PRINTED_DOUBLE = re.compile(r"NaN|-?\d+\.\d+(E-?\d+)?")
_KEEPS_EVERY_COLUMN = re.compile(r"\s*select\s+\*\s*(,|from\b)", re.IGNORECASE)


class Lineage:
    """The stages before a model. Spark lets no stage overwrite a column, but for SQL and code."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages = stages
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
            return Slot(Feature(column))
        if "NaN" in labels and all(map(_PRINTED_DOUBLE.fullmatch, labels)):
            raise InputError(
                f"The pipeline's StringIndexer tells NaN from null in {self._input_of(column)}, "
                "but a rule has one kind of missing. Make them all null before training."
            )
        keeps = _keeps_invalid(self._makers[column])
        raw = Feature(
            self._input_of(column), tuple(labels), accepts_missing=keeps, accepts_unseen=keeps
        )
        return Slot(raw, _codes_then_one_more(len(labels)))

    def vector(self, column: str, width: int) -> list[Slot]:
        """The slots of a vector: raw columns where they can be traced, else its own elements."""
        kind = self._kind_of(column)
        if kind == "VectorAssembler" and (slots := self._assembled(column, width)):
            return slots
        if kind == "OneHotEncoderModel":
            return self._one_hot(column)
        labels: Sequence[object] = range(width)
        if kind in _ONE_SLOT_FOR_EACH:
            sources = self.vector(self._input_of(column), width)
            names = [_slot_label(slot) for slot in sources]
            if len(set(names)) == width and not any(slot.raw.element_of for slot in sources):
                labels = names
        return [
            Slot(Feature(f"{column}[{label}]", element_of=(column, index)))
            for index, label in enumerate(labels)
        ]

    def preparation(
        self, slots: Sequence[Slot]
    ) -> tuple[Callable[[Any], Any] | None, tuple[str, ...]]:
        """How to add the columns that `slots` read and the raw table lacks, and what to say."""
        read = dict.fromkeys(
            slot.raw.element_of[0] if slot.raw.element_of else str(slot.raw.name) for slot in slots
        )
        wanted, needed = set(read), []
        for index, stage in reversed(list(enumerate(self._stages))):
            if index < self.unknown_until or wanted.intersection(columns_of(stage, "output")):
                needed.append(stage)
                wanted.update(columns_of(stage, "input"))
        needed.reverse()
        notes = [
            f"{column} is the output of the pipeline's {self._kind_of(column)}, so conditions on "
            "it are in that stage's values, and their SQL needs that column."
            for column in read
            if column in self._makers
        ] + [
            f"Conditions and their SQL speak of the table after the pipeline's {stage.kind}."
            for stage in needed
            if not columns_of(stage, "output") and stage.kind != "VectorSizeHint"
        ]
        return (_Preparation(needed) if needed else None), tuple(dict.fromkeys(notes))

    def _assembled(self, column: str, width: int) -> list[Slot] | None:
        """None if the inputs' widths cannot be told apart: an assembler does not store them."""
        inputs = self._assembler_inputs(column)
        parts: list[list[Slot] | None] = []
        for name, _ in inputs:
            if self._kind_of(name) == "OneHotEncoderModel":
                parts.append(self._one_hot(name))
            elif self._kind_of(name) in _VECTOR_MAKERS or self._has_size_hint(name):
                parts.append(None)
            else:
                parts.append([self.number(name)])
        rest = width - sum(len(part) for part in parts if part is not None)
        if parts.count(None) == 1 and rest > 0:
            index = parts.index(None)
            parts[index] = self.vector(inputs[index][0], rest)
        elif None in parts or rest:
            return None
        return [
            slot if keeps or slot.codes is not None else _refusing_missing(slot)
            for (_, keeps), part in zip(inputs, parts, strict=True)
            for slot in part or ()
        ]

    def _assembler_inputs(self, column: str) -> list[tuple[str, bool]]:
        """Each input, with inner assemblers opened up, and whether it may be missing."""
        stage, inputs = self._makers[column], []
        for name in columns_of(stage, "input"):
            if self._kind_of(name) == "VectorAssembler":
                inputs += self._assembler_inputs(name)
            else:
                # An assembler lets NaN inside a vector pass.
                is_vector = self._kind_of(name) in _VECTOR_MAKERS or self._has_size_hint(name)
                inputs.append((name, is_vector or _keeps_invalid(stage)))
        return inputs

    def _one_hot(self, column: str) -> list[Slot]:
        stage = self._makers[column]
        size = stage.category_sizes()[columns_of(stage, "output").index(column)]
        keeps = _keeps_invalid(stage)
        source = self.number(self._input_of(column))
        raw, codes = source.raw, source.codes
        if codes is None:
            raw = replace(
                raw, categories=tuple(range(size)), accepts_missing=False, accepts_unseen=keeps
            )
            codes = _codes_then_one_more(size)
        codes = np.minimum(codes, size)
        return [Slot(raw, codes, hot) for hot in range(size + keeps - stage.params["dropLast"])]

    def _kind_of(self, column: str) -> str:
        return self._makers[column].kind if column in self._makers else ""

    def _input_of(self, column: str) -> str:
        stage = self._makers[column]
        return columns_of(stage, "input")[columns_of(stage, "output").index(column)]

    def _has_size_hint(self, column: str) -> bool:
        hints = (stage for stage in self._stages if stage.kind == "VectorSizeHint")
        return any(column in columns_of(stage, "input") for stage in hints)


class _Preparation:
    """Runs, in order, the stages whose columns the rules speak of."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages = stages

    def __call__(self, frame: Any) -> Any:
        if not hasattr(frame, "sparkSession"):
            kinds = ", ".join(dict.fromkeys(stage.kind for stage in self._stages))
            raise InputError(
                f"This pipeline's stages ({kinds}) run only on Spark. Pass a Spark DataFrame."
            )
        for stage in self._stages:
            # A table that was scored already holds these columns, and Spark would refuse it.
            made = set(columns_of(stage, "output")) - set(columns_of(stage, "input"))
            frame = stage.transformer().transform(frame.drop(*made))
        return frame


def columns_of(stage: Stage, side: str) -> list[str]:
    params = stage.params
    if columns := params.get(f"{side}Cols") or (side == "input" and params.get("features_cols")):
        return list(columns)
    if column := params.get(f"{side}Col"):
        return [column]
    # Feature selectors name their input as models do.
    is_selector = side == "input" and "featuresCol" in params
    return [params["featuresCol"]] if is_selector else []


def _keeps_invalid(stage: Stage) -> bool:
    return stage.params.get("handleInvalid") == "keep"


def _codes_then_one_more(size: int) -> Any:
    """Spark gives unseen and missing values one shared code, after the known ones."""
    return np.minimum(np.arange(size + 2.0), size)


def _refusing_missing(slot: Slot) -> Slot:
    return replace(slot, raw=replace(slot.raw, accepts_missing=False))


def _slot_label(slot: Slot) -> str:
    if slot.hot is None or slot.codes is None:
        return str(slot.raw.name)
    names = [*(slot.raw.categories or ()), "other"]
    return f"{slot.raw.name}={names[min(slot.hot, len(names) - 1)]}"
