"""Turn a trained tree ensemble into a short, faithful rule list, on Spark or in-process."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from te2rules_spark.errors import InputError, Te2RulesError

if TYPE_CHECKING:
    from te2rules_spark.api.miner import RuleMiner
    from te2rules_spark.api.rule_list import RuleList
    from te2rules_spark.report.account import show_explanation

__version__ = "0.2.0"
__all__ = ["InputError", "RuleList", "RuleMiner", "Te2RulesError", "show_explanation"]

# Executors import this package too, and may have only NumPy, pyarrow and Numba.
_DRIVER_ONLY = {
    "RuleMiner": "te2rules_spark.api.miner",
    "RuleList": "te2rules_spark.api.rule_list",
    "show_explanation": "te2rules_spark.report.account",
}


def __getattr__(name: str) -> Any:
    if name not in _DRIVER_ONLY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_DRIVER_ONLY[name]), name)
