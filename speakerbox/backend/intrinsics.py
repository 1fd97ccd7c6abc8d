"""Processor instructions that numba has no name for. LLVM supplies them on every platform."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _lowest_bit(typing_context: Any, mask: Any) -> Any:
    """The position of the lowest bit that is set. There must be one."""
    return types.int64(types.uint64), lambda context, builder, _, args: builder.cttz(args[0], ir.IntType(1)(1))


def _prefetch(typing_context: Any, address: Any) -> Any:
    """Start loading the cache line at an address. It need not be valid."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(args[0], pointer), number(0), number(3), number(1)])

    return types.void(types.int64), generate


lowest_bit: Any = intrinsic(_lowest_bit)
prefetch: Any = intrinsic(_prefetch)
