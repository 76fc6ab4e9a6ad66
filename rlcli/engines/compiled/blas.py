"""What Numba kernels need to call SciPy's single-precision matrix product and still be cached."""

import ctypes
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import scipy
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_SYMBOL = "rlcli_sgemm"


def _sgemm_address() -> int:
    """Load `scipy.linalg.cython_blas` alone: the rest of `scipy.linalg` takes 0.3 s to import."""
    name = "scipy.linalg.cython_blas"
    if (module := sys.modules.get(name)) is None:
        spec = PathFinder.find_spec(name, [str(Path(scipy.__file__).parent / "linalg")])
        assert spec and spec.loader
        spec.loader.exec_module(module := module_from_spec(spec))
        sys.modules.pop(name, None)  # a later import must still bind it to its package
    capsule = ctypes.py_object(module.__pyx_capi__["sgemm"])
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return int(address_of(capsule, name_of(capsule)))


binding.add_symbol(_SYMBOL, _sgemm_address())


def _gemm(
    _: Any,
    flip_a: Any,
    flip_b: Any,
    rows: Any,
    columns: Any,
    depth: Any,
    a: Any,
    a_stride: Any,
    b: Any,
    b_stride: Any,
    c: Any,
    c_stride: Any,
) -> Any:
    """Row-major C[rows, columns] = op(A) op(B), where op transposes if its flag is set."""
    flag, size = types.boolean, types.int32
    signature = types.void(flag, flag, size, size, size, a, size, b, size, c, size)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        def pointer(index: int) -> Any:
            kind, value = signature.args[index], values[index]
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            if kind == flag:
                value = builder.select(value, *(ir.IntType(8)(letter) for letter in b"TN"))
            return cgutils.alloca_once_value(builder, value)

        one, zero = (cgutils.alloca_once_value(builder, ir.FloatType()(number)) for number in (1, 0))
        # BLAS is column-major, so it is asked for the transpose: op(B)' op(A)'.
        sizes, factors, product = (
            list(map(pointer, part)) for part in ((1, 0, 3, 2, 4), (7, 8, 5, 6), (9, 10))
        )
        arguments = [*sizes, one, *factors, zero, *product]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _SYMBOL), arguments)

    return signature, generate


gemm: Any = intrinsic(_gemm)
