#include "lower/mma/in_flight.h"

namespace tilepp::lower {

using namespace ir;

const TileGemm* as_asynchronous_gemm(const Stmt& stmt) {
  const auto* gemm = stmt.as<TileGemm>();
  return gemm && gemm->is_asynchronous() ? gemm : nullptr;
}

bool must_finish_before(const TileGemm& gemm, const Stmt& next, const Effects& effects) {
  // Gemms of one shape may follow each other on one accumulator.
  const TileGemm* later = as_asynchronous_gemm(next);
  if (later && later->accumulator == gemm.accumulator) return later->columns != gemm.columns;
  // What an Acquire fills has been released, which the gemms that read it hold back.
  const bool changes_operands =
      !next.as<Acquire>() && (effects.changes(gemm.a->buffer) || effects.changes(gemm.b->buffer));
  // A promoted gemm waits for every group. A block that waits for another must not hold a stage that the other needs.
  return (next.as<TileGemm>() && next.as<TileGemm>()->promotes) || effects.unknown || effects.acquires ||
         effects.on(gemm.accumulator) != 0 || changes_operands;
}

}  // namespace tilepp::lower
