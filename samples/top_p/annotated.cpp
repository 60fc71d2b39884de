// The annotated twin of kernel.h: both make the same program.
//
//   tilepp run annotated.cpp --in logits=logits.npy --in random=random.npy --set p=0.9 --out tokens=tokens.npy

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim Rows{"rows"}, Vocabulary{"vocabulary"};

TILEPP_KERNEL void top_p(In<float, Rows, Vocabulary> logits, In<float, Rows> random, float p, Out<int, Rows> tokens) {
  T.require(Vocabulary > 0, "there must be a token to pick");

  auto probabilities = T.alloc_global({Rows, Vocabulary}, f32);
  for (auto row : T.Kernel(Rows, {.threads = 1024})) {
    auto peak = T.alloc_fragment({1}, f32);
    auto total = T.alloc_fragment({1}, f32);
    T.reduce_max(logits(row, all), peak);
    for (auto i : T.Parallel(Vocabulary)) probabilities(row, i) = T.exp(logits(row, i) - peak(0));
    T.reduce_sum(probabilities(row, all), total);
    for (auto i : T.Parallel(Vocabulary)) probabilities(row, i) /= total(0);
  }

  // At host level, these two use the whole device.
  auto mass = T.alloc_global({Rows, Vocabulary}, f32);
  auto order = T.alloc_global({Rows, Vocabulary}, i32);
  T.sort(probabilities, mass, order, {.descending = true});
  T.cumsum(mass, {.dim = 1});

  for (auto row : T.Kernel(Rows, {.threads = 32})) {
    // By bisection: the first rank up to `last` at which the mass reaches `wanted`.
    const auto first_reaching = [&](float wanted, index_t last) {
      index_t low = 0;
      index_t high = last;
      while (low < high) {
        const index_t middle = (low + high) / 2;
        if (mass(row, middle) < wanted) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      return low;
    };
    const index_t last_kept = first_reaching(p, Vocabulary - 1);
    const index_t drawn = first_reaching(random(row) * mass(row, last_kept), last_kept);
    tokens(row) = order(row, drawn);
  }
}
