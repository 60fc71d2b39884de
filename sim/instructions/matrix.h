// What mma and wgmma share: a warp's 16 rows of a product whose depth is 16 or 32 bytes.
//
// Lane l is at row l / 4 of each 8-row matrix. In an operand it holds the bytes from l % 4 * 4 of each 16; in the
// accumulator, the columns from l % 4 * 2 of each 8. Registers go down the rows first.
//
// Every element is decoded to a float. That is exact for 8-bit integers too, as their 32-term sums stay below 2^24.
#pragma once

#include <cstddef>
#include <vector>

#include "sim/instructions/decoder.h"

namespace tilepp::sim {

inline constexpr int kWarpRows = 16;
inline constexpr int kMaxDepth = 32;

// The shape and the types d, a and b of an instruction.
class MatrixProduct {
 public:
  using Rows = std::array<std::array<float, kMaxDepth>, kWarpRows>;

  explicit MatrixProduct(Decoder& decoder);

  // Decodes `bytes` of operand A or B to every `stride`th float of `values`. An e2m1 of 8 bits lies in bits 2 to 5.
  static void decode(Type type, const std::byte* data, int bytes, float* values, int stride);

  Rows read_a(const Warp& warp, const std::vector<Register>& fragment) const;
  // d = scale * a * b + c, where `b` is depth by columns and row-major. An empty `c` is zero.
  void accumulate(Warp& warp, const Rows& a, const float* b, float scale, const std::vector<Register>& c,
                  const std::vector<Register>& d) const;

  int depth_bytes() const { return depth * static_cast<int>(a_type.bytes()); }

  int rows = 0;
  int columns = 0;
  int depth = 0;
  Type d_type;
  Type a_type;
  Type b_type;

 private:
  // How many products of 8-bit floats the device sums at a time with few bits (see float8_sum.h), or 0.
  int float8_group(const Warp& warp) const;

  bool saturates_;
};

// The rest of an mma.sync, once its first .f64 is taken.
Action decode_f64_mma(Decoder& decoder);
// The rest of one that has a .kind; empty if it has none.
std::optional<Action> decode_mma_with_kind(Decoder& decoder);
// Takes .block_scale and the size of its groups, and gives how many scales a row of `depth` elements has.
uint32_t decode_scale_count(Decoder& decoder, uint32_t depth, bool has_groups_of_16);

}  // namespace tilepp::sim
