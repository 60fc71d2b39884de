// What the simulator keeps in a CUtensorMap.
#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>

#include "sim/ptx/type.h"

namespace tilepp::sim {

// The swizzle of TMA and tensor cores, on a shared-memory address: bits 7 and up pick an atom's place in its span.
struct Swizzle {
  uint8_t bytes = 0;  // 0, 32, 64 or 128
  uint8_t atom_bytes = 16;

  constexpr uint32_t operator()(uint32_t address) const {
    return bytes == 0 ? address : address ^ (address / 128 * atom_bytes % bytes);
  }
};

// For 4-bit elements, the innermost axis counts bytes of global memory.
struct TensorMap {
  // In shared memory, `padded` leaves 8 bytes free after every 16 elements.
  enum Nibbles : uint8_t { none, packed, padded };

  static constexpr uint32_t kMagic = 0x70614d54;
  static constexpr unsigned kMaxRank = 5;
  // With this flag TMA may probe that many bytes from the tensor's address, whatever the tensor's size.
  static constexpr uint64_t kProbes = 1 << 21;
  static constexpr uint64_t kProbedBytes = 128 << 10;

  uint64_t address = 0;
  uint64_t flags = 0;                        // the driver's second word, which programs edit
  std::array<uint64_t, kMaxRank> extents{};  // innermost first
  std::array<uint64_t, kMaxRank> strides{};  // in bytes
  std::array<uint16_t, kMaxRank> box{};
  uint8_t rank = 0;
  Swizzle swizzle;
  Nibbles nibbles = none;
  Type type;
  uint32_t magic = kMagic;
};
static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

// cuTensorMapEncodeTiled on the architecture `version`. Throws a driver_limit fault that names the argument at fault.
void encode_tensor_map(int version, CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank, void* address,
                       const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                       const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle_mode,
                       CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill);

}  // namespace tilepp::sim
