"""From log densities to posterior-weighted sums in one compiled loop, which skips the Gaussians that have no mass.

With numpy's exponentials and a dense product in its place, extraction takes a fifth longer (benchmarks/ivectors.py).
The loop is in LLVM's language, which compiles in 15 ms for any processor, because importing numba would undo the gain.
"""

import math
import threading
from ctypes import CFUNCTYPE, c_int64, c_void_p
from functools import cache
from typing import Any

import numpy as np

LANES = 64  # Gaussians in a vector
LEAST = 2.0**-20  # a posterior below this share of the frame's largest is left out

_compiling = threading.Lock()


def add_sums(powers: np.ndarray, coefficients: np.ndarray, owners: np.ndarray, sums: np.ndarray) -> None:
    """For each frame t, sums[owners[t]] += outer(gamma[t], powers[t, :K]), where `sums` is (U, C, K).

    The posteriors gamma are 2 ** (powers @ coefficients), with each row scaled to a sum of 1.
    """
    (U, C, K), (n, width), owners = sums.shape, powers.shape, np.ascontiguousarray(owners, np.int64)
    # The loop checks nothing.
    assert all(array.dtype == np.float32 and array.flags.c_contiguous for array in (powers, sums))
    assert width >= K and len(owners) == n > 0 and 0 <= owners.min() <= owners.max() < U
    logs = np.empty((n, -(-C // LANES) * LANES), np.float32)
    logs[:, C:] = -np.inf
    np.matmul(powers, coefficients, out=logs[:, :C])
    with _compiling:
        loop = _compiled(logs.shape[1], width, C, K)
    loop(n, *(array.ctypes.data for array in (logs, powers, owners, sums)))


@cache
def _compiled(*sizes: int) -> Any:
    from llvmlite import binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    machine = llvm.Target.from_default_triple().create_target_machine(cpu, features, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(_source(*sizes), llvm.create_context()), machine)
    function: Any = CFUNCTYPE(None, c_int64, *[c_void_p] * 4)(engine.get_function_address("add_sums"))
    function.engine = engine  # which owns the code
    return function


def _source(padded: int, width: int, C: int, K: int) -> str:
    V, W, X = f"<{LANES} x float>", f"<{LANES} x i32>", f"<{K} x float>"

    def each(value: float) -> str:
        return f"splat (float {float(np.float32(value)):.60e})"

    def spread(name: str, size: int) -> str:
        """%NAMEs is a vector of copies of %NAME."""
        kind = f"<{size} x float>"
        return f"""%{name}.0 = insertelement {kind} poison, float %{name}, i32 0
        %{name}s = shufflevector {kind} %{name}.0, {kind} poison, <{size} x i32> zeroinitializer"""

    taylor = [each(math.log(2) ** k / math.factorial(k)) for k in range(7)]  # of 2^f: within 2e-7 for |f| <= 1/2
    horner = f"%p6 = bitcast {V} {taylor[6]} to {V}" + "".join(
        f"\n%p{k} = call {V} @llvm.fmuladd.v{LANES}f32({V} %p{k + 1}, {V} %f, {V} {taylor[k]})"
        for k in range(5, -1, -1)
    )
    return f"""
    define void @add_sums(i64 %n, ptr %logs, ptr %powers, ptr %owners, ptr %sums) {{
    start:
        br label %frame
    frame:
        %t = phi i64 [0, %start], [%t.next, %frame.end]
        %row = getelementptr [{padded} x float], ptr %logs, i64 %t
        br label %largest

    largest:  ; the frame's best log density
        %i = phi i64 [0, %frame], [%i.next, %largest]
        %top = phi {V} [{each(-3e38)}, %frame], [%top.next, %largest]
        %at.i = getelementptr float, ptr %row, i64 %i
        %new = load {V}, ptr %at.i, align 4
        %higher = fcmp ogt {V} %new, %top
        %top.next = select <{LANES} x i1> %higher, {V} %new, {V} %top
        %i.next = add i64 %i, {LANES}
        %i.more = icmp ult i64 %i.next, {padded}
        br i1 %i.more, label %largest, label %largest.end
    largest.end:
        %best = call nnan float @llvm.vector.reduce.fmax.v{LANES}f32({V} %top.next)
        {spread("best", LANES)}
        br label %exp

    exp:  ; row = 2 ** max(row - best, -60), as 2^f with the whole part added to its exponent
        %j = phi i64 [0, %largest.end], [%j.next, %exp]
        %mass = phi {V} [zeroinitializer, %largest.end], [%mass.next, %exp]
        %at.j = getelementptr float, ptr %row, i64 %j
        %log = load {V}, ptr %at.j, align 4
        %below = fsub {V} %log, %bests
        %inside = fcmp ogt {V} %below, {each(-60)}
        %y = select <{LANES} x i1> %inside, {V} %below, {V} {each(-60)}
        %shifted = fadd {V} %y, {each(1.5 * 2**23)}  ; rounds, and leaves the integer in the lowest bits
        %whole = fsub {V} %shifted, {each(1.5 * 2**23)}
        %f = fsub {V} %y, %whole
        {horner}
        %integer = bitcast {V} %shifted to {W}
        %exponent = shl {W} %integer, splat (i32 23)
        %fraction = bitcast {V} %p0 to {W}
        %bits = add {W} %fraction, %exponent
        %density = bitcast {W} %bits to {V}
        store {V} %density, ptr %at.j, align 4
        %mass.next = fadd {V} %mass, %density
        %j.next = add i64 %j, {LANES}
        %j.more = icmp ult i64 %j.next, {padded}
        br i1 %j.more, label %exp, label %exp.end
    exp.end:  ; x = powers[t, :K] / sum(row), and out = sums[owners[t]]
        %total = call reassoc float @llvm.vector.reduce.fadd.v{LANES}f32(float 0.0, {V} %mass.next)
        %scale = fdiv float 1.0, %total
        {spread("scale", K)}
        %at.x = getelementptr [{width} x float], ptr %powers, i64 %t
        %raw = load {X}, ptr %at.x, align 4
        %x = fmul {X} %raw, %scales
        %at.owner = getelementptr i64, ptr %owners, i64 %t
        %owner = load i64, ptr %at.owner
        %out = getelementptr [{C * K} x float], ptr %sums, i64 %owner
        br label %choose

    choose:  ; a bit for each Gaussian that counts, which padding and NaN never do
        %k = phi i64 [0, %exp.end], [%k.next, %choose.end]
        %at.k = getelementptr float, ptr %row, i64 %k
        %densities = load {V}, ptr %at.k, align 4
        %counts = fcmp ogt {V} %densities, {each(LEAST)}
        %chosen = bitcast <{LANES} x i1> %counts to i64
        %any = icmp ne i64 %chosen, 0
        br i1 %any, label %add, label %choose.end
    add:  ; out[c] += row[c] * x for the lowest bit, which is then cleared
        %left = phi i64 [%chosen, %choose], [%left.next, %add]
        %lane = call i64 @llvm.cttz.i64(i64 %left, i1 true)
        %c = add i64 %k, %lane
        %at.c = getelementptr float, ptr %row, i64 %c
        %gamma = load float, ptr %at.c
        {spread("gamma", K)}
        %at.sum = getelementptr [{K} x float], ptr %out, i64 %c
        %sum = load {X}, ptr %at.sum, align 4
        %sum.next = call {X} @llvm.fmuladd.v{K}f32({X} %gammas, {X} %x, {X} %sum)
        store {X} %sum.next, ptr %at.sum, align 4
        %less = sub i64 %left, 1
        %left.next = and i64 %left, %less
        %left.more = icmp ne i64 %left.next, 0
        br i1 %left.more, label %add, label %choose.end
    choose.end:
        %k.next = add i64 %k, {LANES}
        %k.more = icmp ult i64 %k.next, {padded}
        br i1 %k.more, label %choose, label %frame.end

    frame.end:
        %t.next = add i64 %t, 1
        %t.more = icmp ult i64 %t.next, %n
        br i1 %t.more, label %frame, label %end
    end:
        ret void
    }}"""
