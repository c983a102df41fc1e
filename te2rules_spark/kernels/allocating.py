"""New arrays inside a kernel.

Numba compiles `np.empty` and its kin as functions of their own, for each shape and dtype, which
adds seconds to a first run. These are written straight into the kernel.
"""

from __future__ import annotations

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import _empty_nd_impl


def _filled_with(byte: int | None) -> Any:
    def allocate(_: Any, shape: Any, dtype: Any) -> Any:
        is_flat = isinstance(shape, types.Integer)
        kind = types.Array(dtype.dtype, 1 if is_flat else len(shape), "C")

        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            sizes = [args[0]] if is_flat else cgutils.unpack_tuple(builder, args[0])
            array = _empty_nd_impl(context, builder, kind, sizes)
            if byte is not None:
                cgutils.memset(builder, array.data, builder.mul(array.nitems, array.itemsize), byte)
            return array._getvalue()

        sizes = types.intp if is_flat else types.UniTuple(types.intp, len(shape))
        return kind(sizes, dtype), generate

    return intrinsic(allocate)


empty: Any = _filled_with(None)
zeros: Any = _filled_with(0)
trues: Any = _filled_with(1)
"""For the dtype `np.bool_` alone."""
