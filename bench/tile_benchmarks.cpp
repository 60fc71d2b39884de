// The samples' kernels that are bound by memory bandwidth.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "bench/benchmark.h"
#include "samples/rms_norm/kernel.h"
#include "samples/row_cumsum/kernel.h"
#include "samples/softmax/kernel.h"
#include "samples/transpose/kernel.h"
#include "tune/threads.h"

namespace tilepp::bench {
namespace {

constexpr int columns = peer_columns;

/// The sample as it stands, then with each number of threads.
std::vector<Tuning> by_threads(const std::function<Program()>& usual, const std::function<Program(int)>& with) {
  std::vector<Tuning> tunings = {{default_tuning, usual}};
  for (const int threads : {64, 128, 256, 512, 1024})
    tunings.push_back({fmt::format("threads={}", threads), [=] { return with(threads); }});
  return tunings;
}

/// Applies `change` to each row of `values`.
Arrays by_rows(std::vector<float> values, const std::function<void(std::span<float>)>& change) {
  tuning::in_parallel(values.size() / columns, 0, [&](size_t row) { change({&values[row * columns], columns}); });
  Arrays answer;
  answer.push_back(std::move(values));
  return answer;
}

Benchmark row_cumsum(index_t rows) {
  const auto answer = [](Arrays inputs) {
    return by_rows(std::move(inputs[0]), [](std::span<float> row) {
      double sum = 0;
      for (float& value : row) value = static_cast<float>(sum += value);
    });
  };
  return {.name = "row_cumsum",
          .operation = "cumsum",
          .tunings = by_threads([] { return samples::row_cumsum(columns); },
                                [](int threads) { return samples::row_cumsum(columns, threads); }),
          .default_in = "samples/row_cumsum/kernel.h: threads",
          .shapes = {{"x", {rows, columns}}},
          .answer = answer,
          .absolute = 1e-3,
          .cub = cub_row_cumsum};
}

Benchmark softmax(index_t rows) {
  const auto answer = [](Arrays inputs) {
    return by_rows(std::move(inputs[0]), [](std::span<float> row) {
      const float peak = std::ranges::max(row);
      double total = 0;
      for (float& value : row) total += value = std::exp(value - peak);
      for (float& value : row) value = static_cast<float>(value / total);
    });
  };
  return {.name = "softmax",
          .operation = "softmax",
          .tunings = by_threads([] { return samples::softmax(columns); },
                                [](int threads) { return samples::softmax(columns, f32, threads); }),
          .default_in = "samples/softmax/kernel.h: threads",
          .shapes = {{"x", {rows, columns}}},
          .answer = answer,
          .relative = 1e-4,
          .cub = cub_softmax};
}

Benchmark rms_norm(index_t rows) {
  const auto answer = [](Arrays inputs) {
    return by_rows(std::move(inputs[0]), [&](std::span<float> row) {
      double squares = 0;
      for (const float value : row) squares += value * value;
      const double scale = 1 / std::sqrt(squares / columns + peer_epsilon);
      for (int i = 0; i < columns; ++i) row[i] = static_cast<float>(row[i] * scale * inputs[1][i]);
    });
  };
  return {.name = "rms_norm",
          .operation = "rms_norm",
          .tunings = by_threads([] { return samples::rms_norm(columns); },
                                [](int threads) { return samples::rms_norm(columns, f32, threads); }),
          .default_in = "samples/rms_norm/kernel.h: threads",
          .shapes = {{"x", {rows, columns}}, {"weight", {columns}}},
          .scalars = {{"epsilon", peer_epsilon}},
          .answer = answer,
          .relative = 1e-4,
          .cub = cub_rms_norm};
}

Benchmark transpose(index_t rows, index_t width) {
  std::vector<Tuning> tunings = {{default_tuning, [] { return samples::transpose(); }}};
  for (const auto& [size, threads] : {std::pair(32, 64), {32, 128}, {32, 256}, {64, 128}, {64, 512}, {128, 512}})
    tunings.push_back({fmt::format("size={} threads={}", size, threads),
                       [tile = size, count = threads] { return samples::transpose(f32, tile, count); }});
  const auto answer = [=](const Arrays& inputs) {
    Arrays turned(1);
    turned[0].resize(rows * width);
    constexpr index_t band = 16;  // Rows that the cache holds at once; it divides `rows`.
    for (index_t first = 0; first < rows; first += band)
      for (index_t j = 0; j < width; ++j)
        for (index_t i = first; i < first + band; ++i) turned[0][j * rows + i] = inputs[0][i * width + j];
    return turned;
  };
  return {.name = "transpose",
          .operation = "transpose",
          .tunings = tunings,
          .default_in = "samples/transpose/kernel.h: size and threads",
          .shapes = {{"x", {rows, width}}},
          .answer = answer};
}

}  // namespace

std::vector<Benchmark> tile_benchmarks(bool small) {
  const index_t rows = small ? 8 : 32768;
  return {row_cumsum(rows), softmax(rows), rms_norm(rows), small ? transpose(128, 256) : transpose(16384, 8192)};
}

}  // namespace tilepp::bench
