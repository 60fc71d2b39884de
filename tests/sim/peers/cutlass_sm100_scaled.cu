#include "tests/sim/peers/cutlass_collective.h"

bool cutlass_sm100_scaled_gemm(const std::string& format, const GemmArguments& given) {
  using namespace collective;
  using cutlass::arch::Sm100;
  if (format == "nvfp4")
    return run<Sm100, Scaled, Nvfp4, Nvfp4, Columns, 32, float, Extents<256, 128, 256>, Extents<2, 1, 1>>(given);
  if (format == "mxfp4")
    return run<Sm100, Scaled, Mxfp4, Mxfp4, Columns, 32, float, Extents<128, 128, 256>, Extents<1, 1, 1>>(given);
  return run<Sm100, Scaled, Mxfp8, Mxfp8, Columns, 16, float, Extents<128, 128, 128>, Extents<1, 1, 1>>(given);
}
