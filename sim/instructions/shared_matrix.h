// An operand in shared memory, as the descriptor of wgmma or tcgen05 lays it out.
//
//   bits  0-13  start address / 16        bits 49-51  base offset, which with a swizzle must be 0 here
//   bits 16-29  leading byte offset / 16  bits 61-63  swizzle: 0 none, 2 128 bytes, 4 64, 6 32; for tcgen05 also
//   bits 32-45  stride byte offset / 16               1, which is 128 bytes in atoms of 32
//   bit     46  set for tcgen05
//
// Memory is in chunks of 16 bytes. Before the swizzle, with S the swizzle's bytes:
//
//   K-major, row i and chunk c along K    none: i / 8 * stride + i % 8 * 16 + c * leading
//                                         else: i / 8 * stride + i % 8 * S + c * 16
//   MN-major, chunk c along M or N, and k none: c * stride + k % 8 * 16 + k / 8 * leading
//                                         else: 16 c / S * leading + 16 c % S + k % 8 * S + k / 8 * stride
//
// With atoms of 32 bytes, which MN-major tf32 needs, groups have 4 values of k and not 8.
#pragma once

#include "sim/machine/async_read.h"
#include "sim/machine/tensor_map.h"

namespace tilepp::sim {

class SharedMatrix {
 public:
  static constexpr uint32_t kChunkBytes = 16;

  // The operand is in the memory of `owner`, and `read` gets what is fetched.
  SharedMatrix(Warp& warp, const Block& owner, uint64_t descriptor, AsyncRead& read);

  bool has_wide_atoms() const { return swizzle_.atom_bytes != kChunkBytes; }

  // Reads `extent` (M or N) by two chunks (K). Element (i, k) goes to values[i * i_step + k * k_step]. If
  // `is_padded`, a chunk has 16 elements of 4 bits in its first half.
  void load(Type type, int extent, bool is_transposed, float* values, int i_step, int k_step, bool is_padded = false);
  // Copies one chunk of a K-major operand. Returns a bit for each of its four words that is uninitialized.
  uint32_t copy_chunk(uint32_t row, uint32_t index, uint32_t* words);

 private:
  uint32_t along(uint32_t row, uint32_t index) const;
  uint32_t across(uint32_t index, uint32_t k) const;
  uint32_t find_window() const;
  Place locate(uint32_t offset, uint32_t bytes) const;
  const std::byte* fetch(uint32_t offset, uint32_t bytes);

  Warp& warp_;
  const Block& owner_;
  AsyncRead& read_;
  uint32_t start_;
  uint32_t leading_;
  uint32_t stride_;
  Swizzle swizzle_;
  uint32_t window_ = 0;
};

}  // namespace tilepp::sim
