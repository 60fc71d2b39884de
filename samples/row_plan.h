#pragma once

// Where a block keeps a row that it goes over twice. Both forms of the language use this.

namespace tilepp::samples {

/// The row's first `held` elements stay in registers. The rest comes in chunks, of which the first `cached_chunks` stay
/// in shared memory. Only what is beyond those is read twice.
struct RowPlan {
  int threads;
  int held;
  int chunk = 0;  ///< 0 if the whole row is held.
  int cached_chunks = 0;
};

/// Every architecture gives a block this much. sm_90a gives it 227 KiB.
inline constexpr int portable_shared_bytes = 96 << 10;

/// A wide row gets more than the `threads` that were asked for.
constexpr RowPlan plan_row(int width, int element_bytes, int threads, int shared_bytes) {
  // Five eighths of a multiprocessor's registers. The others are for addresses, and for loads on their way.
  constexpr int most_held = 40 << 10;
  constexpr int held_by_a_thread = 160;
  while (threads * held_by_a_thread < width && threads * held_by_a_thread < most_held) threads *= 2;
  if (width <= most_held) return {threads, width};

  // There are at least two chunks. ptxas would move a single one's loads in among those of the held part, and spill.
  const int rest = width - most_held;
  const int largest_chunk = portable_shared_bytes / 2 / (element_bytes > 4 ? element_bytes : 4);
  const int chunk = rest < 2 * largest_chunk ? (rest + 127) / 128 * 64 : largest_chunk;
  const int chunks = (rest - 1) / chunk + 1;
  const int room = shared_bytes / (chunk * element_bytes);
  return {threads, most_held, chunk, chunks < room ? chunks : room};
}

}  // namespace tilepp::samples
