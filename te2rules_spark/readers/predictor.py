"""Running the very object that the user passed, so that our flags can be held to its own."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from te2rules_spark.errors import InputError
from te2rules_spark.readers.decision import Decision
from te2rules_spark.readers.ensemble import Ensemble
from te2rules_spark.readers.model_input import as_trained


class Prediction(NamedTuple):
    flagged: NDArray[np.bool_]
    labels: NDArray[Any]
    """What the object predicts: its labels, or a regressor's values."""
    score: NDArray[np.float64] | None
    """Its score of the target, if it gives one."""


class Predictor(ABC):
    """Stays on the driver. Its methods take the ensemble with features named as in the table."""

    model: Any

    @property
    def name(self) -> str:
        return type(self.model).__name__

    def columns(self, ensemble: Ensemble, available: Sequence[str]) -> list[str]:
        """The table's columns that `predict` needs."""
        return list(dict.fromkeys(feature.source for feature in ensemble.features))

    def predict(self, ensemble: Ensemble, rows: pa.Table, decision: Decision) -> Prediction:
        if not len(rows):
            return Prediction(np.zeros(0, bool), np.zeros(0), None)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                labels, score = self._run(ensemble, rows, decision)
        except Exception as error:  # A user's model can raise anything.
            raise InputError(
                f"This {self.name} fails on rows of the table, so its flags cannot be checked: "
                f"{type(error).__name__}: {str(error).strip()[:300]} Pass the table as the model "
                "takes it, or pass the plain tree model."
            ) from error
        if decision.threshold is not None and score is not None:
            return Prediction(score > decision.threshold, labels, score)
        return Prediction(labels == np.array(decision.target, dtype=object), labels, score)

    @abstractmethod
    def _run(
        self, ensemble: Ensemble, rows: pa.Table, decision: Decision
    ) -> tuple[NDArray[Any], NDArray[np.float64] | None]:
        """The labels, and the scores of the target."""


@dataclass(frozen=True)
class PythonPredictor(Predictor):
    """An estimator, a pipeline, a booster, or a pyfunc around one of these."""

    model: Any
    own: Ensemble
    """As it was read, before the user's names and stand-in for missing."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """What makes `predict` use the rounds that the user chose."""

    def _run(
        self, ensemble: Ensemble, rows: pa.Table, decision: Decision
    ) -> tuple[NDArray[Any], NDArray[np.float64] | None]:
        errors = []
        for model, table in self._attempts(ensemble, rows, decision):
            try:
                return self._answer(model, table, decision)
            except Exception as error:
                errors.append(error)
        raise errors[0]

    def _attempts(
        self, ensemble: Ensemble, rows: pa.Table, decision: Decision
    ) -> Iterator[tuple[Any, Any]]:
        model = self.model.get_raw_model() if hasattr(self.model, "get_raw_model") else self.model
        # XGBoost's reader takes the user's stand-in, and to XGBoost NaN is always missing too.
        is_told = self.own.library == "XGBoost" and hasattr(model, "save_model")
        tables = as_trained(self.own, ensemble, rows, _input_names(model), is_told)
        first = next(tables)
        # A pyfunc gives a classifier's labels only, and its signature may refuse our types.
        if model is not self.model and decision.threshold is None and not self.options:
            yield self.model, first
        for table in chain([first], tables):
            yield model, table

    def _answer(
        self, model: Any, table: Any, decision: Decision
    ) -> tuple[NDArray[Any], NDArray[np.float64] | None]:
        raw = model.get_raw_model() if hasattr(model, "get_raw_model") else model
        if hasattr(model, "inplace_predict"):
            import xgboost

            table = xgboost.DMatrix(table, enable_categorical=True)
        options = self.options
        if hasattr(model, "is_fitted") and not hasattr(model, "predict_proba"):
            options = {**options, **_catboost_prediction(model, decision)}
        answer = np.asarray(model.predict(table, **options))
        answer = answer[:, 0] if answer.shape[1:] == (1,) else answer
        classes = decision.output.classes
        if classes is None:
            return answer, answer.astype(np.float64)
        if answer.ndim == 2:
            return np.array(classes, object)[answer.argmax(axis=1)], answer[:, decision.column]
        if _is_booster(raw):
            return _from_booster(answer.astype(np.float64), decision, self.own)
        if hasattr(model, "predict_proba"):
            scores = np.asarray(model.predict_proba(table, **options), np.float64)
            return answer, scores[:, decision.column] if scores.ndim == 2 else scores
        if hasattr(model, "score_samples"):
            anomaly = -np.asarray(model.score_samples(table))
            return answer, anomaly if decision.column else 1 - anomaly
        return answer, None


def _is_booster(model: Any) -> bool:
    """A booster predicts probabilities, where an estimator predicts labels."""
    return not hasattr(model, "fit")


def _from_booster(
    answer: NDArray[np.float64], decision: Decision, own: Ensemble
) -> tuple[NDArray[Any], NDArray[np.float64] | None]:
    if len(own.base) > 1:  # XGBoost's multi:softmax gives no scores, so no threshold is checked.
        return answer, None
    return (answer > 0.5).astype(int), answer if decision.column else 1 - answer


def _catboost_prediction(model: Any, decision: Decision) -> dict[str, str]:
    """The class CatBoost, unlike its classifier and regressor, predicts margins unless told."""
    if type(model).__name__ != "CatBoost":
        return {}
    if decision.output.classes is None:
        return {"prediction_type": "Exponent" if decision.output.link == "exp" else "RawFormulaVal"}
    return {"prediction_type": "Class" if decision.threshold is None else "Probability"}


def _input_names(model: Any) -> list[str] | None:
    """A pipeline may insist on columns that it then drops."""
    names = getattr(model, "feature_names_in_", None)
    return None if names is None else list(names)
