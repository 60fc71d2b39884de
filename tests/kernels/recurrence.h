#pragma once

// y[i] = gain[i] * y[i - 1] + value[i], in integers that wrap: a combiner whose operands must stay in order.

#include <utility>

#include "tests/kernels/harness.h"

namespace tilepp::test {

inline constexpr auto compose = [](const auto& left, const auto& right) {
  return Builder::tuple(left[0] * right[0], right[0] * left[1] + right[1]);
};

struct Recurrence {
  Array gains;
  Array values;

  Recurrence(Array given_gains, Array given_values) : gains(std::move(given_gains)), values(std::move(given_values)) {}
  /// Odd gains never forget an earlier value.
  explicit Recurrence(const Shape& shape)
      : gains(mapped(whole_numbers(shape, u32, 0, 9, 1), u32, [](Real draw) { return 2 * draw + 1; })),
        values(whole_numbers(shape, u32, 0, 9, 2)) {}

  /// It starts afresh where `restarts` holds for the position along the axis.
  Recurrence scanned(
      const ScanOrder& order, const std::function<bool(index_t)>& restarts = [](index_t) { return false; }) const {
    Recurrence result = *this;
    Shape lines = gains.shape;
    const index_t length = std::exchange(lines[order.axis], 1);
    for_each_index(lines, [&](Index at) {
      std::pair<uint32_t, uint32_t> total(1, 0);
      for (index_t step = 0; step < length; ++step) {
        at[order.axis] = order.reverse ? length - 1 - step : step;
        if (restarts(at[order.axis])) total = {1, 0};
        const auto gain = static_cast<uint32_t>(gains.at(at));
        const std::pair<uint32_t, uint32_t> before =
            std::exchange(total, {total.first * gain, gain * total.second + static_cast<uint32_t>(values.at(at))});
        std::tie(result.gains.at(at), result.values.at(at)) = order.exclusive ? before : total;
      }
    });
    return result;
  }

  Zip<2> given_to(TestProgram& T) const { return {{T.given(gains), T.given(values)}}; }
  Zip<2> expected_of(TestProgram& T) const { return {{T.expecting(gains), T.expecting(values)}}; }
};

}  // namespace tilepp::test
