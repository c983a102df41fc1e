"""CatBoost's splits, as tables over the raw columns' own values.

The model holds hashes, never names, so the names come from the table. A split on a target
statistic is a lookup by those hashes: on one column it is a set of categories, and on a
combination of columns a table with a dimension for each.
"""

from __future__ import annotations

import json
import math
import sys
import tempfile
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from te2rules_spark.readers.bounds import float32_at_most
from te2rules_spark.readers.combinations import Dimension, Test, too_large
from te2rules_spark.readers.pickles import imported

Json = dict[str, Any]

_MULTIPLIER = np.uint64(0x4906BA494954CB65)
_EMPTY = 2**64 - 1
_UNSEEN = 2**40  # No 32-bit hash is this.
_ABOVE = np.array([False, True])
# Together these bound the memory, at four bytes a cell.
_MOST_CELLS, _KEPT_COMBINATIONS = 1 << 22, 48


def hashes_of(names: Sequence[str]) -> list[int]:
    """CatBoost tells its hashes only when it exports a model, so a stump is trained for that."""
    library = imported("catboost", "a CatBoost model with categories")
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    stump = library.CatBoostRegressor(iterations=1, depth=1, cat_features=[0], **quiet)
    stump.fit([["a"], ["b"]], [0, 1])
    pool = library.Pool([[name] for name in (*names, "a")], cat_features=[0])
    with tempfile.TemporaryDirectory() as folder:
        stump.save_model(f"{folder}/stump.json", format="json", pool=pool)
        info = json.loads(Path(folder, "stump.json").read_bytes())["features_info"]
    found = {entry["value"]: entry["hash"] for entry in info["cat_features_hash"]}
    # Of two names with one hash, the export lists only one.
    rest = [name for name in names if name not in found]
    found |= dict(zip(rest, hashes_of(rest), strict=True)) if 0 < len(rest) < len(names) else {}
    return np.array([found[name] for name in names], np.uint32).view(np.int32).tolist()


class Splits:
    def __init__(self, document: Json, names: Sequence[Sequence[str]] | None) -> None:
        """`names` holds the values of each categorical column. It is None without a table."""
        self._info, self._counts = document["features_info"], document.get("ctr_data", {})
        coded = self._info.get("categorical_features", ())
        self._columns = [feature["flat_feature_index"] for feature in coded]
        self._has_names, names = names is not None, names or ()
        every = sorted({name for column in names for name in column})
        hash_of = dict(zip(every, hashes_of(every), strict=True)) if every else {}
        self._hashes = [np.array([*map(hash_of.get, own), _UNSEEN], np.int64) for own in names]
        # A split names its statistic only by its place among all the model's borders.
        first = sum(len(f["borders"] or ()) for f in self._info.get("float_features", ()))
        first += sum(len(f.get("values", ())) for f in coded)
        ctrs = self._info.get("ctrs", ())
        owners = [ctr for ctr in ctrs for _ in ctr["borders"]]
        self._owner = dict(enumerate(owners, start=first))
        self._rows = lru_cache(_KEPT_COMBINATIONS)(self._find_rows)
        self._number = cache(self._find_number)

    def test(self, split: Json) -> Test:
        """Where the split is passed, so that a row goes right."""
        if split["split_type"] == "FloatFeature":
            return Test((self._number(split["float_feature_index"], split["border"]),), _ABOVE)
        if not self._has_names:  # Such a reading only names the model, and scores no row.
            return Test((Dimension(self._columns[0]),), np.zeros(1, bool))
        if split["split_type"] == "OneHotFeature":
            index = split["cat_feature_index"]
            return Test((Dimension(self._columns[index]),), self._hashes[index] == split["value"])
        ctr = self._owner[split["split_index"]]
        dimensions, counts, rows = self._rows(ctr["identifier"], json.dumps(ctr["elements"]))
        return Test(dimensions, (self._statistic(ctr, counts) > np.float32(split["border"]))[rows])

    def credited(self, split: Json) -> frozenset[int]:
        """The columns that CatBoost credits: of a combination, those that enter it whole."""
        if split["split_type"] != "OnlineCtr":
            return frozenset(dimension.feature for dimension in self.test(split).dimensions)
        elements = self._owner[split["split_index"]]["elements"]
        whole = (e for e in elements if e["combination_element"] == "cat_feature_value")
        return frozenset(self._columns[element["cat_feature_index"]] for element in whole)

    def _find_number(self, index: int, border: float) -> Dimension:
        feature = self._info["float_features"][index]
        bound = min(float(float32_at_most(np.float32(border))), sys.float_info.max)
        is_low = feature["nan_value_treatment"] != "AsTrue"
        return Dimension(feature["flat_feature_index"], bound, is_low)

    def _statistic(self, ctr: Json, counts: NDArray[np.float64]) -> NDArray[Any]:
        total, kind, border = counts.sum(axis=1), ctr["ctr_type"], ctr["target_border_idx"]
        if kind in ("Counter", "FeatureFreq"):
            good = counts[:, 0]
            total = np.full(len(counts), self._counts[ctr["identifier"]]["counter_denominator"])
        elif kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
            good, total = counts.T
        else:
            good = counts[:, border] if kind == "Buckets" else counts[:, border + 1 :].sum(axis=1)
        keys = ("prior_numerator", "prior_denomerator", "shift", "scale")
        above, below, shift, scale = (np.float32(ctr[key]) for key in keys)
        with np.errstate(all="ignore"):
            share = (good.astype(np.float32) + above) / (total.astype(np.float32) + below)
        return (share + shift) * scale

    def _find_rows(
        self, identifier: str, elements: str
    ) -> tuple[tuple[Dimension, ...], NDArray[np.float64], NDArray[np.int32]]:
        """A combination's counts, and each cell's row among them. The last row is for unseen."""
        parts = [self._element(element) for element in json.loads(elements)]
        dimensions = tuple(sorted({dimension for dimension, _ in parts}))
        if math.prod({dimension: len(codes) for dimension, codes in parts}.values()) > _MOST_CELLS:
            raise too_large()
        hashes = np.zeros([1] * len(dimensions), np.uint64)
        for dimension, codes in parts:
            shape = [-1 if each == dimension else 1 for each in dimensions]
            codes = codes.astype(np.int64).view(np.uint64).reshape(shape)
            hashes = _MULTIPLIER * (hashes + _MULTIPLIER * codes)
        saved = self._counts[identifier]
        entries = np.array(saved["hash_map"], object).reshape(-1, saved["hash_stride"])
        keys = np.array([int(key) for key in entries[:, 0]], np.uint64)
        order = np.argsort(keys)
        keys = np.append(keys[order], np.uint64(_EMPTY))
        counts = np.vstack([entries[order, 1:].astype(float), np.zeros(entries.shape[1] - 1)])
        rows = np.searchsorted(keys, hashes)
        return dimensions, counts, np.where(keys[rows] == hashes, rows, -1).astype(np.int32)

    def _element(self, element: Json) -> tuple[Dimension, NDArray[Any]]:
        """One part of a combination, and what each of its cells adds to the hash."""
        if element["combination_element"] == "float_feature":
            return self._number(element["float_feature_index"], element["border"]), _ABOVE
        index = element["cat_feature_index"]
        hashes = self._hashes[index]
        is_whole = element["combination_element"] == "cat_feature_value"
        return Dimension(self._columns[index]), hashes if is_whole else hashes == element["value"]
