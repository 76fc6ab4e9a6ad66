"""SciPy's single-precision matrix product, as a function that Numba kernels can call and cache."""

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
    import ctypes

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


@intrinsic
def gemm(  # type: ignore[no-untyped-def]
    typing,
    flip_a,
    flip_b,
    rows,
    columns,
    depth,
    a,
    a_stride,
    b,
    b_stride,
    keep,
    c,
    c_stride,  # noqa: ANN001
) -> Any:
    """Row-major C[rows, columns] = op(A) op(B) + keep C, where op transposes if its flag is set."""
    whole = types.int32
    signature = types.void(
        types.boolean, types.boolean, whole, whole, whole, a, whole, b, whole, types.float32, c, whole
    )

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        byte = ir.IntType(8)

        def pointer(index: int) -> Any:
            kind, value = signature.args[index], values[index]
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            if kind == types.boolean:
                value = builder.select(value, byte(ord("T")), byte(ord("N")))
            return cgutils.alloca_once_value(builder, value)

        one = cgutils.alloca_once_value(builder, ir.FloatType()(1))
        # BLAS is column-major, so it is asked for the transpose: op(B)' op(A)'.
        arguments = [*map(pointer, (1, 0, 3, 2, 4)), one, *map(pointer, (7, 8, 5, 6, 9, 10, 11))]
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _SYMBOL), arguments)

    return signature, generate
