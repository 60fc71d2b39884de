// A bitonic network over registers and lanes. Comparing indices too makes it stable.

#include <bit>

#include "ops/sort.h"
#include "ops/tiling.h"

namespace tilepp::ops {
namespace {

constexpr int network_threads = 128;
constexpr int items = max_network_length / warp_size;

/// One thread's part of a line: places `lane * items` to `lane * items + items - 1`.
class Network {
 public:
  Network(Builder& builder, DType key_dtype, const Expr& lane)
      : keys(builder.alloc_local({items}, key_dtype, "keys")),
        indices(builder.alloc_local({items}, u32, "indices")),
        T(builder),
        lane_(lane) {}

  /// Each merge first compares mirrored places, so that all runs rise.
  void sort(int length) const {
    for (int run = 2; run <= length; run *= 2) {
      exchange(run - 1);
      for (int distance = run / 4; distance > 0; distance /= 2) exchange(distance);
    }
  }

  Region keys;
  Region indices;

 private:
  Expr precedes(const Expr& key, const Expr& index, const Expr& other_key, const Expr& other_index) const {
    if (keys.dtype() == u64) return T.if_then_else(key == other_key, index < other_index, key < other_key);
    return (T.cast(key, u64) << 32 | index) < (T.cast(other_key, u64) << 32 | other_index);
  }

  /// Orders each place and the one that differs from it in the bits of `mask`.
  void exchange(int mask) const {
    const auto top_bit = static_cast<int>(std::bit_floor(static_cast<unsigned>(mask)));
    mask < items ? exchange_in_thread(mask, top_bit) : exchange_between_lanes(mask, top_bit);
  }

  void exchange_in_thread(int mask, int top_bit) const {
    for (auto pair : T.Unroll(items / 2)) {
      const Expr low = pair / top_bit * (2 * top_bit) + pair % top_bit;
      const Expr high = low ^ mask;
      const Expr swaps = T.let(precedes(keys(high), indices(high), keys(low), indices(low)), "swaps");
      for (const Region& array : {keys, indices}) {
        const Expr first = array(low);
        const Expr second = array(high);
        array(low) = T.if_then_else(swaps, second, first);
        array(high) = T.if_then_else(swaps, first, second);
      }
    }
  }

  void exchange_between_lanes(int mask, int top_bit) const {
    const Region other_keys = T.alloc_local({items}, keys.dtype(), "other_keys");
    const Region other_indices = T.alloc_local({items}, u32, "other_indices");
    for (auto i : T.Unroll(items)) {
      other_keys(i) = T.shuffle_xor(keys(i ^ (mask % items)), mask / items);
      other_indices(i) = T.shuffle_xor(indices(i ^ (mask % items)), mask / items);
    }
    const Expr is_low = (lane_ & (top_bit / items)) == 0;
    for (auto i : T.Unroll(items)) {
      const Expr takes = T.let(precedes(other_keys(i), other_indices(i), keys(i), indices(i)) == is_low, "takes");
      keys(i) = T.if_then_else(takes, other_keys(i), keys(i));
      indices(i) = T.if_then_else(takes, other_indices(i), indices(i));
    }
  }

  Builder& T;
  Expr lane_;
};

void launch(Builder& T, const SortJob& job, int length) {
  const Entries& input = job.input;
  const int lanes = length / items;
  const int lines = network_threads / lanes;
  for (auto block : T.Kernel(T.ceildiv(input.lines, lines), {.threads = network_threads})) {
    // The results go through shared memory, so that neighbouring lanes write neighbouring elements.
    const Region keys = T.alloc_shared({lines, length}, input.key_dtype(), "sorted_keys");
    const Region indices = T.alloc_shared({lines, length}, u32, "sorted_indices");
    for (auto thread : T.Threads()) {
      const Expr row = thread / lanes;
      const Expr lane = thread % lanes;
      const Network network(T, input.key_dtype(), lane);
      for (auto i : T.Unroll(items)) {
        network.keys(i) = input.key(block * lines + row, i * lanes + lane);
        network.indices(i) = input.index(block * lines + row, i * lanes + lane);
      }
      network.sort(length);
      for (auto i : T.Unroll(items)) {
        keys(row, lane * items + i) = network.keys(i);
        indices(row, lane * items + i) = network.indices(i);
      }
    }
    for (auto [row, i] : T.Parallel(lines, length)) {
      const Expr line = block * lines + row;
      const Expr position = i;
      const Expr key = keys(row, i);
      const Expr index = indices(row, i);
      T.If(line < input.lines, [&] { job.output(line, position, key, index); });
    }
  }
}

}  // namespace

void sort_within_warps(Builder& T, const SortJob& job) {
  std::vector<Case> cases;
  for (const int length : {8, 32, 64, 128})
    cases.push_back({job.input.length <= length, [&, length] { launch(T, job, length); }});
  cases.push_back({true, [&] { launch(T, job, max_network_length); }});
  choose(T, cases);
}

}  // namespace tilepp::ops
