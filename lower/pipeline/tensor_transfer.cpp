#include "lower/pipeline/tensor_transfer.h"

#include "ir/fail.h"
#include "lower/matrix/operand.h"

namespace tilepp::lower {

using namespace ir;

namespace {

constexpr size_t max_map_rank = 5;
constexpr int64_t max_box_extent = 256;
constexpr int tile_alignment = 128;
/// An aligned coordinate that no mapped tensor reaches.
constexpr int64_t far_outside = int64_t{3} << 29;

bool can_map(const Buffer& tensor, const Lowering& lowering) {
  const Analyzer& analyzer = lowering.analyzer;
  if (!lowering.aligned_tensors.contains(tensor) || tensor->shape.size() > max_map_rank) return false;
  const std::vector<Expr> dense = row_major_strides(tensor->shape);
  for (size_t axis = 0; axis < tensor->shape.size(); ++axis) {
    if (!analyzer.range(tensor->shape[axis]).within({1, far_outside})) return false;
    if (axis + 1 == tensor->shape.size()) return as_integer(tensor->strides[axis]) == 1;
    const Expr& stride = tensor->strides[axis];
    if (analyzer.divisor(stride) * size_of(tensor->dtype) % 16 != 0) return false;
    if (!same(stride, dense[axis]) && !analyzer.range(stride).within({1, INT32_MAX})) return false;
  }
  return false;
}

/// The kernel's parameter for this map, which is added if it is new.
Expr map_parameter(const Buffer& tensor, const TensorMap& map, Lowering& lowering) {
  for (const KernelParameter& parameter : lowering.tensor_maps)
    if (parameter.tensor == tensor && parameter.map == map) return parameter.scalar;
  lowering.tensor_maps.push_back({.tensor = tensor, .scalar = make_variable(tensor->name + "_map", u64), .map = map});
  return lowering.tensor_maps.back().scalar;
}

}  // namespace

std::optional<TensorTransfer> TensorTransfer::plan(const View& global, const Buffer& tile, Lowering& lowering) {
  const Buffer& tensor = global->buffer;
  if (!lowering.uses_warpgroups || !lowering.kernel().options.tma || !can_map(tensor, lowering)) return std::nullopt;
  // The map knows the tensor's bounds, and none of a slice in between.
  const bool is_slice = global->kind == ViewNode::Kind::slice && global->base->kind == ViewNode::Kind::whole;
  if ((global->base && !is_slice) || global->rank() < 1 || global->rank() > 2) return std::nullopt;

  TensorTransfer transfer;
  transfer.tensor_ = tensor;
  transfer.tile_ = tile;
  const int rank = static_cast<int>(tensor->shape.size());
  for (int axis = 0; axis < rank; ++axis) {
    const Cut cut = is_slice ? global->cuts[axis] : Cut{constant(0), tensor->shape[axis], constant(1)};
    if (cut.size ? as_integer(cut.step) != 1 : axis + 1 == rank) return std::nullopt;
    if (cut.size && axis + 1 < rank) transfer.row_axis_ = axis;
    transfer.origin_.push_back(cut.start);
  }
  const int size = size_of(tile->dtype);
  if (lowering.analyzer.divisor(transfer.origin_.back()) * size % 16 != 0) return std::nullopt;
  transfer.columns_ = *as_integer(tile->shape.back());
  transfer.rows_ = element_count(tile) / transfer.columns_;
  if (const auto panels = Panels::of(tile, lowering)) {
    transfer.panel_bytes_ = panels->bytes();
    return transfer;
  }
  const bool is_plain_box = !lowering.swizzles.contains(tile) &&
                            std::max(transfer.rows_, transfer.columns_) <= max_box_extent &&
                            transfer.columns_ * size % 16 == 0 && element_count(tile) * size % tile_alignment == 0;
  return is_plain_box ? std::optional(transfer) : std::nullopt;
}

bool TensorTransfer::can_store(const Analyzer& analyzer) const {
  return analyzer.divisor(tensor_->shape.back()) * size_of(tensor_->dtype) % 16 == 0 &&
         std::ranges::all_of(origin_, [&](const Expr& start) { return analyzer.proves(0 <= start); });
}

bool TensorTransfer::can_split() const { return panel_bytes_ > 0 && rows_ % (2 * panel_row_group) == 0; }

std::vector<TensorTransfer::Box> TensorTransfer::boxes(const Buffer& tile, const Expr& half, Lowering& lowering) const {
  if (panel_bytes_ > 0) {
    Panels::of(tile, lowering)->adopt(lowering);
  } else {
    lowering.swizzles[tile] = {};
  }
  const int size = size_of(tile->dtype);
  const int64_t width = panel_bytes_ > 0 ? panel_bytes_ / size : columns_;
  const int64_t own_rows = half ? rows_ / 2 : rows_;
  int64_t height = std::min(own_rows, max_box_extent);
  while (own_rows % height != 0) height -= panel_row_group;

  TensorMap map{std::vector(origin_.size(), 1), panel_bytes_};
  map.box.back() = static_cast<int>(width);
  if (row_axis_ >= 0) map.box[row_axis_] = static_cast<int>(height);
  const Expr parameter = map_parameter(tensor_, map, lowering);
  std::vector<Box> result;
  for (int64_t column = 0; column < columns_; column += width) {
    for (int64_t first_row = 0; first_row < own_rows; first_row += height) {
      const Expr row = half ? half * own_rows + first_row : constant(first_row);
      std::vector<Expr> at = origin_;
      at.back() = at.back() + column;
      if (row_axis_ >= 0) at[row_axis_] = at[row_axis_] + row;
      for (Expr& coordinate : at) coordinate = cast(max(min(coordinate, far_outside), -far_outside), i32);
      result.push_back({parameter, (row * width + column * rows_) * size, {at.rbegin(), at.rend()}});
    }
  }
  return result;
}

Block TensorTransfer::load(const Location& where, const Buffer& stages, const Expr& stage, const Expr& barrier,
                           const Expr& half, Lowering& lowering) const {
  const int rank = static_cast<int>(origin_.size());
  const std::string text = fmt::format(
      "cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes{} [%0], [%1, {}], [%2]{};", rank,
      half ? ".multicast::cluster" : "", operand_list(3, rank), half ? ", 3" : "");
  // Barriers of the ring order these accesses, so the address declares none.
  const Expr start = address_of(pointer_to(stages, constant(0)), 0);
  Block out;
  for (const Box& box : boxes(stages, half, lowering)) {
    Instruction copy{text,
                     {start + cast(stage * (element_count(tile_) * size_of(tile_->dtype)) + box.byte_offset, u32),
                      box.map, barrier}};
    copy.inputs.insert(copy.inputs.end(), box.coordinates.begin(), box.coordinates.end());
    out.push_back(make(where, std::move(copy)));
  }
  return out;
}

Block TensorTransfer::store(const Location& where, Lowering& lowering) const {
  const int rank = static_cast<int>(origin_.size());
  const std::string text = fmt::format("cp.async.bulk.tensor.{}d.global.shared::cta.bulk_group [%1, {}], [%0];", rank,
                                       operand_list(2, rank));
  Block out;
  for (const Box& box : boxes(tile_, {}, lowering)) {
    Instruction copy{text, {address_of(pointer_to(tile_, constant(0)), reads) + cast(box.byte_offset, u32), box.map}};
    copy.inputs.insert(copy.inputs.end(), box.coordinates.begin(), box.coordinates.end());
    out.push_back(make(where, std::move(copy)));
  }
  out.push_back(make(where, Instruction{"cp.async.bulk.commit_group;"}));
  return out;
}

}  // namespace tilepp::lower
