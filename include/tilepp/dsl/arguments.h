#pragma once

// The options and argument wrappers of Builder's operations.

#include <tilepp/dsl/region.h>
#include <tilepp/options.h>

namespace tilepp {

struct TensorOptions {
  bool strided = false;  ///< Takes any strides with the last equal to 1.
  /// Takes exactly these strides, in elements. A `T.dynamic` that stands alone here is bound by the argument.
  Extents strides = {};
};

struct PipelineOptions {
  int num_stages = 2;
};

struct CopyOptions {
  Expr fill = 0;  ///< What elements outside the source read as.
};

/// A custom combiner's identity: one value for each region.
struct Identity {
  std::vector<Expr> values;

  Identity() = default;
  Identity(std::initializer_list<Expr> several) : values(several) {}
  template <size_t N>
  Identity(const Tuple<N>& several) : values(several.begin(), several.end()) {}
  template <class T>
    requires std::is_convertible_v<const T&, Expr>
  Identity(const T& one) : values(1, one) {}
};

struct ScanOptions {
  std::optional<int> dim = {};  ///< Required above rank 1.
  bool reverse = false;
  bool exclusive = false;
  Identity identity = {};  ///< For `T.scan`, which needs it to be exclusive.
};

struct ReduceOptions {
  int dim = -1;
  bool clear = true;       ///< If false, the destination's old value takes part.
  Identity identity = {};  ///< For `T.reduce`.
};

struct GemmOptions {
  bool transpose_a = false;
  bool transpose_b = false;
  bool clear_accum = false;  ///< `c = a * b`, whatever `c` held.
  bool tf32 = false;         ///< f32 operands may be rounded to 10 bits of mantissa, for the tensor cores.
};

struct SortOptions {
  int dim = -1;
  bool descending = false;
};

struct AtomicOptions {
  /// By default relaxed; but acquire for `atomic_load`, and release for `atomic_store`.
  std::optional<MemoryOrder> order = {};
};

/// What `T.query_cancel` gives when no block was cancelled.
inline constexpr uint32_t no_block = 0xFFFFFFFF;

struct CallOptions {
  Expr shared_bytes = 0;  ///< Dynamic shared memory.
};

/// Text, with the line that passed it.
struct TextOperand {
  std::string_view text;
  Location where;

  template <class T>
    requires std::is_convertible_v<const T&, std::string_view>
  TextOperand(const T& given, Location caller = TILEPP_CALLER) : text(given), where(caller) {}
};

/// An argument of `T.print` or `T.call_kernel`. One of the two is set.
struct ScalarOrRegion {
  Expr scalar;
  Region region;

  ScalarOrRegion(const Region& whole) : region(whole) {}
  template <class T>
    requires std::is_convertible_v<const T&, Expr>
  ScalarOrRegion(const T& value) : scalar(value) {}
};

/// Where an output of `T.ptx` goes. The text may also read a variable, but not an element.
struct PtxOutput {
  Var* variable = nullptr;
  std::optional<Element> element;

  PtxOutput(Var& target) : variable(&target) {}
  PtxOutput(Element&& target) : element(target) {}
};

}  // namespace tilepp
