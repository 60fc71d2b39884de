#include <cutlass/arch/barrier.h>

#include <cute/arch/tmem_allocator_sm100.hpp>
#include <cute/tensor.hpp>

#include "tests/sim/peers/cutlass_kernels.h"

// Named, because nvcc cannot tell an unnamed namespace from the one in cute.
namespace tensor_memory {

using namespace cute;
using Tile = Shape<_128, _64>;

template <class T>
__device__ auto matrix(T* data) {
  return make_tensor(make_gmem_ptr(data), Tile(), LayoutRight());
}

template <class Atom, class From, class To>
__device__ void store(const From& from, const To& cells) {
  const auto tiled = make_tmem_copy(Atom(), cells);
  const auto mine = tiled.get_slice(threadIdx.x);
  Tensor held = make_tensor<typename To::value_type>(shape(mine.partition_S(from)));
  copy(mine.partition_S(from), held);
  copy(tiled, held, mine.partition_D(cells));
  cutlass::arch::fence_view_async_tmem_store();
}

template <class Atom, class From, class To>
__device__ void load(const From& cells, const To& to) {
  const auto tiled = make_tmem_copy(Atom(), cells);
  const auto mine = tiled.get_slice(threadIdx.x);
  Tensor held = make_tensor<typename From::value_type>(shape(mine.partition_D(to)));
  copy(tiled, mine.partition_S(cells), held);
  copy(held, mine.partition_D(to));
}

template <class Body>
__device__ void with_columns(Body body) {
  __shared__ uint32_t address;
  TMEM::Allocator1Sm allocator;
  if (threadIdx.x < 32) allocator.allocate(128, &address);
  __syncthreads();
  body(address);
  __syncthreads();
  if (threadIdx.x < 32) allocator.free(address, 128);
}

template <class T, class Store, class Load>
__global__ void round_trip(const void* in, void* out) {
  with_columns([&](uint32_t address) {
    const auto mma = make_tiled_mma(SM100_MMA_F16BF16_SS<half_t, half_t, T, 128, 64, UMMA::Major::K, UMMA::Major::K>());
    const auto whole = mma.get_slice(0);
    Tensor cells = whole.make_fragment_C(whole.partition_C(matrix(static_cast<T*>(out))));
    cells.data() = address;
    store<Store>(whole.partition_C(matrix(static_cast<const T*>(in))), cells);
    load<Load>(cells, whole.partition_C(matrix(static_cast<T*>(out))));
  });
}

__global__ void multiply(const half_t* a, const half_t* b, half_t* c) {
  __shared__ alignas(1024) half_t b_storage[4096];
  __shared__ uint64_t done;
  using Atom = UMMA::Layout_K_SW128_Atom<half_t>;
  auto mma = make_tiled_mma(SM100_MMA_F16BF16_TS<half_t, half_t, half_t, 128, 64, UMMA::Major::K, UMMA::Major::K>());
  const auto whole = mma.get_slice(0);
  const Tensor b_tile = make_tensor(make_smem_ptr(b_storage), tile_to_shape(Atom(), Shape<_64, _64>()));
  for (int i = threadIdx.x; i < 4096; i += 128) b_tile(i / 64, i % 64) = b[i];
  if (threadIdx.x == 0) initialize_barrier(done, 1);
  tma_store_fence();
  with_columns([&](uint32_t address) {
    Tensor total = whole.make_fragment_C(whole.partition_C(matrix(c)));
    Tensor left = whole.make_fragment_A(partition_shape_A(mma, Tile()));
    const Tensor right = whole.make_fragment_B(whole.partition_B(b_tile));
    total.data() = address;
    left.data() = address + 64;
    store<SM100_TMEM_STORE_32dp32b8x>(whole.partition_A(matrix(a)), left);
    __syncthreads();
    if (threadIdx.x < 32) {
      mma.accumulate_ = UMMA::ScaleOut::Zero;
      for (int k = 0; k < size<2>(left); ++k, mma.accumulate_ = UMMA::ScaleOut::One)
        gemm(mma, left(_, _, k), right(_, _, k), total);
      cutlass::arch::umma_arrive(&done);
    }
    wait_barrier(done, 0);
    load<SM100_TMEM_LOAD_32dp32b4x_16b>(total, whole.partition_C(matrix(c)));
  });
}

using PlainStore = SM100_TMEM_STORE_32dp32b4x;
using PlainLoad = SM100_TMEM_LOAD_32dp32b4x;

void (*const kRoundTrips[])(const void*, void*) = {
    round_trip<float, PlainStore, SM100_TMEM_LOAD_16dp32b2x>,
    round_trip<float, PlainStore, SM100_TMEM_LOAD_16dp64b2x>,
    round_trip<float, PlainStore, SM100_TMEM_LOAD_16dp128b2x>,
    round_trip<float, PlainStore, SM100_TMEM_LOAD_16dp256b2x>,
    round_trip<float, SM100_TMEM_STORE_16dp32b2x, PlainLoad>,
    round_trip<float, SM100_TMEM_STORE_16dp64b2x, PlainLoad>,
    round_trip<float, SM100_TMEM_STORE_16dp128b2x, PlainLoad>,
    round_trip<float, SM100_TMEM_STORE_16dp256b2x, PlainLoad>,
    round_trip<half_t, SM100_TMEM_STORE_32dp32b2x_16b, SM100_TMEM_LOAD_16dp256b2x_16b>,
    round_trip<half_t, SM100_TMEM_STORE_16dp32b2x_16b, SM100_TMEM_LOAD_16dp128b2x_16b>};

}  // namespace tensor_memory

bool cute_tensor_memory_copy(int form, const void* in, void* out) {
  tensor_memory::kRoundTrips[form]<<<1, 128>>>(in, out);
  return cudaGetLastError() == cudaSuccess;
}

bool cute_gemm_from_tensor_memory(const void* a, const void* b, void* c) {
  using cute::half_t;
  tensor_memory::multiply<<<1, 128>>>(static_cast<const half_t*>(a), static_cast<const half_t*>(b),
                                      static_cast<half_t*>(c));
  return cudaGetLastError() == cudaSuccess;
}
