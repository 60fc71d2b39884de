#pragma once

#include <tilepp/dsl.h>

namespace tilepp::samples {

/// Moves the particles that still have energy to the front of the outputs, in order, and counts them. It makes one pass
/// over the particles. The rest of the outputs is untouched.
inline Program compaction() {
  Builder T("compaction");
  auto n = T.dynamic("n");
  auto energies = T.input("energies", {n}, f32);
  auto ids = T.input("ids", {n}, i32);
  auto least = T.scalar("least", f32);
  auto kept_energies = T.inout("kept_energies", {n}, f32);
  auto kept_ids = T.inout("kept_ids", {n}, i32);
  auto count = T.output("count", {1}, i64);
  const auto is_alive = [&](const auto& particle) {
    auto [energy, id] = particle;
    return energy >= least;
  };
  T.select(T.zip(energies, ids), is_alive, T.zip(kept_energies, kept_ids), count);
  return T.finish();
}

}  // namespace tilepp::samples
