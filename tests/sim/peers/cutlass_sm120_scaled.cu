#include "tests/sim/peers/cutlass_collective.h"

bool cutlass_sm120_scaled_gemm(const std::string& format, const GemmArguments& given) {
  using namespace collective;
  using cutlass::arch::Sm120;
  using Tile = Extents<128, 128, 128>;
  using Alone = Extents<1, 1, 1>;
  if (format == "nvfp4") return run<Sm120, Scaled, Nvfp4, Nvfp4, Columns, 32, float, Tile, Alone>(given);
  if (format == "mxfp4") return run<Sm120, Scaled, Mxfp4, Mxfp4, Columns, 32, float, Tile, Alone>(given);
  return run<Sm120, Scaled, Mxfp8, Mxfp8, Columns, 16, float, Tile, Alone>(given);
}
