"""What scikit-learn puts around tree models: pipelines, calibration, cuts, voting and bagging."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from te2rules_spark.errors import InputError
from te2rules_spark.readers.blend import Calibrator, Member
from te2rules_spark.readers.bounds import values_read_as
from te2rules_spark.readers.decision import Cut, Output
from te2rules_spark.readers.encoders import onto_raw, plain_labels
from te2rules_spark.readers.ensemble import BY_ITS_FLAGS, Ensemble, Feature
from te2rules_spark.readers.questions import Questions
from te2rules_spark.readers.sklearn_pipeline import Tracer, changing_steps, input_slots
from te2rules_spark.readers.sklearn_steps import NotByNumbersError
from te2rules_spark.readers.slots import Slot

Slots = list[Slot] | None
"""None if a model takes the raw table as it is."""
ReadPlain = Callable[[Any, Questions], Ensemble]


class _Fed(NamedTuple):
    """Trees, and what feeds each of their inputs."""

    ensemble: Ensemble
    slots: Slots


class Unwrapper:
    def __init__(self, read_plain: ReadPlain, questions: Questions) -> None:
        self._read_plain, self._questions = read_plain, questions
        self._tracer = Tracer(questions)
        self._inputs: list[Slot] = []
        self._skips_steps = False

    def read(self, model: Any) -> Ensemble:
        try:
            return self._traced(model)
        except NotByNumbersError:
            if not all(slot.raw.name for slot in self._inputs):
                raise
        if self._questions.ask(lambda lookup: lookup is not None):
            self._tracer = Tracer(self._questions, lists_categories=True)
            return self._traced(model)
        # Until there is a table, the trees give the model its id, and the first step its columns.
        self._skips_steps, inputs = True, [slot.raw for slot in self._inputs]
        ensemble = self._fed(model, None).ensemble
        own = (replace(f, name=inputs[0].name, sentinel=None) for f in ensemble.features)
        return replace(ensemble, features=(*own, *inputs), former=None)

    def _traced(self, model: Any) -> Ensemble:
        ensemble, slots = self._fed(model, None)
        if slots is None:
            return ensemble
        read = {slot.key: slot for slot in (*self._tracer.unselected, *slots)}
        # Without names, a column that the pipeline drops still holds its place in the table.
        first = [
            read.get(slot.key, slot)
            for slot in self._inputs
            if not slot.raw.name or slot.key in read
        ]
        return replace(onto_raw(ensemble, slots, first), former=None)

    def _fed(self, model: Any, slots: Slots) -> _Fed:
        kinds = {kind.__name__ for kind in type(model).__mro__}
        if "FrozenEstimator" in kinds:
            return self._fed(model.estimator, slots)
        if "Pipeline" in kinds:
            return self._pipeline(model, slots)
        if hasattr(model, "best_estimator_"):
            return self._fed(model.best_estimator_, slots)
        if "RFE" in kinds and hasattr(model, "estimator_"):
            selected = self._tracer.through(model, slots or self._entering(model))
            return self._fed(model.estimator_, selected)
        if "TransformedTargetRegressor" in kinds and hasattr(model, "regressor_"):
            return _with_log_target(model, self._fed(model.regressor_, slots))
        if "BaseThresholdClassifier" in kinds:
            return self._with_cut(model, slots)
        if hasattr(model, "calibrated_classifiers_"):
            return self._calibrated(model, self._named(model, slots))
        if "_BaseVoting" in kinds and hasattr(model, "estimators_"):
            return self._voting(model, self._named(model, slots))
        if kinds & {"BaggingClassifier", "BaggingRegressor"} and hasattr(model, "estimators_"):
            return self._bagging(model, slots or self._entering(model))
        keys = [slot.key if slot.is_passed_on else None for slot in slots] if slots else None
        fills = [slot.fill for slot in slots or ()]
        ensemble = self._read_plain(model, replace(self._questions, keys=keys, fills=fills))
        if slots and slots[0].is_sparse and ensemble.library == "XGBoost":
            return _with_absent_zeros(ensemble, slots)
        return _Fed(ensemble, slots)

    def _entering(self, step: Any) -> list[Slot]:
        slots = input_slots(step)
        self._inputs = self._inputs or slots
        return slots

    def _named(self, model: Any, slots: Slots) -> Slots:
        """Members may spell the names differently, as LightGBM does."""
        return slots or (self._entering(model) if hasattr(model, "feature_names_in_") else None)

    def _pipeline(self, model: Any, slots: Slots) -> _Fed:
        *steps, final = (step for _, step in model.steps)
        if type(final).__module__.startswith(("sklearn", "xgboost", "lightgbm")):
            require_fitted(final)
        if self._skips_steps:
            return self._fed(final, None)
        steps, names = changing_steps(steps), None
        if steps and not slots:
            # A user's own step seldom says which columns it takes, and usually keeps their names.
            told = next((s for s in (*steps, final) if hasattr(s, "n_features_in_")), steps[0])
            slots = self._entering(told)
            names = [slot.raw.name for slot in slots] if slots[0].raw.name else None
        for step in steps:
            slots, names = self._tracer.through(step, slots or [], names), None
        return self._fed(final, slots)

    def _with_cut(self, model: Any, slots: Slots) -> _Fed:
        require_fitted(model)
        inner = getattr(model, "estimator_", model.estimator)
        ensemble, slots = self._fed(inner, slots)
        on_margins = model.response_method == "decision_function"
        if hasattr(model, "pos_label"):
            at, label = model.threshold, model.pos_label
            at = (0.0 if on_margins else 0.5) if isinstance(at, str) else at
        else:
            at, label = model.best_threshold_, model._curve_scorer._get_pos_label()
        column = 1 if label is None else list(inner.classes_).index(label)
        output = replace(ensemble.output, cut=Cut(column, at, on_margins))
        return _Fed(replace(ensemble, output=output), slots)

    def _calibrated(self, model: Any, slots: Slots) -> _Fed:
        folds = model.calibrated_classifiers_
        if any(len(fold.estimator.classes_) != len(model.classes_) for fold in folds):
            raise _refused(model, "has a fold that never saw one of the classes")
        details = [
            {
                "calibrators": tuple(map(_calibrator, fold.calibrators)),
                "calibrates_margins": hasattr(fold.estimator, "decision_function"),
            }
            for fold in folds
        ]
        return _blended(model, [self._fed(fold.estimator, slots) for fold in folds], details)

    def _voting(self, model: Any, slots: Slots) -> _Fed:
        if getattr(model, "voting", "soft") != "soft":
            raise _refused(model, "counts votes, and so has no score")
        weights = model._weights_not_none or [1] * len(model.estimators_)
        members = [self._fed(member, slots) for member in model.estimators_]
        return _blended(model, members, [{"weight": float(weight)} for weight in weights])

    def _bagging(self, model: Any, slots: list[Slot]) -> _Fed:
        members = [
            self._fed(member, [slots[column] for column in columns])
            for member, columns in zip(model.estimators_, model.estimators_features_, strict=True)
        ]
        return _blended(model, members, [{}] * len(members))


def require_fitted(model: Any) -> None:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(model)
    except (NotFittedError, TypeError):
        raise InputError(
            f"This {type(model).__name__} is not fitted. Call its fit first."
        ) from None


def _refused(model: Any, reason: str) -> InputError:
    return InputError(f"This {type(model).__name__} {reason}. {BY_ITS_FLAGS}")


def _with_log_target(model: Any, inner: _Fed) -> _Fed:
    output = inner.ensemble.output
    if (
        getattr(model.transformer_, "inverse_func", None) is not np.expm1
        or output.link != "identity"
    ):
        raise InputError(
            f"This {type(model).__name__} does more to its regressor's sum of trees than expm1. "
            "Pass its regressor_, with the threshold as its transformer_ transforms it."
        )
    return _Fed(replace(inner.ensemble, output=replace(output, link="expm1")), inner.slots)


def _calibrator(fitted: Any) -> Calibrator:
    if hasattr(fitted, "X_thresholds_"):
        knots = fitted.X_thresholds_
        numbers = (*knots.tolist(), *fitted.y_thresholds_.tolist())
        return Calibrator("isotonic", numbers, is_float32=knots.dtype == np.float32)
    if hasattr(fitted, "beta_"):
        return Calibrator("temperature", (float(fitted.beta_),))
    return Calibrator("sigmoid", (float(fitted.a_), float(fitted.b_)))


def _blended(model: Any, fed: Sequence[_Fed], details: Sequence[dict[str, Any]]) -> _Fed:
    """The members' trees side by side, each member with its own inputs and its own margins."""
    ensembles = [ensemble for ensemble, _ in fed]
    classes = plain_labels(model.classes_, "classes") if hasattr(model, "classes_") else None
    if any(len(e.output.classes or ()) != len(classes or ()) for e in ensembles):
        raise _refused(model, "has a member that gives no probability for each class")
    # Single trees are simply averaged, so they share their margins as a forest's do.
    is_forest = not any(details) and all(
        len(e.trees) == e.output.divisor == 1
        and e.output.link in ("probability", "identity")
        and not e.base.any()
        for e in ensembles
    )
    width = max(e.trees[0].value.shape[1] for e in ensembles)
    trees, members, n_inputs = [], [], 0
    slots: list[Slot] = []
    base: list[float] = []
    for (ensemble, own_slots), detail in zip(fed, details, strict=True):
        first, spare = 0 if is_forest else len(base), width - ensemble.trees[0].value.shape[1]
        trees += [
            replace(
                tree,
                feature=tree.feature + np.int32(len(slots)),
                input=tree.own_input + np.int32(n_inputs),
                value=np.pad(tree.value, ((0, 0), (0, spare))) if spare else tree.value,
                first_output=first + tree.first_output,
            )
            for tree in ensemble.trees
        ]
        n_inputs += max(int(tree.own_input.max()) for tree in ensemble.trees) + 1
        is_float32 = ensemble.base.dtype == np.float32
        members.append(Member(ensemble.output, first, len(ensemble.base), is_float32, **detail))
        base[first:] = [*ensemble.base.tolist(), *[0.0] * spare]
        slots += own_slots or [
            Slot(Feature(feature.name), position=n) for n, feature in enumerate(ensemble.features)
        ]
    output = Output("blend", classes, members=tuple(members))
    if is_forest:
        output = Output(ensembles[0].output.link, classes, divisor=len(ensembles))
    kind = type(model).__name__.removesuffix("CV").removesuffix("Classifier")
    libraries = " and ".join(dict.fromkeys(ensemble.library for ensemble in ensembles))
    blend = replace(
        ensembles[0],
        library=f"{libraries} ({kind.removesuffix('Regressor').lower()})",
        features=tuple(feature for ensemble in ensembles for feature in ensemble.features),
        trees=tuple(trees),
        base=np.array(base, np.result_type(*(ensemble.base for ensemble in ensembles))),
        output=output,
        underscores_spaces=any(ensemble.underscores_spaces for ensemble in ensembles),
        notes=tuple(dict.fromkeys(note for ensemble in ensembles for note in ensemble.notes)),
    )
    return _Fed(blend, slots)


def _with_absent_zeros(ensemble: Ensemble, slots: list[Slot]) -> _Fed:
    """A sparse matrix stores no zeros, and XGBoost takes what is not stored for missing."""
    if ensemble.missing == 0:
        return _Fed(ensemble, slots)
    if ensemble.missing is not None:
        raise InputError(
            f"This pipeline gives XGBoost a sparse matrix, so both 0 and {ensemble.missing:g} "
            "count as missing, but a rule has one stand-in for missing. Replace "
            f"{ensemble.missing:g} by NaN in the table, and set XGBoost's missing to NaN."
        )
    zero = values_read_as(0.0, float32=False)
    features = tuple(replace(feature, sentinel=zero) for feature in ensemble.features)
    return _Fed(replace(ensemble, features=features), slots)
