// Ordinary changes to a GEMM or to attention keep their right answer, and keep the fast path or say why not.

#include <gmock/gmock.h>
#include <tilepp/export.h>

#include "tests/kernels/matrices.h"

namespace tilepp::test {
namespace {

using testing::Contains;
using testing::Field;
using testing::HasSubstr;
using testing::Not;

constexpr index_t rows = 128;
constexpr index_t columns = 64;
constexpr index_t depth = 32;
constexpr index_t steps = 7;

constexpr const char* tma_load = "shared::cluster.global";
constexpr const char* tma_store = "global.shared::cta.bulk_group";
constexpr const char* async_copy = "cp.async.cg";
constexpr const char* producer = "setmaxnreg";
constexpr const char* in_flight = "wait_group.sync.aligned 1";

/// The textbook GEMM of two blocks, in parts that a variation replaces.
struct Textbook {
  Builder& T;
  Region a, b, ids, counter, c;
  Expr row;
  Region a_tile = T.alloc_shared({rows, depth}, f16, "a_tile");
  Region b_tile = T.alloc_shared({columns, depth}, f16, "b_tile");
  Region sums = T.alloc_fragment({rows, columns}, f32, "sums");

  void fetch(const Expr& step) const { T.copy(a(row, step * depth), a_tile); }
  void multiply(const Expr& step, const GemmOptions& options = {.transpose_b = true}) const {
    T.copy(b(0, step * depth), b_tile);
    T.gemm(a_tile, b_tile, sums, options);
  }
  void loop(Callback<void(const Expr&)> trip) const {
    for (auto step : T.Pipelined(T.ceildiv(a.shape(1), depth), {.num_stages = 3})) trip(step);
  }
  void fetching(Callback<void(const Expr&)> fill) const {
    loop([&](const Expr& step) { fill(step), multiply(step); });
    store();
  }
  void accumulate() const {
    loop([&](const Expr& step) { fetch(step), multiply(step); });
  }
  void store() const { T.copy(sums, c(row, 0)); }
};

/// `ids` holds a permutation of the rows.
index_t id_of(index_t position) { return (position * 37 + 11) % (2 * rows); }
bool is_live(index_t step) { return id_of(step) % 3 != 0; }

struct Variation {
  const char* name;
  void (*trace)(Textbook&, Builder&);
  /// The row of `a` that a row of the result sums at a step; -1 for none.
  index_t (*source_row)(index_t row, index_t step) = [](index_t row, index_t) { return row; };
  std::vector<const char*> with = {tma_load, producer, in_flight, tma_store};
  const char* remark = nullptr;
  KernelOptions options = {.threads = 256};
};

const std::vector<const char*> by_threads = {async_copy, tma_load, producer, in_flight};
constexpr auto gathered = [](index_t row, index_t) { return id_of(row); };
constexpr auto live_steps = [](index_t row, index_t step) { return is_live(step) ? row : -1; };
constexpr auto first_rows = [](index_t row, index_t) { return row < 200 ? row : -1; };

const Variation variations[] = {
    {"running_offset",
     [](Textbook& p, Builder& T) {
       Var offset = T.alloc_var(i32);
       p.fetching([&](const Expr&) { T.copy(p.a(p.row, offset), p.a_tile), offset += depth; });
     }},
    {"loaded_offset",
     [](Textbook& p, Builder& T) {
       p.fetching([&](const Expr& step) { T.copy(p.a(p.row, p.ids(0) - id_of(0) + step * depth), p.a_tile); });
     }},
    {"row_by_search",
     [](Textbook& p, Builder& T) {
       Var at = T.alloc_var(i64);
       T.While([&] { return p.ids(at) != p.row; }, [&] { ++at; });
       p.row = T.let(p.ids(at));
       p.accumulate(), p.store();
     }},
    {"row_from_the_block",
     [](Textbook& p, Builder& T) {
       const Region cell = T.alloc_shared({1}, i64);
       cell(0) = p.row;
       p.row = T.let(cell(0));
       p.accumulate(), p.store();
     }},
    {"tiles_by_ticket",
     [](Textbook& p, Builder& T) {
       T.While([] { return Expr(true); },
               [&] {
                 const Expr ticket = T.atomic_add(p.counter(0), 1);
                 T.If(ticket >= 2, [&] { T.Break(); });
                 Textbook tile = p;
                 tile.row = ticket * rows;
                 T.clear(p.sums), tile.accumulate(), tile.store();
               });
     }},
    {"by_element",
     [](Textbook& p, Builder& T) {
       p.loop([&](const Expr& step) {
         for (auto [i, j] : T.Parallel(rows, depth))
           p.a_tile(i, j) = T.if_then_else(p.row + i < p.a.shape(0), p.a(p.row + i, step * depth + j), 0);
         p.multiply(step);
       });
       for (auto [i, j] : T.Parallel(rows, columns)) p.c(p.row + i, j) = p.sums(i, j);
     }},
    {"gather",
     [](Textbook& p, Builder& T) {
       p.fetching([&](const Expr& step) {
         for (auto [i, j] : T.Parallel(rows, depth)) p.a_tile(i, j) = p.a(p.ids(p.row + i), step * depth + j);
       });
     },
     gathered, by_threads},
    {"gather_by_a_shared_table",
     [](Textbook& p, Builder& T) {
       const Region table = T.alloc_shared({rows}, i32);
       T.copy(p.ids(p.row), table);
       p.fetching([&](const Expr& step) {
         for (auto [i, j] : T.Parallel(rows, depth)) p.a_tile(i, j) = p.a(table(i), step * depth + j);
       });
     },
     gathered, by_threads},
    {"gather_by_each_trips_table",
     [](Textbook& p, Builder& T) {
       const Region table = T.alloc_fragment({rows}, i32);
       p.fetching([&](const Expr& step) {
         T.copy(p.ids(p.row), table);
         for (auto [i, j] : T.Parallel(rows, depth)) p.a_tile(i, j) = p.a(table(i), step * depth + j);
       });
     },
     gathered, by_threads},
    {"row_by_row",
     [](Textbook& p, Builder& T) {
       p.fetching([&](const Expr& step) {
         for (auto i : T.Serial(rows)) T.copy(p.a(p.ids(p.row + i), step * depth), p.a_tile(i, all));
       });
     },
     gathered, by_threads, "does not use TMA"},
    {"pages",
     [](Textbook& p, Builder& T) {
       p.fetching([&](const Expr& step) {
         for (auto page : T.Unroll(rows / 16))
           T.copy(p.a(p.ids(p.row / 16 + page) % 16 * 16, step * depth), p.a_tile(slice(page * 16, 16), all));
       });
     },
     [](index_t row, index_t) { return id_of(row / 16) % 16 * 16 + row % 16; }},
    {"slice_with_an_end",
     [](Textbook& p, Builder& T) {
       const Region part = p.a(slice(0, p.ids(0) - id_of(0) + 200), all);
       p.fetching([&](const Expr& step) { T.copy(part(p.row, step * depth), p.a_tile); });
     },
     first_rows, by_threads},
    {"view",
     [](Textbook& p, Builder& T) {
       const Region tiles = T.view(p.a, {2, rows, p.a.shape(1)});
       p.fetching([&](const Expr& step) { T.copy(tiles(p.row / rows, 0, step * depth), p.a_tile); });
     }},
    {"masked_into_a_cleared_tile",
     [](Textbook& p, Builder& T) {
       T.clear(p.a_tile);
       p.fetching([&](const Expr& step) {
         for (auto [i, j] : T.Parallel(rows, depth))
           T.If(p.row + i < 200, [&] { p.a_tile(i, j) = p.a(p.row + i, step * depth + j); });
       });
     },
     first_rows, by_threads},
    {"part_of_a_cleared_tile",
     [](Textbook& p, Builder& T) {
       T.clear(p.a_tile);
       p.fetching([&](const Expr& step) { T.copy(p.a(p.row, step * depth), p.a_tile(slice(0, 72), all)); });
     },
     [](index_t row, index_t) { return row % rows < 72 ? row : -1; }},
    {"skipped_steps",
     [](Textbook& p, Builder& T) {
       p.loop([&](const Expr& step) {
         T.If(p.ids(step) % 3 == 0, [&] { T.Continue(); });
         p.fetch(step), p.multiply(step);
       });
       p.store();
     },
     live_steps},
    {"skipped_after_the_copy",
     [](Textbook& p, Builder& T) {
       p.loop([&](const Expr& step) {
         p.fetch(step);
         T.If(p.ids(step) % 3 == 0, [&] { T.Continue(); });
         p.multiply(step);
       });
       p.store();
     },
     live_steps},
    {"left_by_its_own_result",
     [](Textbook& p, Builder& T) {
       const Region trips = T.alloc_shared({1}, i32);
       T.clear(trips);
       p.loop([&](const Expr& step) {
         p.fetch(step), p.multiply(step);
         trips(0) += 1;
         T.If(trips(0) == 3, [&] { T.Break(); });
       });
       p.store();
     },
     [](index_t row, index_t step) { return step < 3 ? row : -1; },
     {async_copy, in_flight},
     "depends on the loop's own results"},
    {"balanced",
     [](Textbook& p, Builder&) { p.accumulate(), p.store(); },
     Variation().source_row,
     {tma_load, producer, in_flight, tma_store},
     nullptr,
     {.threads = 256, .balanced = true}},
    {"without_a_producer",
     [](Textbook& p, Builder&) { p.accumulate(), p.store(); },
     Variation().source_row,
     {tma_load, in_flight},
     nullptr,
     {.threads = 256, .warp_specialize = false}},
    {"skipped_steps_without_tma",
     [](Textbook& p, Builder& T) {
       p.loop([&](const Expr& step) { T.If(p.ids(step) % 3 != 0, [&] { p.fetch(step), p.multiply(step); }); });
       p.store();
     },
     live_steps,
     {async_copy, in_flight},
     nullptr,
     {.threads = 256, .tma = false}},
    {"gather_by_division",
     [](Textbook& p, Builder& T) {
       const Expr height = T.let(p.a.shape(1) / depth + 1);
       p.fetching([&](const Expr& step) {
         for (auto [i, j] : T.Parallel(rows, depth))
           p.a_tile(i, j) = p.a((p.row + i) % height * 32 + (p.row + i) / height, step * depth + j);
       });
     },
     [](index_t row, index_t) { return row % 8 * 32 + row / 8; }, by_threads},
    {"two_loops_on_one_tile",
     [](Textbook& p, Builder& T) {
       for (const auto& [first, end] : {std::pair<index_t, index_t>(0, 3), std::pair<index_t, index_t>(3, steps)})
         for (auto step : T.Pipelined(first, end)) p.fetch(step), p.multiply(step);
       p.store();
     }},
    {"operand_through_registers",
     [](Textbook& p, Builder& T) {
       const Region held = T.alloc_fragment({rows, depth}, f16);
       p.loop([&](const Expr& step) {
         p.fetch(step);
         T.copy(p.b(0, step * depth), p.b_tile), T.copy(p.a_tile, held);
         T.gemm(held, p.b_tile, p.sums, {.transpose_b = true});
       });
       p.store();
     },
     Variation().source_row,
     {tma_load, producer}},
    {"warp_sync",
     [](Textbook& p, Builder& T) {
       p.fetching([&](const Expr& step) {
         p.fetch(step);
         for (auto thread : T.Threads()) T.sync_warp();
       });
     }},
    {"added_atomically",
     [](Textbook& p, Builder& T) { p.accumulate(), T.atomic_add(p.c(slice(p.row, rows), all), p.sums); },
     Variation().source_row,
     {tma_load, in_flight, "cp.reduce.async.bulk"}},
    {"added_in_vectors",
     [](Textbook& p, Builder& T) { p.accumulate(), T.atomic_add(p.c(slice(p.row, rows), all), p.sums); },
     Variation().source_row,
     {"red.relaxed.gpu.global.add.noftz.v4.f16x2"},
     nullptr,
     {.threads = 256, .tma = false}},
    {"scattered",
     [](Textbook& p, Builder& T) {
       p.accumulate();
       for (auto [i, j] : T.Parallel(rows, columns)) p.c(2 * rows - 1 - p.row - i, j) = p.sums(i, j);
     },
     [](index_t row, index_t) { return 2 * rows - 1 - row; },
     {tma_load, in_flight, "stmatrix"}},
    {"stored_through_a_tile",
     [](Textbook& p, Builder& T) {
       const Region result = T.alloc_shared({rows, columns}, f16);
       p.accumulate();
       T.copy(p.sums, result);
       T.copy(result, p.c(p.row, 0));
     }},
    {"stored_by_element_through_a_tile",
     [](Textbook& p, Builder& T) {
       const Region result = T.alloc_shared({rows, columns}, f32);
       p.accumulate();
       for (auto [i, j] : T.Parallel(rows, columns)) result(i, j) = T.max(p.sums(i, j), -1e4f);
       T.copy(result, p.c(p.row, 0));
     }},
    {"stored_through_a_tile_that_is_read_again",
     [](Textbook& p, Builder& T) {
       const Region result = T.alloc_shared({rows, columns}, f16);
       p.accumulate();
       T.copy(p.sums, result);
       T.copy(result, p.c(p.row, 0));
       T.copy(result(slice(0, 8), all), p.c(p.row, 0));
     },
     Variation().source_row,
     {tma_load, in_flight}},
    {"converted_on_the_way",
     [](Textbook& p, Builder& T) {
       const Region wide = T.alloc_shared({rows, depth}, f32, "wide");
       p.fetching([&](const Expr& step) { T.copy(p.a(p.row, step * depth), wide), T.copy(wide, p.a_tile); });
     },
     Variation().source_row,
     {tma_load},
     "the copy into 'wide' does not run ahead: it converts f16 to f32"},
    {"hinted",
     [](Textbook& p, Builder& T) {
       p.loop([&](const Expr& step) {
         T.copy(p.a(p.row, step * depth), p.a_tile,
                {.num_stages = 2, .role = Role::consumer, .cache = Cache::evict_last});
         p.multiply(step, {.transpose_b = true, .warps_along_m = 4});
       });
       T.copy(p.sums, p.c(p.row, 0), {.cache = Cache::evict_first});
     },
     Variation().source_row,
     {async_copy, tma_load, "evict_last", "evict_first", "m64n32k16", "dec.sync.aligned.u32 48"},
     nullptr,
     {.threads = 256, .producer_registers = 48}},
};

using VariedGemm = testing::TestWithParam<Variation>;

TEST_P(VariedGemm, IsRightAndFast) {
  const Variation& variation = GetParam();
  Builder T("varied");
  const Region a = T.input("a", {2 * rows, T.dynamic("k")}, f16);
  const Region b = T.input("b", {columns, a.shape(1)}, f16);
  const Region ids = T.input("ids", {2 * rows}, i32);
  const Region counter = T.alloc_global({1}, i32);
  const Region c = T.inout("c", {2 * rows, columns}, f16);
  T.clear(counter);
  for (auto block : T.Kernel(2, variation.options)) {
    Textbook product{T, a, b, ids, counter, c, block * rows};
    T.clear(product.sums);
    variation.trace(product, T);
  }
  const Program program = T.finish();

  std::vector<Remark> remarks;
  const std::string code = emit(program, {.arch = "sm_90a", .remarks = &remarks});
  for (const char* word : variation.with) EXPECT_NE(code.find(word), std::string::npos) << "no " << word;
  if (variation.remark) {
    EXPECT_THAT(remarks, Contains(Field(&Remark::message, HasSubstr(variation.remark))));
  } else {
    for (const Remark& remark : remarks) ADD_FAILURE() << remark.message;
  }
  remarks.clear();
  EXPECT_THAT(emit(program, {.arch = "sm_80", .remarks = &remarks}), HasSubstr(async_copy));
  if (!variation.remark) {
    EXPECT_THAT(remarks, Not(Contains(Field(&Remark::message, HasSubstr("does not run ahead")))));
  }

  const Array left = whole_numbers({2 * rows, steps * depth}, f16, -2, 2, 1);
  const Array right = whole_numbers({columns, steps * depth}, f16, -2, 2, 2);
  const Array taken = tabulate(left.shape, f16, [&](const Index& at) {
    const index_t row = variation.source_row(at[0], at[1] / depth);
    return row < 0 ? 0 : left.at({row, at[1]});
  });
  RunOptions options = both_generations;
  options.seeds = 2;
  Runner(program, options)
      .check({in(left), in(right), in(tabulate({2 * rows}, i32, [](const Index& at) { return id_of(at[0]); })),
              inout(filled({2 * rows, columns}, f16, 0), matrix_product(taken, transposed(right), f16))});
}
INSTANTIATE_TEST_SUITE_P(Variations, VariedGemm, testing::ValuesIn(variations), by_name);

/// Two chained gemms, `rounds` times over `trips` tiles of keys. With `skips`, odd tiles are left out.
struct Chain {
  const char* name;
  index_t rounds;
  index_t trips;
  bool skips = false;
  KernelOptions options = {.threads = 256};
  int stage = -1;
  bool overlaps = true;
  int seeds = 2;
};
using ChainedGemms = testing::TestWithParam<Chain>;

TEST_P(ChainedGemms, OverlapAcrossTrips) {
  const Chain& chain = GetParam();
  const Array queries = whole_numbers({128, 16}, f16, -1, 1, 1);
  const Array keys = whole_numbers({16 * chain.trips, 16}, f16, -1, 1, 2);
  const Array values = whole_numbers({16 * chain.trips, 16}, f16, -1, 1, 3);
  Builder T("chain");
  const Region q = T.input("q", {128, 16}, f16);
  const Region k = T.input("k", {T.dynamic("length"), 16}, f16);
  const Region v = T.input("v", k.extents(), f16);
  const Region y = T.output("y", {128, 16}, f32);
  for (auto block : T.Kernel(1, chain.options)) {
    const Region q_tile = T.alloc_shared({128, 16}, f16);
    const Region k_tile = T.alloc_shared({16, 16}, f16);
    const Region v_tile = T.alloc_shared({16, 16}, f16);
    const Region scores = T.alloc_fragment({128, 16}, f32);
    const Region weights = T.alloc_fragment({128, 16}, f16);
    const Region sums = T.alloc_fragment({128, 16}, f32);
    T.copy(q, q_tile);
    T.clear(sums);
    for (auto round : T.Serial(chain.rounds)) {
      for (auto step : T.Pipelined(k.shape(0) / 16)) {
        if (chain.skips) T.If(step % 2 == 1, [&] { T.Continue(); });
        T.copy(k(step * 16, 0), k_tile);
        T.copy(v(step * 16, 0), v_tile);
        T.clear(scores);
        T.gemm(q_tile, k_tile, scores, {.transpose_b = true});
        for (auto [i, j] : T.Parallel(128, 16)) scores(i, j) = T.max(scores(i, j), 0);
        T.copy(scores, weights);
        T.gemm(weights, v_tile, sums, {.stage = chain.stage});
      }
    }
    T.copy(sums, y);
  }
  const Program program = T.finish();
  const std::string code = emit(program, {.arch = "sm_90a"});
  EXPECT_EQ(code.find("bar.arrive") != std::string::npos, chain.overlaps && chain.options.ping_pong);
  if (chain.stage != 0) {
    EXPECT_EQ(code.find(in_flight) != std::string::npos, chain.overlaps);
  }

  const Array scores = matrix_product(queries, transposed(keys));
  const Array weights = tabulate(scores.shape, f32, [&](const Index& at) {
    return chain.skips && at[1] / 16 % 2 == 1 ? 0 : chain.rounds * std::max<Real>(scores.at(at), 0);
  });
  Runner(program, {.seeds = chain.seeds})
      .check({in(queries), in(keys), in(values), out(matrix_product(weights, values))});
}

const Chain chains[] = {
    {"one_trip", 1, 1},
    {"skipped_trips", 2, 7, true},
    // A warpgroup may then get a whole round ahead of the other.
    {.name = "many_short_rounds", .rounds = 200, .trips = 2, .seeds = 40},
    {"without_turns", 1, 5, false, {.threads = 256, .ping_pong = false}},
    {"without_overlap", 1, 5, false, {.threads = 256, .overlap = false}, -1, false},
    {"kept_in_its_trip", 1, 5, false, {.threads = 256}, 0, false},
};
INSTANTIATE_TEST_SUITE_P(Chains, ChainedGemms, testing::ValuesIn(chains), by_name);

struct Operands {
  const char* name;
  DType a;
  DType b;
  DType sum;
  bool b_is_row_major = false;
  const char* on_hopper = "wgmma.mma_async";
};
using MixedGemm = testing::TestWithParam<Operands>;

TEST_P(MixedGemm, UsesTensorCores) {
  const Operands& types = GetParam();
  const Array left = whole_numbers({64, 192}, types.a, types.a == u8 ? 0 : -3, 3, 1);
  const Array right = whole_numbers({192, 64}, types.b, -3, 3, 2);
  const Array stored = types.b_is_row_major ? right : transposed(right);
  Builder T("mixed");
  const Region a = T.input("a", {64, 192}, types.a);
  const Region b = T.input("b", {stored.shape[0], stored.shape[1]}, types.b);
  const Region c = T.output("c", {64, 64}, types.sum);
  for (auto block : T.Kernel(1)) {
    const Region a_tile = T.alloc_shared({64, 64}, types.a);
    const Region b_tile = T.alloc_shared({64, 64}, types.b);
    const Region sums = T.alloc_fragment({64, 64}, types.sum);
    T.clear(sums);
    for (auto step : T.Pipelined(3)) {
      T.copy(a(0, step * 64), a_tile);
      T.copy(types.b_is_row_major ? b(step * 64, 0) : b(0, step * 64), b_tile);
      T.gemm(a_tile, b_tile, sums, {.transpose_b = !types.b_is_row_major});
    }
    T.copy(sums, c);
  }
  const Program program = T.finish();
  EXPECT_THAT(emit(program, {.arch = "sm_90a"}), HasSubstr(types.on_hopper));
  EXPECT_THAT(emit(program, {.arch = "sm_80"}), HasSubstr("mma.sync"));
  Runner(program, both_generations).check({in(left), in(stored), out(matrix_product(left, right, types.sum))});
}

const Operands operands[] = {
    {"f16_by_i8", f16, i8, f32},
    {"bf16_by_f8", bf16, f8e4m3, f32, true},
    {"u8_by_i8_into_f32", u8, i8, f32},
    {"f8_by_row_major_f8", f8e4m3, f8e4m3, f32, true},
    {"f16_by_bf16", f16, bf16, f32, false, "tf32"},
    {"f64", f64, f64, f64, true, "m16n8k4.row.col.f64"},
};
INSTANTIATE_TEST_SUITE_P(Dtypes, MixedGemm, testing::ValuesIn(operands), by_name);

TEST(Float8Gemm, KeepsSmallTermsBesideALargeSum) {
  // The first 128 of K sum to 2^21. Tensor cores that keep 13 bits would drop every later product.
  const auto element = [](const Index& at) { return at[1] < 128 ? 128 : 1; };
  const Array left = tabulate({64, 512}, f8e4m3, element);
  const Array right = tabulate({32, 512}, f8e4m3, element);
  for (const index_t tile_depth : {128, 256}) {
    TestProgram T;
    const Region a = T.given(left, "a");
    const Region b = T.given(right, "b");
    const Region c = T.expecting(filled({64, 32}, f32, (1 << 21) + 384));
    T.add_step([&] {
      const Region sums = T.alloc_fragment({64, 32}, f32);
      T.clear(sums);
      for (auto step : T.Pipelined(512 / tile_depth)) {
        const Slice part = slice(step * tile_depth, tile_depth);
        const Region a_tile = T.staged(a(all, part), Memory::shared);
        T.gemm(a_tile, T.staged(b(all, part), Memory::shared), sums, {.transpose_b = true});
      }
      T.copy(sums, c);
    });
    T.check({.other_archs = {"sm_89"}});
  }
}

}  // namespace
}  // namespace tilepp::test
