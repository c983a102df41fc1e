"""The settings of a mining run, validated once for the API, the flags and the config file."""

from __future__ import annotations

import difflib
import os
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_serializer,
    field_validator,
)

from te2rules_spark import storage
from te2rules_spark.errors import InputError
from te2rules_spark.number_format import NumberFormat

Model = TypeVar("Model", bound=BaseModel)


class FeatureSetting(BaseModel):
    """What `features` may say of one column."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_min_length=1)

    label: str | None = None
    format: str | None = None
    code: str | None = None
    fixed: bool = False
    direction: Literal["up", "down"] | None = None
    cite: bool = True

    @field_validator("label", "code", mode="before")
    @classmethod
    def _a_number_is_text_too(cls, value: Any) -> Any:
        return str(value) if type(value) is int else value

    @field_validator("format")
    @classmethod
    def _is_a_format(cls, value: str | None) -> str | None:
        if value is not None:
            NumberFormat.parse(value)
        return value


class Settings(BaseModel):
    """Each field is also an argument of `RuleMiner`, a command's flag and a config key."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    min_precision: float = Field(
        default=0.95, description="least share of a rule's rows that the model flags"
    )
    max_rules: int | None = Field(
        default=50, ge=1, description="most rules in the list; 'all' covers every flagged row"
    )
    max_conditions: int | None = Field(
        default=None, ge=1, description="most columns that a rule may name"
    )
    method: Literal["guided", "paper"] = Field(
        default="guided", description="'paper' is Algorithm 1 of the TE2Rules paper"
    )
    num_stages: int | None = Field(
        default=None, ge=1, description="most tree nodes joined into one candidate"
    )
    threshold: float | None = Field(
        default=None, allow_inf_nan=False, description="a row is flagged if it scores above this"
    )
    top: float | None = Field(
        default=None, description="flag at most this share of the rows, in place of threshold"
    )
    target: bool | int | float | str | None = Field(
        default=None, description="the class to explain, by its label"
    )
    prediction_col: str | None = Field(
        default=None, description="the column with the flags that production gave"
    )
    categories: dict[str, list[bool | int | float | str]] | None = Field(
        default=None, description="per column, its categories in code order"
    )
    feature_cols: list[str] | None = Field(
        default=None, description="the model's input columns, in order"
    )
    missing: float | None = Field(default=None, description="a number that stands for missing")
    rounds: Literal["best", "all"] | int | None = Field(
        default=None, description="the boosting rounds to use: 'best', 'all' or a number"
    )
    population: bool | None = Field(
        default=None, description="true if the table is the whole population, false for a queue"
    )
    min_support: int = Field(default=1, ge=1, description="fewest rows that a rule may match")
    time_limit: float | None = Field(
        default=None, gt=0, description="seconds after which the search stops with what it has"
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="seed of the samples")
    features: dict[str, FeatureSetting] | None = Field(
        default=None, description="per column: label, format, code, fixed, direction or cite"
    )
    drivers: int | Literal["all"] = Field(
        default=4, description="how many drivers an account gets; 'all' gives every column"
    )
    counterfactuals: bool = Field(default=True, description="whether to fill clears_if")

    @field_validator("features", mode="before")
    @classmethod
    def _read_if_a_path(cls, value: Any) -> Any:
        if isinstance(value, str | os.PathLike):
            import yaml

            try:
                value = yaml.safe_load(storage.read_bytes(value)) or {}
            except yaml.YAMLError as error:
                raise ValueError(f"is not YAML: {' '.join(str(error).split())}") from None
        # YAML, like pandas, takes a column named 7 for a number.
        return {str(name): v for name, v in value.items()} if isinstance(value, Mapping) else value

    @field_serializer("features")
    def _only_what_was_said(self, features: dict[str, FeatureSetting] | None) -> Any:
        said = {name: f.model_dump(exclude_defaults=True) for name, f in (features or {}).items()}
        return said or None

    @field_validator("drivers", mode="before")
    @classmethod
    def _is_a_count(cls, value: Any) -> Any:
        if value == "all" or str(value).isdecimal():
            return value if value == "all" else int(value)
        raise ValueError("must be a whole number from 0 up, or 'all'")

    @field_validator("target", "categories", "feature_cols", mode="before")
    @classmethod
    def _as_plain_python(cls, value: Any) -> Any:
        """A NumPy integer would otherwise be taken for a float."""
        if isinstance(value, Mapping):
            return {key: cls._as_plain_python(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return list(map(cls._as_plain_python, value))
        return value.tolist() if hasattr(value, "tolist") else value

    @field_validator("min_precision")
    @classmethod
    def _is_a_share(cls, value: float) -> float:
        if 0 < value <= 1:
            return value
        hint = f". For {value:g}%, use {value / 100:g}" if 1 < value <= 100 else ""
        raise ValueError(f"must lie in (0, 1]{hint}")

    @field_validator("top")
    @classmethod
    def _is_a_budget(cls, value: float | None, known: ValidationInfo) -> float | None:
        if value is not None and not 0 < value < 1:
            hint = f". For {value:g}%, use {value / 100:g}" if 1 <= value < 100 else ""
            raise ValueError(f"must be a share of the rows, in (0, 1){hint}")
        if value is not None and known.data.get("threshold") is not None:
            raise ValueError("threshold is set too. Give one of the two: top finds the threshold")
        return value

    @field_validator("max_rules", mode="before")
    @classmethod
    def _all_is_no_limit(cls, value: Any) -> Any:
        return None if value == "all" else value

    @field_validator("rounds", mode="before")
    @classmethod
    def _names_rounds(cls, value: Any) -> Any:
        if value in (None, "best", "all"):
            return value
        if str(value).isdecimal() and int(value) > 0:
            return int(value)
        raise ValueError("must be 'best', 'all' or a number of rounds from 1 up")

    @field_validator("missing")
    @classmethod
    def _nan_needs_no_saying(cls, value: float | None) -> float | None:
        return value if value == value else None


def validated(schema: type[Model], values: Mapping[str, Any]) -> Model:
    """Build `schema` from `values`, or raise one error that lists every mistake."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        mistakes = dict.fromkeys(_describe(schema, mistake) for mistake in error.errors())
        raise InputError("\n".join(mistakes)) from None


def _describe(schema: type[BaseModel], mistake: Mapping[str, Any]) -> str:
    name = ".".join(str(part) for part in mistake["loc"])
    if mistake["type"] == "extra_forbidden":
        known = FeatureSetting if "features" in mistake["loc"][:-2] else schema
        close = difflib.get_close_matches(str(mistake["loc"][-1]), known.model_fields, n=1)
        return f"{name} is not a setting." + (f" Did you mean {close[0]}?" if close else "")
    if mistake["type"] == "missing":
        return f"{name} is required."
    demand = mistake["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{name} is {mistake['input']!r}, but {demand}."
