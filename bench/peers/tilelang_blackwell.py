"""GEMM and attention in TileLang for sm_100a, where its kernels must name tensor memory and its barriers."""

import math

import tilelang.language as T
from tilelang.layout import make_swizzled_layout
from tvm.tirx import PrimFunc


def gemm() -> PrimFunc:
    """With a warp that fetches and one that multiplies, written out as TileLang's own examples do."""
    m, n, k = T.dynamic("m"), 8 * T.dynamic("n_over_8"), 8 * T.dynamic("k_over_8")
    dtype, stages = "bfloat16", 3

    @T.prim_func  # type: ignore[misc]
    def gemm(a: T.Tensor((m, k), dtype), b: T.Tensor((k, n), dtype), c: T.Tensor((m, n), dtype)) -> None:
        with T.Kernel(T.ceildiv(n, 256), T.ceildiv(m, 128), threads=256) as (across, down):
            a_tiles = T.alloc_shared((stages, 128, 64), dtype)
            b_tiles = T.alloc_shared((stages, 64, 256), dtype)
            c_tile = T.alloc_shared((128, 256), dtype)
            sums = T.alloc_fragment((128, 256), "float32")
            cells = T.alloc_tmem((128, 256), "float32")
            full = T.alloc_barrier([32] * stages)
            empty = T.alloc_barrier([1] * stages)
            done = T.alloc_barrier(1)
            T.annotate_layout({c_tile: make_swizzled_layout(c_tile)})
            T.use_swizzle(16)
            thread = T.get_thread_binding()
            if thread < 32:
                for step in T.serial(T.ceildiv(k, 64)):
                    stage = step % stages
                    T.mbarrier_wait_parity(empty[stage], step // stages % 2 ^ 1)
                    T.tma_copy(
                        a[down * 128 : down * 128 + 128, step * 64 : step * 64 + 64],
                        a_tiles[stage, :, :],
                        barrier=full[stage],
                    )
                    T.tma_copy(
                        b[step * 64 : step * 64 + 64, across * 256 : across * 256 + 256],
                        b_tiles[stage, :, :],
                        barrier=full[stage],
                    )
                    T.mbarrier_arrive(full[stage])
            elif thread < 64:
                for step in T.serial(T.ceildiv(k, 64)):
                    stage = step % stages
                    T.mbarrier_wait_parity(full[stage], step // stages % 2)
                    T.tcgen05_gemm(
                        a_tiles[stage, :, :], b_tiles[stage, :, :], cells, mbar=empty[stage], clear_accum=step == 0
                    )
                T.tcgen05_mma_arrive(done)
            T.mbarrier_wait_parity(done, 0)
            T.copy(cells, sums)
            T.copy(sums, c_tile)
            T.copy(c_tile, c[down * 128, across * 256])

    return gemm


def attention() -> PrimFunc:
    """For lengths that are whole tiles, which need no masks."""
    batches, tiles, heads = T.dynamic("batches"), T.dynamic("length_over_128"), T.dynamic("heads")
    shape, dtype = (batches, 128 * tiles, heads, 128), "float16"
    to_exponent = math.log2(math.e) / math.sqrt(128)

    @T.prim_func  # type: ignore[misc]
    def attention(
        q: T.Tensor(shape, dtype), k: T.Tensor(shape, dtype), v: T.Tensor(shape, dtype), out: T.Tensor(shape, dtype)
    ) -> None:
        with T.Kernel(tiles, heads, batches, threads=128) as (down, head, batch):
            queries = T.alloc_shared((128, 128), dtype)
            keys = T.alloc_shared((128, 128), dtype)
            values = T.alloc_shared((128, 128), dtype)
            result = T.alloc_shared((128, 128), dtype)
            scores = T.alloc_fragment((128, 128), "float32")
            weights = T.alloc_fragment((128, 128), dtype)
            sums = T.alloc_fragment((128, 128), "float32")
            score_cells = T.alloc_tmem((128, 128), "float32")
            weight_cells = T.alloc_tmem((128, 128), dtype)
            sum_cells = T.alloc_tmem((128, 128), "float32")
            scored = T.alloc_barrier(1)
            summed = T.alloc_barrier(1)
            peak = T.alloc_fragment((128,), "float32")
            shrink = T.alloc_fragment((128,), "float32")
            total = T.alloc_fragment((128,), "float32")
            T.annotate_layout({result: make_swizzled_layout(result)})
            T.copy(q[batch, down * 128 : down * 128 + 128, head, :], queries)
            T.clear(sums)
            T.copy(sums, sum_cells)
            T.clear(total)
            T.fill(peak, -T.infinity("float32"))
            for step in T.Pipelined(tiles, num_stages=2):
                T.copy(k[batch, step * 128 : step * 128 + 128, head, :], keys)
                T.gemm(queries, keys, score_cells, transpose_B=True, mbar=scored, clear_accum=True)
                T.copy(score_cells, scores)
                T.copy(peak, shrink)
                T.reduce_max(scores, peak, dim=1, clear=False)
                for i in T.Parallel(128):
                    shrink[i] = T.exp2((shrink[i] - peak[i]) * to_exponent)
                    total[i] *= shrink[i]
                for i, j in T.Parallel(128, 128):
                    scores[i, j] = T.exp2(scores[i, j] * to_exponent - peak[i] * to_exponent)
                T.reduce_sum(scores, total, dim=1, clear=False)
                T.copy(scores, weights)
                T.copy(weights, weight_cells)
                T.copy(sum_cells, sums)
                for i, j in T.Parallel(128, 128):
                    sums[i, j] *= shrink[i]
                T.copy(sums, sum_cells)
                T.copy(v[batch, step * 128 : step * 128 + 128, head, :], values)
                T.sync_threads()
                T.gemm(weight_cells, values, sum_cells, mbar=summed)
            T.copy(sum_cells, sums)
            for i, j in T.Parallel(128, 128):
                sums[i, j] /= total[i]
            T.copy(sums, result)
            T.copy(result, out[batch, down * 128 : down * 128 + 128, head, :])

    return attention
