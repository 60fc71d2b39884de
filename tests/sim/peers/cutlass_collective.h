// CUTLASS's GEMMs for Blackwell, as its builders make them by default.
#pragma once

#include <cutlass/gemm/device/gemm_universal_adapter.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <cutlass/util/packed_stride.hpp>

#include "tests/sim/peers/cutlass_kernels.h"

namespace collective {

using Rows = cutlass::layout::RowMajor;
using Columns = cutlass::layout::ColumnMajor;
using Plain = cutlass::arch::OpClassTensorOp;
using Scaled = cutlass::arch::OpClassBlockScaledTensorOp;
template <int... extents>
using Extents = cute::Shape<cute::Int<extents>...>;

// An even cluster along M takes the two-block MMA. Operands are aligned to `alignment` elements.
template <class Arch, class Class, class A, class B, class OrderOfB, int alignment, class Sum, class Tile,
          class Cluster>
bool run(const GemmArguments& given) {
  using Epilogue = typename cutlass::epilogue::collective::CollectiveBuilder<
      Arch, Class, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, Sum, Sum, void, Rows, 4, Sum, Rows,
      4, cutlass::epilogue::collective::EpilogueScheduleAuto>::CollectiveOp;
  using Mainloop = typename cutlass::gemm::collective::CollectiveBuilder<
      Arch, Class, A, Rows, alignment, B, OrderOfB, alignment, Sum, Tile, Cluster,
      cutlass::gemm::collective::StageCount<2>, cutlass::gemm::collective::KernelScheduleAuto>::CollectiveOp;
  using Kernel = cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>;
  const auto [a, b, a_scales, b_scales, c, m, n, k] = given;
  typename Kernel::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm, {m, n, k, 1}};
  auto& inputs = arguments.mainloop;
  inputs.ptr_A = static_cast<decltype(inputs.ptr_A)>(a);
  inputs.ptr_B = static_cast<decltype(inputs.ptr_B)>(b);
  inputs.dA = cutlass::make_cute_packed_stride(typename Kernel::StrideA(), {m, k, 1});
  inputs.dB = cutlass::make_cute_packed_stride(typename Kernel::StrideB(), {n, k, 1});
  if constexpr (std::is_same_v<Class, Scaled>) {
    inputs.ptr_SFA = static_cast<decltype(inputs.ptr_SFA)>(a_scales);
    inputs.ptr_SFB = static_cast<decltype(inputs.ptr_SFB)>(b_scales);
    inputs.layout_SFA = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFA(arguments.problem_shape);
    inputs.layout_SFB = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFB(arguments.problem_shape);
  }
  arguments.epilogue.ptr_D = static_cast<Sum*>(c);
  arguments.epilogue.dD = cutlass::make_cute_packed_stride(typename Kernel::StrideD(), {m, n, 1});
  using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;
  return Gemm().run(arguments, nullptr, nullptr, nullptr, /*launch_with_pdl=*/true) == cutlass::Status::kSuccess;
}

using Nvfp4 = cutlass::nv_float4_t<cutlass::float_e2m1_t>;
using Mxfp4 = cutlass::mx_float4_t<cutlass::float_e2m1_t>;
using Mxfp8 = cutlass::mx_float8_t<cutlass::float_e4m3_t>;

}  // namespace collective
