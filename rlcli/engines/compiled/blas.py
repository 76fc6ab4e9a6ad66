"""What Numba kernels need to call SciPy's single-precision matrix product and still be cached."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rlcli.compiling import blas_address

_SYMBOL = "rlcli_sgemm"

binding.add_symbol(_SYMBOL, blas_address("sgemm"))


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
