#pragma once

// The standard library's functions cannot take traced values. Left alone, a call lists dozens of overloads, so these
// catch it and name the remedy.

#include <tilepp/dsl/region.h>

// NOLINTBEGIN(bugprone-macro-parentheses, cert-dcl58-cpp)
namespace std {

#define TILEPP_REFUSE_FOR(function, remedy)                                                                        \
  template <class... Values>                                                                                       \
    requires(tilepp::dsl::Traced<Values> || ...)                                                                   \
  tilepp::Expr function(const Values&...) {                                                                        \
    static_assert(tilepp::dsl::is_allowed<Values...>, "std::" #function " takes no traced value: use T." #remedy); \
    return {};                                                                                                     \
  }
#define TILEPP_REFUSE(function) TILEPP_REFUSE_FOR(function, function)
// clang-format off
TILEPP_REFUSE(abs) TILEPP_REFUSE(exp) TILEPP_REFUSE(exp2) TILEPP_REFUSE(expm1) TILEPP_REFUSE(log) TILEPP_REFUSE(log2)
TILEPP_REFUSE(log10) TILEPP_REFUSE(log1p) TILEPP_REFUSE(sqrt) TILEPP_REFUSE(cbrt) TILEPP_REFUSE(erf) TILEPP_REFUSE(erfc)
TILEPP_REFUSE(sin) TILEPP_REFUSE(cos) TILEPP_REFUSE(tan) TILEPP_REFUSE(asin) TILEPP_REFUSE(acos) TILEPP_REFUSE(atan)
TILEPP_REFUSE(sinh) TILEPP_REFUSE(cosh) TILEPP_REFUSE(tanh) TILEPP_REFUSE(floor) TILEPP_REFUSE(ceil)
TILEPP_REFUSE(trunc) TILEPP_REFUSE(round) TILEPP_REFUSE(rint) TILEPP_REFUSE(pow) TILEPP_REFUSE(atan2)
TILEPP_REFUSE(hypot) TILEPP_REFUSE(fmod) TILEPP_REFUSE(copysign) TILEPP_REFUSE(fma) TILEPP_REFUSE(isnan)
TILEPP_REFUSE(isinf) TILEPP_REFUSE_FOR(fabs, abs) TILEPP_REFUSE_FOR(fmin, min) TILEPP_REFUSE_FOR(fmax, max)
TILEPP_REFUSE(min) TILEPP_REFUSE(max) TILEPP_REFUSE(clamp)
// clang-format on
#undef TILEPP_REFUSE
#undef TILEPP_REFUSE_FOR

    // For operands of one type, the library's own templates would otherwise be the better match.
    template <tilepp::dsl::Traced Value>
    tilepp::Expr min(const Value& /*a*/, const Value& /*b*/) {
  static_assert(tilepp::dsl::is_allowed<Value>, "std::min takes no traced value: use T.min");
  return {};
}
template <tilepp::dsl::Traced Value>
tilepp::Expr max(const Value& /*a*/, const Value& /*b*/) {
  static_assert(tilepp::dsl::is_allowed<Value>, "std::max takes no traced value: use T.max");
  return {};
}

template <class A, class B>
  requires is_same_v<remove_cvref_t<A>, tilepp::Element> || is_same_v<remove_cvref_t<B>, tilepp::Element>
void swap(A&& /*a*/, B&& /*b*/) {
  static_assert(tilepp::dsl::is_allowed<A, B>,
                "std::swap cannot exchange elements: write `Expr old = a(i); a(i) = a(j); a(j) = old;`");
}

}  // namespace std
// NOLINTEND(bugprone-macro-parentheses, cert-dcl58-cpp)
