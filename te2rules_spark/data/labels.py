"""What the values of `label_col` say: the outcome came true, it did not, or it is not known."""

from __future__ import annotations

import reprlib
from collections.abc import Collection
from contextlib import suppress

from te2rules_spark.errors import InputError
from te2rules_spark.readers.decision import Decision
from te2rules_spark.rules.rule import Category

Label = Category | None

_YES, _NO = {"true", "t", "yes", "y"}, {"false", "f", "no", "n"}
_UNKNOWN = {"", "null", "nan", "na", "n/a", "<na>", "none"}


def outcomes_of(
    labels: Collection[Label], decision: Decision, label_col: str
) -> tuple[dict[Category, bool], str]:
    """Whether each known label is the outcome, and the outcome in words.

    Labels that are the model's classes are the outcome where they are its target. Others must say
    yes or no.
    """
    classes = set(map(_meaning, decision.output.classes or ()))
    known = {
        label: _meaning(label)
        for label in labels
        if label is not None and (_meaning(label) in classes or _meaning(label) not in _UNKNOWN)
    }
    meanings = set(known.values())
    # Among the classes 0, 1 and 2, true and false are not two of the classes.
    are_truths = len(classes) > 2 and all(str(label).lower() in _YES | _NO for label in known)
    if decision.target is not None and meanings <= classes and not are_truths:
        wanted = decision.target
    elif meanings <= {0, 1} or meanings <= {-1, 1}:
        is_reversed = classes == {0, 1} and decision.column == 0
        wanted = int(min(meanings - {1}, default=0)) if is_reversed else 1
    else:
        raise InputError(_refusal(known, decision, label_col))
    outcomes = {label: meaning == _meaning(wanted) for label, meaning in known.items()}
    spellings = sorted(str(label) for label, is_outcome in outcomes.items() if is_outcome)
    return outcomes, f"{label_col} = {' or '.join(spellings) or wanted}"


def _meaning(label: Category) -> float | str:
    """The same for all spellings of one label, such as 1, "1.0", true and "Yes"."""
    text = str(label).strip()
    if text.lower() in _YES | _NO:
        return float(text.lower() in _YES)
    if text.lower() in _UNKNOWN:
        return text.lower()
    with suppress(ValueError):
        return float(text)
    return text


def _refusal(labels: Collection[Label], decision: Decision, label_col: str) -> str:
    classes = decision.output.classes
    own = f", or else the model's classes {reprlib.repr(list(classes))}" if classes else ""
    return (
        f"label_col {label_col!r} holds {reprlib.repr(sorted(labels, key=str))}, which does not "
        f"say which is the outcome. Pass a column of true and false, or 1 and 0{own}, with null "
        "where the outcome is not known."
    )
