"""What each leaf of an AdaBoostClassifier adds to its `decision_function`."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray


def leaf_values(model: Any) -> list[NDArray[np.float64]]:
    """Per tree, in shape (nodes, classes). Two classes have one column, for the second."""
    classes, values = model.n_classes_, []
    votes_by_odds = getattr(model, "algorithm", None) == "SAMME.R"  # the default before 1.6
    against = 0.0 if votes_by_odds else _vote_against(model)
    for member, weight in zip(model.estimators_, model.estimator_weights_, strict=False):
        held = member.tree_.value[:, 0, :]
        if votes_by_odds:
            logs = np.log(np.maximum(held / held.sum(axis=1, keepdims=True), np.finfo(float).eps))
            votes = (classes - 1) * (logs - logs.mean(axis=1, keepdims=True))
        else:
            votes = weight * np.where(held.argmax(axis=1)[:, None] == range(classes), 1, against)
        values.append((np.diff(votes) if classes == 2 else votes) / model.estimator_weights_.sum())
    return values


def _vote_against(model: Any) -> float:
    """What a tree gives the classes that it does not pick. Older releases give them nothing."""
    lone = copy.copy(model)
    lone.estimators_, lone.estimator_weights_ = model.estimators_[:1], np.ones(1)
    vars(lone).pop("feature_names_in_", None)
    votes = lone.decision_function(np.zeros((1, model.n_features_in_)))
    return -1 / (model.n_classes_ - 1) if np.abs(votes).sum() > 1.5 else 0.0
