// T.topk. It finds the last selected key a digit at a time, gathers the `k` entries in their order, and sorts those.

#include <algorithm>

#include "dsl/regions.h"
#include "ops/copy.h"
#include "ops/look_back.h"
#include "ops/sort.h"

namespace tilepp::ops {
namespace {

struct SelectTile {
  int threads;
  int items;  ///< In each thread.

  int size() const { return threads * items; }
};

constexpr SelectTile small_tile{64, 16};
constexpr SelectTile large_tile{256, 16};

/// What is known of the last selected key's order: it starts like `prefix`, and the bits of `open` are still undecided.
/// All keys that start lower are selected, and the first `ties` of those that start the same.
struct Cutoff {
  Expr prefix;
  Expr open;
  Expr ties;

  Expr is_tie(const Expr& order) const { return order - prefix <= open; }
};

/// The next digit of a cutoff.
struct Choice {
  Expr digit;
  Expr ties;
  Expr count;  ///< Of the keys with this digit.
};

Expr shifted(const Entries& input, const Expr& digit, const Expr& shift) {
  return Builder::cast(digit, input.code.key_dtype()) << shift;
}

/// In a block: the digit at which the running count reaches `wanted`.
Choice choose_digit(Builder& T, const Region& counts, const Expr& wanted) {
  const Region before = T.alloc_fragment(counts.extents(), u32, "before");
  const Region found = T.alloc_shared({3}, u32, "found");
  T.cumsum(counts, before, {.exclusive = true});
  for (auto digit : T.Parallel(counts.shape(0))) {
    const Expr count = counts(digit);
    const Expr ties = wanted - before(digit);
    T.If(before(digit) < wanted && ties <= count, [&] {
      found(0) = digit;
      found(1) = ties;
      found(2) = count;
    });
  }
  return {T.let(found(0), "digit"), T.let(found(1), "ties"), T.let(found(2), "count")};
}

/// One block's tile of a line's keys, in registers. Places past the end tie with the last key, and lose by their place.
class KeyTile {
 public:
  KeyTile(Builder& builder, const Entries& input, int size, const Expr& line, const Expr& number)
      : T(builder),
        input_(input),
        size_(size),
        line_(line),
        start_(number * size),
        keys_(T.alloc_fragment({size}, input.code.key_dtype(), "keys")) {
    for (auto i : T.Parallel(size)) keys_(i) = input.key_if(start_ + i < input.length, line, start_ + i);
  }

  /// Adds the keys that tie with the cutoff to `counts`, by their digit at `shift`.
  void count_digits(const Cutoff& cutoff, const Expr& shift, int width, const Region& counts) const {
    for (auto i : T.Parallel(size_))
      T.If(start_ + i < input_.length && cutoff.is_tie(order_at(i)),
           [&] { T.atomic_add(counts(input_.code.digit_of(keys_(i), shift, width)), 1); });
  }

  /// For each key, 1 if it is below the cutoff, and `tie` if it ties. One sum then counts both.
  static constexpr unsigned tie = 1U << 16;
  Region marks(const Cutoff& cutoff) const {
    const Region marks = T.alloc_fragment({size_}, u32, "marks");
    for (auto i : T.Parallel(size_))
      marks(i) = T.if_then_else(order_at(i) < cutoff.prefix, 1U, T.if_then_else(cutoff.is_tie(order_at(i)), tie, 0U));
    return marks;
  }

  /// Writes the selected entries in their order, after `earlier` others. `earlier_ties` keys have tied before.
  void write_selected(const Cutoff& cutoff, const Region& before, const Expr& earlier, const Expr& earlier_ties,
                      const EntryWriter& output) const {
    for (auto i : T.Parallel(size_)) {
      T.If(order_at(i) <= (cutoff.prefix | cutoff.open), [&] {
        const Expr ties = earlier_ties + before(i) / tie;
        T.If(order_at(i) < cutoff.prefix || ties < cutoff.ties, [&] {
          const Expr position = T.let(earlier + before(i) % tie + T.min(ties, cutoff.ties), "position");
          output.key(line_, position, keys_(i));
          output.tag(line_, position, input_.tag(line_, start_ + i));
        });
      });
    }
  }

 private:
  Expr order_at(const Expr& i) const { return input_.code.order_of(keys_(i)); }

  Builder& T;
  const Entries& input_;
  int size_;
  Expr line_;
  Expr start_;
  Region keys_;
};

/// Keeps the first `k` of each tile, in one launch. Returns how many that leaves in a line.
Expr select_within_tiles(Builder& T, const Entries& input, const Expr& k, const SelectTile& size,
                         const EntryWriter& output) {
  constexpr int width = 8;
  const Expr tiles = T.let(T.ceildiv(input.length, size.size()), "tiles");
  const auto kept_by = [&](const Expr& tile) { return T.min(k, input.length - tile * size.size()); };
  for (auto block : T.Kernel(input.lines * tiles, {.threads = size.threads})) {
    const Expr number = T.let(block % tiles, "tile");
    const KeyTile tile(T, input, size.size(), T.let(block / tiles, "line"), number);
    Var prefix = T.alloc_var(input.code.key_dtype(), 0, "prefix");
    Var open = T.alloc_var(input.code.key_dtype(), input.code.last(), "open");
    Var ties = T.alloc_var(u32, kept_by(number), "ties");
    for (auto shift : T.Serial(input.code.bits() - width, -1, -width)) {
      const Region counts = T.alloc_shared({1 << width}, u32, "counts");
      T.clear(counts);
      tile.count_digits({prefix, open, ties}, shift, width, counts);
      const Choice choice = choose_digit(T, counts, ties);
      prefix |= shifted(input, choice.digit, shift);
      open = shifted(input, 1, shift) - 1;
      ties = choice.ties;
      T.If(choice.ties == choice.count, [&] { T.Break(); });
    }
    const Cutoff cutoff{prefix, open, ties};
    const Region before = tile.marks(cutoff);
    T.cumsum(before, {.exclusive = true});
    tile.write_selected(cutoff, before, T.cast(number * k, u32), 0U, output);
  }
  return (tiles - 1) * k + kept_by(tiles - 1);
}

/// For a small `k`: each round shrinks the lines, until `k` entries are left. Returns the set that holds them.
Expr select_in_rounds(Builder& T, const Entries& input, const Expr& k, const EntryBuffer& buffer) {
  Var left = T.alloc_var(i64, k, "left");
  Var set = T.alloc_var(i64, 0, "set");
  const auto first_round = [&](const SelectTile& tile) {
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

constexpr int chunk_length = 64;

/// The least key of each chunk of neighbours, tagged with the chunk's number.
Entries least_of_each_chunk(Builder& T, const Entries& input) {
  const int chunks_in_tile = large_tile.size() / chunk_length;
  const Expr chunks = T.let(T.ceildiv(input.length, chunk_length), "chunks");
  const Expr tiles = T.let(T.ceildiv(chunks, chunks_in_tile), "tiles");
  const EntryBuffer buffer(T, {input.lines, chunks, input.code}, 1, chunks);
  for (auto block : T.Kernel(input.lines * tiles, {.threads = large_tile.threads})) {
    const Expr line = T.let(block / tiles, "line");
    const Expr first = T.let(block % tiles, "tile") * chunks_in_tile;
    const Region keys = T.alloc_fragment({chunks_in_tile, chunk_length}, input.code.key_dtype(), "keys");
    const Region least = T.alloc_fragment({chunks_in_tile}, input.code.key_dtype(), "least");
    for (auto [chunk, i] : T.Parallel(chunks_in_tile, chunk_length)) {
      const Expr position = (first + chunk) * chunk_length + i;
      keys(chunk, i) = input.key_if(position < input.length, line, position);
    }
    T.reduce_min(keys, least);
    for (auto chunk : T.Parallel(chunks_in_tile))
      T.If(first + chunk < chunks, [&] { buffer.writer(0).key(line, first + chunk, least(chunk)); });
  }
  Entries minima = buffer.entries(0, chunks);
  minima.tag_dtype = u32;
  minima.tag = [](const Expr&, const Expr& chunk) { return Builder::cast(chunk, u32); };
  return minima;
}

/// The entries of the `k` chunks with the least keys. No other is selected, as each of those has one that precedes it.
Entries in_best_chunks(Builder& T, const Entries& input, const Expr& k) {
  const Entries minima = least_of_each_chunk(T, input);
  const EntryBuffer buffer(T, minima, 2, T.ceildiv(minima.length, large_tile.size()) * k);
  const Entries best = buffer.entries(T.let(select_in_rounds(T, minima, k, buffer), "best"), k);
  const auto reader = [&](decltype(&Entries::key_if) read) {
    return [=](const Expr& line, const Expr& place) {
      const Expr chunk = Builder::cast(best.tag(line, place / chunk_length), i64);
      const Expr position = chunk * chunk_length + place % chunk_length;
      return (input.*read)(position < input.length, line, position);
    };
  };
  return {input.lines,     k * chunk_length,         input.code,
          input.tag_dtype, reader(&Entries::key_if), reader(&Entries::tag_if)};
}

/// For a large `k`: all tiles of a line find its cutoff together. After the first digit, the keys that may still be
/// selected are set aside as candidates, and the other digits read only those. A line with too many stays where it is.
class LineSelector {
 public:
  LineSelector(Builder& builder, const Entries& input, const Expr& k, const Target& target)
      : T(builder),
        input_(input),
        k_(k),
        width_(std::min(input.code.bits(), 12)),
        tiles_(T.let(T.ceildiv(input.length, large_tile.size()), "tiles")),
        together_(T.let(T.clamp(input.lines * tiles_ / (4 * target.multiprocessors), 1, 16), "together")),
        room_(T.let(T.min(k + input.length / 4, input.length - 1), "room")),
        candidates_(T, input, 1, room_),
        cutoffs_(T.alloc_global({input.lines, 4}, u64, "cutoffs")),
        counts_(T.alloc_global({input.lines, 1 << width_}, u32, "digit_counts")) {}

  void select(const EntryWriter& output) const {
    const int first_shift = input_.code.bits() - width_;
    fill(T, counts_, 0);
    find_digit(first_shift, input_.code.last(), true);
    if (first_shift == 0) return write_selected(0, false, output);
    write_selected(first_shift, true, candidates_.writer(0));
    for (auto above : T.Serial(first_shift, 0, -width_))
      find_digit(T.let(T.max(above - width_, 0), "shift"), T.let(shifted(input_, 1, above) - 1, "open"), false);
    write_selected(0, false, output);
  }

 private:
  // A line's cutoff.
  static constexpr int prefix_word = 0;
  static constexpr int ties_word = 1;
  static constexpr int candidates_word = 2;  ///< How many there are; 0 if they are not set aside.

  Expr word(const Expr& line, int which, DType dtype) const {
    return T.let(T.cast(cutoffs_(line, which), dtype), "cutoff");
  }

  /// In a kernel: the line's candidates, wherever they are.
  Entries candidates_of(const Expr& line) const {
    const Expr count = T.let(T.min(T.cast(word(line, candidates_word, u32), i64), room_), "candidates");
    Entries entries = candidates_.entries(0, T.let(T.if_then_else(count > 0, count, input_.length), "length"));
    for (const auto reader : {&Entries::key, &Entries::tag})
      entries.*reader = [count, aside = entries.*reader, whole = input_.*reader](const Expr& at, const Expr& position) {
        return Builder::if_then_else(count > 0, aside(at, position), whole(at, position));
      };
    return entries;
  }

  void find_digit(const Expr& shift, const Expr& open, bool is_first) const {
    const DType key_dtype = input_.code.key_dtype();
    const Expr groups = T.let(T.ceildiv(tiles_, together_), "groups");
    for (auto block : T.Kernel(input_.lines * groups, {.threads = large_tile.threads})) {
      const Expr line = T.let(block / groups, "line");
      const Entries entries = is_first ? input_ : candidates_of(line);
      const Expr first = T.let(block % groups * together_, "first_tile");
      const Expr end = T.let(T.min(first + together_, T.ceildiv(entries.length, large_tile.size())), "end");
      T.If(first >= end, [&] { T.Continue(); });
      const Cutoff cutoff{is_first ? T.cast(0, key_dtype) : word(line, prefix_word, key_dtype), open};
      const Region own = T.alloc_shared({1 << width_}, u32, "counts");
      T.annotate_layout(own, Swizzle{});
      T.clear(own);
      for (auto number : T.Serial(first, end))
        KeyTile(T, entries, large_tile.size(), line, number).count_digits(cutoff, shift, width_, own);
      for (auto digit : T.Parallel(1 << width_))
        T.If(own(digit) > 0, [&] { T.atomic_add(counts_(line, digit), own(digit)); });
    }
    for (auto line : T.Kernel(input_.lines, {.threads = large_tile.threads})) {
      const Choice choice =
          choose_digit(T, counts_(line, all), is_first ? T.cast(k_, u32) : word(line, ties_word, u32));
      const Expr digit = shifted(input_, choice.digit, shift);
      cutoffs_(line, prefix_word) = is_first ? digit : word(line, prefix_word, key_dtype) | digit;
      cutoffs_(line, ties_word) = choice.ties;
      const Expr count = k_ - choice.ties + choice.count;
      if (is_first)
        cutoffs_(line, candidates_word) = T.if_then_else(count <= room_ && input_.code.bits() > width_, count, 0);
      T.clear(counts_(line, all));
    }
  }

  /// Writes all the candidates if it `sets_aside`, and otherwise the `k` selected entries.
  void write_selected(int open_bits, bool sets_aside, const EntryWriter& output) const {
    const LookBack look_back(T, Monoid(T, {u32, u32}), input_.lines, tiles_);
    look_back.clear();
    for ([[maybe_unused]] auto block : T.Kernel(input_.lines * tiles_, {.threads = large_tile.threads})) {
      const Expr ticket = look_back.take_ticket(input_.lines * tiles_);
      const LookBack::Place place{T.let(ticket / tiles_, "line"), T.let(ticket % tiles_, "tile")};
      const Expr& line = place.first_line;
      const Entries entries = sets_aside ? input_ : candidates_of(line);
      const Expr count = word(line, candidates_word, u32);
      T.If(sets_aside ? count == 0 : place.tile * large_tile.size() >= entries.length, [&] { T.Continue(); });
      const Expr ties = word(line, ties_word, u32);
      const Cutoff cutoff{word(line, prefix_word, input_.code.key_dtype()), shifted(input_, 1, open_bits) - 1,
                          sets_aside ? count - T.cast(k_, u32) + ties : ties};
      const KeyTile tile(T, entries, large_tile.size(), line, place.tile);
      const Region before = tile.marks(cutoff);
      const Region both = T.alloc_fragment({1}, u32, "both");
      const Regions totals = {T.alloc_fragment({1}, u32, "below"), T.alloc_fragment({1}, u32, "tied")};
      T.reduce_sum(before, both);
      for (auto i : T.Parallel(1)) store_at(totals, {i}, {both(i) % KeyTile::tie, both(i) / KeyTile::tie});
      const Regions published = look_back.publish(totals, place);
      T.cumsum(before, {.exclusive = true});
      const Regions earlier = look_back.wait_for_earlier(published, place, large_tile.threads);
      const Expr below = T.let(earlier[0](0), "below");
      tile.write_selected(cutoff, before, below, T.let(earlier[1](0), "tied"), output);
    }
  }

  Builder& T;
  const Entries& input_;
  Expr k_;
  int width_;  ///< Of a digit.
  Expr tiles_;
  Expr together_;  ///< The tiles whose digits one block counts.
  Expr room_;
  EntryBuffer candidates_;
  Region cutoffs_;
  Region counts_;
};

void select_and_sort(Builder& T, const SortJob& job, const Target& target) {
  const Entries& input = job.input;
  const Expr& k = job.kept;
  const Expr tiles = T.ceildiv(input.length, large_tile.size());
  const Expr in_rounds = k <= large_tile.size() / 4 || tiles <= 1;
  // Chunks take one more launch, which pays once the tiles are more than the device runs at once.
  const Expr by_chunks = in_rounds && tiles >= 3 * T.max(T.ceildiv(k * chunk_length, large_tile.size()), 1) &&
                         input.lines * tiles > 3 * target.multiprocessors;
  const EntryBuffer buffer(T, input, 2, T.if_then_else(in_rounds, tiles, 1) * k);
  Var set = T.alloc_var(i64, 0, "set");
  choose(T, {{by_chunks, [&] { set = select_in_rounds(T, in_best_chunks(T, input, k), k, buffer); }},
             {in_rounds, [&] { set = select_in_rounds(T, input, k, buffer); }},
             {true, [&] { LineSelector(T, input, k, target).select(buffer.writer(0)); }}});
  sort(T, {buffer.entries(T.let(set, "selected"), k), job.output, k}, target);
}

SortOperands top_k_operands_of(const Call& call) {
  return {call.sources, call.destinations, call.sources[0].rank() - 1, true};
}

void top_k(const Call& call) {
  Builder& T = call.T;
  const SortJob job = sort_job_for(T, top_k_operands_of(call), call.sources[0]);
  choose(T, {{job.input.length <= max_warp_sort_length(job), [&] { sort_within_warps(T, job); }},
             {true, [&] { select_and_sort(T, job, call.target); }}});
}

constexpr Definition top_k_definition{
    {"topk", [](ir::interpreter::Machine& machine,
                const ir::LibraryCall& call) { interpret_sorted(machine, call, call.sources[0]->rank() - 1, true); }},
    top_k,
    [](const Call& call, int threads) { sort_in_block(call.T, top_k_operands_of(call), threads); }};

}  // namespace
}  // namespace tilepp::ops

void tilepp::library::topk(Builder& T, const std::vector<LibraryOperand>& operands, const NoOptions& /*options*/,
                           const Location& where) {
  ops::CallRecorder call(T, ops::top_k_definition, operands, where);
  const std::vector<ir::View> x = call.sources(0);
  const ir::View best = call.destinations(1, x.size())[0];
  const ir::View indices = call.integer_destination(2, "indices");
  dsl::check_same_shape(call.trace, call.name, best, indices, where);
  const int axis = dsl::axis_of(x[0], -1, where);
  std::vector<ir::Expr> expected = x[0]->shape;
  if (best->rank() == x[0]->rank()) expected.back() = best->shape.back();
  dsl::Message message;
  message << "T.topk takes " << dsl::describe(x[0]) << " with shape " << x[0]->shape << ", but " << dsl::describe(best)
          << " has shape " << best->shape << "; they may differ only in the last extent, k, which must not be larger";
  call.trace.check(both(dsl::shapes_equal(expected, best->shape), expected.back() <= x[0]->shape.back()), message,
                   where);
  dsl::check_index_range(call.trace, call.name, x[0], axis, indices, where);
  call.finish();
}
