"""Machine operations that numba lacks, for use inside kernels. Addresses are integers, and nothing is checked."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

WINDOW = 64
"""Bytes that `field_ends` reads."""

_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_BYTE, WINDOW)


def _operation(signature: Any, generate: Callable[..., Any]) -> Any:
    """An operation of one or two arguments whose code is `generate(builder, *arguments)`."""
    typed = signature, lambda context, builder, signature, arguments: generate(builder, *arguments)
    return intrinsic((lambda context, a: typed) if len(signature.args) == 1 else (lambda context, a, b: typed))


def _load(b: Any, address: Any, kind: Any) -> Any:
    return b.load(b.inttoptr(address, kind.as_pointer()), align=1)


def _store(b: Any, address: Any, value: Any) -> None:
    b.store(value, b.inttoptr(address, value.type.as_pointer()), align=1)


def _prefetch(b: Any, address: Any) -> None:
    pointer = b.inttoptr(address, _BYTE.as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
    b.call(get_or_insert_function(b.module, kind, "llvm.prefetch.p0"), [pointer, _INT(0), _INT(3), _INT(1)])


def _field_ends(b: Any, address: Any, separator: Any) -> Any:
    text = _load(b, address, _VECTOR)
    separators = b.insert_element(_VECTOR(None), b.trunc(separator, _BYTE), _INT(0))
    separators = b.shuffle_vector(separators, separators, ir.VectorType(_INT, WINDOW)(None))
    blanks = b.icmp_unsigned("<=", text, _VECTOR([ord(" ")] * WINDOW))
    return b.bitcast(b.or_(blanks, b.icmp_unsigned("==", text, separators)), _WORD)


byte = _operation(types.uint8(types.int64), lambda b, address: _load(b, address, _BYTE))
word = _operation(types.uint64(types.int64), lambda b, address: _load(b, address, _WORD))
put_byte = _operation(types.void(types.int64, types.uint8), _store)
put_word = _operation(types.void(types.int64, types.uint64), _store)
trailing_zeros = _operation(types.int64(types.uint64), lambda b, x: b.cttz(x, ir.IntType(1)(0)))
leading_zeros = _operation(types.int64(types.uint64), lambda b, x: b.ctlz(x, ir.IntType(1)(0)))
prefetch = _operation(types.void(types.int64), _prefetch)
"""Start to bring an address into the cache. Any address is safe."""
field_ends = _operation(types.uint64(types.int64, types.int64), _field_ends)
"""A bit for each of the next WINDOW bytes that is a control byte, a blank or the given separator."""
