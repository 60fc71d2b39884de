#include "lower/narrow/store_as_bytes.h"

#include <algorithm>

#include "analysis/analyzing_rewriter.h"
#include "analysis/region.h"
#include "ir/build.h"
#include "ir/fail.h"
#include "ir/messages.h"
#include "ir/narrow.h"
#include "ir/visit.h"
#include "lower/narrow/codes.h"
#include "lower/narrow/packing.h"

namespace tilepp::lower {

using namespace ir;

namespace {

bool is_packed_integer(DType dtype) { return is_packed(dtype) && is_integer(dtype); }

// An element with a byte of its own holds its value there if it is an integer, and otherwise its code.

DType own_byte_type(DType dtype) { return is_storage_only(dtype) ? integer_type(1, dtype == i4) : dtype; }

Expr to_own_byte(const Expr& value, DType dtype) {
  if (!is_storage_only(dtype)) return value;
  return is_float(dtype) ? reinterpret(value, u8) : cast(value, own_byte_type(dtype));
}

Expr from_own_byte(const Expr& byte, DType dtype) {
  return is_float(dtype) ? reinterpret(byte, dtype) : cast(byte, i32);
}

/// Hand-written code has no type for half a byte.
void refuse_packed_scalars(const Stmt& stmt) {
  const auto check = [&](DType dtype) {
    if (is_packed(dtype))
      fail(stmt.where(), "hand-written code takes and gives no scalar of {}; convert it with T.cast", name_of(dtype));
  };
  const auto* ptx = stmt.as<Ptx>();
  const auto* device = stmt.as<CallDevice>();
  const auto* kernel = stmt.as<CallKernel>();
  if (!ptx && !device && !kernel) return;
  for (const Expr& operand : ptx ? ptx->inputs : device ? device->arguments : kernel->arguments) check(operand.dtype());
  for (const Variable& output : ptx ? ptx->outputs : std::vector<Variable>()) check(output->dtype);
  if (device && device->result) check(device->result->dtype);
}

/// Where a packed element lies.
struct Nibble {
  Element byte;
  Expr half;    ///< 0 or 1.
  Expr inside;  ///< What `byte` itself does not check.
};

class ByteRewriter : public AnalyzingRewriter {
 public:
  ByteRewriter(const Block& body, Analyzer& analyzer) : AnalyzingRewriter(analyzer), packing_(body) {}

  /// A packed buffer keeps its rows. If those are odd, it is a little too large, and only its flat view is used.
  Buffer storage_for(const Buffer& buffer) {
    std::vector<Expr> shape = buffer->shape;
    for (Expr& extent : shape) extent = rewrite_expr(extent);
    const bool is_unchanged = std::ranges::equal(shape, buffer->shape, {}, &Expr::get, &Expr::get);
    if (is_unchanged && !is_storage_only(buffer->dtype)) return buffer;
    const bool packs = packing_.packs(buffer);
    return buffers_[buffer] = make_buffer(buffer->name, buffer->space, packs ? u8 : own_byte_type(buffer->dtype),
                                          packs ? shape_in_bytes(shape) : shape, buffer->where,
                                          is_unchanged && !packs ? buffer->strides : std::vector<Expr>());
  }

  Expr rewrite_expr(const Expr& expr) override {
    const DType dtype = expr.dtype();
    if (const auto* value = expr.as<Scalar>()) return is_packed_integer(dtype) ? convert(*value, i32) : expr;
    if (const auto* read = expr.as<Load>(); read && is_storage_only(dtype))
      return load_value(std::get<Element>(read->place));
    const auto* node = expr.as<Call>();
    if (!node || info(node->op).signature != Signature::conversion || !is_packed(dtype)) return rewrite_operands(expr);
    const Expr operand = rewrite_expr(node->operands[0]);
    if (node->op == Op::reinterpret) return value_of_code(code_of_value(operand, node->operands[0].dtype()), dtype);
    return is_float(dtype) ? cast(operand, dtype) : narrowed_integer(operand, dtype);
  }

  /// A packed element's address is that of its byte.
  Place rewrite_place(const Place& place) override {
    const auto& element = std::get<Element>(place);
    return packing_.packs(element.view) ? locate(element).byte : Rewriter::rewrite_place(place);
  }

  View rewrite_view(const View& view) override {
    if (view->kind != ViewNode::Kind::reshape) return Rewriter::rewrite_view(view);
    const bool unpacks = packing_.packs(view->base);
    if (!unpacks && !is_storage_only(view->dtype) && !is_packed(view->base->dtype)) return without_idle_reshape(view);
    const View base = rewrite_view(unpacks && view->base->base ? bytes_of(view->base) : view->base);
    return without_idle_reshape(reshaped(base, view->shape, own_byte_type(view->dtype)));
  }

  void rewrite_stmt(const Stmt& original, Block& out) override {
    const Location& where = original.where();
    refuse_packed_scalars(original);
    if (const auto* store = original.as<Store>(); store && is_storage_only(store->value.dtype()))
      return store_value(where, std::get<Element>(store->place), rewrite_expr(store->value), out);
    if (const auto* read = original.as<Read>(); read && is_storage_only(read->result->dtype))
      return read_value(where, *read, out);
    if (const auto* annotate = original.as<Annotate>();
        annotate && packing_.packs(annotate->buffer) && !std::holds_alternative<Swizzle>(annotate->layout))
      fail(where,
           "two elements of '{}' share each byte, so they cannot be laid out; annotate a u8 tile, and view it as {}",
           annotate->buffer->name, name_of(annotate->buffer->dtype));
    const Stmt stmt = rewrite_fields(original);
    if (const auto* copy = stmt.as<Copy>()) {
      const Expr fill = to_own_byte(copy->fill, original.as<Copy>()->destination->dtype);
      out.push_back(make(where, Copy{copy->source, copy->destination, fill, copy->hints}));
    } else if (const auto* fill = stmt.as<Fill>()) {
      out.push_back(
          make(where, Fill{fill->destination, to_own_byte(fill->value, original.as<Fill>()->destination->dtype)}));
    } else {
      out.push_back(stmt);
    }
  }

  /// Storing half a byte reads the other half, which must be defined.
  Block rewrite_block(const Block& block) override {
    Block out;
    for (const Stmt& stmt : AnalyzingRewriter::rewrite_block(block)) {
      out.push_back(stmt);
      const Buffer buffer = stmt.as<Allocate>() ? Buffer(stmt.as<Allocate>()->buffer) : nullptr;
      if (buffer && buffer->space != Space::global && buffer->space != Space::local &&
          stored_by_halves_.contains(buffer))
        out.push_back(make(stmt.where(), Fill{whole(buffer), constant(0, buffer->dtype)}));
    }
    return out;
  }

 protected:
  using Rewriter::bind;
  using Rewriter::use;

  Buffer bind(const Buffer& buffer) override { return storage_for(buffer); }
  Buffer use(const Buffer& buffer) override { return buffers_.contains(buffer) ? buffers_.at(buffer) : buffer; }
  Variable bind(const Variable& variable) override {
    if (!is_packed_integer(variable->dtype)) return variable;
    return variables_[variable] = make_variable(variable->name, i32, variable->is_mutable);
  }
  Variable use(const Variable& variable) override {
    return variables_.contains(variable) ? variables_.at(variable) : variable;
  }

 private:
  /// Rewrites a reshape. Whole tiles stay whole views, since only those can be given an order.
  View without_idle_reshape(const View& reshape) {
    View view = Rewriter::rewrite_view(reshape);
    const auto alike = [](const Expr& a, const Expr& b) { return same(a, b); };
    return view->dtype == view->base->dtype && std::ranges::equal(view->shape, view->base->shape, alike) ? view->base
                                                                                                         : view;
  }

  Nibble locate(const Element& element) {
    std::vector<Expr> indices = element.indices;
    for (Expr& index : indices) index = rewrite_expr(index);
    const bool is_global = element.view->buffer->space == Space::global;
    if (const std::optional<int> axis = paired_axis(element.view, analyzer_)) {
      const Expr index = indices[*axis];
      // An index into a tensor may be negative, and must then stay outside.
      indices[*axis] = is_global ? call(Op::floordiv, {index, constant(2)}) : index / 2;
      const Expr half = is_global ? call(Op::floormod, {index, constant(2)}) : index % 2;
      return {{rewrite_view(bytes_of(element.view)), std::move(indices)}, half, truth(true)};
    }
    // The same view of one byte for each element gives the element's position among all that share its root.
    const View root = root_of(element.view);
    const Buffer unpacked = make_buffer("", Space::global, u8, root->shape, {});
    const AccessPtr model(rerooted(element.view, whole(unpacked)), reads);
    const Expr position = rewrite_expr(model.pointer(element.indices).offset);
    const View bytes = rewrite_view(root->base ? root->base : root);
    const View flat = without_idle_reshape(reshaped(bytes, {product(bytes->shape) * size_of(bytes->dtype)}, u8));
    return {
        {flat, {position / 2}}, position % 2, is_global ? rewrite_expr(model.inside(element.indices)) : truth(true)};
  }

  Expr load_value(const Element& element) {
    const DType dtype = element.view->dtype;
    if (!packing_.packs(element.view)) return from_own_byte(load(rewrite_place(element)), dtype);
    const auto [byte, half, inside] = locate(element);
    return value_of_code(select(inside, nibble_of(load(byte), half), constant(0, i32)), dtype);
  }

  void store_value(const Location& where, const Element& element, const Expr& value, Block& out) {
    const DType dtype = element.view->dtype;
    if (!packing_.packs(element.view))
      return out.push_back(make(where, Store{rewrite_place(element), to_own_byte(value, dtype)}));
    auto [byte, half, inside] = locate(element);
    Block body;
    // All is computed first, since it may read the byte.
    const Expr shift = bind_value(where, "shift", cast(half * 4, i32), body);
    const Expr kept = cast(call(Op::shr, {constant(0xF0, i32), shift}), u8);
    const Expr placed = bind_value(where, "code", cast(call(Op::shl, {code_of_value(value, dtype), shift}), u8), body);
    for (Expr& index : byte.indices)
      if (index->reads_state) index = bind_value(where, "index", index, body);
    if (byte.view->buffer->space == Space::local) {
      body.push_back(make(where, Store{byte, call(Op::bit_or, {call(Op::bit_and, {load(byte), kept}), placed})}));
    } else {
      body.push_back(make(where, Atomic{AtomicOp::bit_and, byte, kept}));
      body.push_back(make(where, Atomic{AtomicOp::bit_or, byte, placed}));
    }
    stored_by_halves_.insert(byte.view->buffer);
    as_integer(inside) == 1 ? append(out, body) : out.push_back(guarded(where, inside, std::move(body)));
  }

  void read_value(const Location& where, const Read& read, Block& out) {
    const auto& element = std::get<Element>(read.place);
    const DType dtype = element.view->dtype;
    const Expr inside = AccessPtr(element.view, reads).inside(element.indices);
    out.push_back(rewrite_fields(make(where, Require{inside, read_outside_message(element)})));
    const Variable byte = make_variable(read.result->name + "_byte", u8);
    out.push_back(make(where, Read{rewrite_place(element), byte}));
    const Expr value =
        is_packed(dtype) ? value_of_code(nibble_of(byte, locate(element).half), dtype) : from_own_byte(byte, dtype);
    out.push_back(make(where, Let{bind(Variable(read.result)), value}));
  }

  Packing packing_;
  std::unordered_map<Buffer, Buffer> buffers_;
  std::unordered_map<Variable, Variable> variables_;
  std::unordered_set<Buffer> stored_by_halves_;
};

}  // namespace

Function store_as_bytes(const Function& function) {
  if (!Packing(function.body).is_needed()) return function;
  Function result = function;
  const Block body = pair_stores(expand_conversions(branch_on_even_rows(function.body)));
  Analyzer analyzer;
  ByteRewriter rewriter(body, analyzer);
  for (Parameter& parameter : result.parameters)
    if (parameter.tensor && is_storage_only(parameter.tensor->dtype))
      parameter.storage = rewriter.storage_for(parameter.tensor);
  result.body = rewriter.rewrite_block(body);
  return result;
}

}  // namespace tilepp::lower
