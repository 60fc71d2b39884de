// T.sort.

#include "ops/sort.h"

#include <bit>

#include "dsl/regions.h"
#include "ir/fail.h"
#include "ops/sorting_network.h"
#include "ops/sweep.h"
#include "ops/tile_sorter.h"

namespace tilepp::ops {
namespace {

constexpr int items_in_warp_sort = 8;

bool keeps_at_most(const SortJob& job, int items) { return job.kept.constant().value_or(items + 1) <= items; }

/// A block takes as many lines as its threads hold.
void sort_by_network(Builder& T, const SortJob& job, int threads, int items, int most_lanes, int longest) {
  const int most_levels = std::countr_zero(static_cast<unsigned>(most_lanes));
  const Expr log_lanes = T.let(T.clamp(T.ceil_log2(T.ceildiv(job.input.length, items)), 0, most_levels), "log_lanes");
  const Expr lines = T.let(T.max(threads >> log_lanes, 1), "lines_in_block");
  const NetworkShape shape{threads, items, log_lanes, most_lanes, std::countr_zero(static_cast<unsigned>(longest))};
  for (auto block : T.Kernel(T.ceildiv(job.input.lines, lines), {.threads = threads})) {
    const SortingNetwork network(T, job, shape);
    keeps_at_most(job, items) ? network.keep_few(block * lines) : network.sort(block * lines);
  }
}

void sort_within_blocks(Builder& T, const SortJob& job, const SortTile& tile) {
  const Entries& input = job.input;
  // More digits than threads would cost more in counters than they save in passes.
  const int digit_bits = std::min(std::countr_zero(static_cast<unsigned>(tile.threads)), 8);
  const int passes = (input.code.bits() + digit_bits - 1) / digit_bits;
  for (auto line : T.Kernel(input.lines, {.threads = tile.threads, .min_blocks = 512 / tile.threads})) {
    const TileSorter sorter(T, input, tile, digit_bits, TileSorter::allocate_room(T, input, tile, digit_bits));
    for (auto thread : T.Threads()) {
      sorter.load(thread, input, line, 0, [&](const Expr& slot) { return slot < input.length; });
      T.sync_threads();
      rolled_loop(T, passes, [&](const Expr& pass) {
        sorter.sort(thread, pass * digit_bits, [](const Expr&) {});
        T.sync_threads();
      });
      tile.for_each_slot(T, thread, [&](const Expr&, const Expr& slot) {
        T.If(slot < job.kept, [&] {
          const Values entry = sorter.entry_at(slot);
          job.output.key(line, slot, entry[0]);
          if (input.tag_dtype) job.output.tag(line, slot, entry[1]);
        });
      });
    }
  }
}

void sort_across_blocks(Builder& T, const SortJob& job, const Target& target) {
  constexpr int most_counted_together = 16;
  const Entries& input = job.input;
  const SortTile tile = Sweeper::tile_for(input, target);
  const Expr tiles = T.let(T.ceildiv(input.length, tile.size()), "tiles");
  const Expr slots = T.let(input.lines * tiles, "slots");
  const auto tile_of = [&](const Expr& line, const Expr& number) -> SweptTile {
    return {{line, index_t{0}, input.length}, number, line * tiles + number, line};
  };
  const Sweeper sweeper(T, job, tile, input.lines, slots);
  sweeper.clear();

  const Expr together = T.let(T.clamp(slots / (4 * target.multiprocessors), 1, most_counted_together), "together");
  const Expr groups = T.let(T.ceildiv(tiles, together), "groups");
  for (auto block : T.Kernel(input.lines * groups, {.threads = tile.threads})) {
    const Expr line = T.let(block / groups, "line");
    const Expr first = T.let(block % groups * together, "first_tile");
    const Region counts = sweeper.cleared_counts(sweeper.allocate_room());
    for (auto number : T.Serial(first, T.min(first + together, tiles)))
      sweeper.count_digits(tile_of(line, number), counts);
    sweeper.add_to_histogram(counts, line);
  }

  for (auto pass : T.Serial(sweeper.passes())) {
    for ([[maybe_unused]] auto block : T.Kernel(slots, sweeper.kernel_options())) {
      // The clamp changes nothing, but lets the compiler index with 32 bits.
      const Expr slot = T.let(T.clamp(T.cast(T.atomic_add(sweeper.counter(pass), 1), i64), 0, slots - 1), "slot");
      sweeper.sweep(tile_of(T.let(slot / tiles, "line"), T.let(slot % tiles, "tile")), pass, sweeper.allocate_room());
    }
  }
}

SortOperands sort_operands_of(const Call& call) {
  return {call.sources, call.destinations, static_cast<int>(call.node.options[0]), call.node.options[1] != 0,
          !call.offsets.empty()};
}

constexpr Definition sort_definition{
    {"sort",
     [](ir::interpreter::Machine& machine, const ir::LibraryCall& call) {
       interpret_sorted(machine, call, static_cast<int>(call.options[0]), call.options[1] != 0);
     }},
    [](const Call& call) {
      const SortJob job = sort_job_for(call.T, sort_operands_of(call), call.sources[0]);
      call.offsets.empty() ? sort(call.T, job, call.target)
                           : sort_segments(call.T, job, call.sources[0], call.offsets[0], call.target);
    },
    [](const Call& call, int threads) { sort_in_block(call.T, sort_operands_of(call), threads); }};

}  // namespace

int max_warp_sort_length(const SortJob& job) {
  return warp_size * items_in_warp_sort * (keeps_at_most(job, items_in_warp_sort) ? 4 : 1);
}

void sort_within_warps(Builder& T, const SortJob& job) {
  sort_by_network(T, job, 128, items_in_warp_sort, warp_size, max_warp_sort_length(job));
}

void sort(Builder& T, const SortJob& job, const Target& target) {
  const Expr& length = job.input.length;
  std::vector<Case> cases = {{length <= max_warp_sort_length(job), [&] { sort_within_warps(T, job); }}};
  std::vector<SortTile> tiles;
  // A network takes more steps for each entry as lines grow, and each costs more if an entry has two words.
  if (packs_in_one_word(job.input, 11)) {
    cases.push_back({length <= 2048, [&] { sort_by_network(T, job, 128, 16, 128, 2048); }});
  } else {
    cases.push_back({length <= 512, [&] { sort_by_network(T, job, 128, 8, 64, 512); }});
    tiles = {{64, 16}, {128, 16}};
  }
  tiles.push_back({256, 16});
  if (job.input.bytes() <= 12)
    tiles.push_back(TileSorter::most_items(job.input) >= 32 ? SortTile{256, 32} : SortTile{512, 16});
  for (const SortTile& tile : tiles)
    cases.push_back({length <= tile.size(), [&, tile] { sort_within_blocks(T, job, tile); }});
  cases.push_back({true, [&] { sort_across_blocks(T, job, target); }});
  choose(T, cases);
}

}  // namespace tilepp::ops

void tilepp::library::sort(Builder& T, const std::vector<LibraryOperand>& operands, const SortOptions& options,
                           const Location& where) {
  ops::CallRecorder call(T, ops::sort_definition, operands, where);
  const std::vector<ir::View> x = call.sources(0, true);
  const int axis = dsl::axis_of(x[0], options.dim, where);
  dsl::check_same_shape(call.trace, call.name, x[0], call.destinations(1, x.size())[0], where);
  if (operands.size() > 2) {
    const ir::View indices = call.integer_destination(2, "indices");
    dsl::check_same_shape(call.trace, call.name, x[0], indices, where);
    dsl::check_index_range(call.trace, call.name, x[0], axis, indices, where);
  }
  call.finish({axis, options.descending ? 1 : 0});
}
