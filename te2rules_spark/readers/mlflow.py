"""MLflow models: finding the library's own file inside one, without running MLflow's loaders."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from te2rules_spark import storage
from te2rules_spark.errors import InputError
from te2rules_spark.readers.ensemble import BY_ITS_FLAGS, Ensemble
from te2rules_spark.readers.pickles import imported, pickle_refused

Reader = Callable[[Any], Ensemble]

# Each flavor, and the key under which it names its file or folder.
_FLAVORS = {
    "xgboost": "data",
    "lightgbm": "data",
    "catboost": "data",
    "spark": "model_data",
    "sklearn": "pickled_model",
}


def is_model_uri(path: str) -> bool:
    return path.startswith(("runs:/", "models:/", "mlflow-artifacts:/"))


def read_uri(uri: str, read: Reader, allow_pickle: bool) -> Ensemble:
    mlflow = imported("mlflow", uri)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            source = _pinned(uri)
            folder = Path(mlflow.artifacts.download_artifacts(source, dst_path=scratch))
        except (mlflow.exceptions.MlflowException, OSError) as error:
            raise InputError(
                f"MLflow cannot fetch {uri}: {str(error).rstrip('.')}. Check the URI, and that "
                "MLFLOW_TRACKING_URI and MLFLOW_REGISTRY_URI point to its store."
            ) from error
        try:
            ensemble = read(folder)
        except InputError as error:
            # The user knows the URI, not the folder that is about to be removed.
            raise InputError(str(error).replace(str(folder), uri)) from error
        saved = (file.read_bytes() for file in folder.glob("**/metadata/part-*"))
        is_refused = not allow_pickle and any(b'"serialized_callbacks"' in text for text in saved)

        def loaded() -> Any:
            """Stages that must run have to be where the cluster can load them."""
            if is_refused:
                raise pickle_refused(uri)
            return read(imported("mlflow.spark", uri).load_model(source))

        if ensemble.prepare is not None:
            return replace(loaded(), source=source)
        former = ensemble.former and ensemble.former()  # While the folder is still there.
    if former and former.prepare:
        former = replace(former, prepare=lambda frame: loaded().former().prepare(frame))
    return replace(ensemble, source=source, former=(lambda: former) if former else None)


def read_folder(folder: str, description: bytes, read: Reader) -> Ensemble:
    """Read the model whose `MLmodel` file is `description`."""
    model = yaml.safe_load(description)
    flavor = next((name for name in _FLAVORS if name in model["flavors"]), None)
    if flavor is None:
        return _inside_feature_store(folder, model, read)
    ensemble = read(storage.join(folder, model["flavors"][flavor][_FLAVORS[flavor]]))
    return _with_signature(ensemble, model)


def read_loaded(pyfunc: Any, read: Reader) -> Ensemble:
    try:
        raw = pyfunc.get_raw_model()
    except NotImplementedError:
        raise _only_code(f"This {type(pyfunc).__name__}", pyfunc.metadata.flavors) from None
    return _with_signature(read(raw), pyfunc.metadata.to_dict())


def _inside_feature_store(folder: str, model: dict[str, Any], read: Reader) -> Ensemble:
    """A Feature Store model looks its features up, and hands them to the model that it holds."""
    pyfunc = model["flavors"].get("python_function", {})
    if "feature_store" not in pyfunc.get("loader_module", "") + pyfunc.get("data", ""):
        raise _only_code(f"The MLflow model {folder}", model["flavors"])
    ensemble = read(storage.join(folder, f"{pyfunc['data']}/raw_model"))
    note = "This Feature Store model is explained on the table's own values, with no lookup."
    return replace(ensemble, notes=(*ensemble.notes, note))


def _only_code(subject: str, flavors: Any) -> InputError:
    return InputError(
        f"{subject} has only the flavors {', '.join(flavors)}, whose code hides its trees. If it "
        "only cuts a tree model's score, pass that model (see unwrap_python_model) with the cut as "
        f"threshold. {BY_ITS_FLAGS}"
    )


def _with_signature(ensemble: Ensemble, model: dict[str, Any]) -> Ensemble:
    inputs = json.loads((model.get("signature") or {}).get("inputs") or "[]")
    names = [column.get("name") for column in inputs if column["type"] != "tensor"]
    if len(names) != len(ensemble.features) or any(f.name for f in ensemble.features):
        return ensemble
    # A model that was trained on an array is served with the signature's columns, in order.
    features = (
        replace(feature, name=name if isinstance(name, str) else None)
        for feature, name in zip(ensemble.features, names, strict=True)
    )
    return replace(ensemble, features=tuple(features))


def _pinned(uri: str) -> str:
    """An alias or a stage moves, so find the version that it means now."""
    from mlflow import MlflowClient
    from mlflow.store.artifact.utils.models import get_model_name_and_version

    if not uri.startswith("models:/") or uri.startswith("models://"):
        return uri
    return "models:/" + "/".join(map(str, get_model_name_and_version(MlflowClient(), uri)))
