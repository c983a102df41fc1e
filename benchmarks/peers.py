"""The rivals that make a rule list, each through its public interface."""

from __future__ import annotations

import logging
import signal
import time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

TIME_LIMIT = 420


class Outcome(NamedTuple):
    rules: int
    conditions: int
    off: float
    """Percent of held-out rows on which rules and model disagree."""
    pos: float
    """Percent of flagged held-out rows that the rules match."""
    seconds: float


def judged(rules: int, conditions: int, matched: Any, flagged: Any, seconds: float) -> Outcome:
    matched, flagged = np.asarray(matched) == 1, np.asarray(flagged) == 1
    off, pos = 100 * (matched != flagged).mean(), 100 * matched[flagged].mean()
    return Outcome(rules, conditions, off, pos, seconds)


def te2rules(
    model: Any, train: pd.DataFrame, test: pd.DataFrame, stages: int | None
) -> Outcome | None:
    """None if it needs more than the time limit."""
    from te2rules.explainer import ModelExplainer

    def give_up(*_: Any) -> None:
        raise TimeoutError

    logging.disable()
    rows, held = train.to_numpy(float), test.to_numpy(float)
    flags, names = model.predict(train), [f"f{number}" for number in range(rows.shape[1])]
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(TIME_LIMIT)
    try:
        started = time.process_time()
        explainer = ModelExplainer(model=model, feature_names=names)
        rules = explainer.explain(X=rows, y=flags, num_stages=stages, min_precision=0.95)
        seconds = time.process_time() - started
    except TimeoutError:
        return None
    finally:
        signal.alarm(0)
    conditions = sum(rule.count("&") + 1 for rule in rules)
    return judged(len(rules), conditions, explainer.predict(held), model.predict(test), seconds)


def cart(train: Any, flags: Any, test: Any, flagged: Any, most: int) -> Outcome:
    """The largest best-first tree on the model's flags that has at most `most` positive leaves."""

    def fitted(leaves: int) -> DecisionTreeClassifier:
        return DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0).fit(train, flags)

    def positive(model: DecisionTreeClassifier) -> Any:
        return (model.tree_.children_left < 0) & (model.tree_.value[:, 0].argmax(axis=1) == 1)

    low, high = 2, 5 * most + 8
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if positive(fitted(middle)).sum() <= most else (low, middle - 1)
    started = time.process_time()
    model = fitted(low)
    seconds, is_rule = time.process_time() - started, positive(model)
    conditions = (model.tree_.compute_node_depths()[is_rule] - 1).sum()
    return judged(int(is_rule.sum()), int(conditions), model.predict(test), flagged, seconds)


def from_imodels(name: str, train: Any, flags: Any, test: Any, flagged: Any) -> Outcome:
    import imodels

    started = time.process_time()
    model = getattr(imodels, f"{name}Classifier")(random_state=0).fit(train, flags)
    seconds = time.process_time() - started
    conditions = sum(len(rule.terms) for rule in model.rules_)
    return judged(len(model.rules_), conditions, model.predict(test), flagged, seconds)
