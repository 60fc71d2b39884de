#include "ops/sorting_network.h"

#include <bit>

#include "ops/monoid.h"

namespace tilepp::ops {
namespace {

bool is_order_enough(const Entries& input) { return input.code.is_exact() && !input.tag_dtype; }

/// Where a word of the sorted lines lies in shared memory. Gaps keep a warp's accesses in different banks.
Expr slot(const Expr& number, DType dtype) { return number + number / (128 / size_of(dtype)); }

}  // namespace

bool packs_in_one_word(const Entries& input, int index_bits) {
  return input.code.bits() + (is_order_enough(input) ? 0 : index_bits) <= 32;
}

/// One thread's part of a line: places `lane * items` to `lane * items + items - 1`.
class SortingNetwork::Thread {
 public:
  Thread(const SortingNetwork& network, const Expr& thread) : Thread(network, thread, network.shape_.log_lanes) {}
  Thread(const SortingNetwork& network, const Expr& thread, const Expr& log_lanes)
      : lanes(index_t{1} << log_lanes),
        lane(thread & (lanes - 1)),
        row(thread >> log_lanes),
        is_working(thread < network.working_threads_),
        T(network.T),
        network_(network),
        items_(network.shape_.items),
        thread_(thread),
        log_lanes_(log_lanes),
        own(allocate()) {}

  Regions allocate() const {
    Regions arrays;
    for (const DType dtype : network_.dtypes_) arrays.push_back(T.alloc_local({items_}, dtype, "entries"));
    return arrays;
  }

  /// The entry at `position`; or past the end, one that comes after all others.
  Values entry(const Expr& line, const Expr& position) const {
    const Entries& input = network_.job_.input;
    const Expr exists = is_working && line < input.lines && position < input.length;
    return either_of(exists, network_.packed(input.key(line, position), position), network_.last());
  }

  /// Neighbouring lanes take neighbouring elements, in whatever places.
  void load(const Regions& arrays, const Expr& line, const Expr& first) const {
    for (auto i : T.Unroll(items_)) store_at(arrays, {i}, entry(line, first + i * lanes + lane));
  }

  /// Each merge first compares mirrored places, so that all runs rise.
  void sort_in_thread(const Regions& arrays) const {
    for (int run = 2; run <= items_; run *= 2) {
      exchange_in_thread(arrays, run - 1);
      merge_in_thread(arrays, run / 4);
    }
  }

  void merge_in_thread(const Regions& arrays, int distance) const {
    for (; distance > 0; distance /= 2) exchange_in_thread(arrays, distance);
  }

  /// With `keeps_first`, only the line's first lane is right in the end.
  void merge_lanes(bool keeps_first) const {
    for (auto level : T.Serial(log_lanes_)) merge_level(level, keeps_first, true);
  }

  /// Doubles the length of the sorted parts. A warp that does not `take_part` only passes the barriers.
  void merge_level(const Expr& level, bool keeps_first, const Expr& takes_part) const {
    const Expr distance = T.let(1 << level, "distance");
    exchange_between_lanes(keeps_first ? distance : 2 * distance - 1, distance, true, takes_part);
    if (!keeps_first) {
      for (auto step : T.Serial(level)) {
        const Expr nearer = T.let(distance >> (step + 1), "distance");
        exchange_between_lanes(nearer, nearer, false, takes_part);
      }
    }
    choose(T, {{takes_part, [&] { merge_in_thread(own, items_ / 2); }}});
  }

  /// Of these and as many `others`, both sorted, keeps the first, sorted.
  void keep_first(const Regions& others) const {
    for (auto i : T.Unroll(items_)) {
      const Values other = elements_at(others, {items_ - 1 - i});
      const Values held = elements_at(own, {i});
      store_at(own, {i}, either_of(network_.precedes(other, held), other, held));
    }
    merge_in_thread(own, items_ / 2);
  }

  void share() const {
    if (network_.shape_.most_lanes > warp_size) T.sync_threads();
    store_in_slots();
  }

  void store_in_slots() const {
    T.If(is_working, [&] {
      for (size_t word = 0; word < own.size(); ++word)
        for (auto i : T.Unroll(items_))
          network_.shared_[word](slot(thread_ * items_ + i, own[word].dtype())) = own[word](i);
    });
  }

  Expr lanes;
  Expr lane;
  Expr row;
  Expr is_working;

 private:
  /// Orders each place and the one that differs from it in the bits of `mask`.
  void exchange_in_thread(const Regions& arrays, int mask) const {
    const auto top_bit = static_cast<int>(std::bit_floor(static_cast<unsigned>(mask)));
    for (auto pair : T.Unroll(items_ / 2)) {
      const Expr low = pair / top_bit * (2 * top_bit) + pair % top_bit;
      const Values first = elements_at(arrays, {low});
      const Values second = elements_at(arrays, {low ^ mask});
      const bool is_one_word = arrays.size() == 1 && arrays[0].dtype() == u32;
      const Expr swaps = is_one_word ? Expr(false) : T.let(network_.precedes(second, first), "swaps");
      store_at(arrays, {low}, is_one_word ? Values{T.min(first[0], second[0])} : either_of(swaps, second, first));
      store_at(arrays, {low ^ mask},
               is_one_word ? Values{T.max(first[0], second[0])} : either_of(swaps, first, second));
    }
  }

  void exchange_between_lanes(const Expr& mask, const Expr& top_bit, bool mirrors, const Expr& takes_part) const {
    const auto keep_own_half = [&](Callback<Values(Expr facing)> fetch) {
      const auto exchange = [&] {
        const Regions others = allocate();
        for (auto i : T.Unroll(items_)) store_at(others, {i}, fetch(mirrors ? items_ - 1 - i : Expr(i)));
        const Expr is_low = T.let((thread_ & top_bit) == 0, "is_low");
        for (auto i : T.Unroll(items_)) {
          const Values other = elements_at(others, {i});
          const Values held = elements_at(own, {i});
          store_at(own, {i}, either_of(T.let(network_.precedes(other, held) == is_low, "takes"), other, held));
        }
      };
      choose(T, {{takes_part, exchange}});
    };
    const auto by_shuffles = [&] {
      keep_own_half([&](const Expr& facing) {
        Values other;
        for (const Region& words : own) other.push_back(T.shuffle_xor(words(facing), mask));
        return other;
      });
    };
    const auto through_shared_memory = [&] {
      const int threads = network_.working_threads_;
      T.sync_threads();
      T.If(is_working && takes_part, [&] {
        for (auto i : T.Unroll(items_)) store_at(network_.shared_, {i * threads + thread_}, elements_at(own, {i}));
      });
      T.sync_threads();
      keep_own_half([&](const Expr& facing) {
        return elements_at(network_.shared_, {facing * threads + ((thread_ ^ mask) & (threads - 1))});
      });
    };
    choose(T,
           {{network_.shape_.most_lanes <= warp_size || mask < warp_size, by_shuffles}, {true, through_shared_memory}});
  }

  Builder& T;
  const SortingNetwork& network_;
  int items_;
  Expr thread_;
  Expr log_lanes_;

 public:
  Regions own;
};

SortingNetwork::SortingNetwork(Builder& builder, const SortJob& job, const NetworkShape& shape, bool needs_indices)
    : T(builder),
      job_(job),
      shape_(shape),
      working_threads_(static_cast<int>(std::bit_floor(static_cast<unsigned>(shape.threads)))),
      has_indices_(needs_indices || !is_order_enough(job.input)) {
  const int bits = job.input.code.bits() + (has_indices_ ? shape.index_bits : 0);
  const bool takes_two_words = has_indices_ && job.input.code.key_dtype() == u64;
  dtypes_ = takes_two_words ? std::vector{u64, u32} : bits <= 32 ? std::vector{u32} : std::vector{u64};
  for (const DType dtype : dtypes_) {
    shared_.push_back(T.alloc_shared({slot(working_threads_ * shape.items, dtype)}, dtype, "sorted"));
    T.annotate_layout(shared_.back(), Swizzle{});
  }
}

Values SortingNetwork::packed(const Expr& key, const Expr& index) const {
  const Expr order = T.cast(job_.input.code.order_of(key), dtypes_[0]);
  if (!has_indices_) return {order};
  if (dtypes_.size() == 2) return {order, T.cast(index, u32)};
  return {order << (dtypes_[0] == u64 ? 32 : shape_.index_bits) | T.cast(T.cast(index, u32), dtypes_[0])};
}

Values SortingNetwork::last() const {
  Values words;
  for (const DType dtype : dtypes_) words.push_back(T.cast(~uint64_t{0}, dtype));
  return words;
}

Expr SortingNetwork::precedes(const Values& a, const Values& b) const {
  return a.size() == 1 ? a[0] < b[0] : T.if_then_else(a[0] == b[0], a[1] < b[1], a[0] < b[0]);
}

Values SortingNetwork::sorted_entry(const Expr& number) const {
  Values words;
  for (const Region& array : shared_) words.push_back(array(slot(number, array.dtype())));
  return words;
}

void SortingNetwork::write(const Expr& line, const Expr& position, const Expr& number) const {
  T.If(line < job_.input.lines && position < job_.kept, [&] { write_entry(line, 0U, position, number); });
}

void SortingNetwork::write_entry(const Expr& line, const Expr& start, const Expr& position, const Expr& number) const {
  const Entries& input = job_.input;
  const Values words = sorted_entry(number);
  const int low_bits = !has_indices_ || words.size() == 2 ? 0 : dtypes_[0] == u64 ? 32 : shape_.index_bits;
  const Expr order = T.let(T.cast(words[0] >> low_bits, input.code.key_dtype()), "order");
  if (!has_indices_) return job_.output.key(line, position, order);
  const Expr index =
      T.let(start + T.cast(words.size() == 2 ? words[1] : words[0] & ((uint64_t{1} << low_bits) - 1), u32), "index");
  job_.output.key(line, position, T.let(input.code.restored(order, input.key(line, index)), "key"));
  if (input.tag_dtype) job_.output.tag(line, position, input.tag(line, index));
}

void SortingNetwork::sort(const Expr& first_line) const {
  for (auto number : T.Threads()) {
    const Thread thread(*this, number);
    thread.load(thread.own, first_line + thread.row, 0);
    thread.sort_in_thread(thread.own);
    thread.merge_lanes(false);
    thread.share();
  }
  const Expr log_length = shape_.log_lanes + std::countr_zero(static_cast<unsigned>(shape_.items));
  // Neighbouring threads write neighbouring elements, one each.
  for (auto thread : T.Threads()) {
    for (auto number : T.Serial(thread, working_threads_ * shape_.items, shape_.threads))
      write(first_line + (number >> log_length), number & ((index_t{1} << log_length) - 1), number);
  }
}

void SortingNetwork::sort_runs(const Expr& number, const Run& run, const Expr& log_lanes, const Expr& most) const {
  const int items = shape_.items;
  const Thread thread(*this, number, log_lanes);
  const Expr has_entries = T.let(T.vote_any(run.length > 0), "has_entries");
  const Expr crosses_warps = (1 << most) > warp_size;
  for (auto i : T.Unroll(items)) store_at(thread.own, {i}, last());
  T.If(has_entries, [&] {
    for (auto i : T.Unroll(items)) {
      const Expr index = i * thread.lanes + thread.lane;
      store_at(thread.own, {i},
               either_of(index < run.length, packed(job_.input.key(run.line, run.start + index), index), last()));
    }
    thread.sort_in_thread(thread.own);
  });
  for (auto level : T.Serial(T.if_then_else(crosses_warps, most, log_lanes)))
    thread.merge_level(level, false, level < log_lanes);
  T.If(crosses_warps, [&] { T.sync_threads(); });

  // Each warp writes the places that it holds, with neighbours in neighbouring lanes.
  T.If(has_entries, [&] {
    T.sync_warp();
    thread.store_in_slots();
    T.sync_warp();
    const Expr lane = number % warp_size;
    const Expr first = T.let(T.cast(run.start + thread.lane * items, u32), "first");
    const Expr left = T.let(T.cast(run.length - thread.lane * items, i32), "left");
    for (auto i : T.Unroll(items)) {
      const Expr holder = i * (warp_size / items) + lane / items;
      const Expr start = has_indices_ ? T.shuffle(T.cast(run.start, u32), holder) : Expr(0U);
      const Expr position = T.shuffle(first, holder) + T.cast(lane % items, u32);
      T.If(lane % items < T.shuffle(left, holder),
           [&] { write_entry(run.line, start, position, (number / warp_size * items + i) * warp_size + lane); });
    }
  });
}

void SortingNetwork::keep_few(const Expr& first_line) const {
  for (auto number : T.Threads()) {
    const Thread thread(*this, number);
    const Expr chunk = thread.lanes * shape_.items;
    thread.load(thread.own, first_line + thread.row, 0);
    thread.sort_in_thread(thread.own);
    for (auto first : T.Serial(chunk, job_.input.length, chunk)) {
      const Regions more = thread.allocate();
      thread.load(more, first_line + thread.row, first);
      thread.sort_in_thread(more);
      thread.keep_first(more);
    }
    thread.merge_lanes(true);
    thread.share();
  }
  for (auto [row, i] : T.Parallel(lines(), shape_.items))
    write(first_line + row, i, (row << shape_.log_lanes) * shape_.items + i);
}

void SortingNetwork::sort_in_batches(const Expr& line) const {
  const int half = shape_.items / 2;
  const int batch = working_threads_ * half;
  Regions written;
  for (const DType dtype : dtypes_) written.push_back(T.alloc_local({1}, dtype, "last_written"));
  store_at(written, {0}, last());
  for (auto done : T.Serial(0, job_.kept, batch)) {
    for (auto first : T.Serial(0, job_.input.length, batch)) {
      // Half of the network holds the best so far, and half the next entries that no earlier batch has taken.
      for (auto number : T.Threads()) {
        const Thread thread(*this, number);
        for (auto i : T.Unroll(half)) {
          const Expr place = i * working_threads_ + thread.lane;
          const Values next = thread.entry(line, first + place);
          store_at(thread.own, {i}, either_of(first > 0, sorted_entry(place), last()));
          store_at(thread.own, {half + i},
                   either_of(done == 0 || precedes(elements_at(written, {0}), next), next, last()));
        }
        T.sync_threads();
        thread.sort_in_thread(thread.own);
        thread.merge_lanes(false);
        thread.share();
      }
    }
    for (auto i : T.Parallel(batch)) write(line, done + i, i);
    store_at(written, {0}, sorted_entry(batch - 1));
  }
}

}  // namespace tilepp::ops
