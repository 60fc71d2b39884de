#include "tests/sim/matrices.h"

#include <array>
#include <cstdlib>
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

std::vector<uint8_t> Matrix::encoded(const std::string& type) const {
  struct Encoding {
    int bytes;
    std::array<uint32_t, 5> magnitudes;
  };
  static const std::map<std::string, Encoding> kEncodings = {
      {"f32", {4, {0, 0x3f800000, 0x40000000, 0x40400000, 0x40800000}}},
      {"f16", {2, {0, 0x3c00, 0x4000, 0x4200, 0x4400}}},
      {"bf16", {2, {0, 0x3f80, 0x4000, 0x4040, 0x4080}}},
      {"e4m3", {1, {0, 0x38, 0x40, 0x44, 0x48}}},
      {"e5m2", {1, {0, 0x3c, 0x40, 0x42, 0x44}}},
      {"s8", {1, {0, 1, 2, 3, 4}}},
  };
  const Encoding& encoding = kEncodings.at(type);
  std::vector<uint8_t> bytes;
  for (const float value : values) {
    uint32_t code = encoding.magnitudes.at(std::abs(static_cast<int>(value)));
    if (value < 0) code = type == "s8" ? -code : code | 1U << (8 * encoding.bytes - 1);
    for (int i = 0; i < encoding.bytes; ++i) bytes.push_back(code >> (8 * i));
  }
  return bytes;
}

}  // namespace tilepp::sim
