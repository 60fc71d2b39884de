#pragma once

// The parts of the `distribute` pass. Each appends the per-thread form of one statement to `out`.

#include "lower/lowering.h"

namespace tilepp::lower {

/// The local array that holds a thread's share of each fragment.
using Registers = std::unordered_map<ir::Buffer, ir::Buffer>;

void distribute_loop(const ir::Stmt& stmt, const Registers& registers, Lowering& lowering, ir::Block& out);
void distribute_gather(const ir::Stmt& stmt, const Registers& registers, Lowering& lowering, ir::Block& out);
void distribute_gemm(const ir::Stmt& stmt, const Registers& registers, Lowering& lowering, ir::Block& out);
void distribute_store(const ir::Stmt& stmt, const Registers& registers, Lowering& lowering, ir::Block& out);
void distribute_scan(const ir::Stmt& stmt, const Registers& registers, const Lowering& lowering, ir::Block& out);
void distribute_reduce(const ir::Stmt& stmt, const Registers& registers, const Lowering& lowering, ir::Block& out);

/// One phase of per-thread code: a barrier can go between two of these, and never into one.
ir::Stmt in_each_thread(const Location& where, ir::Block body);
ir::Stmt in_issuer(const Location& where, ir::Block body);
/// For a whole warp. ptxas then knows that one thread runs, and keeps the operands of TMA and tcgen05 uniform.
ir::Block in_elected_lane(const Location& where, ir::Block body);
ir::Stmt in_first_thread(const Location& where, ir::Block body, const ThreadGroup& group);

}  // namespace tilepp::lower
