#include "tune/compare.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "ir/float_format.h"
#include "runtime/backend.h"
#include "runtime/shapes.h"
#include "runtime/stopwatch.h"
#include "tune/threads.h"

namespace tilepp::tuning {
namespace {

using Found = std::optional<index_t>;

/// The first position that `search(begin, end)` finds in any part of 0 to `size`.
Found find_in_parts(index_t size, int jobs, const std::function<Found(index_t, index_t)>& search) {
  constexpr index_t part_size = 1 << 18;
  std::vector<Found> found((size + part_size - 1) / part_size);
  std::atomic<index_t> bound = size;  // Parts that start after something was found cannot hold the first.
  in_parallel(found.size(), jobs, [&](size_t part) {
    const index_t begin = static_cast<index_t>(part) * part_size;
    if (begin < bound) found[part] = search(begin, std::min(begin + part_size, size));
    if (found[part]) bound = begin;
  });
  const auto first = std::ranges::find_if(found, &Found::has_value);
  return first == found.end() ? std::nullopt : *first;
}

template <class T>
T load(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

/// Reads elements as doubles. Outputs have up to billions, so the common dtypes take short cuts.
class Doubles {
 public:
  explicit Doubles(const Values& values) : values_(values), first_(values.address_of(0)), dtype_(values.dtype()) {
    if (dtype_ == f16 || dtype_ == bf16)
      for (uint64_t bits = 0; bits <= UINT16_MAX; ++bits) table_.push_back(ir::decode_narrow(bits, dtype_));
  }

  double operator[](index_t position) const {
    if (dtype_ == f32) return load<float>(first_ + position * 4);
    return table_.empty() ? values_[position].to_double() : table_[load<uint16_t>(first_ + position * 2)];
  }

 private:
  const Values& values_;
  const std::byte* first_;
  DType dtype_;
  std::vector<double> table_;
};

/// The median size of some of the finite, nonzero elements from `begin` to `end`.
double typical_size(const Doubles& values, index_t begin, index_t end) {
  const index_t step = (end - begin) / 4096 | 1;  // Odd, so that it visits all columns of most matrices.
  std::vector<double> sizes;
  for (index_t at = begin; at < end; at += step)
    if (std::isnormal(values[at])) sizes.push_back(std::abs(values[at]));
  return sizes.empty() ? 0 : runtime::median(std::move(sizes));
}

Found find_unequal(const Values& result, const Values& answer, index_t begin, index_t end) {
  for (index_t at = begin; at < end; ++at) {
    const ir::Scalar ours = result[at];
    const ir::Scalar theirs = answer[at];
    if (ours.to_double() != theirs.to_double() || (!is_float(theirs.dtype) && ours.bits != theirs.bits)) return at;
  }
  return std::nullopt;
}

class FloatSearch {
 public:
  FloatSearch(const Values& result, const Values& answer, const Closeness& closeness)
      : result_(result),
        answer_(answer),
        size_(answer.size()),
        share_(closeness.tolerance ? 0 : closeness.share),
        tolerance_(closeness.tolerance.value_or(Tolerance{share_, share_ * typical_size(answer_, 0, size_)})) {
    // Subnormal results are rounded to whole steps of this.
    if (!closeness.tolerance) tolerance_.absolute += ir::Scalar{result.dtype(), 1}.to_double();
  }

  Found find(index_t begin, index_t end) const {
    for (index_t at = begin; at < end; ++at)
      if (!is_close(at)) return at;
    return std::nullopt;
  }

 private:
  bool is_close(index_t at) const {
    const double ours = result_[at];
    const double theirs = answer_[at];
    if (!std::isfinite(ours) || !std::isfinite(theirs))
      return ours == theirs || (std::isnan(ours) && std::isnan(theirs));
    const double excess = std::abs(ours - theirs) - tolerance_.relative * std::abs(theirs);
    if (excess <= tolerance_.absolute) return true;
    // A sum that happens to cancel keeps the error of its neighbours, and some rows are far larger than the typical.
    constexpr index_t reach = 32;
    return excess <= share_ * typical_size(answer_, std::max<index_t>(at - reach, 0), std::min(at + reach, size_));
  }

  Doubles result_;
  Doubles answer_;
  index_t size_;
  double share_;
  Tolerance tolerance_;
};

template <class Bits>
Found find_untouched(const std::byte* first, const std::byte* second, index_t begin, index_t end) {
  for (index_t at = begin; at < end; ++at)
    if (load<Bits>(first + at * sizeof(Bits)) == std::numeric_limits<Bits>::max() &&
        (!second || load<Bits>(second + at * sizeof(Bits)) == 0))
      return at;
  return std::nullopt;
}

double share_of(DType dtype) {
  switch (dtype) {
    case f8e8m0: return 1;
    case f4e2m1: return 0x1p-1;
    case f8e5m2: return 0x1p-2;
    case f8e4m3: return 0x1p-3;
    case bf16: return 0x1p-5;
    case f16: return 0x1p-7;
    case f32: return 1e-4;
    case f64: return 1e-10;
    default: return 0;
  }
}

}  // namespace

Values::Values(const Tensor& tensor)
    : tensor_(tensor), size_(tensor.size()), first_(static_cast<const std::byte*>(tensor.data())) {}

Values::Values(const Tensor& tensor, int jobs) : Values(tensor) {
  const size_t bytes = size_ * size_of(dtype());
  copy_ = std::make_unique_for_overwrite<std::byte[]>(bytes);
  first_ = copy_.get();
  // In a virtual machine, the first touch of the pages takes seconds for each gigabyte.
  constexpr size_t part_bytes = 1 << 22;
  in_parallel(bytes / part_bytes, jobs, [&](size_t part) { std::memset(&copy_[part * part_bytes], 0, part_bytes); });
  refresh();
}

void Values::refresh() {
  tensor_.read(copy_.get(), dtype());
  for (index_t at = is_packed(dtype()) ? size_ : 0; at-- > 0;)
    copy_[at] = static_cast<std::byte>(ir::Scalar::read_at(copy_.get(), at, u4).bits * 0x11);
}

Values Values::of_constant(const Tensor& tensor, int jobs) {
  const bool is_on_host = runtime::Backend::of(tensor).kind() == DeviceKind::reference;
  return is_on_host && !is_packed(tensor.dtype()) && tensor.strides() == runtime::dense_strides(tensor.shape())
             ? Values(tensor)
             : Values(tensor, jobs);
}

std::string Values::indices_of(index_t position) const {
  Shape indices = tensor_.shape();
  for (size_t axis = indices.size(); axis-- > 0; position /= tensor_.shape()[axis])
    indices[axis] = position % tensor_.shape()[axis];
  return runtime::to_string(indices);
}

double usual_share(DType result, std::span<const DType> inputs) {
  double share = share_of(result);
  // Kernels keep values in their inputs' dtype on the way, but in nothing coarser than bf16.
  for (const DType input : inputs) share = std::max(share, std::min(share_of(input), share_of(bf16)));
  return share;
}

Found find_difference(const Values& result, const Values& answer, const Closeness& closeness, int jobs) {
  std::optional<FloatSearch> floats;
  if (is_float(result.dtype())) floats.emplace(result, answer, closeness);
  return find_in_parts(result.size(), jobs, [&](index_t begin, index_t end) -> Found {
    const std::byte* ours = result.address_of(begin);
    if (result.dtype() == answer.dtype() && !std::memcmp(ours, answer.address_of(begin), result.address_of(end) - ours))
      return std::nullopt;
    return floats ? floats->find(begin, end) : find_unequal(result, answer, begin, end);
  });
}

Found find_unwritten(const Values& first, const Values* second, int jobs) {
  const int bytes = size_of(first.dtype());
  const auto search = bytes == 1   ? find_untouched<uint8_t>
                      : bytes == 2 ? find_untouched<uint16_t>
                      : bytes == 4 ? find_untouched<uint32_t>
                                   : find_untouched<uint64_t>;
  return find_in_parts(first.size(), jobs, [&](index_t begin, index_t end) {
    return search(first.address_of(0), second ? second->address_of(0) : nullptr, begin, end);
  });
}

}  // namespace tilepp::tuning
