#include "lower/shared/tensor_copy.h"

#include <numeric>
#include <utility>

#include "analysis/contiguity.h"
#include "analysis/region.h"
#include "ir/fail.h"
#include "ir/visit.h"
#include "lower/shared/swizzle_atoms.h"

namespace tilepp::lower {

using namespace ir;

namespace {

constexpr size_t max_map_rank = 5;
constexpr int64_t max_box_extent = 256;
constexpr int global_alignment = 16;
constexpr int box_alignment = 128;
/// An aligned coordinate that no mapped tensor reaches.
constexpr int64_t far_outside = int64_t{3} << 29;

/// The elements that the copy takes along one axis.
struct Span {
  Expr start;
  int64_t size = 1;
  int axis = -1;  ///< The copy's own, where `size` is above 1.
};

class TensorCopyPlanner {
 public:
  TensorCopyPlanner(const TensorCopyRequest& request, Lowering& lowering)
      : request_(request),
        lowering_(lowering),
        analyzer_(lowering.analyzer),
        tensor_(request.global->buffer),
        tile_(normalize(request.tile)),
        size_(size_of(request.global->dtype)),
        atoms_(SwizzleAtoms::of(tile_.buffer, lowering)) {}

  TensorCopyPlan plan(const Location& where) {
    if (!find_spans() || !check_map() || !check_start() || !choose_box()) return {std::move(objection_)};
    return {{}, condition_, boxes(where)};
  }

 private:
  template <class... Args>
  bool object(fmt::format_string<Args...> why, Args&&... args) {
    objection_ = fmt::format(why, std::forward<Args>(args)...);
    return false;
  }

  void require(const Expr& condition) {
    if (!analyzer_.proves(condition)) condition_ = both(condition_, condition);
  }

  /// Follows the copy down through slices and transposes, to the view that gets the map.
  bool find_spans() {
    mapped_ = request_.global;
    for (int axis = 0; axis < mapped_->rank(); ++axis)
      spans_.push_back({constant(0), *as_integer(request_.tile->shape[axis]), axis});
    for (; mapped_->kind == ViewNode::Kind::slice || mapped_->kind == ViewNode::Kind::transpose;
         mapped_ = mapped_->base) {
      if (mapped_->kind == ViewNode::Kind::transpose) {
        std::swap(spans_[spans_.size() - 2], spans_.back());
        continue;
      }
      std::vector<Span> below;
      auto span = spans_.begin();
      for (size_t axis = 0; axis < mapped_->cuts.size(); ++axis) {
        const Cut& cut = mapped_->cuts[axis];
        below.push_back({cut.start});
        if (!cut.size) continue;
        if (span->size > 1 && as_integer(cut.step) != 1) return object("its slice of '{}' has a step", tensor_->name);
        if (!takes_whole_axis(cut, mapped_->base->shape[axis])) {
          require(0 <= span->start);
          require(span->start + span->size <= cut.size);
        }
        below.back() = {cut.start + span->start * cut.step, span->size, span->axis};
        ++span;
      }
      spans_ = std::move(below);
    }
    int last = -1;
    for (const Span& span : spans_)
      if (span.size > 1 && std::exchange(last, span.axis) > span.axis) last = INT32_MAX;
    if (spans_.empty() || spans_.back().size <= 1 || last != spans_.back().axis)
      return object(
          "the tile's rows do not run along the last axis of '{}'; copy it as it lies, and transpose the tile",
          tensor_->name);
    return true;
  }

  bool check_map() {
    for (View level = mapped_; level->base; level = level->base) {
      const std::unordered_set<Variable> bound = bound_variables(lowering_.program);
      const auto is_host_value = [&](const Expr& extent) { return is_invariant(extent, bound); };
      if (level->kind != ViewNode::Kind::reshape || !std::ranges::all_of(level->shape, is_host_value))
        return object("it goes through a view that differs from block to block; view all of '{}', and slice that",
                      tensor_->name);
    }
    // A copy only moves bits, so the size is all that matters of the type.
    const DType type = request_.kind == TensorCopy::Kind::add ? mapped_->dtype : integer_type(size_, false);
    map_ = {type, mapped_->shape, mapped_->base ? row_major_strides(mapped_->shape) : tensor_->strides};
    if (spans_.size() > max_map_rank) return object("'{}' has more than {} axes", tensor_->name, max_map_rank);
    if (!lowering_.aligned_tensors.contains(tensor_))
      return object("'{}' does not start at a multiple of 16 bytes", tensor_->name);
    if (as_integer(map_.strides.back()) != 1) return object("the last stride of '{}' is not 1", tensor_->name);
    const std::vector<Expr> dense = row_major_strides(map_.shape);
    const Analyzer& host = lowering_.at_launch;
    for (size_t axis = 0; axis < spans_.size(); ++axis) {
      const Expr& stride = map_.strides[axis];
      if (axis + 1 < spans_.size() && host.divisor(stride) * size_ % global_alignment != 0)
        return object("the stride of axis {} of '{}' is no multiple of 16 bytes; pad it", axis, tensor_->name);
      if (!host.proves(both(0 < map_.shape[axis], map_.shape[axis] <= far_outside)) ||
          (!same(stride, dense[axis]) && !host.range(stride).within({1, INT32_MAX})))
        return object("axis {} of '{}' may be empty, or have an extent or a stride above 2^30", axis, tensor_->name);
    }
    return true;
  }

  bool check_start() {
    const Expr aligned = divisibility_check(spans_.back().start, global_alignment / size_, analyzer_);
    if (!aligned) return object("its first column in '{}' is no multiple of 16 bytes", tensor_->name);
    require(aligned);
    if (request_.kind != TensorCopy::Kind::load) {
      // A store may not start before the tensor, and is clipped at whole pieces of 16 bytes.
      if (analyzer_.divisor(map_.shape.back()) * size_ % global_alignment != 0)
        return object("the rows of '{}' are no multiple of 16 bytes", tensor_->name);
      for (const Span& span : spans_) require(0 <= span.start);
    }
    return !analyzer_.proves(condition_, false) || object("it always passes the end of a slice of '{}'", tensor_->name);
  }

  /// The box takes an atom's width or a row, and as many rows as fit. Only its outermost axis and its last are split.
  bool choose_box() {
    const std::string& name = tile_.buffer->name;
    const int64_t columns = spans_.back().size;
    int64_t pitch = 0;
    for (int axis = static_cast<int>(spans_.size()) - 1; axis >= 0; --axis) {
      if (spans_[axis].size == 1) continue;
      const int64_t stride = as_integer(tile_.strides[spans_[axis].axis]).value_or(0);
      const bool is_last = axis + 1 == std::ssize(spans_);
      if (!is_last && pitch == 0) pitch = stride;
      if (stride != (is_last ? 1 : pitch * rows_) || tile_.unit != size_ || size_of(tile_.buffer->dtype) != size_)
        return object("its part of '{}' is not a block of neighbouring rows and columns", name);
      if (is_last) continue;
      if (outermost_ >= 0 && spans_[outermost_].size > max_box_extent) return object("an extent is above 256");
      rows_ *= spans_[axis].size;
      outermost_ = axis;
    }
    const int64_t origin_bytes = analyzer_.divisor(tile_.origin) * size_;
    if (atoms_) {
      width_ = atoms_->bytes() / size_;
      if (pitch != atoms_->columns() || rows_ % atom_rows != 0 || columns % width_ != 0 ||
          !atoms_->starts_block(request_.tile, rows_, columns, width_, analyzer_))
        return object("its part of '{}' is no multiple of 8 rows and {} bytes, or does not start at one", name,
                      atoms_->bytes());
      map_.swizzle_bytes = atoms_->bytes();
    } else {
      if (lowering_.is_reordered(tile_.buffer))
        return object("'{}' has a layout of the program's own; drop T.annotate_layout", name);
      width_ = rows_ == 1 && columns > max_box_extent ? std::gcd(columns, max_box_extent) : columns;
      if ((rows_ > 1 && pitch != columns) || width_ > max_box_extent || width_ * size_ % global_alignment != 0 ||
          origin_bytes % box_alignment != 0 || rows_ * width_ * size_ % box_alignment != 0)
        return object(
            "'{}' needs whole rows of at most 256 elements and a multiple of 16 bytes, and a multiple of 128 "
            "bytes in all",
            name);
    }
    return choose_height();
  }

  bool choose_height() {
    for (const Span& span : spans_) map_.box.push_back(static_cast<int>(span.size));
    map_.box.back() = static_cast<int>(width_);
    if (outermost_ < 0) return true;
    const int64_t extent = spans_[outermost_].size;
    const auto is_aligned = [&](int64_t height) {
      const int64_t rows = rows_ / extent * height;
      return atoms_ ? rows % atom_rows == 0 : rows * width_ * size_ % box_alignment == 0;
    };
    multicasts_ = request_.rank && as_integer(condition_) == 1 && extent % 2 == 0 && is_aligned(extent / 2);
    const int64_t own = multicasts_ ? extent / 2 : extent;
    int64_t height = std::min(own, max_box_extent);
    while (height > 0 && (own % height != 0 || !is_aligned(height))) --height;
    map_.box[outermost_] = static_cast<int>(height);
    return height > 0 || object("its {} rows do not divide into boxes", extent);
  }

  Block boxes(const Location& where) const {
    const bool loads = request_.kind == TensorCopy::Kind::load;
    const Expr tile_start =
        address_of(pointer_to(tile_.buffer, constant(0)), by_async_proxy | (loads ? starts_writing : reads));
    const int64_t extent = outermost_ < 0 ? 1 : spans_[outermost_].size / (multicasts_ ? 2 : 1);
    Block out;
    for (int64_t column = 0; column < spans_.back().size; column += width_) {
      for (int64_t first = 0; first < extent; first += outermost_ < 0 ? 1 : map_.box[outermost_]) {
        std::vector<Expr> at;
        for (const Span& span : spans_) at.push_back(span.start);
        at.back() = at.back() + column;
        Expr offset = tile_.origin + column;
        if (outermost_ >= 0) {
          const Expr row = multicasts_ ? request_.rank * extent + first : constant(first);
          at[outermost_] = at[outermost_] + row;
          offset = offset + row * tile_.strides[spans_[outermost_].axis];
        }
        for (Expr& coordinate : at) coordinate = cast(max(min(coordinate, far_outside), -far_outside), i32);
        const Expr tile = tile_start + cast((atoms_ ? atoms_->place(offset, size_) : offset) * size_, u32);
        out.push_back(make(where, TensorCopy{request_.kind,
                                             tensor_,
                                             map_,
                                             std::move(at),
                                             tile,
                                             request_.barrier,
                                             multicasts_,
                                             request_.cache,
                                             {},
                                             !lowering_.target.has(feature::multicast)}));
      }
    }
    return out;
  }

  const TensorCopyRequest& request_;
  Lowering& lowering_;
  const Analyzer& analyzer_;
  Buffer tensor_;
  Region tile_;
  int size_;
  std::optional<SwizzleAtoms> atoms_;
  View mapped_;
  std::vector<Span> spans_;
  TensorMap map_{};
  Expr condition_ = truth(true);
  int outermost_ = -1;  ///< The first of the map's axes that the box extends along, if that is not the last.
  int64_t rows_ = 1;
  int64_t width_ = 0;
  bool multicasts_ = false;
  std::string objection_;
};

}  // namespace

TensorCopyPlan plan_tensor_copy(const Location& where, const TensorCopyRequest& request, Lowering& lowering) {
  TensorCopyPlan plan = TensorCopyPlanner(request, lowering).plan(where);
  return plan.objection.empty() ? plan : plan_bulk_copy(where, request, lowering).value_or(plan);
}

void adopt_tensor_copy_layouts(const Block& block, Lowering& lowering) {
  for_each_stmt(block, [&](const Stmt& stmt) {
    const auto* copy = stmt.as<TensorCopy>();
    const auto* run = stmt.as<BulkCopy>();
    if (!copy && !run) return;
    for_each_node(copy           ? copy->tile
                  : run->barrier ? run->to
                                 : run->from,
                  [&](const Expr& node) {
                    if (!node.as<AddressOf>()) return;
                    const Buffer& tile = buffer_of(node.as<AddressOf>()->place);
                    if (copy && copy->map.swizzle_bytes > 0) return SwizzleAtoms::of(tile, lowering)->adopt(lowering);
                    lowering.swizzles[tile] = {};
                  });
  });
}

}  // namespace tilepp::lower
