#include "lower/narrow/packing.h"

#include <algorithm>
#include <functional>

#include "analysis/contiguity.h"
#include "analysis/region.h"
#include "ir/fail.h"
#include "ir/narrow.h"
#include "ir/rewrite.h"
#include "lower/tile/copy.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// No block has more shared memory.
constexpr int64_t max_stand_in_elements = 1 << 18;

struct StorageOnlyFinder : Rewriter {
  Expr rewrite_expr(const Expr& expr) override {
    found |= is_storage_only(expr.dtype());
    if (const auto* address = expr.as<AddressOf>()) exposed.insert(buffer_of(address->place));
    return rewrite_operands(expr);
  }

  View rewrite_view(const View& view) override {
    found |= is_storage_only(view->dtype);
    if (view->dtype != view->buffer->dtype) exposed.insert(view->buffer);
    return Rewriter::rewrite_view(view);
  }

  using Rewriter::bind;
  Buffer bind(const Buffer& buffer) override {
    found |= is_storage_only(buffer->dtype);
    return buffer;
  }
  Variable bind(const Variable& variable) override {
    found |= is_storage_only(variable->dtype);
    return variable;
  }

  std::unordered_set<Buffer> exposed;
  bool found = false;
};

}  // namespace

Packing::Packing(const Block& body) {
  StorageOnlyFinder finder;
  finder.rewrite_block(body);
  exposed_ = std::move(finder.exposed);
  is_needed_ = finder.found;
}

bool Packing::packs(const Buffer& buffer) const {
  return is_packed(buffer->dtype) && (is_memory(buffer) || exposed_.contains(buffer));
}

bool Packing::packs(const View& view) const {
  return is_packed(view->dtype) && (is_memory(view->buffer) || exposed_.contains(view->buffer));
}

std::optional<int> paired_axis(const View& view, const Analyzer& analyzer) {
  const std::optional<ByteRows> rows = byte_rows(view);
  const auto is_even = [&](const Expr& part) { return analyzer.divisor(part) % 2 == 0; };
  return rows && std::ranges::all_of(rows->even, is_even) ? std::optional(rows->axis) : std::nullopt;
}

View bytes_of(const View& view) {
  if (view->kind == ViewNode::Kind::transpose) return transposed(bytes_of(view->base));
  if (view->kind != ViewNode::Kind::slice)
    return reshaped(view->base ? view->base : view, shape_in_bytes(view->shape), u8);
  std::vector<Cut> cuts = view->cuts;
  Cut& cut = cuts[byte_rows(view->base)->axis];
  cut = {halved(cut.start), halved(cut.size, Op::ceildiv), cut.step};
  return sliced(bytes_of(view->base), std::move(cuts));
}

Expr halved(const Expr& value, Op rounding) {
  const Linear sum = Analyzer().linear(value);
  const auto is_even = [](const Linear::Term& term) { return term.factor % 2 == 0; };
  Linear even = sum.filtered(is_even);
  Linear rest = sum.filtered(std::not_fn(is_even));
  for (Linear::Term& term : even.terms) term.factor /= 2;
  even.constant = sum.constant >> 1;
  rest.constant = sum.constant & 1;
  return even.expr() + call(rounding, {rest.expr(), constant(2)});
}

std::vector<Expr> shape_in_bytes(std::vector<Expr> shape) {
  if (!shape.empty()) shape.back() = halved(shape.back(), Op::ceildiv);
  return shape;
}

View allocate_stand_in(const Location& where, const View& view, DType dtype, std::string_view operation,
                       const Analyzer& analyzer, Block& out) {
  if (saturating_product(capacity_of(view, analyzer)) > max_stand_in_elements)
    fail(where,
         "{} takes its part of '{}', which is {}, through a tile, but that part may be too large; loop over tiles",
         operation, view->buffer->name, name_of(view->dtype));
  const Space space = view->buffer->space == Space::fragment ? Space::fragment : Space::shared;
  return allocate_like(where, view, space, dtype, analyzer, out);
}

}  // namespace tilepp::lower
