"""The kinds of array that are passed around."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.uint64]
"""A set of rows: row r is bit r % 64 of word r // 64."""
Bins = NDArray[np.unsignedinteger[Any]]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
