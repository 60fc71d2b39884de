#pragma once

// The passes over a kernel, in the order in which they run. Each lives in the file of its name.

#include "lower/lowering.h"

namespace tilepp::lower {

// From the tile level: what the user wrote.

/// Refuses accesses that provably leave a shared tile, a fragment or a local array.
void check_bounds(Lowering& lowering);
/// Puts a fragment in the place of a shared tile that only takes an accumulator to a tensor.
void forward_results(Lowering& lowering);
/// Orders the grid's blocks, and gives a block several of them if the kernel is persistent or the grid too large.
void schedule_blocks(Lowering& lowering);
/// Writes out short loops of gemms in a pipelined loop, so that those are scheduled with their neighbours.
void unroll_gemms(Lowering& lowering);
/// Makes gathers in a pipelined loop take their positions from tensors, not from copies of those.
void forward_tables(Lowering& lowering);
/// Makes masked loads in a pipelined loop fill their tiles whole.
void pad_loads(Lowering& lowering);
/// Makes the bodies of Parallel loops straight code where that is short, and bounds their extents by their fragments.
void straighten_loops(Lowering& lowering);
/// Finds the copies that were written as loops, and the regions that loops write whole.
void recognize_copies(Lowering& lowering);
/// Makes loads that are safe anyway independent of the conditions that change from one element to the next.
void speculate_loads(Lowering& lowering);
/// Transposes the gemms whose rows are too few for a tensor-core instruction, and their accumulators with them.
void swap_operands(Lowering& lowering);
/// Turns each Element into a Pointer, under a guard if it is global.
void normalize_elements(Lowering& lowering);
/// Records the user's layouts, or says why it cannot.
void apply_annotations(Lowering& lowering);
/// Makes every thread write all of what an operation on regions puts in a local array.
void stage_local_results(Lowering& lowering);
/// Sends large operations whose regions overlap by way of a shared tile.
void separate_overlaps(Lowering& lowering);
/// Turns each gemm into a TileGemm, or into loops of multiply-adds.
void expand_gemms(Lowering& lowering);
/// Makes the two blocks of a cluster share each tcgen05.mma, so that each holds half of its B.
void pair_gemms(Lowering& lowering);
/// Decides which loads run ahead, who issues them and in how many stages, and marks them as Prefetches.
void schedule_loads(Lowering& lowering);
/// Turns Prefetches into rings, prologues and a producer.
void expand_pipelines(Lowering& lowering);
/// Reorders statements, and puts some off to a loop's next trip, so that wgmma runs beside other work.
void overlap_gemms(Lowering& lowering);
/// Gives copies from shared tiles into tensors to TMA.
void store_tiles(Lowering& lowering);
/// Turns copies, fills and atomics on regions into Parallel loops.
void expand_copies(Lowering& lowering);
/// Turns scans and reductions into loops around FragmentScan and FragmentReduce.
void expand_scans(Lowering& lowering);
/// Gives what a block does once to one thread, and a fragment's single element to the thread that holds it.
void elect_threads(Lowering& lowering);

// To the scheduled level: every loop and fragment has a layout.

/// Turns loads and stores that may not be aligned to their size into narrower ones.
void split_misaligned(Lowering& lowering);
/// Unrolls the short serial loops whose index picks elements of a fragment.
void unroll_for_registers(Lowering& lowering);
/// Lays out loops and fragments. Where the two cannot agree, elements are shuffled or go through shared memory.
void infer_layouts(Lowering& lowering);
/// Sends what loops in an accumulator's layout write to tensors by way of shared memory, as FragmentStores.
void stage_results(Lowering& lowering);
/// Turns gemms into tcgen05.mma, and moves fragments between tensor memory and registers around their other uses.
void hold_in_tensor_memory(Lowering& lowering);
/// Allocates tensor memory, and lets the block and the issuer take turns at each buffer that both use.
void hand_over_buffers(Lowering& lowering);
/// Puts a persistent block's results off until its next tile's first gemm has started.
void defer_stores(Lowering& lowering);
/// Waits for each wgmma as late as possible, and releases its stages only then.
void await_gemms(Lowering& lowering);

// To the per-thread level: scalar code in Threads statements, with block-wide control flow around them.

/// Turns fragments into each thread's registers, and the statements on them into Threads statements.
void distribute(Lowering& lowering);
/// Computes both sides of short branches on registers, and selects.
void convert_branches(Lowering& lowering);
/// Computes and converts narrow floats two at a time.
void pack_pairs(Lowering& lowering);
/// Removes values, arrays and scopes that nothing uses.
void remove_dead_code(Lowering& lowering);
/// Picks for each shared tile the swizzle with the fewest bank conflicts, and applies it.
void swizzle_shared(Lowering& lowering);
/// Places shared tiles, reusing the memory of dead ones.
void plan_shared(Lowering& lowering);
/// Orders ordinary accesses to tiles with those of wgmma and TMA, and opens up Acquires and Releases.
void fence_proxies(Lowering& lowering);
/// Puts a barrier between statements wherever different threads may touch the same element.
void insert_barriers(Lowering& lowering);
/// Computes before a pipelined loop those divisions and table lookups of its gathers that every trip would repeat.
void hoist_positions(Lowering& lowering);
/// Turns each PingPong into named barriers.
void order_ping_pong(Lowering& lowering);
/// Gives the issuer's statements to a warp of its own if that can follow the block's control flow, or else to the
/// first.
void split_issuer(Lowering& lowering);
/// Makes a persistent block take its next tile by cancelling a block that has not started.
void cancel_blocks(Lowering& lowering);
/// Waits for the previous kernel before the first access to a tensor, and lets the next kernel start early.
void overlap_launches(Lowering& lowering);
/// Adds the producer's and the issuer's threads to the block, and sends them and the others each their own way.
void assign_roles(Lowering& lowering);
/// Rewrites the operations and atomics that the hardware lacks in terms of those it has.
void legalize(Lowering& lowering);
/// Takes the unrolling off long loops, in a kernel with a fragment that is far too large for registers.
void roll_loops(Lowering& lowering);

/// Narrows index arithmetic to 32 bits wherever that is proven, and makes what the host provides into parameters.
ir::DeviceKernel split_device(Lowering& lowering, const std::string& name);

}  // namespace tilepp::lower
