#include "tests/sim/peers/cutlass_collective.h"

bool cutlass_sm100_gemm(const std::string& type, const GemmArguments& given) {
  using namespace collective;
  using cutlass::arch::Sm100;
  if (type == "f16")
    return run<Sm100, Plain, cutlass::half_t, cutlass::half_t, Columns, 8, float, Extents<256, 128, 64>,
               Extents<2, 2, 1>>(given);
  if (type == "f32")
    return run<Sm100, Plain, float, float, Rows, 4, float, Extents<64, 128, 32>, Extents<1, 1, 1>>(given);
  if (type == "s8")
    return run<Sm100, Plain, int8_t, int8_t, Columns, 16, int, Extents<128, 128, 128>, Extents<2, 1, 1>>(given);
  return run<Sm100, Plain, cutlass::float_e4m3_t, cutlass::float_e2m1_t, Columns, 128, float, Extents<128, 64, 128>,
             Extents<1, 2, 1>>(given);
}
