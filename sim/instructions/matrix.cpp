#include "sim/instructions/matrix.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "sim/instructions/float8_sum.h"
#include "sim/instructions/float_format.h"
#include "sim/machine/launch.h"

namespace tilepp::sim {
namespace {

constexpr Lanes kZeroLanes{};

// The value of each bit pattern of a type of up to 16 bits.
template <Type::Kind kind, uint8_t bits>
const float* value_table() {
  static const std::vector<float> table = [] {
    const Type type{kind, bits};
    std::vector<float> values(size_t{1} << bits);
    for (size_t code = 0; code < values.size(); ++code) {
      values[code] =
          static_cast<float>(type.is_floating() ? FloatFormat(type).decode(code)
                                                : static_cast<double>(static_cast<int64_t>(Extend(type)(code))));
    }
    return values;
  }();
  return table.data();
}

const float* values_of(Type type) {
  switch (type.kind) {
    case Type::f16: return value_table<Type::f16, 16>();
    case Type::bf16: return value_table<Type::bf16, 16>();
    case Type::e4m3: return value_table<Type::e4m3, 8>();
    case Type::e5m2: return value_table<Type::e5m2, 8>();
    case Type::e2m1: return value_table<Type::e2m1, 4>();
    case Type::ue8m0: return value_table<Type::ue8m0, 8>();
    case Type::ue4m3: return value_table<Type::ue4m3, 8>();
    case Type::signed_integer: return value_table<Type::signed_integer, 8>();
    default: return value_table<Type::unsigned_integer, 8>();
  }
}

bool is_multiplicand(Type type) {
  return type.count == 1 && type.kind < Type::e2m1 &&
         (type.kind >= Type::tf32 || (type.kind != Type::untyped && type.bits == 8));
}

}  // namespace

MatrixProduct::MatrixProduct(Decoder& decoder)
    : d_type(decoder.type()), a_type(decoder.type()), b_type(decoder.type()), saturates_(decoder.take("satfinite")) {
  const std::string shape(decoder.take_shape());
  const bool has_shape = std::sscanf(shape.c_str(), "m%3dn%3dk%3d", &rows, &columns, &depth) == 3;
  if (!is_multiplicand(a_type) || !is_multiplicand(b_type) || a_type.bits != b_type.bits || d_type.bytes() != 4 ||
      d_type.kind != (a_type.is_floating() ? Type::f32 : Type::signed_integer)) {
    Decoder::reject("the simulator multiplies f16, bf16, tf32 and 8-bit floats into f32, and 8-bit integers into s32");
  }
  if (!has_shape || (depth_bytes() != 16 && depth_bytes() != 32) || columns < 8 || columns > 256 || columns % 8 != 0) {
    Decoder::reject("there is no such shape for these types");
  }
}

void MatrixProduct::decode(Type type, const std::byte* data, int bytes, float* values, int stride) {
  const auto each = [&]<class Code>(Code code, auto convert) {
    for (size_t offset = 0; offset < static_cast<size_t>(bytes); offset += sizeof code, values += stride) {
      std::memcpy(&code, data + offset, sizeof code);
      *values = convert(code);
    }
  };
  if (type.kind == Type::tf32) return each(uint32_t{}, [](uint32_t code) { return as_float(code & 0xffffe000); });
  if (type.kind == Type::ue4m3 &&
      std::any_of(data, data + bytes, [](std::byte code) { return code >= std::byte{0x80}; }))
    fail(FaultKind::illegal_instruction, "a ue4m3 scale has its top bit set, which must be 0; scales have no sign");
  if (type.kind == Type::e2m1) {
    const float* table = values_of(type);
    if (type.bits == 8) return each(uint8_t{}, [&](unsigned code) { return table[(code >> 2) % 16]; });
    for (int i = 0; i < 2 * bytes; ++i, values += stride)
      *values = table[(std::to_integer<int>(data[i / 2]) >> i % 2 * 4) % 16];
    return;
  }
  const auto look_up = [table = values_of(type)](unsigned code) { return table[code]; };
  return type.bits == 16 ? each(uint16_t{}, look_up) : each(uint8_t{}, look_up);
}

MatrixProduct::Rows MatrixProduct::read_a(const Warp& warp, const std::vector<Register>& fragment) const {
  Rows a;
  for (int row = 0; row < kWarpRows; ++row) {
    std::array<uint32_t, 8> words{};
    for (int word = 0; word < depth_bytes() / 4; ++word) {
      words[word] = warp.read(fragment[word / 4 * 2 + row / 8])[row % 8 * 4 + word % 4];
    }
    decode(a_type, reinterpret_cast<const std::byte*>(words.data()), depth_bytes(), a[row].data(), 1);
  }
  return a;
}

int MatrixProduct::float8_group(const Warp& warp) const {
  if (a_type.bits != 8 || !a_type.is_floating()) return 0;
  if (rows > kWarpRows) return 32;
  return warp.launch.options.arch == "sm_89" ? 16 : 0;
}

void MatrixProduct::accumulate(Warp& warp, const Rows& a, const float* b, float scale, const std::vector<Register>& c,
                               const std::vector<Register>& d) const {
  warp.counters().tensor_flops += uint64_t{2} * kWarpRows * columns * depth;
  const auto add = [&](uint64_t before, float product) -> uint64_t {
    if (d_type.is_floating()) return bits_of(as_float(before) + product * scale);
    const int64_t sum = static_cast<int32_t>(before) + static_cast<int64_t>(product);
    return saturates_ ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
  };
  const int group = float8_group(warp);
  std::vector<Float8Line> a_lines;
  for (int row = 0; group != 0 && row < kWarpRows; ++row) a_lines.emplace_back(a_type, a[row].data(), depth, 1, scale);
  for (int first = 0; first < columns; first += 8) {
    std::array<std::array<float, 8>, kWarpRows> sums{};
    for (int k = 0; k < depth; ++k) {
      std::array<float, 8> right;
      std::copy_n(b + k * columns + first, 8, right.begin());
      for (int row = 0; row < kWarpRows; ++row) {
#pragma GCC unroll 8
        for (int column = 0; column < 8; ++column) sums[row][column] += a[row][k] * right[column];
      }
    }
    std::array<Lanes, 4> results;
    for (int i = 0; i < 4; ++i) {
      const Lanes& before = c.empty() ? kZeroLanes : warp.read(c[first / 2 + i]);
      for (int lane = 0; lane < kLanes; ++lane)
        results[i][lane] = add(before[lane], sums[i / 2 * 8 + lane / 4][lane % 4 * 2 + i % 2]);
    }
    // The sums in f32 have settled which results are infinite or NaN.
    for (int column = 0; group != 0 && column < 8; ++column) {
      const Float8Line b_line(b_type, b + first + column, depth, columns, 1);
      for (int row = 0; row < kWarpRows; ++row) {
        const int i = row / 8 * 2 + column % 2;
        const int lane = row % 8 * 4 + column / 2;
        if (!std::isfinite(as_float(results[i][lane]))) continue;
        const float before = c.empty() ? 0 : as_float(warp.read(c[first / 2 + i])[lane]);
        results[i][lane] = bits_of((group == 32 ? float8_sum<32> : float8_sum<16>)(a_lines[row], b_line, before));
      }
    }
    for (int i = 0; i < 4; ++i) warp.lanes(d[first / 2 + i]) = results[i];
  }
}

}  // namespace tilepp::sim
