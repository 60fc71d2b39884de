#include "ops/top_k.h"

#include "ops/scan.h"
#include "ops/sort.h"
#include "ops/tiling.h"

namespace tilepp::ops {
namespace {

constexpr SortTile small_tile{64, 16};
constexpr SortTile large_tile{256, 16};

/// What is known of the last selected key: it starts like `prefix`, and the bits of `open` are still undecided. All
/// keys that start lower are selected, and the first `ties` of those that start the same.
struct Cutoff {
  Expr prefix;
  Expr open;
  Expr ties;

  Expr is_tie(const Expr& key) const { return key - prefix <= open; }
};

/// The next digit of a cutoff.
struct Choice {
  Expr digit;
  Expr ties;
  Expr takes_all;  ///< Of the keys with this digit, so that later digits do not matter.
};

Expr shift_of(const Entries& input, const Expr& pass) { return (input.key_bytes - 1 - pass) * digit_bits; }
Expr shifted(const Entries& input, const Expr& digit, const Expr& shift) {
  return Builder::cast(digit, input.key_dtype()) << shift;
}

/// In a block: the digit at which the running count reaches `wanted`.
Choice choose_digit(Builder& T, const Region& counts, const Expr& wanted) {
  const Region before = T.alloc_fragment({digit_count}, u32, "before");
  const Region found = T.alloc_shared({3}, u32, "found");
  T.cumsum(counts, before, {.exclusive = true});
  for (auto digit : T.Parallel(digit_count)) {
    const Expr count = counts(digit);
    const Expr ties = wanted - before(digit);
    T.If(before(digit) < wanted && ties <= count, [&] {
      found(0) = digit;
      found(1) = ties;
      found(2) = count;
    });
  }
  return {T.let(found(0), "digit"), T.let(found(1), "ties"), T.let(found(1) == found(2), "takes_all")};
}

/// One block's tile of a line's keys, in registers.
class KeyTile {
 public:
  KeyTile(Builder& builder, const Entries& input, const SortTile& tile, const Expr& block, const Expr& tiles)
      : line(builder.let(block / tiles, "line")),
        number(builder.let(block % tiles, "tile")),
        T(builder),
        input_(input),
        size_(tile.size()),
        keys_(T.alloc_fragment({size_}, input.key_dtype(), "keys")) {
    for (auto i : T.Parallel(size_)) keys_(i) = input.key(line, number * size_ + i);
  }

  /// Of the keys that tie with the cutoff, by their digit at `shift`.
  Region count_digits(const Cutoff& cutoff, const Expr& shift) const {
    const Region counts = T.alloc_shared({digit_count}, u32, "counts");
    T.clear(counts);
    for (auto i : T.Parallel(size_))
      T.If(cutoff.is_tie(keys_(i)), [&] { T.atomic_add(counts(digit_of(keys_(i), shift)), 1); });
    return counts;
  }

  /// For each key, 1 if it is below the cutoff, and `tie` if it ties. One sum then counts both.
  static constexpr unsigned tie = 1U << 16;
  Region marks(const Cutoff& cutoff) const {
    const Region marks = T.alloc_fragment({size_}, u32, "marks");
    for (auto i : T.Parallel(size_))
      marks(i) = T.if_then_else(keys_(i) < cutoff.prefix, 1U,
                                T.if_then_else(keys_(i) <= (cutoff.prefix | cutoff.open), tie, 0U));
    return marks;
  }

  /// Writes the selected entries in their order, after `earlier` others. `earlier_ties` keys have tied before.
  void write_selected(const Cutoff& cutoff, const Expr& earlier, const Expr& earlier_ties,
                      const EntryWriter& output) const {
    const Region before = marks(cutoff);
    T.cumsum(before, {.exclusive = true});
    for (auto i : T.Parallel(size_)) {
      T.If(keys_(i) <= (cutoff.prefix | cutoff.open), [&] {
        const Expr ties = earlier_ties + before(i) / tie;
        T.If(keys_(i) < cutoff.prefix || ties < cutoff.ties, [&] {
          const Expr position = T.let(earlier + before(i) % tie + T.min(ties, cutoff.ties), "position");
          output(line, position, keys_(i), input_.index(line, number * size_ + i));
        });
      });
    }
  }

  Expr line;
  Expr number;

 private:
  Builder& T;
  const Entries& input_;
  int size_;
  Region keys_;
};

/// Keeps the first `k` of each tile, in one launch. Returns how many that leaves in a line.
Expr select_within_tiles(Builder& T, const Entries& input, const Expr& k, const SortTile& size,
                         const EntryWriter& output) {
  const Expr tiles = T.let(T.ceildiv(input.length, size.size()), "tiles");
  const auto kept_by = [&](const Expr& tile) { return T.min(k, input.length - tile * size.size()); };
  for (auto block : T.Kernel(input.lines * tiles, {.threads = size.threads})) {
    const KeyTile tile(T, input, size, block, tiles);
    Var prefix = T.alloc_var(input.key_dtype(), 0, "prefix");
    Var open = T.alloc_var(input.key_dtype(), input.last_key(), "open");
    Var ties = T.alloc_var(u32, kept_by(tile.number), "ties");
    for (auto pass : T.Serial(input.key_bytes)) {
      const Expr shift = shift_of(input, pass);
      const Region counts = tile.count_digits({prefix, open, ties}, shift);
      const Choice choice = choose_digit(T, counts, ties);
      prefix |= shifted(input, choice.digit, shift);
      open = shifted(input, 1, shift) - 1;
      ties = choice.ties;
      T.If(choice.takes_all, [&] { T.Break(); });
    }
    tile.write_selected({prefix, open, ties}, T.cast(tile.number * k, u32), 0U, output);
  }
  return (tiles - 1) * k + kept_by(tiles - 1);
}

/// For a small `k`: each round shrinks the lines, until `k` entries are left. Returns the set that holds them.
Expr select_in_rounds(Builder& T, const Entries& input, const Expr& k, const EntryBuffer& buffer) {
  Var left = T.alloc_var(i64, k, "left");
  Var set = T.alloc_var(i64, 0, "set");
  const auto first_round = [&](const SortTile& tile) {
    return [&, tile] { left = select_within_tiles(T, input, k, tile, buffer.writer(0)); };
  };
  choose(T, {{input.length <= small_tile.size(), first_round(small_tile)}, {true, first_round(large_tile)}});
  choose(T, {{input.length > large_tile.size(), [&] {
                T.While([&] { return left > k; },
                        [&] {
                          const Entries kept = buffer.entries(T.let(set, "from"), T.let(left, "length"));
                          left = select_within_tiles(T, kept, k, large_tile, buffer.writer(T.let(1 - set, "to")));
                          set = 1 - set;
                        });
              }}});
  return set;
}

/// For a large `k`: all tiles of a line find its cutoff together, with a pass over the line for each digit.
class LineSelector {
 public:
  LineSelector(Builder& builder, const Entries& input)
      : T(builder),
        input_(input),
        tiles_(T.let(T.ceildiv(input.length, large_tile.size()), "tiles")),
        cutoffs_(T.alloc_global({input.lines, 2}, u64, "cutoffs")) {}

  void find_cutoffs(const Expr& k) const {
    const Region counts = T.alloc_global({input_.lines, digit_count}, u32, "digit_counts");
    for (auto line : T.Kernel(input_.lines, {.threads = digit_count})) reset(line, counts, 0, k);
    for (auto pass : T.Serial(input_.key_bytes)) {
      const Expr shift = T.let(shift_of(input_, pass), "shift");
      for_each_tile(shifted(input_, digit_count, shift) - 1, [&](const KeyTile& tile, const Cutoff& cutoff) {
        const Region own = tile.count_digits(cutoff, shift);
        for (auto digit : T.Parallel(digit_count))
          T.If(own(digit) > 0, [&] { T.atomic_add(counts(tile.line, digit), own(digit)); });
      });
      for (auto line : T.Kernel(input_.lines, {.threads = digit_count})) {
        const Choice choice = choose_digit(T, counts(line, all), T.let(T.cast(cutoffs_(line, 1), u32), "wanted"));
        reset(line, counts, cutoffs_(line, 0) | shifted(input_, choice.digit, shift), choice.ties);
      }
    }
  }

  void write_selected(const EntryWriter& output) const {
    // Two rows for each line: the keys below the cutoff in the tiles before, and those that tie.
    const Region room = T.alloc_global({input_.lines * 2, T.let(padded(tiles_), "pitch")}, u32, "earlier");
    const Region earlier = room(all, slice(0, tiles_));
    for_each_tile(0, [&](const KeyTile& tile, const Cutoff& cutoff) {
      const Region total = T.alloc_fragment({1}, u32, "total");
      T.reduce_sum(tile.marks(cutoff), total);
      earlier(tile.line * 2, tile.number) = total(0) % KeyTile::tie;
      earlier(tile.line * 2 + 1, tile.number) = total(0) / KeyTile::tie;
    });
    scan_long_rows(T, {earlier, earlier, 1, {ir::Combiner::Kind::sum, u32}, false, true});
    for_each_tile(0, [&](const KeyTile& tile, const Cutoff& cutoff) {
      const Expr below = T.let(earlier(tile.line * 2, tile.number), "below");
      tile.write_selected(cutoff, below, T.let(earlier(tile.line * 2 + 1, tile.number), "tied"), output);
    });
  }

 private:
  void reset(const Expr& line, const Region& counts, const Expr& prefix, const Expr& ties) const {
    cutoffs_(line, 0) = prefix;
    cutoffs_(line, 1) = ties;
    T.clear(counts(line, all));
  }

  void for_each_tile(const Expr& open_bits, Callback<void(const KeyTile&, const Cutoff&)> body) const {
    const Expr open = T.let(T.cast(open_bits, input_.key_dtype()), "open");
    for (auto block : T.Kernel(input_.lines * tiles_, {.threads = large_tile.threads})) {
      const KeyTile tile(T, input_, large_tile, block, tiles_);
      const Expr prefix = T.let(T.cast(cutoffs_(tile.line, 0), input_.key_dtype()), "prefix");
      body(tile, {prefix, open, T.let(T.cast(cutoffs_(tile.line, 1), u32), "ties")});
    }
  }

  Builder& T;
  const Entries& input_;
  Expr tiles_;
  Region cutoffs_;  ///< Each line's prefix and ties.
};

void select_and_sort(Builder& T, const SortJob& job, const Expr& k) {
  const Entries& input = job.input;
  const Expr in_rounds = k <= large_tile.size() / 4 || input.length <= large_tile.size();
  const EntryBuffer buffer(T, input, 2, T.if_then_else(in_rounds, T.ceildiv(input.length, large_tile.size()), 1) * k);
  Var set = T.alloc_var(i64, 0, "set");
  choose(T, {{in_rounds, [&] { set = select_in_rounds(T, input, k, buffer); }},
             {true, [&] {
                const LineSelector selector(T, input);
                selector.find_cutoffs(k);
                selector.write_selected(buffer.writer(0));
              }}});
  sort(T, {buffer.entries(T.let(set, "selected"), k), job.output});
}

}  // namespace

void top_k(Builder& T, const SortJob& job, const Expr& k) {
  choose(T, {{job.input.length <= max_network_length, [&] { sort_within_warps(T, job); }},
             {true, [&] { select_and_sort(T, job, k); }}});
}

}  // namespace tilepp::ops
