#include "sim/instructions/shared_matrix.h"

#include <cstring>

#include <algorithm>

#include "sim/instructions/matrix.h"
#include "sim/machine/launch.h"

namespace tilepp::sim {
namespace {

uint32_t descriptor_field(uint64_t bits) { return (bits & 0x3fff) * SharedMatrix::kChunkBytes; }

Swizzle swizzle_of(uint64_t descriptor) {
  if (descriptor >> 61 == 1) return {128, 32};
  return {static_cast<uint8_t>(descriptor >> 62 == 0 ? 0 : 256 >> (descriptor >> 62))};
}

}  // namespace

SharedMatrix::SharedMatrix(Warp& warp, const Block& owner, uint64_t descriptor, AsyncRead& read)
    : warp_(warp),
      owner_(owner),
      read_(read),
      start_(descriptor_field(descriptor)),
      leading_(descriptor_field(descriptor >> 16)),
      stride_(descriptor_field(descriptor >> 32)),
      swizzle_(swizzle_of(descriptor)) {
  if (swizzle_.bytes != 0 && (descriptor >> 49) % 8 != 0) {
    fail(FaultKind::illegal_instruction,
         "the simulator takes matrix descriptors with a base offset of 0; align the tile to 1024 bytes");
  }
  window_ = find_window();
}

void SharedMatrix::load(Type type, int extent, bool is_transposed, float* values, int i_step, int k_step,
                        bool is_padded) {
  const uint32_t bytes = is_padded ? kChunkBytes / 2 : kChunkBytes;
  const int elements = static_cast<int>(bytes * 8 / type.bits);
  for (int i = 0; i < extent; i += is_transposed ? elements : 1) {
    for (int k = 0; k < 2 * elements; k += is_transposed ? 1 : elements) {
      const uint32_t offset = is_transposed ? across(i / elements, k) : along(i, k / elements);
      MatrixProduct::decode(type, fetch(offset, bytes), static_cast<int>(bytes), values + i * i_step + k * k_step,
                            is_transposed ? i_step : k_step);
    }
  }
}

uint32_t SharedMatrix::along(uint32_t row, uint32_t index) const {
  if (swizzle_.bytes == 0) return row / 8 * stride_ + row % 8 * kChunkBytes + index * leading_;
  return row / 8 * stride_ + row % 8 * swizzle_.bytes + index * kChunkBytes;
}

uint32_t SharedMatrix::across(uint32_t index, uint32_t k) const {
  const uint32_t span = swizzle_.bytes;
  if (span == 0) return index * stride_ + k % 8 * kChunkBytes + k / 8 * leading_;
  const uint32_t group = has_wide_atoms() ? 4 : 8;
  return index * kChunkBytes / span * leading_ + index * kChunkBytes % span + k % group * span + k / group * stride_;
}

// A descriptor has no room for provenance, so the operand is taken to be the tile that last wrote its first byte.
uint32_t SharedMatrix::find_window() const {
  const auto& writers = owner_.writers;
  const uint32_t first = swizzle_(start_);
  if (warp_.launch.options.checks && first < writers.size() && writers[first] != 0 &&
      writers[first] != Block::kInFlight)
    return writers[first];
  uint32_t best = 0;
  const auto& windows = warp_.kernel.windows;
  for (uint32_t window = 1; window < windows.size(); ++window) {
    if (windows[window].begin <= first && windows[window].end > std::max(first, windows[best].end)) best = window;
  }
  return best;
}

Place SharedMatrix::locate(uint32_t offset, uint32_t bytes) const {
  uint32_t address = window_start(window_) + swizzle_(start_ + offset);
  if (&owner_ != &warp_.block) address = remote_address(address, owner_.rank);
  return Accessor(warp_, read_.lane()).locate(Space::shared, address, bytes, kChunkBytes);
}

const std::byte* SharedMatrix::fetch(uint32_t offset, uint32_t bytes) {
  const Place place = locate(offset, bytes);
  read_.add(place);
  return place.data;
}

uint32_t SharedMatrix::copy_chunk(uint32_t row, uint32_t index, uint32_t* words) {
  const Place place = locate(along(row, index), kChunkBytes);
  uint32_t undefined = 0;
  for (uint32_t word = 0; warp_.launch.options.checks && word < kChunkBytes / 4; ++word)
    if (!Accessor(warp_, read_.lane()).is_initialized(place.part(4 * word, 4))) undefined |= 1U << word;
  read_.add(place, true);
  std::memcpy(words, place.data, kChunkBytes);
  return undefined;
}

}  // namespace tilepp::sim
