#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace tilepp {

/// The type of a scalar, or of a region's elements.
// clang-format off
enum class DType : uint8_t {
  boolean, i8, i16, i32, i64, u8, u16, u32, u64, f8e4m3, f8e5m2, f16, bf16, f32, f64, f4e2m1, f8e8m0, i4, u4
};
// clang-format on
using enum DType;

/// Sizes, indices and loop variables.
using index_t = int64_t;

struct DTypeInfo {
  std::string_view name;
  int bits;
  char kind;  ///< As in NumPy: 'b', 'i', 'u' or 'f'.
};

/// In the order of DType.
inline constexpr DTypeInfo dtype_table[] = {
    {"boolean", 8, 'b'}, {"i8", 8, 'i'},     {"i16", 16, 'i'},  {"i32", 32, 'i'}, {"i64", 64, 'i'},
    {"u8", 8, 'u'},      {"u16", 16, 'u'},   {"u32", 32, 'u'},  {"u64", 64, 'u'}, {"f8e4m3", 8, 'f'},
    {"f8e5m2", 8, 'f'},  {"f16", 16, 'f'},   {"bf16", 16, 'f'}, {"f32", 32, 'f'}, {"f64", 64, 'f'},
    {"f4e2m1", 4, 'f'},  {"f8e8m0", 8, 'f'}, {"i4", 4, 'i'},    {"u4", 4, 'u'}};

constexpr const DTypeInfo& info(DType type) { return dtype_table[static_cast<int>(type)]; }
constexpr std::string_view name_of(DType type) { return info(type).name; }
constexpr int width_in_bits(DType type) { return info(type).bits; }
/// Bytes that an element takes on its own. In a region, two of 4 bits share one.
constexpr int size_of(DType type) { return (width_in_bits(type) + 7) / 8; }

constexpr bool is_float(DType type) { return info(type).kind == 'f'; }
constexpr bool is_signed_integer(DType type) { return info(type).kind == 'i'; }
constexpr bool is_integer(DType type) { return is_signed_integer(type) || info(type).kind == 'u'; }
/// The floats of 16 bits or fewer, which compute in f32.
constexpr bool is_narrow_float(DType type) { return is_float(type) && width_in_bits(type) <= 16; }
/// Two elements share a byte, the first in its low half.
constexpr bool is_packed(DType type) { return width_in_bits(type) == 4; }
/// The dtypes that only hold values. Arithmetic takes them as f32 or i32.
constexpr bool is_storage_only(DType type) { return is_packed(type) || type == f8e8m0; }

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
