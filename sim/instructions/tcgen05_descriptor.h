// The instruction descriptor of tcgen05.mma. K is always 32 bytes: 64 elements for the two mxf4 kinds.
//
//   bits   without scales                               with scales
//   2      sparse, which is not simulated               the same
//   3      saturate, for i8
//   4-5    D: 0 f16, 1 f32, 2 s32                       the first byte of B's scales in their cell
//   7-9    A: f16 0, bf16 1; tf32 2; u8 0, s8 1;        the same for mxf8f6f4; e2m1 is 1 for the mxf4 kinds
//             e4m3 0, e5m2 1, e2m1 5
//   10-12  B, likewise                                  the same
//   13-14  negate A, B                                  the same
//   15-16  A, B is MN-major                             the same, but not for the mxf4 kinds
//   17-22  N / 8                                        the same
//   23                                                  the scales are ue8m0, and else ue4m3
//   24-28  M / 16                                       the same
//   29-30                                               the first byte of A's scales
//   31                                                  K is 96, which is not simulated
#pragma once

#include <cstdint>

#include "sim/ptx/type.h"

namespace tilepp::sim {

enum class MmaKind { f16, tf32, f8f6f4, i8, mxf8f6f4, mxf4, mxf4nvf4 };

struct MmaDescriptor {
  struct Operand {
    Type type;
    bool is_transposed = false;
    uint32_t first_scale = 0;
  };

  // `scales` are those of one row, or 0. Throws for what the manual does not allow.
  MmaDescriptor(uint32_t bits, MmaKind kind, uint32_t cta_group, uint32_t scales);

  uint32_t rows;
  uint32_t columns;
  uint32_t depth = 0;
  Operand a;
  Operand b;
  Type d_type{Type::f32, 32};
  Type scale_type;
  bool is_padded = false;  // a 4-bit element takes the room of a byte
  bool negates;
  bool saturates;
};

}  // namespace tilepp::sim
