#pragma once

#include "lower/lowering.h"

namespace tilepp::lower {

/// An unrolled loop of `width` iterations over `body`, whose iterations share no element of memory that one
/// writes; with one, `index` is unused. Neighbours in memory that they touch, be it in one iteration or in several,
/// move in aligned pieces before and after the loop.
ir::Block vectorize(const Location& where, const ir::Variable& index, int width, const ir::Block& body,
                    Lowering& lowering);

/// The same code in parts, with every load from a tensor that can be issued early among the loads.
struct VectorPhases {
  ir::Block positions;
  ir::Block loads;
  ir::Block work;
  int loaded_bytes = 0;
};
VectorPhases vectorize_in_phases(const Location& where, const ir::Variable& index, int width, const ir::Block& body,
                                 Lowering& lowering);

}  // namespace tilepp::lower
