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

}  // namespace

void Builder::gemm(const Region& a, const Region& b, const Region& c, const GemmOptions& options, Location where) {
  dsl::Trace& trace = *trace_;
  trace.expect_level({dsl::Level::block, dsl::Level::host}, "T.gemm", where);
  const ir::View given_a = dsl::source_view(trace, a, where);
  const ir::View given_b = dsl::source_view(trace, b, where);
  const ir::View result = dsl::destination_view(trace, c, where);
  for (const ir::View& view : {given_a, given_b, result})
    expect_matrix(view, trace.frame(where).level == dsl::Level::host, where);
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
  trace.emit(where, ir::Gemm{left,
                             right,
                             result,
                             options.clear_accum,
                             options.tf32,
                             {options.stage, options.order, options.warps_along_m}});
}

}  // namespace tilepp
