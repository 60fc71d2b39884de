#pragma once

// The kinds of step. Each leaves the scene's tiles initialized and small.

#include "tests/random/scene.h"

namespace tilepp::fuzz {

/// Traces one step of a random kind that suits the level.
void random_step(Scene& scene);

// control_steps.cpp

void kernel_step(Scene& scene);
void branch_step(Scene& scene);
void loop_step(Scene& scene);
/// Perhaps leaves the trip or the loop at hand.
void maybe_leave(Scene& scene, int chance);
void variable_step(Scene& scene);
/// At the top level only.
void derived_dim_step(Scene& scene);
void message_step(Scene& scene);

// tile_steps.cpp

void copy_step(Scene& scene);
void fill_step(Scene& scene);
void parallel_step(Scene& scene);
void formula_step(Scene& scene);
void scalar_step(Scene& scene);
void bytes_step(Scene& scene);

// index_steps.cpp

void index_map_step(Scene& scene);
void narrow_float_step(Scene& scene);
void unpack_step(Scene& scene);

// storage_steps.cpp

/// Takes a matrix through f4e2m1, f8e8m0, i4 or u4, in a kernel or on the whole device.
void storage_only_step(Scene& scene);

// scan_steps.cpp. A `source` may hold values that have grown.

/// Wide enough for its sums, as a rule.
DType total_type(Scene& scene, DType source);
void random_scan(Scene& scene, const Region& source, const Region& destination);
void random_reduction(Scene& scene, const Region& source, const Region& destination, ReduceOptions options);
void scan_of(Scene& scene, const Tile& source);
void reduction_of(Scene& scene, const Tile& source);
void recurrence_step(Scene& scene);

// thread_steps.cpp

void atomic_step(Scene& scene);
void ticket_step(Scene& scene);
void tally_step(Scene& scene);
void threads_step(Scene& scene);
void walk_step(Scene& scene);

// matrix_steps.cpp

void gemm_step(Scene& scene);
void pipeline_step(Scene& scene);
void scaled_gemm_step(Scene& scene);

// fetch_steps.cpp

inline constexpr index_t kept_table_rows = 16;
/// Row numbers that a block keeps for its gathers.
Region kept_table(Scene& scene);
/// Fills all of `tile` in some other way than by one plain copy.
void fetch_unusually(Scene& scene, const Tile& tile, const Turn& walk, const std::optional<Region>& table);
/// Fills the first rows of `tile`: as a rule, `rows` of them.
void fetch_part(Scene& scene, const Tile& tile, const Turn& walk, const Expr& rows);
/// From 0 to `count - 1`, by a ticket or a search.
Expr unusual_position(Scene& scene, index_t count);
void store_unusually(Scene& scene, const Tile& sums);

// ranked_steps.cpp

/// One operation on regions of any rank and length, in a kernel or on the whole device.
void ranked_step(Scene& scene);

}  // namespace tilepp::fuzz
