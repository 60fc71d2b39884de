#include "tests/sim/matrices.h"

#include <bit>
#include <cmath>
#include <map>

namespace tilepp::sim {

Matrix Matrix::random(int rows, int columns, int seed) {
  Matrix matrix{rows, columns};
  for (uint32_t state = seed; std::ssize(matrix.values) < int64_t{rows} * columns;) {
    state = state * 1664525 + 1013904223;
    matrix.values.push_back(static_cast<float>((state >> 16) % 9) - 4);
  }
  return matrix;
}

Matrix Matrix::transposed() const {
  Matrix result{columns, rows};
  for (int i = 0; i < rows * columns; ++i) result.values.push_back(at(i % rows, i / rows));
  return result;
}

Matrix Matrix::operator*(const Matrix& right) const {
  Matrix result{rows, right.columns};
  for (int i = 0; i < rows * right.columns; ++i) {
    float sum = 0;
    for (int k = 0; k < columns; ++k) sum += at(i / right.columns, k) * right.at(k, i % right.columns);
    result.values.push_back(sum);
  }
  return result;
}

Matrix Matrix::random_scales(int rows, int columns, int seed) {
  Matrix matrix = random(rows, columns, seed);
  for (float& value : matrix.values) value = std::ldexp(1.0F, static_cast<int>(value + 4) % 4 - 1);
  return matrix;
}

Matrix Matrix::scaled(const Matrix& scales) const {
  Matrix result = *this;
  for (size_t i = 0; i < values.size(); ++i) result.values[i] *= scales.values[i / (columns / scales.columns)];
  return result;
}

std::vector<uint8_t> Matrix::encoded(const std::string& type) const {
  struct Encoding {
    int bits;
    int fraction_bits;  // 0 for integers
  };
  static const std::map<std::string, Encoding> kEncodings = {
      {"f32", {32, 23}}, {"f16", {16, 10}}, {"bf16", {16, 7}}, {"e4m3", {8, 3}}, {"e5m2", {8, 2}},
      {"s8", {8, 0}},    {"s32", {32, 0}},  {"u8", {8, 0}},    {"e2m1", {4, 1}}, {"ue8m0", {8, 0}}};
  const auto [bits, fraction_bits] = kEncodings.at(type);
  std::vector<uint8_t> bytes;
  for (const float value : values) {
    uint32_t code = static_cast<int>(value);
    if (fraction_bits != 0 && value != 0) {
      const int bias = (1 << (bits - fraction_bits - 2)) - 1;
      code = (std::bit_cast<uint32_t>(std::abs(value)) - ((127 - bias) << 23)) >> (23 - fraction_bits);
      if (value < 0) code |= 1U << (bits - 1);
    }
    if (type == "ue8m0") code = std::ilogb(value) + 127;
    for (int shift = 0; shift < bits; shift += 8) bytes.push_back(code >> shift);
  }
  if (bits != 4) return bytes;
  for (size_t i = 0; i < bytes.size(); i += 2) bytes[i / 2] = bytes[i] | bytes[i + 1] << 4;
  bytes.resize(bytes.size() / 2);
  return bytes;
}

}  // namespace tilepp::sim
