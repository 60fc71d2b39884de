#include "ir/narrow.h"

#include <algorithm>

namespace tilepp::ir {
namespace {

/// How many binary digits a factor of this dtype adds to a product.
int digits_of(DType dtype) {
  switch (dtype) {
    case f8e8m0: return 0;
    case f4e2m1: return 2;
    case f8e5m2: return 3;
    case f8e4m3: return 4;
    case bf16: return 8;
    case f16: return 11;
    default: return width_in_bits(dtype) - is_signed_integer(dtype);
  }
}

bool keeps_width(const View& view) {
  return view->base && width_in_bits(view->base->dtype) == width_in_bits(view->dtype);
}

}  // namespace

DType wider_type(DType dtype) {
  if (!is_storage_only(dtype)) return dtype;
  return is_float(dtype) ? bf16 : integer_type(1, is_signed_integer(dtype));
}

DType scaled_type(DType element, DType scale) {
  const auto has = [&](DType dtype) { return element == dtype || scale == dtype; };
  if (has(f64)) return f64;
  if (has(f32)) return f32;
  // f16 lacks the range of the other two.
  if (has(f16)) return has(bf16) || has(f8e8m0) ? f32 : f16;
  return has(bf16) || digits_of(element) + digits_of(scale) <= digits_of(bf16) ? bf16 : f32;
}

DType accumulator_type(const Gemm& gemm) {
  return gemm_accumulator_type(multiplied_type(gemm.a, gemm.a_scaling), multiplied_type(gemm.b, gemm.b_scaling),
                               gemm.c->dtype);
}

std::optional<ByteRows> byte_rows(const View& view) {
  std::optional<ByteRows> rows = keeps_width(view) ? byte_rows(view->base) : ByteRows{};
  if (!rows || view->rank() == 0) return std::nullopt;
  const int last = view->rank() - 1;
  if (view->kind == ViewNode::Kind::transpose) {
    if (rows->axis >= last - 1) rows->axis = rows->axis == last ? last - 1 : last;
  } else if (view->kind == ViewNode::Kind::slice) {
    const Cut& cut = view->cuts[rows->axis];
    if (!cut.size || as_integer(cut.step) != 1) return std::nullopt;
    rows->even.insert(rows->even.end(), {cut.start, cut.size});
    rows->axis -= static_cast<int>(std::count_if(view->cuts.begin(), view->cuts.begin() + rows->axis,
                                                 [](const Cut& other) { return !other.size; }));
  } else {
    rows->axis = last;
    rows->even.push_back(view->shape.back());
  }
  return rows;
}

View root_of(View view) {
  while (keeps_width(view)) view = View(view->base);
  return view;
}

View rerooted(const View& view, const View& replacement) {
  if (!keeps_width(view)) return replacement;
  View base = rerooted(view->base, replacement);
  if (view->kind == ViewNode::Kind::slice) return sliced(std::move(base), view->cuts);
  if (view->kind == ViewNode::Kind::transpose) return transposed(std::move(base));
  return reshaped(std::move(base), view->shape, replacement->dtype);
}

}  // namespace tilepp::ir
