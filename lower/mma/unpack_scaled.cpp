#include "lower/mma/unpack_scaled.h"

#include <utility>

#include "analysis/region.h"
#include "ir/build.h"
#include "ir/narrow.h"
#include "lower/mma/operand.h"
#include "lower/narrow/codes.h"
#include "lower/tile/copy.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// Unpacked tiles larger than this would take the room of the loads' stages.
constexpr int64_t max_unpacked_bytes = 48 << 10;
constexpr int64_t least_unpacked_depth = 32;
constexpr int64_t max_staged_scale_bytes = 8 << 10;

/// An operand and its scales, seen as (X, K).
class ScaledOperand {
 public:
  /// It is unpacked to `dtype`.
  ScaledOperand(const View& operand, const Scaling& scaling, bool is_b, DType dtype)
      : scaling_(scaling), dtype_(dtype), values_(is_b ? flipped(operand) : operand) {
    if (scaling.is_set()) scales_ = is_b ? flipped(scaling.scales[0]) : scaling.scales[0];
  }

  /// Only a scaled operand is sure to have a static shape.
  int64_t depth() const { return scales_ ? extent_of(values_, 1) * (is_packed(scaling_.element_type) ? 2 : 1) : 0; }
  int64_t bytes_per_step() const { return scales_ ? extent_of(values_, 0) * size_of(dtype_) : 0; }
  bool is_in_fragment() const { return values_->buffer->space == Space::fragment; }

  /// A few scales in a tensor move to a tile, which can be fetched ahead.
  void stage_scales(const Location& where, Block& out) {
    if (!scales_ || scales_->buffer->space != Space::global) return;
    const std::vector<int64_t> shape = *static_shape(scales_->shape);
    if (saturating_product(shape) * size_of(scales_->dtype) > max_staged_scale_bytes) return;
    const View tile = whole(allocate(where, scales_->buffer->name, Space::shared, scales_->dtype, shape, out));
    out.push_back(make(where, Copy{std::exchange(scales_, tile), tile, constant(0, tile->dtype)}));
  }

  /// The values without their scales, in a tile with K along its rows.
  View widened(const Location& where, Block& out) const {
    View tile = whole(allocate(where, values_->buffer->name + "_widened", Space::shared, dtype_,
                               {extent_of(values_, 0), depth()}, out));
    const Indices at(2);
    out.push_back(at.parallel(where, tile->shape,
                              {AccessPtr(tile, writes).store(where, at.values, value(at.values[0], at.values[1]))}));
    return tile;
  }

  /// `length` elements along K from `start`, which is even, as a plain operand. Null `start` stands for all of K.
  View part(const Location& where, const Expr& start, int64_t length, Block& out) const {
    if (!scales_)
      return start ? sliced(values_, {{constant(0), values_->shape[0]}, {start, constant(length)}}) : values_;
    // The tile lies as the operand does, so that both are walked in order.
    const bool is_k_major = as_integer(normalize(values_).strides[1]) == 1;
    std::vector<int64_t> shape = {extent_of(values_, 0), length};
    if (!is_k_major) std::swap(shape[0], shape[1]);
    const View tile = whole(allocate(where, values_->buffer->name + "_unpacked", Space::shared, dtype_, shape, out));
    const Indices at(2);
    const Expr value =
        element(at.values[is_k_major ? 0 : 1], (start ? start : constant(0)) + at.values[is_k_major ? 1 : 0]);
    out.push_back(at.parallel(where, tile->shape, {AccessPtr(tile, writes).store(where, at.values, value)}));
    return is_k_major ? tile : transposed(tile);
  }

 private:
  static Expr read(const View& view, const Expr& x, const Expr& position) {
    return AccessPtr(view, reads).load({x, position}, constant(0, view->dtype));
  }

  Expr value(const Expr& x, const Expr& k) const {
    const DType type = scaling_.element_type;
    return is_packed(type) ? value_of_code(nibble_of(read(values_, x, k / 2), k % 2), type) : read(values_, x, k);
  }

  Expr element(const Expr& x, const Expr& k) const {
    const int64_t group = std::max<int64_t>(depth() / std::max<int64_t>(extent_of(scales_, 1), 1), 1);
    Expr scale = cast(reinterpret(read(scales_, x, k / group), scaling_.scale_type), dtype_ == f64 ? f64 : f32);
    // Block-scaled instructions ignore this sign.
    if (scaling_.scale_type == f8e4m3) scale = call(Op::abs, {scale});
    // The product's dtype holds both factors, so it is rounded once.
    return cast(value(x, k), dtype_) * cast(scale, dtype_);
  }

  const Scaling& scaling_;
  DType dtype_;
  View values_;
  View scales_;
};

}  // namespace

std::pair<DType, DType> unpacked_types(const Gemm& gemm) {
  const DType a = multiplied_type(gemm.a, gemm.a_scaling);
  const DType b = multiplied_type(gemm.b, gemm.b_scaling);
  // f16 holds these products as exactly as bf16 does, and tensor cores take two operands of one dtype faster.
  const auto fits_f16 = [](const Scaling& scaling) {
    return scaling.is_set() && is_packed(scaling.element_type) && scaling.scale_type == f8e4m3;
  };
  if ((a == f16 && fits_f16(gemm.b_scaling)) || (b == f16 && fits_f16(gemm.a_scaling))) return {f16, f16};
  return {a, b};
}

Gemm with_float8_operands(const Location& where, Gemm gemm, Block& out) {
  const bool is_b = is_float8(gemm.a_scaling.element_type);
  Scaling& narrow = is_b ? gemm.b_scaling : gemm.a_scaling;
  if (!gemm.a_scaling.is_set() || !gemm.b_scaling.is_set() || !(is_b || is_float8(gemm.b_scaling.element_type)) ||
      narrow.element_type != f4e2m1)
    return gemm;
  View& operand = is_b ? gemm.b : gemm.a;
  const View tile = ScaledOperand(operand, narrow, is_b, f8e4m3).widened(where, out);
  operand = is_b ? transposed(tile) : tile;
  narrow.element_type = f8e4m3;
  return gemm;
}

Block unpack_scaled(const Location& where, const Gemm& gemm) {
  const auto [a_type, b_type] = unpacked_types(gemm);
  ScaledOperand a(gemm.a, gemm.a_scaling, false, a_type);
  ScaledOperand b(gemm.b, gemm.b_scaling, true, b_type);
  Block out;
  a.stage_scales(where, out);
  b.stage_scales(where, out);
  const int64_t depth = std::max(a.depth(), b.depth());
  int64_t length = depth;
  if (is_whole_fragment(gemm.c) && gemm.c->dtype == accumulator_type(gemm) && !a.is_in_fragment() &&
      !b.is_in_fragment())
    while (length % (2 * least_unpacked_depth) == 0 &&
           length * (a.bytes_per_step() + b.bytes_per_step()) > max_unpacked_bytes)
      length /= 2;

  const Variable part = make_variable("part");
  const Expr start = length < depth ? Expr(part) * length : Expr();
  Block body;
  const View left = a.part(where, start, length, body);
  const View right = flipped(b.part(where, start, length, body));
  body.push_back(make(where, Gemm{left, right, gemm.c, gemm.clear && !start, gemm.tf32, gemm.hints}));
  if (!start) return append(out, body), out;
  if (gemm.clear) out.push_back(make(where, Fill{gemm.c, constant(0, gemm.c->dtype)}));
  out.push_back(counted_loop(where, part, constant(depth / length), std::move(body)));
  return out;
}

}  // namespace tilepp::lower
