#include "ir/effects.h"
#include "ir/fail.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/thread/narrow_indices.h"

namespace tilepp::lower {

using namespace ir;

namespace {

/// For each block.
constexpr int reserved_shared_bytes = 1024;

/// From here on every statement is a thread's, and the kernel's list of tiles stands for their allocations.
class Flattener : public Rewriter {
 public:
  explicit Flattener(const Block& body) {
    for_each_stmt(body, [&](const Stmt& stmt) {
      for_each_access(stmt, [&](const Place& place, unsigned) { addressed.insert(buffer_of(place)); });
      if (stmt.as<TensorCopy>()) mapped_.insert(stmt.as<TensorCopy>()->tensor);
    });
  }

  Expr rewrite_expr(const Expr& expr) override { return expr; }

  void rewrite_stmt(const Stmt& stmt, Block& out) override {
    if (const auto* threads = stmt.as<Threads>()) {
      added_threads += threads->producers;
      return append(out, rewrite_block(threads->body));
    }
    if (stmt.as<TensorCopy>()) {
      TensorCopy copy = *stmt.as<TensorCopy>();
      copy.descriptor = map_parameter(copy);
      return out.push_back(make(stmt.where(), std::move(copy)));
    }
    if (stmt.as<Wait>()) {
      // A tensor whose stores were all outside it is no parameter of the kernel.
      Wait wait = *stmt.as<Wait>();
      std::erase_if(wait.has_written,
                    [&](const Buffer& tensor) { return !addressed.contains(tensor) && !mapped_.contains(tensor); });
      return out.push_back(make(stmt.where(), std::move(wait)));
    }
    if (const auto* allocation = stmt.as<Allocate>(); allocation && allocation->buffer->space == Space::shared) return;
    out.push_back(rewrite_fields(stmt));
  }

  int added_threads = 0;
  std::vector<KernelParameter> maps;
  std::unordered_set<Buffer> addressed;

 private:
  Variable map_parameter(const TensorCopy& copy) {
    for (const KernelParameter& parameter : maps)
      if (parameter.tensor == copy.tensor && parameter.map == copy.map) return parameter.scalar;
    maps.push_back({.tensor = copy.tensor, .scalar = make_variable(copy.tensor->name + "_map", u64), .map = copy.map});
    return maps.back().scalar;
  }

  std::unordered_set<Buffer> mapped_;
};

/// The body, after Lets for those of the block's and the thread's indices that it uses.
Block bind_indices(const Lowering& lowering, const DeviceKernel& device,
                   std::unordered_map<Variable, Variable>& narrowed) {
  const ThreadGroup& group = lowering.group;
  // If NVRTC knows the lane's high bits, it turns the sums in unrolled addresses into ORs, and their constants no
  // longer become the instructions' own. A signed division hides them, for four more instructions.
  const bool unrolls =
      contains<For>(lowering.program, [](const For& loop) { return loop.kind == For::Kind::unrolled; });
  const Expr thread = cast(device.thread, unrolls ? i32 : u32);
  std::vector<std::pair<Variable, Expr>> indices = {{group.thread, device.thread},
                                                    {group.lane, cast(thread % warp_size, i32)},
                                                    {group.warp, cast(thread / warp_size, i32)}};
  for (size_t axis = 0; axis < lowering.kernel().indices.size(); ++axis)
    indices.emplace_back(lowering.kernel().indices[axis], device.block[axis]);
  if (lowering.resident_blocks) indices.emplace_back(lowering.resident_blocks, device.resident_blocks);
  const std::vector<Variable> used = free_variables(lowering.kernel().body);
  Block lets;
  for (const auto& [index, value] : indices) {
    if (std::ranges::count(used, index) == 0) continue;
    const Variable name = narrowed[index] = make_variable(index->name, i32);
    // Only a shuffle shows ptxas that the warp's number is uniform, as the operands of wgmma and TMA must be.
    const bool must_be_uniform =
        index == group.warp && (contains<Wgmma>(lowering.program) || contains<TensorCopy>(lowering.program) ||
                                contains<BulkCopy>(lowering.program) || contains<TensorMma>(lowering.program));
    lets.push_back(must_be_uniform
                       ? make(lowering.where(), Shuffle{Shuffle::Mode::index, value, constant(0, i32), name})
                       : make(lowering.where(), Let{name, value}));
  }
  return lets;
}

/// The maps then arrive while the barriers are set up, or while the previous kernel ends.
Block prefetch_maps(const std::vector<KernelParameter>& maps, const DeviceKernel& device) {
  Block prefetches;
  for (const KernelParameter& map : maps) prefetches.push_back(make(device.where, PrefetchTensorMap{map.scalar}));
  return maps.empty() ? Block() : Block{guarded(device.where, eq(device.thread, 0), std::move(prefetches))};
}

int blocks_in_shared_memory(int shared_bytes, const Target& target) {
  return (target.max_shared_bytes + reserved_shared_bytes) / (shared_bytes + reserved_shared_bytes);
}

/// A block that waited for tensor memory could hold up others that wait for it. The hardware does not count columns
/// when it starts blocks, so a block asks for enough shared memory that no more of them fit.
int least_shared_bytes(const Block& body, const Target& target) {
  int blocks = 0;
  for_each_stmt(body, [&](const Stmt& stmt) {
    if (const auto* allocation = stmt.as<TensorAllocate>()) blocks = tensor_memory_columns / allocation->columns;
  });
  return blocks == 0 ? 0 : (target.max_shared_bytes + reserved_shared_bytes) / (blocks + 1) / 128 * 128;
}

/// ptxas cannot see dynamic shared memory. Unless it is told, it spills to make room for blocks that would not fit.
/// Tensor-core loops hide latency with their stages, so one more block is never worth a spill there. And ptxas honours
/// setmaxnreg only if it knows how many registers the block starts with.
int min_blocks_of(DeviceKernel& device, const Block& body, const Lowering& lowering) {
  constexpr int threads_at_most_registers = 256;
  const Target& target = lowering.target;
  const int blocks = blocks_in_shared_memory(device.shared_bytes, target);
  const bool runs_alone = contains<Wgmma>(body) || contains<TensorMma>(body) || device.trades_registers;
  if (const int asked = lowering.kernel().options.min_blocks; asked > 0) {
    const int most = runs_alone ? 1 : std::min({blocks, target.threads_per_sm / device.threads, target.blocks_per_sm});
    if (asked > most)
      device.remarks.push_back({device.where, fmt::format("'.min_blocks' drops to {}: the kernel's threads, tiles or "
                                                          "accumulators leave no room for more",
                                                          most)});
    return std::min(asked, most);
  }
  return runs_alone || contains<Mma>(body) || blocks <= 1 || blocks * device.threads <= threads_at_most_registers ? 1
                                                                                                                  : 0;
}

/// NVRTC and ptxas may move a load through a `const __restrict__` pointer above the wait for the previous kernel.
bool is_read_only(const Buffer& tensor, const Lowering& lowering) {
  return lowering.constant_tensors.contains(tensor) &&
         std::ranges::count(lowering.overlap.unsettled_tensors, tensor) == 0;
}

}  // namespace

DeviceKernel split_device(Lowering& lowering, const std::string& name) {
  const Kernel& kernel = lowering.kernel();
  Flattener flattener(kernel.body);
  const Block body = flattener.rewrite_block(kernel.body);
  DeviceKernel device{
      .name = name,
      .where = lowering.where(),
      .grid = kernel.grid,
      .cluster = lowering.is_clustered() ? 2 : 1,
      .threads = lowering.group.size + flattener.added_threads,
      .synchronized_threads = lowering.group.size,
      .trades_registers = contains<SetRegisters>(body),
      .fast_math = kernel.options.fast_math,
      .start = contains<SyncGrid>(body)         ? Start::cooperative
               : lowering.overlap.with_previous ? Start::early
                                                : Start::in_order,
      .tiles = lowering.tiles,
      .thread = make_variable("threadIdx.x", i32),
      .block = {make_variable("blockIdx.x", i32), make_variable("blockIdx.y", i32), make_variable("blockIdx.z", i32)},
      .remarks = lowering.remarks};
  if (lowering.resident_blocks) device.resident_blocks = make_variable("gridDim.x", i32);
  device.parameters = flattener.maps;
  device.grid.resize(3, constant(1));
  device.shared_bytes = least_shared_bytes(body, lowering.target);
  for (const SharedTile& tile : device.tiles)
    device.shared_bytes = std::max(device.shared_bytes, tile.offset + tile.bytes);
  device.min_blocks = min_blocks_of(device, body, lowering);

  for (const auto& [buffer, mask] : effects_of(kernel.body).buffers)
    if (flattener.addressed.contains(buffer) && buffer->space == Space::global)
      device.parameters.push_back({.tensor = buffer, .read_only = is_read_only(buffer, lowering)});

  std::unordered_map<Variable, Variable> narrowed;
  device.body = bind_indices(lowering, device, narrowed);
  append(device.body, prefetch_maps(flattener.maps, device));
  for (const Variable& value : free_variables(kernel.body)) {
    if (narrowed.contains(value)) continue;
    const bool fits = value->dtype == i64 && lowering.analyzer.fits(value, i32);
    const Variable scalar = fits ? narrowed[value] = make_variable(value->name, i32) : value;
    device.parameters.push_back({.scalar = scalar, .value = cast(value, scalar->dtype)});
  }

  const Analyzer::Scope scope(lowering.analyzer);
  lowering.analyzer.enter(lowering.program.front(), 0);
  std::unordered_set<Variable> own = bound_variables(lowering.program);
  own.insert({lowering.group.thread, lowering.group.lane, lowering.group.warp, lowering.resident_blocks});
  FastDivision division(std::move(own));
  append(device.body, narrow_indices(body, std::move(narrowed), division, lowering.analyzer));
  device.parameters.insert(device.parameters.end(), division.parameters.begin(), division.parameters.end());
  return device;
}

}  // namespace tilepp::lower
