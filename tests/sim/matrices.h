// Matrices of small integers, whose products are exact in every type that tensor cores take.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tilepp::sim {

struct Matrix {
  // Pseudo-random values from -4 to 4.
  static Matrix random(int rows, int columns, int seed);
  // Powers of two from 1/2 to 4.
  static Matrix random_scales(int rows, int columns, int seed);

  float at(int row, int column) const { return values[static_cast<size_t>(row) * columns + column]; }
  Matrix transposed() const;
  // Each scale is for a group of neighbours in a row.
  Matrix scaled(const Matrix& scales) const;
  Matrix operator*(const Matrix& right) const;
  // Row-major, as "f32", "f16", "bf16", "e4m3", "e5m2", "s8", "u8", "s32", "ue8m0", or "e2m1" with two in a byte.
  // The type must hold the values exactly.
  std::vector<uint8_t> encoded(const std::string& type) const;

  int rows = 0;
  int columns = 0;
  std::vector<float> values;
};

}  // namespace tilepp::sim
