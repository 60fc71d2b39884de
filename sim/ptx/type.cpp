#include "sim/ptx/type.h"

#include <utility>

namespace tilepp::sim {

std::optional<Type> find_type(std::string_view name) {
  using enum Type::Kind;
  static constexpr std::pair<std::string_view, Type> kTypes[] = {
      {"pred", {predicate, 1}},
      {"b8", {untyped, 8}},
      {"b16", {untyped, 16}},
      {"b32", {untyped, 32}},
      {"b64", {untyped, 64}},
      {"b128", {untyped, 128}},
      {"u8", {unsigned_integer, 8}},
      {"u16", {unsigned_integer, 16}},
      {"u32", kU32},
      {"u64", kU64},
      {"s8", {signed_integer, 8}},
      {"s16", {signed_integer, 16}},
      {"s32", {signed_integer, 32}},
      {"s64", {signed_integer, 64}},
      {"u16x2", {unsigned_integer, 16, 2}},
      {"s16x2", {signed_integer, 16, 2}},
      {"f64", {f64, 64}},
      {"f32", {f32, 32}},
      {"f32x2", {f32, 32, 2}},
      {"tf32", {tf32, 32}},
      {"f16", {f16, 16}},
      {"f16x2", {f16, 16, 2}},
      {"bf16", {bf16, 16}},
      {"bf16x2", {bf16, 16, 2}},
      {"e4m3x2", {e4m3, 8, 2}},
      {"e5m2x2", {e5m2, 8, 2}},
      {"e4m3", {e4m3, 8}},
      {"e5m2", {e5m2, 8}},
      {"e2m1", {e2m1, 4}},
      {"e2m1x2", {e2m1, 4, 2}},
      {"ue8m0", {ue8m0, 8}},
      {"ue8m0x2", {ue8m0, 8, 2}},
      {"ue4m3", {ue4m3, 8}},
  };
  for (const auto& [spelling, type] : kTypes) {
    if (spelling == name) return type;
  }
  return std::nullopt;
}

}  // namespace tilepp::sim
