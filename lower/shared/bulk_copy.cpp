#include "analysis/region.h"
#include "analysis/simplify.h"
#include "lower/shared/swizzle_atoms.h"
#include "lower/shared/tensor_copy.h"

namespace tilepp::lower {

using namespace ir;

namespace {

constexpr int bulk_alignment = 16;

bool is_one_run(const Region& region, const std::vector<int64_t>& shape) {
  int64_t dense = 1;
  for (size_t axis = shape.size(); axis-- > 0; dense *= shape[axis])
    if (shape[axis] > 1 && as_integer(region.strides[axis]) != dense) return false;
  return region.unit == size_of(region.dtype);
}

}  // namespace

std::optional<TensorCopyPlan> plan_bulk_copy(const Location& where, const TensorCopyRequest& request,
                                             Lowering& lowering) {
  const std::vector<int64_t> shape = *static_shape(request.tile->shape);
  const AccessPtr tensor(request.global, reads | writes);
  const AccessPtr tile(request.tile, reads | writes);
  const int size = size_of(request.tile->dtype);
  const int64_t bytes = *as_integer(product(request.tile->shape)) * size;
  // A matrix is better off swizzled, by whatever fills it.
  const bool is_matrix = std::ranges::count_if(shape, [](int64_t extent) { return extent > 1; }) > 1 &&
                         SwizzleAtoms::of(request.tile->buffer, lowering);
  if (request.kind == TensorCopy::Kind::add || bytes == 0 || bytes % bulk_alignment != 0 || is_matrix ||
      lowering.is_reordered(request.tile->buffer) || !lowering.aligned_tensors.contains(request.global->buffer) ||
      !is_one_run(tensor.region(), shape) || !is_one_run(tile.region(), shape) ||
      lowering.analyzer.divisor(tile.region().origin) * size % bulk_alignment != 0)
    return std::nullopt;
  const Expr aligned = divisibility_check(tensor.region().origin, bulk_alignment / size, lowering.analyzer);
  if (!aligned) return std::nullopt;

  const std::vector<Expr> first(shape.size(), constant(0));
  std::vector<Expr> last;
  for (const int64_t extent : shape) last.push_back(constant(extent - 1));
  const Expr condition = simplify(both(both(tensor.inside(first), tensor.inside(last)), aligned), lowering.analyzer);
  if (as_integer(condition) == 0) return std::nullopt;
  const bool loads = request.kind == TensorCopy::Kind::load;
  const Expr to = address_of((loads ? tile : tensor).pointer(first), by_async_proxy | starts_writing);
  const Expr from = address_of((loads ? tensor : tile).pointer(first), by_async_proxy | reads);
  return TensorCopyPlan{{},
                        condition,
                        {make(where, BulkCopy{to, from, static_cast<int>(bytes), request.barrier, request.cache,
                                              !lowering.target.has(feature::multicast)})}};
}

}  // namespace tilepp::lower
