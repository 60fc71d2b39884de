#pragma once

// Rules for the storage-only dtypes and for scaled operands, on which the DSL, the interpreter and lowering agree.

#include "ir/stmt.h"

namespace tilepp::ir {

/// An ordinary dtype that holds every value of `dtype`: bf16, i8 or u8. An ordinary one is its own.
DType wider_type(DType dtype);

/// The dtype to which an element times its scale is rounded. It is bf16 wherever that has the digits for the product.
DType scaled_type(DType element, DType scale);
/// The dtype of what the gemm multiplies.
inline DType multiplied_type(const View& operand, const Scaling& scaling) {
  return scaling.is_set() ? scaled_type(scaling.element_type, scaling.scale_type) : operand->dtype;
}
/// As `gemm_accumulator_type`, with the scales.
DType accumulator_type(const Gemm& gemm);

/// How a view of 4-bit elements can consist of whole bytes.
struct ByteRows {
  int axis;                ///< The one along which neighbours share a byte.
  std::vector<Expr> even;  ///< The starts and extents that must be even, at every level of the view.
};
/// Nothing if the view indexes that axis away, or steps along it.
std::optional<ByteRows> byte_rows(const View& view);

/// The lowest level of `view` from which on up all elements have one width.
View root_of(View view);
/// `view` with `replacement`, and its dtype, in the place of its root.
View rerooted(const View& view, const View& replacement);

}  // namespace tilepp::ir
