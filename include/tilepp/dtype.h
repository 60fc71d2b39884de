#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace tilepp {

/// The type of a scalar, or of a region's elements.
enum class DType : uint8_t { boolean, i8, i16, i32, i64, u8, u16, u32, u64, f8e4m3, f8e5m2, f16, bf16, f32, f64 };
using enum DType;

/// Sizes, indices and loop variables.
using index_t = int64_t;

constexpr bool is_float(DType type) { return type >= f8e4m3; }
constexpr bool is_integer(DType type) { return type >= i8 && type <= u64; }
constexpr bool is_signed_integer(DType type) { return type >= i8 && type <= i64; }
/// The floats of 8 and 16 bits, which compute in f32.
constexpr bool is_narrow_float(DType type) { return type >= f8e4m3 && type <= bf16; }

/// Bytes that an element takes in memory.
constexpr int size_of(DType type) {
  constexpr int sizes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 1, 1, 2, 2, 4, 8};
  return sizes[static_cast<int>(type)];
}

constexpr std::string_view name_of(DType type) {
  constexpr std::string_view names[] = {"boolean", "i8",     "i16",    "i32", "i64",  "u8",  "u16", "u32",
                                        "u64",     "f8e4m3", "f8e5m2", "f16", "bf16", "f32", "f64"};
  return names[static_cast<int>(type)];
}

constexpr DType integer_type(int bytes, bool is_signed) {
  if (bytes == 1) return is_signed ? i8 : u8;
  if (bytes == 2) return is_signed ? i16 : u16;
  if (bytes == 4) return is_signed ? i32 : u32;
  return is_signed ? i64 : u64;
}

/// The dtype of a C++ type. Specialize it for a 16-bit or 8-bit float type of your own.
template <class E>
inline constexpr DType type_of = [] {
  static_assert(std::is_arithmetic_v<E> && sizeof(E) <= 8, "specialize tilepp::type_of for this type");
  if (std::is_same_v<std::remove_cv_t<E>, bool>) return boolean;
  if (std::is_floating_point_v<E>) return sizeof(E) == 4 ? f32 : f64;
  return integer_type(sizeof(E), std::is_signed_v<E>);
}();

}  // namespace tilepp
