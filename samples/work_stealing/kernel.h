#pragma once

#include <tilepp/dsl.h>

namespace tilepp::samples {

/// Adds each row's sum to `sums`, from sm_100a on. The grid has a block for each row, but a block that has done
/// its row cancels one that has not started, and takes that row too. So few blocks pay for setting up, and none idles
/// while there is work.
inline Program work_stealing(int columns) {
  Builder T("work_stealing");
  auto rows = T.dynamic("rows");
  auto x = T.input("x", {rows, columns}, i32);
  auto sums = T.inout("sums", {rows}, i32);
  for (auto block : T.Kernel(rows)) {
    auto answer = T.alloc_shared({4}, u32, "answer");
    auto answered = T.alloc_shared({1}, u64, "answered");
    auto next = T.alloc_shared({1}, u32, "next");
    auto row = T.alloc_var(u32, block, "row");
    auto phase = T.alloc_var(i32, 0, "phase");
    const auto in_one_thread = [&](Callback<void()> body) {
      for (auto thread : T.Threads()) T.If(thread == 0, body);
    };
    in_one_thread([&] { T.mbarrier_init(answered(0), 1); });
    T.While([&] { return row != no_block; },
            [&] {
              // The answer arrives while the block works.
              in_one_thread([&] { T.try_cancel(answer, answered(0)); });
              T.reduce_sum(x(row, all), sums(row), {.clear = false});
              in_one_thread([&] {
                T.mbarrier_wait(answered(0), phase);
                next(0) = T.query_cancel(answer);
              });
              row = next(0);
              phase ^= 1;
            });
  }
  return T.finish();
}

}  // namespace tilepp::samples
