// The host-level scan, sort and top-k. Their shapes are dynamic, so the kernels are picked at launch.

#include <fmt/core.h>
#include <tilepp/dsl.h>

#include <algorithm>

#include "bench/benchmark.h"
#include "ops/expand.h"

namespace tilepp::bench {
namespace {

/// Other values for some of the scan's tiles.
struct ScanSweep {
  std::string members;
  std::vector<std::pair<std::string, ops::ScanTiles>> candidates;
};

ScanSweep sweep_of(std::string name, ops::ScanTiles::Block ops::ScanTiles::* member, int least_bytes) {
  ScanSweep sweep{std::move(name)};
  for (int bytes = least_bytes; bytes <= 65536; bytes *= 2) {
    for (const int threads : {128, 256, 512}) {
      // A thread holds 4 to 64 accumulators.
      if (bytes / threads < 16 || bytes / threads > 256) continue;
      auto& [label, tiles] =
          sweep.candidates.emplace_back(fmt::format("bytes={} threads={}", bytes, threads), ops::ScanTiles());
      tiles.*member = {bytes, threads};
    }
  }
  return sweep;
}

ScanSweep looping_sweep() {
  ScanSweep sweep{"enough_blocks and looping_threads", {{"enough_blocks=8192", {.enough_blocks = 8192}}}};
  for (const int threads : {128, 512, 1024})
    sweep.candidates.push_back({fmt::format("looping_threads={}", threads), {.looping_threads = threads}});
  return sweep;
}

Benchmark cumsum(const std::string& name, index_t rows, index_t columns, int axis, const ScanSweep& sweep) {
  const auto program = [=] {
    Builder T("cumsum");
    const Extents shape = {T.dynamic("rows"), T.dynamic("columns")};
    const Region x = T.input("x", shape, f32);
    T.cumsum(x, T.output("y", shape, f32), {.dim = axis});
    return T.finish();
  };
  std::vector<Tuning> tunings = {{default_tuning, program}};
  for (const auto& candidate : sweep.candidates) {
    const auto expanded = [program, tiles = candidate.second] {
      return Program(std::make_shared<ir::Function>(
          ops::expand_operations(program().function(), target_named("sm_90a"), {tiles})));
    };
    tunings.push_back({candidate.first, expanded});
  }
  const auto answer = [=](Arrays sums) {
    const index_t step = axis == 0 ? columns : 1;
    for (index_t row = 1 - axis; row < rows; ++row)
      for (index_t i = row * columns + axis; i < (row + 1) * columns; ++i) sums[0][i] += sums[0][i - step];
    return sums;
  };
  return {.name = name,
          .operation = "cumsum",
          .axis = axis,
          .tunings = tunings,
          .default_in = "ops/scan_tiles.h: " + sweep.members,
          .shapes = {{"x", {rows, columns}}},
          // Whole numbers around 0, whose sums are exact in any order.
          .element = [](float random) { return static_cast<float>(static_cast<int>(random * 31) - 15); },
          .answer = answer,
          .cub = axis == 1 ? cub_device_cumsum : nullptr};
}

/// The first `kept` of each sorted row, and their indices. A float holds indices up to 2^24 exactly.
Arrays sorted_rows(const std::vector<float>& x, index_t columns, index_t kept, bool descending) {
  Arrays answer(2);
  std::vector<std::pair<float, float>> row(columns);
  for (size_t start = 0; start < x.size(); start += columns) {
    for (index_t i = 0; i < columns; ++i) row[i] = {descending ? -x[start + i] : x[start + i], static_cast<float>(i)};
    std::nth_element(row.begin(), row.begin() + kept, row.end());
    std::sort(row.begin(), row.begin() + kept);
    for (const auto& [key, index] : std::span(row).first(kept)) {
      answer[0].push_back(descending ? -key : key);
      answer[1].push_back(index);
    }
  }
  return answer;
}

/// PyTorch's indices are i64, and CUB is at its best with i32.
Benchmark sort(std::string name, index_t rows, index_t columns, DType index_dtype = i64) {
  const auto program = [=] {
    Builder T("sort");
    const Extents shape = {T.dynamic("rows"), T.dynamic("columns")};
    const Region x = T.input("x", shape, f32);
    const Region values = T.output("values", shape, f32);
    T.sort(x, values, T.output("indices", shape, index_dtype));
    return T.finish();
  };
  return {.name = std::move(name),
          .operation = index_dtype == i64 ? "sort" : "",
          .tunings = {{default_tuning, program}},
          .shapes = {{"x", {rows, columns}}},
          .answer = [=](const Arrays& inputs) { return sorted_rows(inputs[0], columns, columns, false); },
          .cub = index_dtype == i32 ? cub_device_sort
                 : rows > 1         ? cub_segmented_sort
                                    : nullptr};
}

Benchmark top_k(const std::string& name, index_t rows, index_t columns, index_t k) {
  const auto program = [=] {
    Builder T("top_k");
    const Expr count = T.dynamic("rows");
    const Region x = T.input("x", {count, T.dynamic("columns")}, f32);
    const Region values = T.output("values", {count, k}, f32);
    T.topk(x, values, T.output("indices", {count, k}, i64));
    return T.finish();
  };
  return {.name = name + "_k" + std::to_string(k),
          .operation = "topk",
          .keywords = {{"k", k}},
          .tunings = {{default_tuning, program}},
          .shapes = {{"x", {rows, columns}}},
          .answer = [=](const Arrays& inputs) { return sorted_rows(inputs[0], columns, k, true); }};
}

}  // namespace

std::vector<Benchmark> device_benchmarks(bool small) {
  const auto size = [&](index_t on_gpu, index_t on_simulator) { return small ? on_simulator : on_gpu; };
  using Tiles = ops::ScanTiles;
  return {
      cumsum("cumsum_one_row", 1, size(1 << 28, 1 << 15), 1, sweep_of("long_row", &Tiles::long_row, 8192)),
      cumsum("cumsum_short_rows", size(1 << 24, 2048), 4, 1, sweep_of("short_rows", &Tiles::short_rows, 4096)),
      cumsum("cumsum_odd_rows", size(1 << 19, 64), 101, 1, sweep_of("end_to_end", &Tiles::end_to_end, 8192)),
      cumsum("cumsum_long_rows", size(4096, 2), size(65536, 8192), 1, looping_sweep()),
      cumsum("cumsum_many_columns", size(4096, 256), size(65536, 64), 0, looping_sweep()),
      sort("sort_short_rows", size(1 << 17, 16), 128), sort("sort_rows", size(4096, 2), 4096),
      sort("sort_vocabulary", size(64, 2), size(1 << 17, 1 << 14)), sort("sort_one_row", 1, size(1 << 24, 1 << 14)),
      sort("sort_one_row_i32", 1, size(1 << 24, 1 << 14), i32), top_k("topk_short_rows", size(1 << 18, 32), 64, 8),
      top_k("topk_vocabulary", size(256, 2), size(1 << 17, 1 << 14), 50),
      top_k("topk_one_row", 1, size(1 << 24, 1 << 14), 4096),
      // Last, because PyTorch takes seconds over it.
      cumsum("cumsum_few_columns", size(1 << 24, 8192), 4, 0, sweep_of("long_columns", &Tiles::long_columns, 8192))};
}

}  // namespace tilepp::bench
