#pragma once

// The options of `T`'s operations, for both forms of the language. Those that the IR stores are in options.h.
//
// The `tilepp` command binds each field of these two headers, and of library.h, by its name. Its build finds the names
// on lines of the form `  Type name = default;`. A struct is a template where each form has its own type for a field.

#include <tilepp/options.h>

namespace tilepp {

struct PipelineOptions {
  int num_stages = 2;
};

template <class Scalar>
struct BasicCopyOptions {
  Scalar fill = 0;     ///< What elements outside the source read as.
  int num_stages = 0;  ///< In a T.Pipelined loop, this copy's own number of stages.
  Role role = Role::any;
  Cache cache = Cache::normal;
};

template <template <class> class Optional, class Scalars>
struct BasicScanOptions {
  Optional<int> dim = {};  ///< Required above rank 1.
  bool reverse = false;
  bool exclusive = false;
  Scalars identity = {};  ///< For `T.scan`, which needs it to be exclusive: one value for each region.
};

template <class Scalars>
struct BasicReduceOptions {
  int dim = -1;
  bool clear = true;      ///< If false, the destination's old value takes part.
  Scalars identity = {};  ///< For `T.reduce`.
};

struct GemmOptions {
  bool transpose_a = false;
  bool transpose_b = false;
  bool clear_accum = false;  ///< `c = a * b`, whatever `c` held.
  bool tf32 = false;         ///< f32 operands may be rounded to 10 bits of mantissa, for the tensor cores.
  int stage = -1;            ///< 1 puts the gemm off until the loop's next trip, and 0 keeps it in its own.
  int order = 0;             ///< Among gemms that could start, the lowest does.
  int warps_along_m = 0;     ///< How many of the block's warps share the rows of `c`. The others share its columns.
};

template <template <class> class Optional>
struct BasicAtomicOptions {
  /// By default relaxed; but acquire for `atomic_load`, and release for `atomic_store`.
  Optional<MemoryOrder> order = {};
};

template <class Size>
struct BasicCallOptions {
  Size shared_bytes = 0;  ///< Dynamic shared memory.
};

/// What `T.query_cancel` gives when no block was cancelled.
inline constexpr uint32_t no_block = 0xFFFFFFFF;

}  // namespace tilepp
