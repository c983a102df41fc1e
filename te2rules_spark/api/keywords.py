"""Settings as keywords: which ones a call takes, and which of them the user gave."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from te2rules_spark.errors import KeywordError
from te2rules_spark.settings import Settings

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class _Unset:
    def __repr__(self) -> str:
        return "..."


UNSET: Any = _Unset()
"""Leaves a setting to the list that a run starts from, or else to its default.

None cannot do that, as it is a value of several settings.
"""


def given_settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that the user gave, from a call's `locals()`."""
    return {n: v for n, v in arguments.items() if n in Settings.model_fields and v is not UNSET}


def settings_of(call: Callable[..., Any]) -> list[str]:
    """The settings that mean something to a call."""
    return [name for name in inspect.signature(call).parameters if name in Settings.model_fields]


def checking_keywords(call: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Refuse a keyword that `call` lacks, with more help than Python gives."""
    known = list(inspect.signature(call).parameters)

    def mistake(name: str) -> str:
        if name in Settings.model_fields:
            return f"{name} has no effect on {call.__name__}. Leave it out, or set it in RuleMiner."
        close = difflib.get_close_matches(name, known, n=1)
        return f"{name} is not a setting." + (f" Did you mean {close[0]}?" if close else "")

    @wraps(call)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        if strays := [name for name in keywords if name not in known]:
            raise KeywordError("\n".join(map(mistake, strays)))
        return call(*arguments, **keywords)

    return checked
