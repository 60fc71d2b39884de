#include "ir/expr.h"
#include "ir/fail.h"

namespace tilepp::ir {
namespace {

View derive(ViewNode::Kind kind, View base, std::vector<Expr> shape, DType dtype, std::vector<Cut> cuts = {}) {
  Buffer buffer = base->buffer;
  return std::make_shared<const ViewNode>(
      ViewNode{kind, std::move(buffer), dtype, std::move(shape), std::move(base), std::move(cuts)});
}

}  // namespace

std::string_view name_of(Space space) {
  constexpr std::string_view names[] = {"global", "shared", "fragment", "local", "tensor"};
  return names[static_cast<int>(space)];
}

Buffer make_buffer(std::string name, Space space, DType dtype, std::vector<Expr> shape, Location where,
                   std::vector<Expr> strides) {
  ensure(space == Space::global || static_shape(shape), "only a tensor has a dynamic shape");
  if (strides.empty()) strides = row_major_strides(shape);
  ensure(strides.size() == shape.size(), "a buffer has a stride for each axis");
  return std::make_shared<const BufferNode>(
      BufferNode{std::move(name), space, dtype, std::move(shape), std::move(strides), where});
}

View whole(Buffer buffer) {
  const BufferNode& node = *buffer;
  return std::make_shared<const ViewNode>(ViewNode{ViewNode::Kind::whole, std::move(buffer), node.dtype, node.shape});
}

View sliced(View base, std::vector<Cut> cuts) {
  ensure(cuts.size() == base->shape.size(), "a slice has a cut for each axis");
  std::vector<Expr> shape;
  for (Cut& cut : cuts) {
    if (!cut.size) continue;
    if (!cut.step) cut.step = constant(1);
    shape.push_back(cut.size);
  }
  const DType dtype = base->dtype;
  return derive(ViewNode::Kind::slice, std::move(base), std::move(shape), dtype, std::move(cuts));
}

View reshaped(View base, std::vector<Expr> shape, DType dtype) {
  return derive(ViewNode::Kind::reshape, std::move(base), std::move(shape), dtype);
}

View transposed(View base) {
  std::vector<Expr> shape = base->shape;
  ensure(shape.size() >= 2, "a transpose has two axes to swap");
  std::swap(shape[shape.size() - 2], shape.back());
  const DType dtype = base->dtype;
  return derive(ViewNode::Kind::transpose, std::move(base), std::move(shape), dtype);
}

View unguarded(const View& view) {
  ViewNode node = *view;
  node.is_guarded = false;
  return std::make_shared<const ViewNode>(std::move(node));
}

Pointer pointer_to(Buffer buffer, Expr offset) {
  const DType dtype = buffer->dtype;
  return {std::move(buffer), std::move(offset), size_of(dtype), dtype};
}

const Buffer& buffer_of(const Place& place) {
  const auto* element = std::get_if<Element>(&place);
  return element ? element->view->buffer : std::get<Pointer>(place).buffer;
}

DType dtype_of(const Place& place) {
  const auto* element = std::get_if<Element>(&place);
  return element ? element->view->dtype : std::get<Pointer>(place).dtype;
}

Expr product(const std::vector<Expr>& factors) {
  Expr result = constant(1);
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

std::vector<Expr> row_major_strides(const std::vector<Expr>& shape) {
  std::vector<Expr> strides(shape.size());
  Expr stride = constant(1);
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride = shape[axis] * stride;
  }
  return strides;
}

std::vector<Expr> constants(const std::vector<int64_t>& values) {
  std::vector<Expr> exprs;
  for (const int64_t value : values) exprs.push_back(constant(value));
  return exprs;
}

std::optional<std::vector<int64_t>> static_shape(const std::vector<Expr>& shape) {
  std::vector<int64_t> extents;
  for (const Expr& extent : shape) {
    const auto value = as_integer(extent);
    if (!value) return std::nullopt;
    extents.push_back(*value);
  }
  return extents;
}

}  // namespace tilepp::ir
