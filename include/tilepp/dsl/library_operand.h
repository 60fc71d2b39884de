#pragma once

// How the Builder hands the operations of library.h their operands.

#include <tilepp/dsl/region.h>
#include <tilepp/library.h>

namespace tilepp {

class Builder;

/// Regions, or a function. It lasts only as long as the call that it is passed to.
class LibraryOperand {
 public:
  /// A function takes one element of `first`: an Expr of a region, a Tuple of a Zip, and otherwise a vector.
  template <class First, class Given>
  LibraryOperand(const First& /*first*/, const Given& given) {
    if constexpr (std::is_convertible_v<const Given&, RegionOrStart>) {
      regions.emplace_back(given);
    } else if constexpr (requires { given.regions; }) {
      regions = {given.regions.begin(), given.regions.end()};
    } else {
      function_ = reinterpret_cast<uintptr_t>(&given);
      call_ = [](uintptr_t erased, const std::vector<Expr>& values) -> Expr {
        return (*reinterpret_cast<const Given*>(erased))(element_of(static_cast<const First*>(nullptr), values));
      };
    }
  }
  explicit LibraryOperand(std::vector<RegionOrStart> given) : regions(std::move(given)) {}

  bool is_function() const { return call_ != nullptr; }
  Expr operator()(const std::vector<Expr>& values) const { return call_(function_, values); }

  std::vector<RegionOrStart> regions;

 private:
  static std::vector<Expr> element_of(const void* /*first*/, const std::vector<Expr>& values) { return values; }
  static Expr element_of(const Region* /*first*/, const std::vector<Expr>& values) { return values[0]; }
  template <size_t N>
  static Tuple<N> element_of(const Zip<N>* /*first*/, const std::vector<Expr>& values) {
    Tuple<N> tuple;
    for (size_t i = 0; i < N; ++i) tuple[i] = values[i];
    return tuple;
  }

  uintptr_t function_ = 0;
  Expr (*call_)(uintptr_t, const std::vector<Expr>&) = nullptr;
};

/// The same as the Builder's members of these names, for code in which the operands are not fixed.
namespace library {
#define TILEPP_DECLARE(name, Options, fewest, most) \
  void name(Builder& T, const std::vector<LibraryOperand>& operands, const Options& options, const Location& where);
TILEPP_LIBRARY(TILEPP_DECLARE)
#undef TILEPP_DECLARE
}  // namespace library

}  // namespace tilepp
