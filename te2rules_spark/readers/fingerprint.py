"""Hashes that tell models apart, whichever way they were saved or loaded."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from te2rules_spark.readers.ensemble import Ensemble, Feature


def fingerprint(ensemble: Ensemble) -> str:
    digest = _digest_of_trees(ensemble, is_former=False)
    digest.update(repr([tree.first_output for tree in ensemble.trees]).encode())
    digest.update(repr(ensemble.output.meaning()).encode())
    return digest.hexdigest()[:16]


def fingerprint_of_trees(ensemble: Ensemble) -> str:
    """What version 0.1 saved with a list. It leaves out how margins become flags."""
    return _digest_of_trees(ensemble, is_former=True).hexdigest()[:16]


def _digest_of_trees(ensemble: Ensemble, is_former: bool) -> Any:
    digest = hashlib.sha256(ensemble.base.astype(np.float64).tobytes())
    for tree in ensemble.trees:
        is_split = tree.left >= 0
        is_numeric = is_split.copy()
        is_numeric[list(tree.categories_left)] = False
        digest.update(tree.left.tobytes())
        digest.update(tree.feature[is_split].tobytes())
        # The last bit of a bound behind a logarithm can differ between processors.
        bounds = tree.bound[is_numeric]
        digest.update((bounds if is_former else bounds.clip(-1e38, 1e38).astype("f4")).tobytes())
        digest.update(tree.missing_left[is_split].tobytes())
        digest.update(tree.value[~is_split].tobytes())
        for node, goes_left in sorted(tree.categories_left.items()):
            feature = ensemble.features[tree.feature[node]]
            for part in _by_code(goes_left, feature) if is_former else [goes_left]:
                digest.update(part.tobytes())
    return digest


def _by_code(goes_left: NDArray[np.bool_], feature: Feature) -> Iterator[NDArray[np.bool_]]:
    """With an entry for every code up to the largest, a stretch at a time."""
    if not feature.codes_only:
        yield goes_left
        return
    codes, stretch = np.array(feature.categories, np.int64), 1 << 20
    size = codes.max(initial=-1) + 2
    for first in range(0, size, stretch):
        part = np.full(min(stretch, size - first), goes_left[-1])
        inside = codes // stretch == first // stretch
        part[codes[inside] - first] = goes_left[:-1][inside]
        yield part
