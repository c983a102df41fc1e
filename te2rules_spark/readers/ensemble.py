"""One library-neutral form for every tree model. Nothing above this layer knows a library."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers.bounds import values_read_as
from te2rules_spark.readers.decision import Output
from te2rules_spark.readers.fingerprint import fingerprint, fingerprint_of_trees
from te2rules_spark.readers.questions import Lookup
from te2rules_spark.rules.book import ModelId
from te2rules_spark.rules.rule import Category

if TYPE_CHECKING:
    from te2rules_spark.readers.combinations import Test
    from te2rules_spark.readers.predictor import Predictor

BY_ITS_FLAGS = (
    "To explain its flags as they are, store them in a column, fit a fully grown "
    "DecisionTreeClassifier to them, and pass that with the column as prediction_col."
)
"""The way out that keeps the flags of any model at all."""


@dataclass(frozen=True)
class Feature:
    """One input of a model, as the user's raw table holds it."""

    name: str | None
    """None if the model knows its inputs by position alone."""
    categories: tuple[Category, ...] | None = None
    """The names in code order. None for a numeric feature."""
    codes_only: bool = False
    """The model stores no names, so `categories` are its bare codes, in rising order."""
    sentinel: tuple[float, float] | None = None
    """Values with `sentinel[0] < x <= sentinel[1]` count as missing."""
    accepts_missing: bool = True
    """False if the library refuses a missing value here."""
    accepts_unseen: bool = True
    """False if the library refuses a category that is not in `categories`."""
    element_of: tuple[str, int] | None = None
    """The array or vector column that holds this feature, and its position there."""
    domain: tuple[float, float] | None = None
    """A pipeline's steps give no number for a value outside `domain[0] < x <= domain[1]`."""
    form: Literal["plain", "category", "none", "interval", "object"] = "plain"
    """How the model's own `predict` takes categories.

    They may be a pandas category, have None in place of NaN, be pandas intervals, or be text.
    """

    @property
    def source(self) -> str:
        """The table's column that holds a named feature."""
        return self.element_of[0] if self.element_of else str(self.name)


@dataclass(frozen=True, eq=False)
class Levels:
    """Test j sets bit j of the leaf's number. CatBoost's own contributions go by this form."""

    tests: Sequence[Test]
    credited: Sequence[frozenset[int]]
    """Per test, the features that share its contribution."""
    values: NDArray[np.float64]
    weights: NDArray[np.float64]
    written_as: Tree
    """A step that rewrites this tree's columns or values puts the levels out of date."""


@dataclass(frozen=True, eq=False)
class Tree:
    """Parallel arrays with an entry per node. Node 0 is the root, and reaches every node."""

    left: NDArray[np.int32]
    """-1 at a leaf."""
    right: NDArray[np.int32]
    feature: NDArray[np.int32]
    """Position in `Ensemble.features`. Ignored at a leaf."""
    bound: NDArray[np.float64]
    """A number goes left if `x <= bound` as float64. Finite, or +inf to split off missing."""
    missing_left: NDArray[np.bool_]
    value: NDArray[np.float64]
    """Shape (nodes, width). A leaf adds its row to the margins from `first_output` on."""
    weight: NDArray[np.float64]
    """How much of the training data reached each node, as the library's contributions count it."""
    first_output: int = 0
    categories_left: Mapping[int, NDArray[np.bool_]] = field(default_factory=dict)
    """Per split on a categorical feature: whether each code goes left, then an unseen one."""
    input: NDArray[np.int32] | None = None
    """Which of the library's own inputs, such as a one-hot slot, a split tests. None: `feature`."""
    levels: Levels | None = None
    """A CatBoost tree as it was saved, if it tests combinations of columns."""
    origin: NDArray[np.int32] | None = None
    """If splits were written out as several tests (see `grafting`): the node that each stands for.

    The tests of one split share its number, and so do the copies of each node below it.
    """

    @property
    def own_input(self) -> NDArray[np.int32]:
        return self.feature if self.input is None else self.input


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A row's margins are `base` plus its leaves, added in tree order in the dtype of `base`."""

    library: str
    features: tuple[Feature, ...]
    trees: tuple[Tree, ...]
    base: NDArray[np.floating[Any]]
    """One entry per margin."""
    output: Output
    """How margins become scores and flags."""
    missing: float | None = None
    """The number that stands for missing, whether the model holds it or the user gave it.

    Later runs inherit it, so it is None for zeros that every copy of the model takes for missing.
    """
    underscores_spaces: bool = False
    """The library stores a column named `a b` as `a_b`."""
    prepare: Callable[[Any], Any] | None = None
    """Adds the columns of pipeline stages that rules cannot see through. Runs on the driver."""
    notes: tuple[str, ...] = ()
    """Sentences that a reader of the rules needs, such as which stage's output they speak of."""
    source: str | None = None
    """What a model URI resolved to, such as a registered model's version."""
    reads_float32: bool = False
    """The library rounds its inputs to float32. The bounds already allow for that."""
    predictor: Predictor | None = None
    """Runs the object that the user passed. None for a saved model."""
    former: Callable[[], Ensemble] | None = None
    """Gives the same model as version 0.1 read it, if that was otherwise."""
    settled: Callable[[Lookup], Ensemble | None] | None = None
    """Reads the model again, if a table settles otherwise what its file leaves open."""
    is_fed_in_order: bool = False
    """It names no inputs, and neither did the user, so it takes the table's columns in order."""
    first_reading: Ensemble | None = None
    """The model as it was read before it met a table, which gives it its id."""

    def with_missing(self, missing: float | None) -> Ensemble:
        """This model, reading the number `missing` as a missing value."""
        if missing is None or math.isnan(missing) or missing == self.missing:
            return self
        if self.missing is not None or any(feature.sentinel for feature in self.features):
            own = self.missing or 0
            if missing == own:
                return self
            raise InputError(
                f"missing is {missing:g}, but this model takes {own:g} for missing. "
                f"Set missing to {own:g}."
            )
        sentinel = values_read_as(float(missing), float32=self.reads_float32)
        features = tuple(
            replace(feature, sentinel=sentinel)
            if feature.categories is None or feature.codes_only
            else feature
            for feature in self.features
        )
        return replace(self, features=features, missing=float(missing))

    @cached_property
    def id(self) -> ModelId:
        if self.first_reading:
            return self.first_reading.id
        # The stumps that mark skipped rows alone reach the last margin, and are not the model's.
        last = len(self.base) - self.output.skips_rows
        count = sum(tree.first_output + tree.value.shape[1] <= last for tree in self.trees)
        description = f"{self.library}, {count:,} {'tree' if count == 1 else 'trees'}"
        return ModelId(description, fingerprint(self))

    def is_model(self, saved: ModelId) -> bool:
        """Whether a list that holds `saved` was mined from this model, by any version."""
        return saved.fingerprint == self.id.fingerprint or saved.fingerprint == self._former_id

    def as_read_for(self, saved: ModelId) -> Ensemble:
        """The reading whose features a saved list speaks of, such as a scaler's output."""
        if self.former and saved.fingerprint != self.id.fingerprint and self.is_model(saved):
            former = self.former()
            if former.prepare:
                return replace(former, first_reading=self).with_missing(self.missing)
        return self

    @cached_property
    def _former_id(self) -> str:
        if self.first_reading:
            return self.first_reading._former_id
        return fingerprint_of_trees(self.former() if self.former else self)
