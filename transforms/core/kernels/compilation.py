"""numba decorators and the prefetch intrinsic.

A `compile_kernel` function allocates nothing, so it runs without numba's runtime. That skips reference
counting, an atomic operation per array and call, which otherwise dominates the time of a short window.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]


def compile_cached(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a `numba.njit(**options)` decorator that releases the GIL and caches machine code on disk.

    Without a writable cache directory, as in a read-only installation, each process compiles on first use.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # numba's "no locator available"
            return njit(nogil=True, **options)(function)

    return decorate


compile_kernel = compile_cached(error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
compile_inline = njit(
    error_model="numpy", forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
)
"""The decorator for a kernel's helpers, which Python cannot call."""

PREFETCH_DISTANCE = 48
"""The number of rows by which a kernel prefetches ahead."""


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Prefetch the memory at `array[index]`. An out-of-bounds `index` is harmless."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        prefetch_flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # read, high locality, data cache
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        builder.call(function, [address, *prefetch_flags])
        return context.get_dummy_value()

    return types.void(array, types.int64), generate_code
