"""The one step of arithmetic that the network spends its time on, spelled out for the vector units.

As plain loops it is four times slower, since Numba cannot keep a row of sums in registers.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

LANES = 32


@intrinsic  # type: ignore[untyped-decorator]
def add_product(typing: Any, total: Any, factors: Any, rows: Any) -> Any:
    """`total += factors @ rows`, in float32, where `total` and each row are LANES contiguous numbers."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = [
            context.make_array(kind)(context, builder, v)
            for kind, v in zip(signature.args, values, strict=True)
        ]
        vector, zero = ir.VectorType(ir.FloatType(), LANES), context.get_constant(types.intp, 0)

        def pointer(argument: int, *index: Any) -> Any:
            return cgutils.get_item_pointer(
                context, builder, signature.args[argument], arrays[argument], index
            )

        target = builder.bitcast(pointer(0, zero), vector.as_pointer())
        sums = cgutils.alloca_once_value(builder, builder.load(target, align=4))
        with cgutils.for_range(builder, arrays[1].nitems) as loop:
            factor = builder.insert_element(vector(None), builder.load(pointer(1, loop.index)), zero)
            spread = builder.shuffle_vector(factor, factor, ir.VectorType(ir.IntType(32), LANES)(None))
            row = builder.load(builder.bitcast(pointer(2, loop.index, zero), vector.as_pointer()), align=4)
            product = builder.fmul(spread, row, flags=["contract"])
            builder.store(builder.fadd(builder.load(sums), product, flags=["contract"]), sums)
        builder.store(builder.load(sums), target, align=4)

    return types.void(total, factors, rows), build
