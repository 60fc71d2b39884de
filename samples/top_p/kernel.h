#pragma once

#include <tilepp/dsl.h>

namespace tilepp::samples {

/// Top-p sampling. Each row draws a token from the fewest likeliest ones whose probabilities add up to `p`, in
/// proportion to those probabilities. `random` holds a number in [0, 1) for each row.
inline Program top_p() {
  Builder T("top_p");
  auto rows = T.dynamic("rows");
  auto vocabulary = T.dynamic("vocabulary");
  auto logits = T.input("logits", {rows, vocabulary}, f32);
  auto random = T.input("random", {rows}, f32);
  auto p = T.scalar("p", f32);
  auto tokens = T.output("tokens", {rows}, i32);
  T.require(vocabulary > 0, "there must be a token to pick");

  auto probabilities = T.alloc_global({rows, vocabulary}, f32, "probabilities");
  for (auto row : T.Kernel(rows, {.threads = 1024})) {
    auto peak = T.alloc_fragment({1}, f32, "peak");
    auto total = T.alloc_fragment({1}, f32, "total");
    T.reduce_max(logits(row, all), peak);
    for (auto i : T.Parallel(vocabulary)) probabilities(row, i) = T.exp(logits(row, i) - peak(0));
    T.reduce_sum(probabilities(row, all), total);
    for (auto i : T.Parallel(vocabulary)) probabilities(row, i) /= total(0);
  }

  // At host level, these two use the whole device.
  auto mass = T.alloc_global({rows, vocabulary}, f32, "mass");
  auto order = T.alloc_global({rows, vocabulary}, i32, "order");
  T.sort(probabilities, mass, order, {.descending = true});
  T.cumsum(mass, {.dim = 1});

  for (auto row : T.Kernel(rows, {.threads = 32})) {
    // By bisection: the first rank up to `last` at which the mass reaches `wanted`.
    auto first_reaching = [&](const Expr& wanted, const Expr& last) -> Expr {
      auto low = T.alloc_var(i64, 0, "low");
      auto high = T.alloc_var(i64, last, "high");
      T.While([&] { return low < high; },
              [&] {
                auto middle = T.let((low + high) / 2, "middle");
                T.If(mass(row, middle) < wanted, [&] { low = middle + 1; }).Else([&] { high = middle; });
              });
      return low;
    };
    auto last_kept = first_reaching(p, vocabulary - 1);
    auto drawn = first_reaching(random(row) * mass(row, last_kept), last_kept);
    tokens(row) = order(row, drawn);
  }
  return T.finish();
}

}  // namespace tilepp::samples
