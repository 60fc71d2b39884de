#pragma once

// The operations of `T`, from the annotated header to the Builder.

#include <functional>
#include <map>

#include "frontend/memory.h"

// The one list of what `T` can do. A test finds each name in the annotated header, here, and in the Builder.
// The families come from the Builder's own lists, and give X a second argument.
// clang-format off
#define TILEPP_SINGLE_OPERATIONS(X)                                                                               \
  X(Kernel) X(Parallel) X(Serial) X(Unroll) X(Pipelined) X(Threads) X(require) X(print)                           \
  X(alloc_global) X(alloc_shared) X(alloc_fragment) X(alloc_local) X(annotate_layout) X(view) X(transposed)       \
  X(copy) X(fill) X(clear) X(scan_values) X(reduce_values) X(zip) X(gemm) X(segments)                             \
  X(atomic_cas) X(atomic_load) X(atomic_store) X(read)                                                            \
  X(fma) X(clamp) X(isnan) X(isinf) X(if_then_else) X(cast) X(reinterpret) X(infinity)                            \
  X(vote_any) X(vote_all) X(ballot) X(sync_threads) X(sync_warp) X(mbarrier_init) X(mbarrier_arrive)              \
  X(mbarrier_wait) X(try_cancel) X(query_cancel) X(ptx) X(address_of) X(call_kernel_with)                       \
  X(call_device) X(dp4a) X(layout_values) X(scaled)
#define TILEPP_OPERATIONS(X)                                                                                      \
  TILEPP_SINGLE_OPERATIONS(X) TILEPP_UNARY_FUNCTIONS(X) TILEPP_BINARY_FUNCTIONS(X) TILEPP_SCANS(X)                \
  TILEPP_REDUCTIONS(X) TILEPP_ATOMICS(X) TILEPP_SHUFFLES(X) TILEPP_RANDOM(X)
// The annotated header spells these out in C++, in terms of the others.
#define TILEPP_COMPOSED_OPERATIONS(X) X(scan) X(reduce) X(tuple) X(call_kernel) TILEPP_LIBRARY(X)
// clang-format on

namespace tilepp::frontend {

/// A call of something that the annotated header declares.
struct Invocation {
  Builder& builder;
  Memory& memory;
  Location where;
  /// Objects, with `this` first. The options aggregate is not among them.
  std::vector<Value> operands;
  /// The fields of the options aggregate, by name.
  std::map<std::string, Value> options;
  /// That of the result, or of its elements.
  std::optional<DType> dtype;
  /// The variable that the result initializes, if any.
  std::string name;
  /// Calls the operand that is a combiner.
  std::function<Value(const Value& left, const Value& right)> combine;
};

using Operation = Value (*)(const Invocation&);

/// Knows the list above, `slice`, and the members of regions. Null for any other name.
Operation operation_named(std::string_view name);
/// Whether it only computes a value from its operands, and makes no statement.
bool is_pure_operation(std::string_view name);

}  // namespace tilepp::frontend
