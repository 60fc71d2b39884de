#pragma once

// The options and argument wrappers of Builder's operations.

#include <tilepp/dsl/region.h>
#include <tilepp/operation_options.h>

namespace tilepp {

struct TensorOptions {
  bool strided = false;  ///< Takes any strides with the last equal to 1.
  /// Takes exactly these strides, in elements. A `T.dynamic` that stands alone here is bound by the argument,
  /// and may be negative.
  Extents strides = {};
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

using CopyOptions = BasicCopyOptions<Expr>;
using ScanOptions = BasicScanOptions<std::optional, Identity>;
using ReduceOptions = BasicReduceOptions<Identity>;
using AtomicOptions = BasicAtomicOptions<std::optional>;
using CallOptions = BasicCallOptions<Expr>;

/// Text, with the line that passed it.
struct TextOperand {
  std::string_view text;
  Location where;

  template <class T>
    requires std::is_convertible_v<const T&, std::string_view>
  TextOperand(const T& given, Location caller = TILEPP_CALLER) : text(given), where(caller) {}
};

/// An argument of `T.print` or of hand-written code. One of the two is set.
struct ScalarOrRegion {
  Expr scalar;
  Region region;

  ScalarOrRegion(const Region& whole) : region(whole) {}
  template <class T>
    requires std::is_convertible_v<const T&, Expr>
  ScalarOrRegion(const T& value) : scalar(value) {}
};

/// Where an output of `T.ptx` goes. The text may also read a variable, but no element or region.
struct PtxOutput {
  Var* variable = nullptr;
  std::optional<Element> element;
  Region packed;

  PtxOutput(Var& target) : variable(&target) {}
  PtxOutput(Element&& target) : element(target) {}
  PtxOutput(const Region& target) : packed(target) {}
};

struct PtxInputs {
  std::vector<ScalarOrRegion> values;

  PtxInputs() = default;
  PtxInputs(std::initializer_list<ScalarOrRegion> given) : values(given) {}
  PtxInputs(const std::vector<ScalarOrRegion>& given) : values(given) {}
  PtxInputs(const std::vector<Expr>& scalars) : values(scalars.begin(), scalars.end()) {}
};

}  // namespace tilepp
