"""The one way in: any fitted or saved model becomes an `Ensemble`."""

from __future__ import annotations

import json
import os
import zipfile
from dataclasses import dataclass, replace
from typing import Any

import yaml

from te2rules_spark import storage
from te2rules_spark.errors import InputError, Te2RulesError
from te2rules_spark.readers import (
    catboost,
    lightgbm,
    mlflow,
    pickles,
    sklearn,
    spark_ml,
    xgboost,
)
from te2rules_spark.readers.ensemble import BY_ITS_FLAGS, Ensemble
from te2rules_spark.readers.predictor import PythonPredictor
from te2rules_spark.readers.questions import Lookup, Questions
from te2rules_spark.readers.rounds import Rounds
from te2rules_spark.readers.sklearn_wrappers import Unwrapper, require_fitted
from te2rules_spark.readers.spark_stages import FittedStage, SavedStage
from te2rules_spark.readers.trees import require_sound

_WHAT_IS_READ = (
    "Pass a tree model of XGBoost, LightGBM, CatBoost, scikit-learn or Spark ML, "
    "or the path or MLflow URI of a saved one."
)
_DAMAGE = (
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError),
    *(zipfile.BadZipFile, yaml.YAMLError),
)


def read_model(
    model: Any,
    *,
    missing: float | None = None,
    rounds: Rounds = None,
    allow_pickle: bool = False,
    spark: Any = None,
    scratch: str | os.PathLike[str] | None = None,
) -> Ensemble:
    """Read a fitted model, or the path or URI of a saved one.

    `missing` is a number that stands for a missing value. `rounds` defaults to those that the
    model's own `predict` uses. `spark` reads URIs. `scratch` is a folder through which Spark
    Connect can hand over a fitted Spark ML model.
    """
    folder = None if scratch is None else os.fspath(scratch)
    reader = _Reader(missing, rounds, allow_pickle, spark, folder, Questions())
    ensemble = reader.read(model).with_missing(missing)

    def settled(lookup: Lookup) -> Ensemble | None:
        if not reader.questions.is_answered_otherwise(lookup):
            return None
        return replace(reader, questions=Questions(lookup)).read(model)

    if reader.questions.asked:
        ensemble = replace(ensemble, settled=settled)
    sentinels: dict[str | None, object] = {}
    for feature in ensemble.features:
        if (
            feature.name
            and sentinels.setdefault(feature.name, feature.sentinel) != feature.sentinel
        ):
            raise InputError(
                f"The model reads the column {feature.name} as categories, and also as a number "
                "with a stand-in for missing. Give each use its own copy of the column."
            )
    return ensemble


@dataclass(frozen=True)
class _Reader:
    missing: float | None
    rounds: Rounds
    allow_pickle: bool
    spark: Any
    scratch: str | None
    questions: Questions

    def read(self, model: Any) -> Ensemble:
        if isinstance(model, Ensemble):
            return model
        if not isinstance(model, str | os.PathLike):
            return self._object(model)
        path = os.fspath(model)
        if mlflow.is_model_uri(path):
            return mlflow.read_uri(path, self.read, self.allow_pickle)
        try:
            ensemble = self._saved(path)
            require_sound(ensemble)
            return ensemble
        except Te2RulesError:
            raise
        except _DAMAGE as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"The model in {path} is cut short or damaged ({cause}). Save or copy it again."
            ) from error

    def _object(self, model: Any) -> Ensemble:
        """A fitted model, with the means to run it."""
        ensemble = self._fitted(model)
        options = _rounds_option(model, self.rounds) if self.rounds is not None else {}
        if options is None or ensemble.predictor or "pyspark" in _libraries(model):
            return ensemble
        return replace(ensemble, predictor=PythonPredictor(model, ensemble, options))

    def _fitted(self, model: Any) -> Ensemble:
        libraries = _libraries(model)
        if "pyspark" in libraries and hasattr(model, "extractParamMap"):
            stage = FittedStage(model, self.scratch)
            return spark_ml.read_stage(stage, self.rounds, self.questions, self.spark)
        if "mlflow" in libraries and hasattr(model, "get_raw_model"):
            return mlflow.read_loaded(model, self._fitted)
        if "sklearn" in libraries:
            return Unwrapper(self._plain, self.questions).read(model)
        return self._plain(model, self.questions)

    def _plain(self, model: Any, questions: Questions) -> Ensemble:
        """A model that is its trees and nothing more."""
        libraries = _libraries(model)
        if "catboost" in libraries and hasattr(model, "is_fitted"):
            return catboost.read_fitted(model, self.rounds, questions)
        if "sklearn" in libraries:
            require_fitted(model)
        if "xgboost" in libraries and hasattr(model, "save_model"):
            # The user's stand-in for missing is a raw value, never an encoder's code.
            missing = self.missing if questions.keys is None else None
            return xgboost.read_fitted(model, missing, self.rounds)
        if "lightgbm" in libraries and hasattr(model, "predict"):
            return lightgbm.read_fitted(model, self.rounds, questions)
        if "sklearn" in libraries and (found := sklearn.read_fitted(model, self.rounds, questions)):
            return found
        way_out = BY_ITS_FLAGS if hasattr(model, "predict") else _WHAT_IS_READ
        raise InputError(f"Cannot read a model of type {type(model).__name__}. {way_out}")

    def _saved(self, path: str) -> Ensemble:
        if storage.holds(path, "MLmodel", self.spark):
            description = storage.read_bytes(storage.join(path, "MLmodel"), self.spark)
            return mlflow.read_folder(path, description, self.read)
        if storage.holds(path, "metadata/part-*", self.spark):
            stage = SavedStage(path, self.spark, self.allow_pickle)
            return spark_ml.read_stage(stage, self.rounds, self.questions)
        if os.path.isdir(path):
            raise InputError(
                f"The folder {path} holds no saved Spark ML or MLflow model: it has neither "
                "metadata/ nor MLmodel. Name the model's own file or folder."
            )
        return self._file(storage.read_bytes(path, self.spark), path)

    def _file(self, data: bytes, path: str) -> Ensemble:
        """Told by content: XGBoost has written three formats under the name `.model`."""
        if xgboost.is_binary(data):
            document = xgboost.document_in(data, path)
            return xgboost.read_document(document, self.missing, self.rounds)
        if data.lstrip().startswith(b"{"):
            document = json.loads(data)
            if "learner" in document:
                return xgboost.read_document(document, self.missing, self.rounds)
            if "features_info" in document:
                return catboost.read_document(document, self.rounds, self.questions)
            if "tree_info" in document:
                raise InputError(
                    f"{path} is LightGBM's JSON dump, which is not exact. "
                    "Save the model with save_model."
                )
        elif data.startswith((b"tree\n", b"tree\r\n")):
            return lightgbm.read_text(data.decode(), self.rounds, self.questions)
        elif data.startswith(b"CBM1"):
            return catboost.read_fitted(_catboost_model(data, path), self.rounds, self.questions)
        elif data.startswith(b"PK") and b"schema.json" in data:
            return self._object(pickles.from_skops(data, path, self.allow_pickle))
        elif data.startswith(b"\x80") or path.endswith((".pkl", ".pickle", ".joblib")):
            return self._object(pickles.unpickled(data, path, self.allow_pickle))
        raise InputError(
            f"{path} is not a model file that can be read. Save the model with its library's "
            "save_model, not as a dump, or with MLflow."
        )


def _libraries(model: Any) -> set[str]:
    """Told by the modules of its classes, so that no library is imported to ask."""
    return {kind.__module__.partition(".")[0] for kind in type(model).__mro__}


def _rounds_option(model: Any, rounds: Rounds) -> dict[str, Any] | None:
    """What makes the model's `predict` use these rounds. None if it has no such option."""
    if hasattr(model, "get_raw_model"):
        return _rounds_option(model.get_raw_model(), rounds)
    if hasattr(model, "steps"):
        return _rounds_option(model.steps[-1][1], rounds)
    for reader in (xgboost, lightgbm, catboost):
        if reader.__name__.rpartition(".")[2] in _libraries(model):
            return (
                None if hasattr(model, "extractParamMap") else reader.rounds_option(model, rounds)
            )
    return None


def _catboost_model(data: bytes, path: str) -> Any:
    # CatBoost believes the size in the header, and would read past the end of a cut file.
    if len(data) < 8 + int.from_bytes(data[4:8], "little"):
        raise ValueError("it ends early")
    library = pickles.imported("catboost", path)
    try:
        return library.CatBoost().load_model(blob=data)
    except library.CatBoostError as error:
        raise ValueError("CatBoost cannot load it") from error
