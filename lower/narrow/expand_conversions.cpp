#include "analysis/analyzing_rewriter.h"
#include "analysis/region.h"
#include "ir/build.h"
#include "ir/narrow.h"
#include "lower/narrow/packing.h"
#include "lower/narrow/store_as_bytes.h"

namespace tilepp::lower {

using namespace ir;

namespace {

Expr in_both_halves(const Expr& value) { return cast(cast(reinterpret(value, u4), i32) * 0x11, u8); }

class ConversionExpander : public AnalyzingRewriter {
 public:
  ConversionExpander(const Block& body, Analyzer& analyzer) : AnalyzingRewriter(analyzer), packing_(body) {}

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    where_ = stmt.where();
    if (const auto* copy = stmt.as<Copy>()) return expand(*copy, out);
    if (const auto* fill = stmt.as<Fill>()) return expand(*fill, out);
    if (const auto* gemm = stmt.as<Gemm>()) return expand(*gemm, out);
    out.push_back(rewrite_fields(stmt));
  }

 private:
  std::optional<int> axis_of_pairs(const View& view) const {
    return packing_.packs(view) ? paired_axis(view, analyzer_) : std::nullopt;
  }

  void expand(const Copy& copy, Block& out) {
    const View& from = copy.source;
    const View& to = copy.destination;
    const bool is_alike = from->dtype == to->dtype;
    if ((!is_storage_only(from->dtype) && !is_storage_only(to->dtype)) ||
        (is_alike && !packing_.packs(from) && !packing_.packs(to)))
      return out.push_back(make(where_, copy));
    if (is_alike && axis_of_pairs(from) && axis_of_pairs(from) == axis_of_pairs(to))
      return out.push_back(make(where_, Copy{bytes_of(from), bytes_of(to), in_both_halves(copy.fill), copy.hints}));
    if (same(from, to)) return;
    // Each thread fills its own local array, and can read a fragment's elements only one by one.
    const bool spreads = from->buffer->space == Space::fragment && to->buffer->space == Space::local;
    if (!spreads && !may_overlap(from, to, analyzer_)) return copy_elements(from, to, copy.fill, out);
    const DType held = wider_type(to->dtype);
    const View tile = spreads
                          ? allocate_like(where_, from, Space::shared, held, analyzer_, out)
                          : allocate_stand_in(where_, from, held, "a copy between overlapping regions", analyzer_, out);
    const Indices at(from->rank());
    store_each(tile, at, cast(converted(from, at, copy.fill), held), out);
    copy_elements(tile, to, copy.fill, out);
  }

  void expand(const Fill& fill, Block& out) const {
    const View& to = fill.destination;
    if (!packing_.packs(to)) return out.push_back(make(where_, fill));
    if (axis_of_pairs(to)) return out.push_back(make(where_, Fill{bytes_of(to), in_both_halves(fill.value)}));
    store_each(to, Indices(to->rank()), fill.value, out);
  }

  void expand(Gemm gemm, Block& out) {
    const DType a = multiplied_type(gemm.a, gemm.a_scaling);
    const DType b = multiplied_type(gemm.b, gemm.b_scaling);
    prepare_operand(gemm.a, gemm.a_scaling, 1, b, out);
    prepare_operand(gemm.b, gemm.b_scaling, 0, a, out);
    out.push_back(make(where_, std::move(gemm)));
  }

  /// `other` is the dtype that the operand is multiplied with.
  void prepare_operand(View& operand, Scaling& scaling, int depth_axis, DType other, Block& out) {
    const DType dtype = operand->dtype;
    if (!scaling.is_set()) {
      const bool takes_other = is_packed(dtype) && (other == f16 || other == bf16);
      if (is_storage_only(dtype)) operand = widened(operand, takes_other ? other : wider_type(dtype), out);
      return;
    }
    // The wider dtypes here leave each scaled value as it was.
    if (scaling.scale_type == f4e2m1) scaling.scales[0] = widened(scaling.scales[0], scaling.scale_type = f8e5m2, out);
    if (axis_of_pairs(operand) == depth_axis) {
      operand = bytes_of(operand);
    } else if (is_storage_only(dtype)) {
      operand = widened(operand, scaling.element_type = dtype == f4e2m1 ? f8e4m3 : wider_type(dtype), out);
    }
  }

  View widened(const View& view, DType dtype, Block& out) {
    if (view->kind == ViewNode::Kind::transpose) return transposed(widened(view->base, dtype, out));
    View tile = allocate_stand_in(where_, view, dtype, "T.gemm", analyzer_, out);
    copy_elements(view, tile, convert(Scalar{view->dtype, 0}, dtype), out);
    return tile;
  }

  static Expr converted(const View& source, const Indices& at, const Expr& fill) {
    Expr value = cast(load(Element{source, at.values}), fill.dtype());
    // A load outside a tensor gives zero bits by itself.
    if (same(fill, convert(Scalar{source->dtype, 0}, fill.dtype()))) return value;
    return select(AccessPtr(source, reads).inside(at.values), value, fill);
  }

  void copy_elements(const View& from, const View& to, const Expr& fill, Block& out) const {
    const Indices at(to->rank());
    store_each(to, at, converted(from, at, fill), out);
  }

  void store_each(const View& to, const Indices& at, const Expr& value, Block& out) const {
    Stmt nest = make(where_, Store{Element{to, at.values}, value});
    if (to->buffer->space != Space::local && to->rank() > 0)
      return out.push_back(at.parallel(where_, to->shape, {nest}));
    for (int axis = to->rank(); axis-- > 0;) nest = counted_loop(where_, at.variables[axis], to->shape[axis], {nest});
    out.push_back(nest);
  }

  Packing packing_;
  Location where_;
};

}  // namespace

Block expand_conversions(const Block& body) {
  Analyzer analyzer;
  return ConversionExpander(body, analyzer).rewrite_block(body);
}

}  // namespace tilepp::lower
