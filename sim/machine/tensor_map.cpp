#include "sim/machine/tensor_map.h"

#include <cstring>
#include <map>

#include "sim/fault.h"

namespace tilepp::sim {
namespace {

void require_of_map(bool condition, std::string_view rule, uint64_t value) {
  if (!condition) fail(FaultKind::driver_limit, "cannot make a tensor map: {}, not {}", rule, value);
}

void count_nibbles_in_bytes(TensorMap& map) {
  require_of_map(map.extents[0] % 2 == 0 && map.box[0] % 2 == 0, "4-bit elements must come in pairs", map.extents[0]);
  if (map.nibbles == TensorMap::padded) {
    require_of_map(map.box[0] == 128, "a box's row of padded 4-bit elements must have 128", map.box[0]);
    require_of_map(map.extents[0] % 128 == 0, "a row of padded 4-bit elements must have a multiple of 128",
                   map.extents[0]);
    for (unsigned axis = 0; axis < map.rank; ++axis) {
      const uint64_t bytes = axis == 0 ? map.address : map.strides[axis];
      require_of_map(bytes % 32 == 0, "with padded 4-bit elements, the address and strides modulo 32 must be 0",
                     bytes % 32);
    }
  }
  map.extents[0] /= 2;
  map.box[0] /= 2;
}

// Only a large tensor may be probed, but NVIDIA's release notes say that its drivers get the others wrong.
bool is_large_or_not_dense(const TensorMap& map) {
  std::multimap<uint64_t, uint64_t> extents_by_stride;
  for (unsigned axis = 0; axis < map.rank; ++axis) {
    if (map.extents[axis] > 1) extents_by_stride.emplace(map.strides[axis], map.extents[axis]);
  }
  uint64_t bytes = map.strides[0];
  for (const auto& [stride, extent] : extents_by_stride) {
    if (stride != bytes) return true;
    bytes *= extent;
    if (bytes >= TensorMap::kProbedBytes) return true;
  }
  return false;
}

}  // namespace

void encode_tensor_map(int version, CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank, void* address,
                       const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                       const cuuint32_t* steps, CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle_mode,
                       CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  // By CUtensorMapDataType.
  constexpr std::string_view kTypes[] = {"u8",  "u16",  "u32", "s32",  "u64",  "s64", "f16", "f32",
                                         "f64", "bf16", "f32", "tf32", "tf32", "u8",  "u8"};
  constexpr CUtensorMapDataType kPackedNibbles = CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B;
  constexpr CUtensorMapSwizzle kSwizzleWithWideAtoms = CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B;
  const auto misalignment = reinterpret_cast<uintptr_t>(result) % 64;
  require_of_map(result != nullptr && misalignment == 0, "the map's own address modulo 64 must be 0", misalignment);
  require_of_map(rank >= 1 && rank <= TensorMap::kMaxRank, "the rank must be 1 to 5", rank);
  require_of_map(promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B, "the L2 promotion must be 0 to 3", promotion);
  require_of_map(type < std::size(kTypes), "the simulator takes data types 0 to 14", type);
  require_of_map(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE, "the simulator takes interleave 0", interleave);
  require_of_map(swizzle_mode <= kSwizzleWithWideAtoms, "the simulator takes swizzle modes 0 to 4", swizzle_mode);
  require_of_map(fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, "the simulator takes fill mode 0", fill);

  const Type element = find_type(kTypes[type]).value_or(kU32);
  TensorMap map{.address = reinterpret_cast<uint64_t>(address),
                .strides = {element.bytes()},
                .rank = static_cast<uint8_t>(rank),
                .swizzle = swizzle_mode == kSwizzleWithWideAtoms
                               ? Swizzle{128, 32}
                               : Swizzle{static_cast<uint8_t>(swizzle_mode == 0 ? 0 : 16 << swizzle_mode)},
                .nibbles = static_cast<TensorMap::Nibbles>(type < kPackedNibbles ? 0 : 1 + type - kPackedNibbles),
                .type = element};
  require_of_map(map.address % 16 == 0, "the tensor's address modulo 16 must be 0", map.address % 16);
  for (unsigned axis = 0; axis < rank; ++axis) {
    require_of_map(extents[axis] >= 1 && extents[axis] <= uint64_t{1} << 32, "an extent must be 1 to 2^32",
                   extents[axis]);
    require_of_map(box[axis] >= 1 && box[axis] <= 256, "a box's extent must be 1 to 256", box[axis]);
    require_of_map(steps[axis] == 1, "the simulator takes element strides of 1", steps[axis]);
    map.extents[axis] = extents[axis];
    map.box[axis] = box[axis];
    if (axis == 0) continue;
    map.strides[axis] = strides[axis - 1];
    require_of_map(map.strides[axis] % 16 == 0 && map.strides[axis] < uint64_t{1} << 40,
                   "a stride must be a multiple of 16 bytes below 2^40", map.strides[axis]);
  }
  if (map.nibbles != TensorMap::none) count_nibbles_in_bytes(map);
  require_of_map(version >= 100 || (map.nibbles == TensorMap::none && map.swizzle.atom_bytes == 16),
                 "4-bit elements and atoms of 32 bytes need an architecture from sm_100 on", version);
  const uint64_t row_bytes = map.box[0] * map.strides[0] * (map.nibbles == TensorMap::padded ? 2 : 1);
  require_of_map(row_bytes % 16 == 0, "a box's row must be a multiple of 16 bytes", row_bytes);
  // The driver also allows shorter rows, but their layout in shared memory is not documented.
  require_of_map(map.swizzle.bytes == 0 || row_bytes == map.swizzle.bytes,
                 fmt::format("a box's row must have the swizzle's {} bytes", map.swizzle.bytes), row_bytes);
  if (version >= 100 && is_large_or_not_dense(map)) map.flags = TensorMap::kProbes;
  *result = {};
  std::memcpy(result, &map, sizeof map);
}

}  // namespace tilepp::sim
