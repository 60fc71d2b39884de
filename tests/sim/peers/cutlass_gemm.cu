#include <cutlass/gemm/device/gemm_universal_adapter.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include "tests/sim/peers/cutlass_kernels.h"

namespace {

using cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using Tile = cute::Shape<cute::_128, cute::_128, cute::_64>;
using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto,
    float, float, void, Rows, 4, float, Rows, 4, cutlass::epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;

using Mainloop =
    cutlass::gemm::collective::CollectiveBuilder<cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, half_t, Rows, 8,
                                                 half_t, cutlass::layout::ColumnMajor, 8, float, Tile, Cluster,
                                                 cutlass::gemm::collective::StageCount<3>,
                                                 cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;

using Gemm = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, Mainloop, Epilogue>>;

}  // namespace

bool cutlass_gemm(const void* a, const void* b, float* c, int m, int n, int k) {
  const auto stride = [](int64_t pitch) { return cute::make_stride(pitch, cute::_1(), int64_t{0}); };
  const Gemm::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm,
                                  {m, n, k},
                                  {static_cast<const half_t*>(a), stride(k), static_cast<const half_t*>(b), stride(k)},
                                  {{1.0F, 0.0F}, nullptr, stride(n), c, stride(n)}};
  return Gemm().run(arguments, nullptr) == cutlass::Status::kSuccess;
}
