#pragma once

#include "ir/function.h"

namespace tilepp::lower {

/// Rewrites the storage-only dtypes away, in a function whose host level has no operations on regions left.
///
/// Their buffers become bytes, and each such parameter gets its `storage`. Scalars of i4 and u4 become i32. Scalars of
/// the two floats stay, since a thread converts them like any other narrow float. A gemm keeps its scales, and a
/// scaled 4-bit operand is a view of its bytes, with K halved.
ir::Function store_as_bytes(const ir::Function& function);

// The steps before the last. They leave the dtypes as they are.

/// Gives a kernel a second copy, for when the host finds even what its 4-bit rows need to be whole bytes.
ir::Block branch_on_even_rows(const ir::Block& body);
/// Turns copies and fills into ones of bytes, or else into loops over elements, and widens the operands of gemms.
ir::Block expand_conversions(const ir::Block& body);
/// Joins two iterations of a Parallel loop wherever they store the two halves of a byte.
ir::Block pair_stores(const ir::Block& body);

}  // namespace tilepp::lower
