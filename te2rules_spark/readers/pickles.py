"""Python objects in files. Loading a pickle runs code, so it happens only on request."""

from __future__ import annotations

import importlib
import io
from typing import Any

from te2rules_spark.errors import InputError, SetupError

# What skops does not vouch for by itself, among the parts of the models that this package reads.
_MODEL_PARTS = {
    "collections.OrderedDict",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRegressor",
    "numpy.dtype",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRegressor",
}


def pickle_refused(path: str, what: str = "a pickle") -> InputError:
    return InputError(
        f"{path} holds {what}, and loading that can run any code. If you trust the file, pass "
        "--allow-pickle to a command, or in Python load it yourself and pass the fitted model."
    )


def unpickled(data: bytes, path: str, allow_pickle: bool) -> Any:
    if not allow_pickle:
        raise pickle_refused(path)
    joblib = imported("joblib", path)  # it reads plain pickles too
    try:
        return joblib.load(io.BytesIO(data))
    except ImportError as error:
        raise SetupError(f"Loading {path} needs {error.name}. Install it.") from error
    except Exception as error:  # a pickle can raise anything
        raise InputError(
            f"Cannot unpickle {path}: {error!r}. Check that the file is whole, and that the "
            "library versions that wrote it are installed."
        ) from error


def from_skops(data: bytes, path: str, allow_pickle: bool) -> Any:
    """skops files are no pickles: they build only the types that the reader agrees to."""
    skops = imported("skops.io", path)
    types = skops.get_untrusted_types(data=data)
    if (unknown := sorted(set(types) - _MODEL_PARTS)) and not allow_pickle:
        raise pickle_refused(path, f"objects of type {', '.join(unknown)}")
    return skops.loads(data, trusted=types)


def imported(module: str, path: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise SetupError(f"Reading {path} needs {package}. Run: pip install {package}") from error
