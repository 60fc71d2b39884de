#include <cute/tensor.hpp>

#include "tests/sim/peers/cutlass_kernels.h"

// Named, because nvcc cannot tell an unnamed namespace from the one in cute.
namespace peer {

using namespace cute;
using Square = Shape<_64, _64>;

template <class Atom, GMMA::Major major, class Store, class Order>
__global__ void multiply(const half_t* a, const half_t* b, float* c) {
  __shared__ alignas(1024) half_t a_storage[4096], b_storage[4096], c_storage[4096];
  const Tensor a_tile = make_tensor(make_smem_ptr(a_storage), tile_to_shape(Atom(), Square()));
  const Tensor b_tile = make_tensor(make_smem_ptr(b_storage), tile_to_shape(Atom(), Square()));
  const Tensor c_tile = make_tensor(make_smem_ptr(c_storage), Square(), Order());
  for (int i = threadIdx.x; i < 4096; i += 128) {
    a_tile(i / 64, i % 64) = a[i];
    b_tile(i / 64, i % 64) = b[i];
  }
  tma_store_fence();
  __syncthreads();

  const auto mma = make_tiled_mma(SM90_64x64x16_F32F16F16_SS<major, major>());
  const auto mine = mma.get_slice(threadIdx.x);
  Tensor total = partition_fragment_C(mma, Square());
  clear(total);
  warpgroup_fence_operand(total);
  warpgroup_arrive();
  gemm(mma, mine.make_fragment_A(mine.partition_A(a_tile)), mine.make_fragment_B(mine.partition_B(b_tile)), total);
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(total);

  Tensor halves = make_fragment_like<half_t>(total);
  for (int i = 0; i < size(total); ++i) halves(i) = half_t(total(i));
  const auto store = make_tiled_copy_C(Copy_Atom<Store, half_t>(), mma);
  const auto my_store = store.get_slice(threadIdx.x);
  copy(store, my_store.retile_S(halves), my_store.partition_D(c_tile));
  __syncthreads();
  for (int i = threadIdx.x; i < 4096; i += 128) c[i] = c_tile(i / 64, i % 64);
}

template <template <class> class Atom>
constexpr auto k_major = multiply<Atom<half_t>, GMMA::Major::K, SM90_U32x4_STSM_N, LayoutRight>;
template <template <class> class Atom>
constexpr auto mn_major = multiply<Atom<half_t>, GMMA::Major::MN, SM90_U16x8_STSM_T, LayoutLeft>;

void (*const kKernels[])(const half_t*, const half_t*, float*) = {
    k_major<GMMA::Layout_K_INTER_Atom>,  k_major<GMMA::Layout_K_SW32_Atom>,    k_major<GMMA::Layout_K_SW64_Atom>,
    k_major<GMMA::Layout_K_SW128_Atom>,  mn_major<GMMA::Layout_MN_INTER_Atom>, mn_major<GMMA::Layout_MN_SW32_Atom>,
    mn_major<GMMA::Layout_MN_SW64_Atom>, mn_major<GMMA::Layout_MN_SW128_Atom>};

}  // namespace peer

bool cute_gemm(int layout, const void* a, const void* b, float* c) {
  using cute::half_t;
  peer::kKernels[layout]<<<1, 128>>>(static_cast<const half_t*>(a), static_cast<const half_t*>(b), c);
  return cudaGetLastError() == cudaSuccess;
}
