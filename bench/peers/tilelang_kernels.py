"""The four kernels in TileLang, with the samples' tiles, warps and run-time sizes.

Softmax and GEMM state what Tilepp and Triton find out at the launch: that rows are whole vectors.
"""

import math

import tilelang.language as T
from tilelang.layout import make_swizzled_layout
from tvm.tirx import PrimFunc


def cumsum() -> PrimFunc:
    rows = T.dynamic("rows")

    @T.prim_func  # type: ignore[misc]
    def cumsum(x: T.Tensor((rows, 4096), "float32"), y: T.Tensor((rows, 4096), "float32")) -> None:
        with T.Kernel(rows, threads=128) as row:
            line = T.alloc_shared((4096,), "float32")
            T.copy(x[row, :], line, disable_tma=True)
            T.cumsum(line)
            T.copy(line, y[row, :], disable_tma=True)

    return cumsum


def softmax() -> PrimFunc:
    rows, columns = T.dynamic("rows"), T.dynamic("columns")

    @T.prim_func  # type: ignore[misc]
    def softmax(x: T.Tensor((rows, columns), "float32"), y: T.Tensor((rows, columns), "float32")) -> None:
        with T.Kernel(rows, threads=256) as row:
            T.assume(columns % 4 == 0)
            values = T.alloc_fragment((4096,), "float32")
            peak = T.alloc_fragment((1,), "float32")
            total = T.alloc_fragment((1,), "float32")
            T.annotate_safe_value({x: -T.infinity("float32")})
            T.copy(x[row, 0], values)
            T.reduce_max(values, peak, dim=0)
            for i in T.Parallel(4096):
                values[i] = T.exp(values[i] - peak[0])
            T.reduce_sum(values, total, dim=0)
            for i in T.Parallel(4096):
                values[i] *= 1 / total[0]
            T.copy(values, y[row, 0])

    return softmax


def gemm() -> PrimFunc:
    m, n, k = T.dynamic("m"), 8 * T.dynamic("n_over_8"), 8 * T.dynamic("k_over_8")
    dtype = "bfloat16"

    @T.prim_func  # type: ignore[misc]
    def gemm(a: T.Tensor((m, k), dtype), b: T.Tensor((k, n), dtype), c: T.Tensor((m, n), dtype)) -> None:
        with T.Kernel(T.ceildiv(n, 256), T.ceildiv(m, 128), threads=256) as (across, down):
            a_tile = T.alloc_shared((128, 64), dtype)
            b_tile = T.alloc_shared((64, 256), dtype)
            c_tile = T.alloc_shared((128, 256), dtype)
            sums = T.alloc_fragment((128, 256), "float32")
            T.annotate_layout({c_tile: make_swizzled_layout(c_tile)})
            T.use_swizzle(16)
            T.clear(sums)
            for step in T.Pipelined(T.ceildiv(k, 64), num_stages=3):
                T.copy(a[down * 128, step * 64], a_tile)
                T.copy(b[step * 64, across * 256], b_tile)
                T.gemm(a_tile, b_tile, sums)
            T.copy(sums, c_tile)
            T.copy(c_tile, c[down * 128, across * 256])

    return gemm


def attention() -> PrimFunc:
    """For lengths that are whole tiles, which need no masks."""
    batches, tiles, heads = T.dynamic("batches"), T.dynamic("length_over_128"), T.dynamic("heads")
    shape, dtype = (batches, 128 * tiles, heads, 128), "float16"
    to_exponent = math.log2(math.e) / math.sqrt(128)
    whole_rows = T.GemmWarpPolicy.FullRow

    @T.prim_func  # type: ignore[misc]
    def attention(
        q: T.Tensor(shape, dtype), k: T.Tensor(shape, dtype), v: T.Tensor(shape, dtype), out: T.Tensor(shape, dtype)
    ) -> None:
        with T.Kernel(tiles, heads, batches, threads=256) as (down, head, batch):
            queries = T.alloc_shared((128, 128), dtype)
            keys = T.alloc_shared((128, 128), dtype)
            values = T.alloc_shared((128, 128), dtype)
            result = T.alloc_shared((128, 128), dtype)
            scores = T.alloc_fragment((128, 128), "float32")
            weights = T.alloc_fragment((128, 128), dtype)
            sums = T.alloc_fragment((128, 128), "float32")
            peak = T.alloc_fragment((128,), "float32")
            shrink = T.alloc_fragment((128,), "float32")
            total = T.alloc_fragment((128,), "float32")
            T.annotate_layout({result: make_swizzled_layout(result)})
            T.copy(q[batch, down * 128 : down * 128 + 128, head, :], queries)
            T.clear(sums)
            T.clear(total)
            T.fill(peak, -T.infinity("float32"))
            for step in T.Pipelined(tiles, num_stages=2):
                T.copy(k[batch, step * 128 : step * 128 + 128, head, :], keys)
                T.gemm(queries, keys, scores, transpose_B=True, policy=whole_rows, clear_accum=True)
                T.copy(peak, shrink)
                T.reduce_max(scores, peak, dim=1, clear=False)
                for i in T.Parallel(128):
                    shrink[i] = T.exp2((shrink[i] - peak[i]) * to_exponent)
                    total[i] *= shrink[i]
                for i, j in T.Parallel(128, 128):
                    scores[i, j] = T.exp2(scores[i, j] * to_exponent - peak[i] * to_exponent)
                for i, j in T.Parallel(128, 128):
                    sums[i, j] *= shrink[i]
                T.reduce_sum(scores, total, dim=1, clear=False)
                T.copy(scores, weights)
                T.copy(v[batch, step * 128 : step * 128 + 128, head, :], values)
                T.gemm(weights, values, sums, policy=whole_rows)
            for i, j in T.Parallel(128, 128):
                sums[i, j] /= total[i]
            T.copy(sums, result)
            T.copy(result, out[batch, down * 128 : down * 128 + 128, head, :])

    return attention
