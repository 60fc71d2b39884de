// The annotated header as ordinary C++: beside the standard library and the embedded language, and at compile time.

#include <gtest/gtest.h>
#include <tilepp/annotated.h>

#include <algorithm>
#include <cmath>

#include "frontend/operations.h"
#include "ir/scalar.h"

namespace tilepp::frontend {
namespace {

// A name is ambiguous in a class derived from two that have it, whatever its overloads.
#define TILEPP_DECLARE(name, ...) int name;
struct EveryName {
  TILEPP_OPERATIONS(TILEPP_DECLARE) TILEPP_COMPOSED_OPERATIONS(TILEPP_DECLARE) int no_such_operation;
};
#undef TILEPP_DECLARE
template <class Language>
struct Both : Language, EveryName {};
#define TILEPP_HAS(Language, name) \
  []<class Probe>(Probe*) { return !requires { &Probe::name; }; }((Both<Language>*)nullptr)

TEST(Operations, AreInTheHeaderTheTranslatorAndTheBuilder) {
#define TILEPP_CHECK_LANGUAGES(name, ...)                               \
  static_assert(TILEPP_HAS(annotated::builtin::Language, name), #name); \
  static_assert(TILEPP_HAS(Builder, name), #name);
  TILEPP_OPERATIONS(TILEPP_CHECK_LANGUAGES)
  TILEPP_COMPOSED_OPERATIONS(TILEPP_CHECK_LANGUAGES)
  static_assert(!TILEPP_HAS(Builder, no_such_operation));
#define TILEPP_NAME(name, ...) #name,
  for (const char* name : {TILEPP_OPERATIONS(TILEPP_NAME)}) EXPECT_TRUE(operation_named(name)) << name;
  EXPECT_FALSE(operation_named("no_such_operation"));
#undef TILEPP_NAME
}

TEST(AnnotatedHeader, ComputesConstantsAsKernelsDo) {
  using annotated::T;
  const auto evaluated = [](ir::Op op, int a, int b) {
    const ir::Scalar operands[] = {ir::Scalar::from_integer(a), ir::Scalar::from_integer(b)};
    return ir::evaluate(op, i64, std::span(operands, ir::info(op).operands))->integer();
  };
  for (int a = -9; a <= 9; ++a) {
    EXPECT_EQ(T.ceil_log2(a), evaluated(ir::Op::ceil_log2, a, 0));
    for (const int b : {-4, -3, -1, 1, 2, 3}) {
      EXPECT_EQ(T.floordiv(a, b), evaluated(ir::Op::floordiv, a, b));
      EXPECT_EQ(T.floormod(a, b), evaluated(ir::Op::floormod, a, b));
      EXPECT_EQ(T.ceildiv(a, b), evaluated(ir::Op::ceildiv, a, b));
      EXPECT_EQ(T.clamp(a, b, 5), std::clamp(a, b, 5));
    }
  }
  EXPECT_TRUE(std::isnan(T.min(1.0f, NAN)) && std::isnan(T.max(NAN, 1.0f)));
  static_assert(T.ceil_log2((1 << 21) + 1) == 22);
  static_assert(sizeof(annotated::half) == 2 && sizeof(annotated::float8_e4m3) == 1);
  static_assert(annotated::type_of<float> == annotated::f32 && annotated::f16 != annotated::bf16);
}

}  // namespace
}  // namespace tilepp::frontend
