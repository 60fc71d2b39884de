// Addresses carry their provenance in their high bits, so an overrun is caught even where a GPU would reach a
// neighbouring buffer.
//
// A generic address is a region's number above a 40-bit position. Each global allocation is a region, and starts in
// the middle of it. A shared address is a window's number above a 22-bit position. All windows show the same bytes,
// again from their middle, and each admits only the range of one variable.
#pragma once

#include <cstdint>

namespace tilepp::sim {

// Constant memory is global memory here. Only shared addresses differ from their generic form.
enum class Space : uint8_t { generic, global, shared, local, parameter };

inline constexpr int kRegionBits = 40;
inline constexpr uint64_t kSharedRegion = 1;
inline constexpr uint64_t kLocalRegion = 2;
inline constexpr uint64_t kParameterRegion = 3;
inline constexpr uint64_t kFirstGlobalRegion = 256;  // above every host pointer
inline constexpr uint64_t kRegionCount = uint64_t{1} << 23;
inline constexpr uint64_t kMaxAllocationBytes = uint64_t{1} << (kRegionBits - 2);

constexpr uint64_t region_of(uint64_t address) { return address >> kRegionBits; }
constexpr uint64_t region_start(uint64_t region) { return (2 * region + 1) << (kRegionBits - 1); }

constexpr Space space_of(uint64_t generic_address) {
  switch (region_of(generic_address)) {
    case kSharedRegion: return Space::shared;
    case kLocalRegion: return Space::local;
    case kParameterRegion: return Space::parameter;
    default: return Space::global;
  }
}

inline constexpr int kWindowBits = 22;
inline constexpr uint32_t kWindowCount = 512;  // window 0 admits nothing

constexpr uint32_t window_of(uint32_t address) { return address >> kWindowBits; }
constexpr uint32_t window_start(uint32_t window) { return (2 * window + 1) << (kWindowBits - 1); }

// An address in the shared memory of a cluster's block has its top bit set. As on a GPU, the position is in its low 18
// bits and the block's rank in bits 24 to 27. The window's number fills the bits that are left.
constexpr bool is_remote(uint32_t address) { return address >> 31 != 0; }
constexpr uint32_t rank_of(uint32_t remote) { return (remote >> 24) % 16; }
constexpr uint32_t local_address(uint32_t address) {
  const uint32_t window = (address >> 28) % 8 * 64 + (address >> 18) % 64;
  return is_remote(address) ? window_start(window) + address % (1 << 18) : address;
}
constexpr uint32_t remote_address(uint32_t address, uint32_t rank) {
  const uint32_t local = local_address(address);
  const uint32_t window = local - window_start(window_of(local)) < 1 << 18 ? window_of(local) : 0;
  return 1U << 31 | window / 64 << 28 | (rank < 16 ? rank : 15) << 24 | window % 64 << 18 | local % (1 << 18);
}

}  // namespace tilepp::sim
