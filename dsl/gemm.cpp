#include <utility>

#include "dsl/regions.h"
#include "ir/fail.h"

namespace tilepp {
namespace {

void expect_matrix(const ir::View& view, bool is_on_host, const Location& where) {
  if (view->rank() < 2 || (view->rank() > 2 && !is_on_host))
    fail(where, "T.gemm takes matrices, but {} has shape {}; index away the other axes, or use T.view",
         dsl::describe(view), dsl::describe(view->shape));
  if (view->dtype == boolean)
    fail(where, "T.gemm takes numbers, but {} is boolean; copy it to a tile of i8", dsl::describe(view));
}

/// Takes the result of T.scaled apart. The scales come under the operand's own transpose.
ir::View operand_view(dsl::Trace& trace, const Region& operand, bool is_transposed, ir::Scaling& scaling,
                      const Location& where) {
  if (!operand.node() || !operand.node()->scales) return dsl::source_view(trace, operand, where);
  dsl::RegionNode plain = *operand.node();
  const ir::View scales = dsl::source_view(trace, Region(std::exchange(plain.scales, nullptr)), where);
  scaling = {
      {is_transposed && scales->rank() >= 2 ? ir::transposed(scales) : scales}, plain.view->dtype, scales->dtype};
  return dsl::source_view(trace, Region(std::make_shared<const dsl::RegionNode>(std::move(plain))), where);
}

/// `depth_axis` is that of K, counted from the end.
void check_groups(dsl::Trace& trace, const ir::View& operand, const ir::Scaling& scaling, int depth_axis,
                  const Location& where) {
  if (!scaling.is_set()) return;
  const ir::View& scales = scaling.scales[0];
  if (trace.frame(where).level != dsl::Level::host && !(static_shape(operand->shape) && static_shape(scales->shape)))
    fail(where, "in a kernel, T.scaled takes shapes known at compile time, not {} and {}; copy both to tiles",
         dsl::describe(operand->shape), dsl::describe(scales->shape));
  const int axis = operand->rank() + depth_axis;
  const ir::Expr& depth = operand->shape[axis];
  const ir::Expr& groups = scales->shape[axis];
  std::vector<ir::Expr> expected = operand->shape;
  expected[axis] = groups;
  dsl::Message message;
  message << "T.scaled needs scales of the operand's shape, with K divided by the length of a group, but as T.gemm "
          << fmt::format("takes them, with K along axis {}, `{}` is ", axis, operand->buffer->name) << operand->shape
          << fmt::format(" and `{}` is ", scales->buffer->name) << scales->shape;
  const ir::Expr divides = select(0 < groups, eq(depth % max(groups, 1), 0), eq(depth, 0));
  trace.check(both(dsl::shapes_equal(scales->shape, expected), divides), message, where);
}

}  // namespace

Region Builder::scaled(const Region& values, const Region& scales, Location where) {
  dsl::RegionNode node = dsl::node_of(values, where);
  node.scales = std::make_shared<const dsl::RegionNode>(dsl::node_of(scales, where));
  const ir::View& factors = node.scales->view;
  if (const DType dtype = node.view->dtype; !is_float(dtype) && (dtype == boolean || size_of(dtype) > 1))
    fail(where, "T.scaled takes floats, or integers of 4 or 8 bits, but {} is {}; convert it with T.copy",
         dsl::describe(node.view), name_of(dtype));
  if (!is_float(factors->dtype))
    fail(where, "T.scaled takes scales that are floats, but {} is {}; for exponents, view it as f8e8m0",
         dsl::describe(factors), name_of(factors->dtype));
  if (factors->rank() != node.view->rank())
    fail(where, "T.scaled needs scales of the operand's rank, but {} has shape {} and {} has shape {}; use T.view",
         dsl::describe(node.view), dsl::describe(node.view->shape), dsl::describe(factors),
         dsl::describe(factors->shape));
  return Region(std::make_shared<const dsl::RegionNode>(std::move(node)));
}

void Builder::gemm(const Region& a, const Region& b, const Region& c, const GemmOptions& options, Location where) {
  dsl::Trace& trace = *trace_;
  trace.expect_level({dsl::Level::block, dsl::Level::host}, "T.gemm", where);
  ir::Scaling a_scaling;
  ir::Scaling b_scaling;
  const ir::View given_a = operand_view(trace, a, options.transpose_a, a_scaling, where);
  const ir::View given_b = operand_view(trace, b, options.transpose_b, b_scaling, where);
  const ir::View result = dsl::destination_view(trace, c, where);
  for (const ir::View& view : {given_a, given_b, result})
    expect_matrix(view, trace.frame(where).level == dsl::Level::host, where);
  dsl::expect_accumulator("T.gemm", result, where);
  const ir::View left = options.transpose_a ? ir::transposed(given_a) : given_a;
  const ir::View right = options.transpose_b ? ir::transposed(given_b) : given_b;

  dsl::Message message;
  message << "T.gemm needs shapes (M, K), (K, N) and (M, N), but " << dsl::describe(given_a)
          << (options.transpose_a ? ", transposed, is " : " is ") << left->shape << ", " << dsl::describe(given_b)
          << (options.transpose_b ? ", transposed, is " : " is ") << right->shape << " and " << dsl::describe(result)
          << " is " << result->shape << "; check .transpose_a and .transpose_b"
          << (result->rank() > 2 ? ", and that each operand has the leading axes of the result, or none" : "");
  const auto has_shape = [&](const ir::View& operand, const ir::Expr& rows, const ir::Expr& columns) {
    std::vector<ir::Expr> expected(result->shape.begin(),
                                   operand->rank() == 2 ? result->shape.begin() : result->shape.end() - 2);
    expected.insert(expected.end(), {rows, columns});
    return dsl::shapes_equal(operand->shape, expected);
  };
  const ir::Expr& depth = left->shape.back();
  trace.check(both(has_shape(left, result->shape.rbegin()[1], depth), has_shape(right, depth, result->shape.back())),
              message, where);
  check_groups(trace, left, a_scaling, -1, where);
  check_groups(trace, right, b_scaling, -2, where);
  trace.emit(where, ir::Gemm{left,
                             right,
                             result,
                             options.clear_accum,
                             options.tf32,
                             {options.stage, options.order, options.warps_along_m},
                             std::move(a_scaling),
                             std::move(b_scaling)});
}

}  // namespace tilepp
