#pragma once

// Option aggregates that the IR stores as the user wrote them.

#include <cstdint>

namespace tilepp {

struct KernelOptions {
  int threads = 128;       ///< A multiple of 32, up to 1024.
  bool fast_math = false;  ///< Allows approximate exp, log, roots and division, and flushes subnormals.
  /// Launches only as many blocks as run at once; each takes the grid's blocks in turn.
  bool persistent = false;
  /// Blocks start in bands of this many along y, so that those running together share data in L2. 1 is plain order,
  /// and 0 lets the compiler choose.
  int block_group = 0;
  /// 2 pairs blocks up, so that they fetch the tiles that both need only once.
  int cluster = 1;
  bool tma = true;              ///< Allows the tensor memory accelerator.
  bool warp_specialize = true;  ///< Allows a warp of its own for fetching tiles.
  /// The registers of each producer thread, a multiple of 8 from 24; the others get the rest. 0 lets the compiler
  /// choose.
  int producer_registers = 0;
  bool overlap = true;        ///< Allows gemms to stay in flight across other work, and across a loop's trips.
  bool ping_pong = true;      ///< Allows warpgroups to take turns at the tensor cores.
  bool stage_results = true;  ///< Allows accumulators to leave through shared memory, in whole rows.
  /// Like `persistent`, but blocks take the grid's from a counter, and those with the most trips first.
  bool balanced = false;
  /// Limits each thread's registers, so that this many blocks fit a multiprocessor. 0 lets the compiler choose.
  int min_blocks = 0;
  bool tensor_memory = true;  ///< Allows tcgen05, whose accumulators are in tensor memory.

  bool operator==(const KernelOptions&) const = default;
};

/// Who makes a copy that runs ahead: the added warps that only fetch, or the block's own threads.
enum class Role : uint8_t { any, producer, consumer };

/// How soon the L2 cache should drop what an asynchronous copy moves.
enum class Cache : uint8_t { normal, evict_first, evict_last };

enum class MemoryOrder : uint8_t { relaxed, acquire, release, acq_rel };

/// A fragment's layout. Along each axis a thread holds `elements` neighbours, `lanes` lanes of a warp hold
/// neighbouring runs, and so do `warps` warps; the pattern repeats until it covers the axis. 0 stands for 1.
struct Blocked {
  static constexpr int max_rank = 8;
  int elements[max_rank] = {};
  int lanes[max_rank] = {};
  int warps[max_rank] = {};

  bool operator==(const Blocked&) const = default;
};

/// A shared tile's layout. In each byte offset, the `bits` bits that start at bit `base` are XORed with the bits
/// `shift` places above them. The default is plain row-major order; {3, 4, 3} is the 128-byte swizzle.
struct Swizzle {
  int bits = 0;
  int base = 0;
  int shift = 0;

  bool operator==(const Swizzle&) const = default;
};

}  // namespace tilepp
