"""The part of Universal Binary JSON that XGBoost writes. Typed arrays come back as NumPy views."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

_NUMBERS = {
    ord(marker): struct.Struct(">" + code)
    for marker, code in zip("iUIlLdD", "bBhiqfd", strict=True)
}
_DTYPES = {marker: np.dtype(number.format) for marker, number in _NUMBERS.items()}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_OBJECT, _END_OBJECT, _ARRAY, _END_ARRAY, _STRING, _TYPED, _COUNTED = b"{}[]S$#"


def loads(data: bytes) -> Any:
    return _value(data, 0)[0]


def _value(data: bytes, at: int) -> tuple[Any, int]:
    """The value that starts at `at`, and where the next one starts."""
    marker = data[at]
    if marker == _ARRAY:
        return _array(data, at + 1)
    if marker == _OBJECT:
        return _object(data, at + 1)
    if marker == _STRING:
        return _text(data, at + 1)
    if marker in _CONSTANTS:
        return _CONSTANTS[marker], at + 1
    return _number(data, at)


def _number(data: bytes, at: int) -> tuple[Any, int]:
    number = _NUMBERS[data[at]]
    return number.unpack_from(data, at + 1)[0], at + 1 + number.size


def _text(data: bytes, at: int) -> tuple[str, int]:
    size, at = _number(data, at)
    return data[at : at + size].decode(), at + size


def _object(data: bytes, at: int) -> tuple[dict[str, Any], int]:
    members = {}
    while data[at] != _END_OBJECT:
        key, at = _text(data, at)
        members[key], at = _value(data, at)
    return members, at + 1


def _array(data: bytes, at: int) -> tuple[Any, int]:
    if data[at] == _TYPED:
        dtype = _DTYPES[data[at + 1]]
        count, at = _number(data, at + 3)
        return np.frombuffer(data, dtype, count, at), at + count * dtype.itemsize
    items = []
    if data[at] == _COUNTED:
        count, at = _number(data, at + 1)
        for _ in range(count):
            item, at = _value(data, at)
            items.append(item)
        return items, at
    while data[at] != _END_ARRAY:
        item, at = _value(data, at)
        items.append(item)
    return items, at + 1
