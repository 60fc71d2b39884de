#pragma once

// The passes over a kernel, in the order in which they run. Each lives in the file of its name.

#include "lower/lowering.h"

namespace tilepp::lower {

// From the tile level: what the user wrote.

/// Refuses accesses that provably leave a shared tile, a fragment or a local array.
void check_bounds(Lowering& lowering);
/// Makes a grid that may exceed CUDA's limits into a smaller one whose blocks loop.
void fit_grid(Lowering& lowering);
/// Turns each Element into a Pointer, under a guard if it is global.
void normalize_elements(Lowering& lowering);
/// Turns copies, fills and atomics on regions into Parallel loops.
void expand_copies(Lowering& lowering);
/// Turns scans and reductions into loops around FragmentScan and FragmentReduce.
void expand_scans(Lowering& lowering);
/// Gives what a block does once to one thread, and a fragment's single element to the thread that holds it.
void elect_threads(Lowering& lowering);

// To the scheduled level: every loop and fragment has a layout.

/// Records the user's layouts, or says why it cannot.
void apply_annotations(Lowering& lowering);
/// Turns loads and stores that may not be aligned to their size into narrower ones.
void split_misaligned(Lowering& lowering);
/// Lays out loops and fragments. Where the two cannot agree, the fragment goes through shared memory.
void infer_layouts(Lowering& lowering);

// To the per-thread level: scalar code in Threads statements, with block-wide control flow around them.

/// Turns fragments into each thread's registers, and the statements on them into Threads statements.
void distribute(Lowering& lowering);
/// Picks for each shared tile the swizzle with the fewest bank conflicts, and applies it.
void swizzle_shared(Lowering& lowering);
/// Places shared tiles, reusing the memory of dead ones.
void plan_shared(Lowering& lowering);
/// Puts a barrier between statements wherever different threads may touch the same memory.
void insert_barriers(Lowering& lowering);
/// Rewrites the operations and atomics that the hardware lacks in terms of those it has.
void legalize(Lowering& lowering);
/// Removes values, arrays and scopes that nothing uses.
void remove_dead_code(Lowering& lowering);

/// Narrows index arithmetic to 32 bits wherever that is proven, and makes what the host provides into parameters.
ir::DeviceKernel split_device(Lowering& lowering, const std::string& name);

}  // namespace tilepp::lower
