#include <cutlass/arch/barrier.h>
#include <cutlass/numeric_conversion.h>
#include <mma.h>

#include <cuda/atomic>
#include <cute/tensor.hpp>
#include <cutlass_extensions/arch/copy_red_global.hpp>

#include "tests/sim/peers/cutlass_kernels.h"

// Named, because nvcc cannot tell an unnamed namespace from the one in cute.
namespace forms {

using namespace cute;

template <class Add, class T, int width>
__global__ void add_row(const void* in, void* total) {
  const auto piece = [](auto* data, int offset) { return make_tensor(make_gmem_ptr(data + offset), Int<width>()); };
  Tensor held = make_tensor<T>(Int<width>());
  for (int column = threadIdx.x * width; column < 256; column += 32 * width) {
    copy(piece(static_cast<const T*>(in), blockIdx.x * 256 + column), held);
    copy(Copy_Atom<Add, T>(), held, piece(static_cast<T*>(total), column));
  }
}

void (*const kAdditions[])(const void*, void*) = {
    add_row<SM70_RED_ADD_NOFTZ_F16x2, half_t, 2>,         add_row<SM90_RED_ADD_NOFTZ_F16x2_V2, half_t, 4>,
    add_row<SM90_RED_ADD_NOFTZ_F16x2_V4, half_t, 8>,      add_row<SM90_RED_ADD_NOFTZ_BF16x2, bfloat16_t, 2>,
    add_row<SM90_RED_ADD_NOFTZ_BF16x2_V2, bfloat16_t, 4>, add_row<SM90_RED_ADD_NOFTZ_BF16x2_V4, bfloat16_t, 8>};

template <class Atom, class Load, class Order>
__global__ void multiply_by_warp(const void* a, const void* b, void* c) {
  using Mma = MMA_Atom<Atom>;
  using A = typename Mma::ValTypeA;
  using B = typename Mma::ValTypeB;
  __shared__ uint4 raw[128];
  B* const storage = reinterpret_cast<B*>(raw);
  const auto matrix = [](auto* data) { return make_tensor(make_gmem_ptr(data), Shape<_32, _32>(), LayoutRight()); };
  const Tensor b_tile = make_tensor(make_smem_ptr(storage), Shape<_32, _32>(), Order());
  for (int i = threadIdx.x; i < 1024; i += 32) b_tile(i / 32, i % 32) = static_cast<const B*>(b)[i];
  __syncwarp();
  const auto mma = make_tiled_mma(Mma());
  const auto mine = mma.get_slice(threadIdx.x);
  Tensor left = mine.partition_fragment_A(matrix(static_cast<const A*>(a)));
  Tensor right = mine.partition_fragment_B(b_tile);
  Tensor total = partition_fragment_C(mma, Shape<_32, _32>());
  copy(mine.partition_A(matrix(static_cast<const A*>(a))), left);
  const auto load = make_tiled_copy_B(Copy_Atom<Load, B>(), mma);
  copy(load, load.get_slice(threadIdx.x).partition_S(b_tile), load.get_slice(threadIdx.x).retile_D(right));
  clear(total);
  gemm(mma, left, right, total);
  copy(total, mine.partition_C(matrix(static_cast<typename Mma::ValTypeC*>(c))));
}

void (*const kWarpProducts[])(const void*, const void*, void*) = {
    multiply_by_warp<SM80_16x8x16_F32F16F16F32_TN, SM75_U16x2_LDSM_T, LayoutLeft>,
    multiply_by_warp<SM80_16x8x16_F32F16F16F32_TN, SM75_U16x4_LDSM_T, LayoutLeft>,
    multiply_by_warp<SM80_16x8x32_S32U8S8S32_TN, SM75_U32x1_LDSM_N, LayoutRight>,
    multiply_by_warp<SM89_16x8x32_F32E4M3E5M2F32_TN, SM75_U32x2_LDSM_N, LayoutRight>};

template <class Atom>
__global__ void multiply_by_warpgroup(const void* a, const void* b, void* c) {
  using Mma = MMA_Atom<Atom>;
  using Square = Shape<_64, _64>;
  __shared__ alignas(1024) uint8_t raw[2][4096];
  const auto staged = [](auto* storage, const void* from) {
    using T = std::remove_pointer_t<decltype(storage)>;
    const Tensor tile = make_tensor(make_smem_ptr(storage), tile_to_shape(GMMA::Layout_K_SW64_Atom<T>(), Square()));
    for (int i = threadIdx.x; i < 4096; i += 128) tile(i / 64, i % 64) = static_cast<const T*>(from)[i];
    return tile;
  };
  const Tensor a_tile = staged(reinterpret_cast<typename Mma::ValTypeA*>(raw[0]), a);
  const Tensor b_tile = staged(reinterpret_cast<typename Mma::ValTypeB*>(raw[1]), b);
  tma_store_fence();
  __syncthreads();
  const auto mma = make_tiled_mma(Mma());
  const auto mine = mma.get_slice(threadIdx.x);
  Tensor total = partition_fragment_C(mma, Square());
  clear(total);
  warpgroup_fence_operand(total);
  warpgroup_arrive();
  gemm(mma, mine.make_fragment_A(mine.partition_A(a_tile)), mine.make_fragment_B(mine.partition_B(b_tile)), total);
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(total);
  copy(total, mine.partition_C(make_tensor(static_cast<typename Mma::ValTypeC*>(c), Square(), LayoutRight())));
}

// The converters are prmt and packed arithmetic, and their scalar forms are plain C++.
template <class To, class From, int count>
__device__ bool converts(unsigned bits) {
  cutlass::Array<From, count> from;
  memcpy(&from, &bits, sizeof bits);
  const cutlass::Array<To, count> to = cutlass::NumericArrayConverter<To, From, count>()(from);
  for (int i = 0; i < count; ++i) {
    if (static_cast<float>(To(to[i])) != static_cast<float>(static_cast<int>(From(from[i])))) return false;
  }
  return true;
}

__global__ void convert(int* mistakes) {
  const unsigned bits = (blockIdx.x * 32 + threadIdx.x) * 0x9e3779b9;
  const float value = __uint_as_float(bits & 0xbffff000);
  const bool rounds = __float_as_uint(nvcuda::wmma::__float_to_tf32(value)) ==
                      (cutlass::tfloat32_t::round_half_ulp_truncate(value).raw() & 0xffffe000);
  if (!rounds || !converts<half_t, int8_t, 4>(bits) || !converts<bfloat16_t, int8_t, 4>(bits) ||
      !converts<half_t, cutlass::int4b_t, 8>(bits) || !converts<int8_t, cutlass::int4b_t, 8>(bits))
    atomicAdd(mistakes, 1);
}

// One warp fetches a row in two parts, and hands it on at a named barrier.
__global__ void hand_over(const int* in, int* out) {
  using Barrier = cutlass::arch::ClusterTransactionBarrier;
  __shared__ alignas(16) int row[64];
  __shared__ uint64_t full;
  if (threadIdx.x == 0) {
    SM90_BULK_COPY_G2S::PREFETCH::copy(in, sizeof row);
    Barrier::init(&full, 1);
    for (const int first : {0, 32}) {
      Barrier::expect_transaction(&full, sizeof row / 2);
      SM90_BULK_COPY_G2S::copy(in + first, &full, row + first, sizeof row / 2);
    }
    Barrier::arrive(&full);
    Barrier::wait(&full, 0);
  }
  __syncwarp();
  if (threadIdx.x < 32) return cutlass::arch::NamedBarrier::arrive(96, 1);
  cutlass::arch::NamedBarrier::sync(96, 1);
  out[threadIdx.x - 32] = row[threadIdx.x - 32];
}

// Thread t of all combines t into each of the totals, and the last to finish adds up the marks of the others.
template <class T>
__global__ void combine(T* totals, int* marks) {
  const auto total = [&](int i) { return cuda::atomic_ref<T, cuda::thread_scope_device>(totals[i]); };
  const T value = blockIdx.x * blockDim.x + threadIdx.x;
  total(0).fetch_add(value, cuda::memory_order_relaxed);
  total(1).fetch_max(value - 100, cuda::memory_order_acquire);
  total(2).fetch_min(value - 100, cuda::memory_order_release);
  total(3).fetch_or(value, cuda::memory_order_relaxed);
  total(4).fetch_and(~value, cuda::memory_order_relaxed);
  total(5).fetch_xor(value * value, cuda::memory_order_relaxed);
  while (total(6).exchange(1, cuda::memory_order_acquire) != 0) {
  }
  ++totals[7];
  total(6).store(0, cuda::memory_order_release);
  marks[value] = 2;
  T seen = total(8).load(cuda::memory_order_acquire);
  while (!total(8).compare_exchange_weak(seen, seen + 1, cuda::memory_order_acq_rel)) {
  }
  for (T other = 0; seen + 1 == gridDim.x * blockDim.x && other <= seen; ++other) totals[9] += marks[other];
}

}  // namespace forms

bool cute_add_rows(int form, int rows, const void* in, void* total) {
  forms::kAdditions[form]<<<rows, 32>>>(in, total);
  return cudaGetLastError() == cudaSuccess;
}

bool cute_warp_gemm(int form, const void* a, const void* b, void* c) {
  forms::kWarpProducts[form]<<<1, 32>>>(a, b, c);
  return cudaGetLastError() == cudaSuccess;
}

bool cute_mixed_wgmma(bool is_float, const void* a, const void* b, void* c) {
  const auto kernel = is_float ? forms::multiply_by_warpgroup<cute::SM90_64x64x32_F32E4M3E5M2_SS_TN<>>
                               : forms::multiply_by_warpgroup<cute::SM90_64x64x32_S32U8S8_SS_TN>;
  kernel<<<1, 128>>>(a, b, c);
  return cudaGetLastError() == cudaSuccess;
}

bool cutlass_conversions(int* mistakes) {
  forms::convert<<<64, 32>>>(mistakes);
  return cudaGetLastError() == cudaSuccess;
}

bool cutlass_hand_over(const int* in, int* out) {
  forms::hand_over<<<1, 96>>>(in, out);
  return cudaGetLastError() == cudaSuccess;
}

bool libcudacxx_atomics(int* totals, int* marks) {
  forms::combine<<<3, 50>>>(totals, marks);
  return cudaGetLastError() == cudaSuccess;
}

bool libcudacxx_atomics(long long* totals, int* marks) {
  forms::combine<<<3, 50>>>(totals, marks);
  return cudaGetLastError() == cudaSuccess;
}
