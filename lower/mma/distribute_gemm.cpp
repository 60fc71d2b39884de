#include <numeric>

#include "analysis/region.h"
#include "lower/mma/block_scales.h"
#include "lower/mma/operand.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// Longer loops over K are unrolled in part, and those that load each element from a tensor not at all.
constexpr int64_t max_unrolled_steps = 16;
/// Sums of this many products of bytes fit i32.
constexpr int64_t max_integer_depth = 1 << 14;
/// The registers that mma.sync's partial sums may take, unless one row of tiles is more.
constexpr int max_partial_sums = 64;

Stmt unrolled_loop(const Location& where, const Variable& index, int64_t count, Block body) {
  return counted_loop(where, index, constant(count), std::move(body), For::Kind::unrolled);
}

/// A's words for row tile `tile`, in the instruction's order.
std::vector<Expr> a_words_of(const Buffer& words, const Expr& tile) {
  if (words->dtype == f64) return {load(pointer_to(words, tile * 2)), load(pointer_to(words, tile * 2 + 1))};
  std::vector<Expr> ordered;
  for (const int word : {0, 2, 1, 3}) ordered.push_back(load(pointer_to(words, tile * 4 + word)));
  return ordered;
}

std::vector<Pointer> elements_of(const Buffer& array) {
  std::vector<Pointer> elements;
  for (int64_t i = 0; i < element_count(array); ++i) elements.push_back(pointer_to(array, constant(i)));
  return elements;
}

/// Some of a warp's tiles and steps, and the array that holds their sums.
struct Patch {
  Buffer sums;
  Expr first_row_tile;
  int row_tiles;
  Expr first_column_tile;
  int column_tiles;
  int64_t first_step;
  int64_t steps;
  bool clears;
};

class GemmDistributor {
 public:
  GemmDistributor(const Stmt& stmt, const Registers& registers, Lowering& lowering)
      : where_(stmt.where()),
        gemm_(*stmt.as<TileGemm>()),
        lowering_(lowering),
        share_(gemm_, lowering),
        loader_(where_, gemm_, registers, lowering),
        whole_{registers.at(gemm_.accumulator),
               constant(0),
               share_.row_tiles,
               constant(0),
               share_.column_tiles,
               0,
               share_.steps,
               gemm_.clear} {}

  Block distribute() { return gemm_.promotes ? promoted() : multiply(whole_); }

 private:
  bool a_is_in_registers() const { return gemm_.a->buffer->space == Space::fragment; }
  Block multiply(const Patch& patch) { return gemm_.columns > 0 ? by_warpgroups(patch) : by_warps(patch); }

  Stmt cleared(const Buffer& array) const {
    const Variable index = make_variable("r");
    return unrolled_loop(where_, index, element_count(array),
                         {make(where_, Store{pointer_to(array, index), constant(0, array->dtype)})});
  }

  /// A patch at a time is summed apart, and then added.
  Block promoted() {
    const bool is_warpgroup = gemm_.columns > 0;
    const bool is_lossy = is_float(gemm_.operand_type);
    const int columns = is_warpgroup ? gemm_.columns / 8 : share_.column_tiles;
    int rows = is_warpgroup ? 1 : std::clamp(max_partial_sums / (4 * columns), 1, share_.row_tiles);
    if (a_is_in_registers()) rows = share_.row_tiles;
    while (share_.row_tiles % rows != 0) --rows;
    const int64_t steps = (is_lossy ? max_lossy_depth : max_integer_depth) / step_elements(gemm_.operand_type);
    Block out = gemm_.clear ? Block{cleared(whole_.sums)} : Block();
    for (int64_t step = 0; step < whole_.steps; step += steps) {
      const Variable row = make_variable("m");
      const Variable column = make_variable("n");
      Block body;
      const Buffer partial =
          allocate(where_, "partial", Space::local, is_lossy ? f32 : i32, {4 * rows * columns}, body);
      const Patch patch{
          partial, Expr(row) * rows, rows, Expr(column) * columns, columns, step, std::min(steps, whole_.steps - step),
          true};
      append(body, multiply(patch));
      if (is_warpgroup)
        body.push_back(
            make(where_, Wait{AsyncUnit::wgmma, 0, {gemm_.a->buffer, gemm_.b->buffer}, {}, elements_of(partial)}));
      body.push_back(added(patch));
      out.push_back(unrolled_loop(where_, row, share_.row_tiles / rows,
                                  {unrolled_loop(where_, column, share_.column_tiles / columns, std::move(body))}));
    }
    return out;
  }

  Stmt added(const Patch& patch) const {
    const Variable row = make_variable("m");
    const Variable column = make_variable("n");
    const std::vector<Pointer> parts = AccumulatorShare::tile(patch.sums, patch.column_tiles, row, column);
    const std::vector<Pointer> sums = AccumulatorShare::tile(
        whole_.sums, whole_.column_tiles, patch.first_row_tile + row, patch.first_column_tile + column);
    Block body;
    for (size_t i = 0; i < sums.size(); ++i)
      body.push_back(make(where_, Store{sums[i], load(sums[i]) + cast(load(parts[i]), sums[i].dtype)}));
    return unrolled_loop(where_, row, patch.row_tiles,
                         {unrolled_loop(where_, column, patch.column_tiles, std::move(body))});
  }

  int64_t unrolled_steps(int64_t steps) const {
    if (a_is_in_registers()) return steps;
    if (gemm_.a->buffer->space == Space::global || gemm_.b->buffer->space == Space::global) return 1;
    return steps <= max_unrolled_steps ? steps : std::gcd<int64_t>(steps, max_unrolled_steps);
  }

  Block by_warps(const Patch& patch) {
    Block out = patch.clears ? Block{cleared(patch.sums)} : Block();
    const int64_t together = unrolled_steps(patch.steps);
    const Variable round = make_variable("k_round");
    const Variable step = make_variable("k");
    const Expr first = together < patch.steps ? Expr(round) * together : constant(0);
    const Expr k = share_.part(2) * share_.steps + first + step + patch.first_step;
    Block body;
    const Buffer a =
        loader_.load_a((share_.part(0) * share_.row_tiles + patch.first_row_tile) * 16, 2 * patch.row_tiles, k, body);
    const Buffer b = loader_.load_b(share_.part(1) * (8 * share_.column_tiles), share_.column_tiles, k, body);
    const Variable row = make_variable("m");
    const Variable column = make_variable("n");
    const auto [a_type, b_type] = instruction_types(gemm_);
    Mma mma{a_type, b_type, AccumulatorShare::tile(patch.sums, patch.column_tiles, row, column), a_words_of(a, row)};
    const int b_words = 8 / size_of(b->dtype);
    for (int word = 0; word < b_words; ++word)
      mma.b_words.push_back(load(pointer_to(b, Expr(column) * b_words + word)));
    if (gemm_.a_scaling.is_set()) mma.scales = load_scales(first, step, row, column, out, body);
    Block tile;
    if (lowering_.target.mma(MmaInstruction::Family::warp, gemm_.operand_type)->rows == 16) {
      tile.push_back(make(where_, std::move(mma)));
    } else {
      for (const size_t half : {0, 1})
        tile.push_back(make(where_, Mma{mma.a_type,
                                        mma.b_type,
                                        {mma.accumulators[2 * half], mma.accumulators[2 * half + 1]},
                                        {mma.a_words[half]},
                                        mma.b_words}));
    }
    body.push_back(unrolled_loop(where_, row, patch.row_tiles,
                                 {unrolled_loop(where_, column, patch.column_tiles, std::move(tile))}));
    const Stmt steps = unrolled_loop(where_, step, together, std::move(body));
    out.push_back(together < patch.steps
                      ? counted_loop(where_, round, constant(patch.steps / together), {steps}, For::Kind::rolled)
                      : steps);
    return out;
  }

  /// A word has four scales of a row, and serves as many steps as those last.
  BlockScales load_scales(const Expr& first, const Expr& step, const Expr& row, const Expr& column, Block& declarations,
                          Block& body) const {
    const int count = scales_per_step(gemm_);
    const Expr lane = lowering_.group.lane;
    const Expr byte = step * count % 4;
    const auto words_of = [&](const View& scales, int tiles, int tile_rows, const Expr& part, const Expr& own_row) {
      const Buffer words = allocate(where_, scales->buffer->name + "_words", Space::local, u32, {tiles}, declarations);
      const Variable tile = make_variable("tile");
      // Rows past the end repeat the last, and feed only padding.
      const Expr x = min((part * tiles + tile) * tile_rows + own_row, scales->shape[0] - 1);
      Pointer word = AccessPtr(scales, reads).pointer({x, (first + step) * count});
      word.dtype = u32;
      const Stmt fetch = make(where_, Store{pointer_to(words, tile), load(word)});
      body.push_back(guarded(where_, eq(byte, 0), {unrolled_loop(where_, tile, tiles, {fetch})}));
      return words;
    };
    const Buffer a = words_of(gemm_.a_scaling.scales[0], share_.row_tiles, 16, share_.part(0), lane / 4 + lane % 2 * 8);
    const Buffer b = words_of(transposed(gemm_.b_scaling.scales[0]), share_.column_tiles, 8, share_.part(1), lane / 4);
    return {count, gemm_.a_scaling.scale_type, load(pointer_to(a, row)), load(pointer_to(b, column)), cast(byte, u32)};
  }

  /// Issues the instructions as one group, and does not wait for it.
  Block by_warpgroups(const Patch& patch) {
    Block out;
    std::vector<Buffer> a_words;
    for (int64_t step = 0; a_is_in_registers() && step < patch.steps; ++step) {
      a_words.push_back(loader_.load_a(constant(0), 2 * share_.row_tiles, constant(step), out));
      out.push_back(make(where_, Fence{Fence::Kind::compiler, elements_of(a_words.back())}));
    }
    out.push_back(make(where_, Fence{Fence::Kind::wgmma, elements_of(patch.sums)}));
    if (a_words.empty()) {
      const Variable step = make_variable("k");
      out.push_back(unrolled_loop(where_, step, patch.steps, {warpgroup_step(patch, step, nullptr)}));
    } else {
      for (int64_t step = 0; step < patch.steps; ++step)
        out.push_back(warpgroup_step(patch, constant(step), a_words[step]));
    }
    out.push_back(make(where_, Commit{AsyncUnit::wgmma}));
    return out;
  }

  Stmt warpgroup_step(const Patch& patch, const Expr& step, const Buffer& a_words) const {
    const int tiles = gemm_.columns / 8;
    const Variable row = make_variable("m");
    const Variable piece = make_variable("n");
    Wgmma wgmma{multiplied_type(gemm_, gemm_.a), multiplied_type(gemm_, gemm_.b)};
    for (int tile = 0; tile < tiles; ++tile)
      std::ranges::copy(AccumulatorShare::tile(patch.sums, patch.column_tiles, row, Expr(piece) * tiles + tile),
                        std::back_inserter(wgmma.accumulators));
    wgmma.accumulates = cast(patch.clears ? min(step, 1) : constant(1), u32);
    const Expr k = (share_.part(2) * share_.steps + step + patch.first_step) * step_elements(gemm_.operand_type);
    if (a_words) {
      wgmma.a_words = a_words_of(a_words, row);
    } else {
      wgmma.a = describe_operand(gemm_.a, (share_.part(0) * share_.row_tiles + patch.first_row_tile + row) * 64, k,
                                 lowering_);
    }
    const Expr column_tile = share_.part(1) * share_.column_tiles + patch.first_column_tile + Expr(piece) * tiles;
    wgmma.b = describe_operand(transposed(gemm_.b), column_tile * 8, k, lowering_);
    const Stmt pieces = unrolled_loop(where_, piece, patch.column_tiles / tiles, {make(where_, std::move(wgmma))});
    return unrolled_loop(where_, row, patch.row_tiles, {pieces});
  }

  Location where_;
  const TileGemm& gemm_;
  Lowering& lowering_;
  AccumulatorShare share_;
  OperandLoader loader_;
  Patch whole_;
};

}  // namespace

void distribute_gemm(const Stmt& stmt, const Registers& registers, Lowering& lowering, Block& out) {
  out.push_back(in_each_thread(stmt.where(), GemmDistributor(stmt, registers, lowering).distribute()));
}

}  // namespace tilepp::lower
