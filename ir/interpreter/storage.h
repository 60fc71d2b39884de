#pragma once

// Buffers with their values, and views with their numbers.

#include <unordered_map>

#include "ir/expr.h"
#include "ir/interpreter/races.h"

namespace tilepp::ir::interpreter {

using Extents = std::vector<int64_t>;

/// `[2, 3]`.
std::string bracketed(std::span<const int64_t> numbers);
/// The number of elements, 0 if an extent is below 1. It saturates.
int64_t count_of(std::span<const int64_t> shape);
/// The coordinates of the element at `position` in row-major order.
Extents coordinates_of(int64_t position, const Extents& shape);
/// Steps to the next coordinates in row-major order.
void advance(Extents& index, const Extents& shape);

/// A buffer's bytes, and what has been done to them. That is kept for each granule, which is as small as the smallest
/// element that any view has reached. Offsets count bits as if the buffer were dense, so that the records of a strided
/// tensor do not grow with its gaps.
struct Storage {
  /// Without `tensor`, it owns its bytes.
  Storage(Buffer source, Extents extents, Extents pitches, void* tensor, bool is_defined);

  size_t granules() const { return static_cast<size_t>(bits / granule); }
  Scalar read(int64_t offset, DType dtype) const { return Scalar::read_at(address(offset), offset % 8 / 4, dtype); }
  void write(int64_t offset, Scalar value) const { value.write_at(address(offset), offset % 8 / 4); }
  std::byte* address(int64_t offset) const { return data + (is_dense ? offset / 8 : strided(offset / 8)); }
  /// Where the byte that is `offset` bytes in really lies, from `data`.
  int64_t strided(int64_t offset) const;
  /// Splits granules until they are at most `size` bits.
  void refine(int size);
  /// The element that holds the bit at `offset`, as in "element [2, 3] of `tile`".
  std::string describe(int64_t offset) const;

  Buffer buffer;
  Extents shape;
  Extents strides;
  std::vector<std::byte> owned;
  std::byte* data = nullptr;  ///< The first element.
  bool is_dense = true;
  int64_t bits = 0;
  int granule;
  bool read_only = false;
  std::vector<uint8_t> written;  ///< Empty if everything started out defined.
  History by_blocks;
  History by_iterations;
  /// By offset: what an acquire of that element receives.
  std::unordered_map<int64_t, Stamp> published;
};

/// The offset of an element that is outside a global view.
inline constexpr int64_t outside = -1;

/// A View with its expressions evaluated.
struct EvaluatedView {
  struct Level {
    const ViewNode* view;
    Extents shape;
    Extents starts;  ///< These two have one entry for each cut.
    Extents steps;
  };

  Storage* storage = nullptr;
  DType dtype = i64;
  std::vector<Level> levels;  ///< From the view itself down to the whole buffer.

  const Extents& shape() const { return levels.front().shape; }
  /// The element's offset in bits, or `outside`. Outside other memories than global is an error at `where`.
  int64_t locate(std::span<const int64_t> index, const Location& where);
  /// The same for every element, in row-major order.
  std::vector<int64_t> locate_all(const Location& where);

 private:
  int64_t locate_bit(std::span<const int64_t> index, int64_t bit, const Location& where);
  void descend(const Level& level, const Level& base, int64_t& bit);

  Extents index_;
  Extents base_index_;
};

}  // namespace tilepp::ir::interpreter
