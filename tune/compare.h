#pragma once

// Searches results on the host, so that no kernel vouches for another.

#include <tilepp/tune.h>

#include "ir/scalar.h"

namespace tilepp::tuning {

/// A tensor's elements, in row-major order. One of 4 bits fills both halves of a byte of its own.
class Values {
 public:
  /// A copy, whose room is made by `jobs` threads.
  Values(const Tensor& tensor, int jobs);
  /// Of a tensor that does not change. One that lies in the host's memory in this order needs no copy.
  static Values of_constant(const Tensor& tensor, int jobs);

  /// Copies the tensor again, which is much faster than making new room.
  void refresh();
  DType dtype() const { return tensor_.dtype(); }
  index_t size() const { return size_; }
  const std::byte* address_of(index_t position) const { return first_ + position * size_of(dtype()); }
  ir::Scalar operator[](index_t position) const { return ir::Scalar::read(address_of(position), dtype()); }
  /// "(2, 3)"
  std::string indices_of(index_t position) const;

 private:
  explicit Values(const Tensor& tensor);

  Tensor tensor_;
  index_t size_;
  std::unique_ptr<std::byte[]> copy_;
  const std::byte* first_;
};

/// How far a float may be from its answer: the user's tolerance, or `share` of the answer's size plus a typical one's.
struct Closeness {
  std::optional<Tolerance> tolerance;
  double share = 0;
};
/// The share for rounding errors in a `result` that is computed from `inputs`.
double usual_share(DType result, std::span<const DType> inputs);

// These give the first such position, and use `jobs` threads.

/// Integers must be equal. A NaN matches a NaN, and an infinity only itself.
std::optional<index_t> find_difference(const Values& result, const Values& answer, const Closeness& closeness,
                                       int jobs);
/// Where every bit of `first` is set, and none of `second` if that is given.
std::optional<index_t> find_unwritten(const Values& first, const Values* second, int jobs);

}  // namespace tilepp::tuning
