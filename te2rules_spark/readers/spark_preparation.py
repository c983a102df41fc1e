"""Running first the stages of a Spark ML pipeline that rules cannot see through."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from te2rules_spark.errors import InputError
from te2rules_spark.readers.slots import Slot
from te2rules_spark.readers.spark_stages import Stage, columns_of


def preparation(
    stages: Sequence[Stage], unknown_until: int, slots: Sequence[Slot]
) -> tuple[Callable[[Any], Any] | None, tuple[str, ...]]:
    """How to add the columns that `slots` read and the raw table lacks, and what to say."""
    read = dict.fromkeys(slot.raw.source for slot in slots)
    wanted, needed = set(read), []
    for index, stage in reversed(list(enumerate(stages))):
        if index < unknown_until or wanted.intersection(columns_of(stage, "output")):
            needed.append(stage)
            wanted.update(columns_of(stage, "input"))
    needed.reverse()
    notes = [
        f"{column} is the output of the pipeline's {stage.kind}, so conditions on it are in that "
        "stage's values, and their SQL needs that column."
        for stage in needed
        for column in columns_of(stage, "output")
        if column in read
    ] + [
        f"Conditions and their SQL speak of the table after the pipeline's {stage.kind}."
        for stage in needed
        if not columns_of(stage, "output") and stage.kind != "VectorSizeHint"
    ]
    return (_Preparation(needed) if needed else None), tuple(dict.fromkeys(notes))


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
            transformer = stage.transformer()
            try:
                frame = transformer.transform(frame.drop(*made))
                frame.schema  # noqa: B018 (Spark Connect checks a plan only when asked about it)
            except Exception as error:  # A user's stage can raise anything.
                cause = str(error).strip().partition("\n")[0][:300].rstrip(".")
                raise InputError(
                    f"The pipeline's {stage.kind} cannot take this table: {cause}. Give the table "
                    "the columns and types that the pipeline was trained on."
                ) from error
        return frame
