// The queue of a thread's tcgen05.mma and tcgen05.cp, the commits that track it, and the fences.
//
// tcgen05.cp takes a K-major matrix (see shared_matrix.h), whose rows of 16 or 32 bytes fill 4 or 8 columns:
//
//   128x256b, 128x128b     lane l gets row l
//   64x128b.warpx2::02_13  row l % 64
//   64x128b.warpx2::01_23  row l / 64 * 32 + l % 32
//   32x128b.warpx4         row l % 32
#include <map>
#include <utility>

#include "sim/instructions/mbarrier.h"
#include "sim/instructions/symbols.h"
#include "sim/instructions/table.h"
#include "sim/instructions/tcgen05.h"
#include "sim/machine/launch.h"

namespace tilepp::sim {
namespace {

struct TensorCoreQueue {
  std::vector<AsyncOperation> uncommitted;
  std::deque<AsyncOperation> commits;
};
using TensorCoreQueues = std::map<uint32_t, TensorCoreQueue>;  // by thread

TensorCoreQueue& queue_of(Warp& warp, int lane) { return warp.block.state<TensorCoreQueues>()[warp.thread(lane)]; }

// Commits finish in order. Each publishes what its thread knew, and the operations up to it and no later ones.
void commit_to(Warp& warp, int lane, const std::vector<MbarrierHandle>& mbarriers) {
  TensorCoreQueue& queue = queue_of(warp, lane);
  const AsyncOperation commit([&issuer = warp.block, mbarriers, known = warp.release(lane),
                               operations = std::exchange(queue.uncommitted, {})](Block&, uint32_t agent) {
    for (const AsyncOperation& operation : operations) operation.complete(issuer, agent);
    const View published = issuer.launch.ordering.join(known, issuer.release_agent(agent));
    for (const MbarrierHandle& mbarrier : mbarriers) {
      Mbarrier& state = mbarrier.state();
      state.gathered = issuer.launch.ordering.join(state.gathered, published);
      if (mbarrier.is_remote()) state.last_remote_phase = state.phase;
      mbarrier.arrive(1);
    }
  });
  queue.commits.push_back(commit);
  const uint32_t agent = kFirstTensorCoreThread + kLanes * (warp.index % kTensorCoreAgents);
  for (const MbarrierHandle& mbarrier : mbarriers) {
    if (mbarrier.is_remote()) mbarrier.state().last_remote_phase = ~uint64_t{0};
    mbarrier.state().in_flight.emplace_back([&queue, commit, agent](Block& waiter, uint32_t) {
      for (; !commit.is_complete(); queue.commits.pop_front()) queue.commits.front().complete(waiter, agent);
    });
  }
  ++warp.launch.changes;
}

Action decode_tcgen05_commit(Decoder& decoder) {
  decode_cta_group(decoder);
  for (const auto* modifier : {"mbarrier::arrive::one", "b64"}) decoder.require_one({modifier});
  decoder.space();  // a generic address has the shared one in its lower half
  const Address address = decoder.address();
  std::optional<Register> receivers;
  if (decoder.take("multicast::cluster")) receivers = decoder.source({Type::untyped, 16});
  return [=](Warp& warp, Mask mask) {
    for (const int lane : LanesOf(mask)) {
      const auto target = static_cast<uint32_t>(Accessor(warp, lane).evaluate(address));
      std::vector<MbarrierHandle> mbarriers;
      if (!receivers) mbarriers.emplace_back(warp, lane, Space::shared, target);
      for (const int rank : LanesOf(receivers ? static_cast<uint16_t>(warp.read(*receivers)[lane]) : 0))
        mbarriers.emplace_back(warp, lane, Space::shared, remote_address(target, rank));
      commit_to(warp, lane, mbarriers);
    }
  };
}

Action decode_tcgen05_copy(Decoder& decoder) {
  enum Shape { k128x256, k128x128, k64x128, k32x128 };
  const uint32_t cta_group = decode_cta_group(decoder);
  decoder.instruction().semantics.proxy = Semantics::async;
  const int shape = decoder.require_one({"128x256b", "128x128b", "64x128b", "32x128b"});
  if (shape == k32x128) decoder.require_one({"warpx4"});
  const bool pairs_neighbours = shape == k64x128 && decoder.require_one({"warpx2::02_13", "warpx2::01_23"}) == 1;
  const uint32_t rows = shape == k32x128 ? 32 : shape == k64x128 ? 64 : 128;
  const uint32_t chunks = shape == k128x256 ? 2 : 1;
  const Address address = decoder.address();
  const auto copy = [=, descriptor = decoder.source(kU64)](Warp& warp, int lane) {
    const auto to = TensorAddress::from(Accessor(warp, lane).evaluate(address));
    PipelinedOperation operation(TensorOperation::copy, warp, lane, cta_group);
    for (Block* block : operation.blocks()) {
      SharedMatrix source = operation.matrix(*block, warp.read(descriptor)[lane]);
      for (uint32_t first = 0; first < kTensorLanes; first += kStripLanes) {
        uint32_t* cells = operation.use(*block, {to.lane + first, to.column}, 4 * chunks, TensorMemory::Use::write);
        uint32_t undefined_columns = 0;
        for (uint32_t at = first; at < first + kStripLanes; ++at, cells += kTensorColumns) {
          const uint32_t row = pairs_neighbours ? at / 64 * 32 + at % 32 : at % rows;
          for (uint32_t chunk = 0; chunk < chunks; ++chunk)
            undefined_columns |= source.copy_chunk(row, chunk, cells + 4 * chunk) << 4 * chunk;
        }
        // The scales of fewer than 128 rows come with padding, so only a use of that is a fault.
        for (const int column : LanesOf(undefined_columns))
          block->state<TensorMemory>().mark_undefined({to.lane + first, to.column + column});
      }
    }
    std::move(operation).issue();
  };
  return [=](Warp& warp, Mask mask) {
    for (const int lane : LanesOf(mask)) copy(warp, lane);
  };
}

// Triton and CUTLASS order tcgen05 with barriers alone, so the fences matter only beside relaxed accesses.
template <bool is_before_sync>
Action decode_tcgen05_fence(Decoder& decoder) {
  require_tensor_memory(decoder);
  return [](Warp& warp, Mask mask) {
    const View released = is_before_sync ? warp.release_all(mask) : 0;
    for (const int lane : LanesOf(mask)) {
      Knowledge& knowledge = warp.knowledge[lane];
      if (is_before_sync) knowledge.fenced_for_block = knowledge.fenced_for_device = released;
      if (!is_before_sync) warp.acquire(lane, std::exchange(knowledge.observed, 0));
    }
  };
}

}  // namespace

void require_tensor_memory(Decoder& decoder) {
  const int version = decoder.symbols().kernel().target_version;
  if (version < 100 || version >= 120) Decoder::reject("this target has no tensor memory");
}

uint32_t decode_cta_group(Decoder& decoder) {
  require_tensor_memory(decoder);
  const uint32_t blocks = 1 + decoder.require_one({"cta_group::1", "cta_group::2"});
  Kernel& kernel = decoder.symbols().kernel();
  if (kernel.cta_group != 0 && kernel.cta_group != blocks) Decoder::reject("a kernel may use only one .cta_group");
  kernel.has_block_pairs |= blocks == 2;
  return kernel.cta_group = blocks;
}

PipelinedOperation::PipelinedOperation(TensorOperation::Kind kind, Warp& warp, int lane, uint32_t cta_group)
    : warp_(warp), operation_(std::make_shared<TensorOperation>(kind, warp, lane_bit(lane))), read_(warp, lane) {
  const uint32_t first = warp.block.rank / cta_group * cta_group;
  for (uint32_t rank = first; rank < first + cta_group; ++rank)
    blocks_.push_back(&warp.block.cluster.peer(warp, lane, rank));
}

SharedMatrix PipelinedOperation::matrix(const Block& block, uint64_t descriptor) {
  const uint64_t swizzle = descriptor >> 61;
  if ((descriptor >> 46) % 8 != 1 || (descriptor >> 52) % 2 != 0 || (swizzle > 1 && swizzle % 2 != 0)) {
    fail(FaultKind::illegal_instruction,
         "{} gives the matrix descriptor {:#018x}; bits 46 to 48 must be 1, bit 52 must be 0, and the swizzle 0, 1, 2, "
         "4 or 6",
         warp_.describe(read_.lane()), descriptor);
  }
  return {warp_, block, descriptor, read_};
}

uint32_t* PipelinedOperation::use(Block& block, TensorAddress first, uint32_t columns, TensorMemory::Use how) {
  if (first.lane % kStripLanes != 0) {
    fail(FaultKind::misaligned, "misaligned tensor memory: {} starts at lane {}", warp_.describe(read_.lane()),
         first.lane);
  }
  auto& memory = block.state<TensorMemory>();
  memory.use(operation_, first, columns, how);
  return memory.cells(first.lane) + first.column;
}

void PipelinedOperation::issue() && {
  TensorCoreQueue& queue = queue_of(warp_, read_.lane());
  queue.uncommitted.push_back(std::move(read_).start());
  queue.uncommitted.emplace_back([operation = operation_](Block& block, uint32_t agent) {
    operation->finished = {block.time, operation->issued.position, agent};
  });
}

void add_tcgen05_pipeline(InstructionTable& table) {
  table.add("tcgen05.commit", decode_tcgen05_commit);
  table.add("tcgen05.cp", decode_tcgen05_copy);
  table.add("tcgen05.fence::before_thread_sync", decode_tcgen05_fence<true>);
  table.add("tcgen05.fence::after_thread_sync", decode_tcgen05_fence<false>);
}

}  // namespace tilepp::sim
