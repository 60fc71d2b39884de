#include "lower/mma/plan_tcgen05.h"

#include <numeric>

#include "analysis/region.h"
#include "ir/fail.h"
#include "lower/mma/block_scales.h"
#include "lower/mma/operand.h"

namespace tilepp::lower {

using namespace ir;

namespace {

constexpr int max_piece_columns = 256;
/// Narrower instructions would wait for shared memory.
constexpr int least_folded_columns = 128;

bool is_in_fragment(const View& operand) { return operand->buffer->space == Space::fragment; }

/// A warp reaches one quarter of the lanes, 16 at a time. So two warpgroups can share a slab of 128 in whole rows.
std::vector<Digit> slab_row_digits(int64_t rows, int slab_rows, int down) {
  using Source = Digit::Source;
  const int halves = slab_rows / 64;
  const int sharing = std::gcd(halves, down);
  return {{Source::lane, 8, 4},
          {Source::reg, 2},
          sharing > 1 ? Digit{Source::warp, 2, warpgroup_size} : Digit{Source::reg, halves},
          {Source::warp, 4, warp_size},
          {Source::reg, static_cast<int>(rows / slab_rows) / (down / sharing)},
          {Source::warp, down / sharing, sharing * warpgroup_size}};
}

WarpGrid warpgroup_grid(const Gemm& gemm, int threads) {
  const int groups = threads / warpgroup_size;
  const int down = static_cast<int>(std::gcd<int64_t>(groups, extent_of(gemm.c, 0) / 64));
  return {down, groups / down};
}

}  // namespace

const char* Tcgen05Planner::objection_to_shapes(const Gemm& gemm, DType type) const {
  if (!lowering_.target.mma(MmaInstruction::Family::tensor_memory, type))
    return is_integer(type) ? "floats, on this architecture" : "operands other than f64";
  if (const char* lacking = type == f32 ? objection_to_tf32(gemm, lowering_) : nullptr) return lacking;
  if (lowering_.group.size % warpgroup_size != 0) return "a multiple of 128 threads";
  if (extent_of(gemm.c, 0) % 64 != 0) return "a multiple of 64 rows";
  if (extent_of(gemm.c, 1) % (8 * warpgroup_grid(gemm, lowering_.group.size).across) != 0)
    return "64 rows and a multiple of 8 columns for each 128 threads";
  if (gemm.a_scaling.is_set() && !suits_tcgen05_scales(extent_of(gemm.c, 0), extent_of(gemm.c, 1)))
    return "a multiple of 128 along one side of the result, and along the other too or a multiple of 16 up to 256";
  if (extent_of(gemm.a, 1) % step_elements(type) != 0) return "a multiple of 32 bytes along K";
  return lowering_.budget.uses_tensor_memory ? nullptr
                                             : "more shared or tensor memory than there is; use smaller tiles";
}

const TileGemm* Tcgen05Planner::earlier_gemm_onto(const View& c) const {
  const auto found = c->base ? first_gemms_.end() : first_gemms_.find(c->buffer);
  return found == first_gemms_.end() ? nullptr : &found->second;
}

bool Tcgen05Planner::can_hold_a(const Gemm& gemm, DType type) const {
  const TileGemm* earlier = earlier_gemm_onto(gemm.c);
  return size_of(type) == 2 && !(earlier && earlier->slabs.folds);
}

/// 0 if there is none. Only instructions of one shape may follow each other on an accumulator without a wait.
int Tcgen05Planner::widest_piece(const Gemm& gemm, DType type, const TensorSlabs& slabs) const {
  const int64_t columns = extent_of(gemm.c, 1) / (slabs.folds ? 2 : 1);
  const TileGemm* earlier = earlier_gemm_onto(gemm.c);
  const int step = slabs.rows == 128 || size_of(type) == 1 ? 16 : 8;
  for (int piece = max_piece_columns; piece > 0; piece -= step) {
    if (gemm.b_scaling.is_set() && piece < columns && piece % scale_piece_rows != 0) continue;
    if (columns % piece == 0 && (!earlier || piece == earlier->columns) &&
        SharedOperand::of(transposed(gemm.b), piece, lowering_))
      return piece;
  }
  return 0;
}

int64_t Tcgen05Planner::new_columns(const Gemm& gemm, const TensorSlabs& slabs) const {
  const int64_t rows = extent_of(gemm.c, 0);
  int64_t columns = earlier_gemm_onto(gemm.c) ? 0 : tensor_columns(slabs, rows, extent_of(gemm.c, 1));
  if (is_in_fragment(gemm.a) && !held_operands_.contains(gemm.a->buffer))
    columns += tensor_columns(slabs, rows, extent_of(gemm.a, 1) / 2);
  // A column holds four scales for each of 32 rows.
  if (gemm.a_scaling.is_set())
    columns += (rows + padded_scale_rows(extent_of(gemm.c, 1))) * extent_of(gemm.a_scaling.scales[0], 1) / 128;
  return columns;
}

std::optional<GemmPlan> Tcgen05Planner::plan(const Gemm& gemm, DType type, std::string& lacking) const {
  const auto decline = [&](std::string what) { return lacking = std::move(what), std::nullopt; };
  if (const char* what = objection_to_shapes(gemm, type)) return decline(what);
  for (const View& operand : {gemm.a, gemm.b}) {
    const std::string& name = operand->buffer->name;
    if (is_in_fragment(operand)) continue;
    if (operand->buffer->space != Space::shared) return decline(fmt::format("'{}' in a shared tile", name));
    if (size_of(type) > 1 && operand->dtype != type)
      return decline(fmt::format("'{}' in {}, for which shared memory has no room", name, name_of(type)));
  }
  const int64_t rows = extent_of(gemm.c, 0);
  const int64_t columns = extent_of(gemm.c, 1);
  TensorSlabs slabs{rows % 128 == 0 && columns % 16 == 0 ? 128 : 64};
  const TileGemm* earlier = earlier_gemm_onto(gemm.c);
  slabs.folds = slabs.rows == 64 && !is_in_fragment(gemm.a) && columns >= least_folded_columns && columns % 16 == 0 &&
                widest_piece(gemm, type, {64, true}) > 0;
  if (earlier) slabs = earlier->slabs;
  const int piece = widest_piece(gemm, type, slabs);
  const bool takes_a = is_in_fragment(gemm.a) || SharedOperand::of(gemm.a, slabs.rows, lowering_);
  if (earlier && (piece == 0 || size_of(earlier->operand_type) != size_of(type) ||
                  earlier->a_scaling.element_type != gemm.a_scaling.element_type))
    return decline(fmt::format("operands like those of the first gemm onto '{}'", gemm.c->buffer->name));
  if (piece == 0 || !takes_a) return decline(what_tiles_need(takes_a ? gemm.b : gemm.a));
  if (const int64_t needed = new_columns(gemm, slabs); used_columns_ + needed > tensor_memory_columns)
    return decline(fmt::format("{} columns of tensor memory, and {} are left; use smaller tiles", needed,
                               tensor_memory_columns - used_columns_));
  const WarpGrid grid = warpgroup_grid(gemm, lowering_.group.size);
  return GemmPlan{accumulator_layout(slab_row_digits(rows, slabs.rows, grid.down), columns, grid, warpgroup_size),
                  piece, false, slabs};
}

void Tcgen05Planner::adopt(const TileGemm& gemm) {
  used_columns_ +=
      new_columns({.a = gemm.a, .c = whole(gemm.accumulator), .a_scaling = gemm.a_scaling, .b_scaling = gemm.b_scaling},
                  gemm.slabs);
  first_gemms_.try_emplace(gemm.accumulator, gemm);
  if (is_in_fragment(gemm.a)) held_operands_.insert(gemm.a->buffer);
  adopt_operands(gemm.a, gemm.slabs.rows, gemm.b, gemm.columns, lowering_);
}

}  // namespace tilepp::lower
