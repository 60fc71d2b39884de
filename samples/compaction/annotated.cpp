// The annotated twin of kernel.h: both make the same program.

#include <tilepp/annotated.h>

using namespace tilepp::annotated;

constexpr Dim N{"n"};

TILEPP_KERNEL void compaction(In<float, N> energies, In<int, N> ids, float least, InOut<float, N> kept_energies,
                              InOut<int, N> kept_ids, Out<int64_t, 1> count) {
  const auto is_alive = [&](const auto& particle) {
    auto [energy, id] = particle;
    return energy >= least;
  };
  T.select(T.zip(energies, ids), is_alive, T.zip(kept_energies, kept_ids), count);
}
