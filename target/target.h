#pragma once

// What each architecture has. Passes ask for a feature or an instruction, never for a version.

#include <tilepp/dtype.h>

#include <string_view>

namespace tilepp {

inline constexpr int max_block_threads = 1024;
inline constexpr int warpgroup_size = 128;
inline constexpr int tensor_memory_columns = 512;

namespace feature {
/// A mask of the hardware that the compiler uses.
enum Feature : uint32_t {
  f8_mma = 1 << 0,
  wgmma = 1 << 1,
  wide_f64_mma = 1 << 2,  ///< Of 16 rows.
  tma = 1 << 3,           ///< With mbarriers that count bytes, and elect.sync.
  multicast = 1 << 4,
  stmatrix = 1 << 5,
  setmaxnreg = 1 << 6,
  bf16_atomics = 1 << 7,
  vector_atomics = 1 << 8,
  lossy_f8_mma = 1 << 9,
  f8_conversions = 1 << 10,
  dependent_launch = 1 << 11,
  tcgen05 = 1 << 12,  ///< With tensor memory, block scales, and pairs of blocks.
  i8_tcgen05 = 1 << 13,
  block_scaled_mma = 1 << 14,  ///< As mma.sync.
  cluster_launch_control = 1 << 15,
  f4_conversions = 1 << 16,
};

inline constexpr unsigned ada = f8_mma | f8_conversions | lossy_f8_mma;
inline constexpr unsigned since_hopper = f8_mma | f8_conversions | wide_f64_mma | stmatrix | bf16_atomics |
                                         vector_atomics | dependent_launch | tma | setmaxnreg;
inline constexpr unsigned hopper = since_hopper | wgmma | multicast;
inline constexpr unsigned since_blackwell = since_hopper | cluster_launch_control | f4_conversions;
inline constexpr unsigned server_blackwell = since_blackwell | multicast | tcgen05;
inline constexpr unsigned desktop_blackwell = since_blackwell | block_scaled_mma;
}  // namespace feature

/// A tensor-core instruction. Each takes 32 bytes along K.
struct MmaInstruction {
  enum class Family : uint8_t { warp, warpgroup, tensor_memory };
  Family family;
  DType operand;  ///< f32 stands for tf32, and an 8-bit type for both of its kind.
  DType sum;
  int rows;
  unsigned needs = 0;          ///< Features.
  bool takes_mn_major = true;  ///< Operands in shared memory need not have K along their rows.
  bool loses_bits = false;     ///< It keeps fewer bits than `sum` has.
};

struct Target {
  std::string_view name;
  int version;           ///< 90 for sm_90a.
  int max_shared_bytes;  ///< For one block, after opting in.
  unsigned features;
  int threads_per_sm;
  int blocks_per_sm;
  int tensor_flops;  ///< Of one multiprocessor in a cycle, at 16 bits.
  // Of a typical card.
  int l2_bytes;
  int multiprocessors;

  bool has(feature::Feature wanted) const { return (features & wanted) != 0; }
  /// Null if no instruction of the family multiplies `operand`.
  const MmaInstruction* mma(MmaInstruction::Family family, DType operand) const;
  /// The most bytes of `dtype` that one atomic addition to global memory can take.
  int atomic_add_bytes(DType dtype) const;
};

inline constexpr Target targets[] = {
    {"sm_80", 80, 163 << 10, 0, 2048, 32, 2048, 40 << 20, 108},
    {"sm_86", 86, 99 << 10, 0, 1536, 16, 512, 6 << 20, 82},
    {"sm_89", 89, 99 << 10, feature::ada, 1536, 24, 512, 72 << 20, 128},
    {"sm_90a", 90, 227 << 10, feature::hopper, 2048, 32, 4096, 50 << 20, 132},
    {"sm_100a", 100, 227 << 10, feature::server_blackwell | feature::i8_tcgen05, 2048, 32, 8192, 126 << 20, 148},
    {"sm_103a", 103, 227 << 10, feature::server_blackwell, 2048, 32, 8192, 126 << 20, 148},
    {"sm_120a", 120, 99 << 10, feature::desktop_blackwell, 1536, 24, 512, 96 << 20, 170},
    {"sm_121a", 121, 99 << 10, feature::desktop_blackwell, 1536, 24, 512, 24 << 20, 48},
};

/// Throws an Error that lists the known names.
const Target& target_named(std::string_view name);

}  // namespace tilepp
