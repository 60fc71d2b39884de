// wgmma. The four warps of a warpgroup meet at the instruction and the last to come computes it for all. Its registers
// and its shared operands then stay closed until a wait, so that the result is the same whenever a GPU computes it.
#include <algorithm>

#include "sim/arch.h"
#include "sim/instructions/matrix.h"
#include "sim/instructions/shared_matrix.h"
#include "sim/instructions/symbols.h"
#include "sim/instructions/table.h"
#include "sim/machine/async_read.h"
#include "sim/machine/launch.h"

namespace tilepp::sim {
namespace {

constexpr int kGroupWarps = 4;

// The latest wgmma that has a register as its accumulator or its A operand.
struct RegisterUse {
  uint64_t number = 0;  // from 1, in the order of issue
  uint32_t position = 0;
  bool is_accumulator = false;
};

struct WgmmaWarp {
  bool has_fenced = false;
  uint64_t issued = 0;
  uint64_t awaited = 0;
  std::deque<uint64_t> commits;   // `issued` at each
  std::vector<RegisterUse> uses;  // by slot
};

struct Warpgroup {
  int arrived = 0;
  uint32_t position = 0;
  uint64_t completed = 0;
  std::deque<AsyncOperation> in_flight;
  View completions = 0;
};

struct WgmmaState {
  std::array<WgmmaWarp, kMaxBlockThreads / kLanes> warps;
  std::array<Warpgroup, kMaxBlockThreads / kLanes / kGroupWarps> groups;
};

WgmmaWarp& wgmma_of(Warp& warp) { return warp.block.state<WgmmaState>().warps[warp.index]; }
Warpgroup& warpgroup_of(Warp& warp) { return warp.block.state<WgmmaState>().groups[warp.index / kGroupWarps]; }

void check_register(Warp& warp, const WgmmaWarp& state, uint32_t slot, bool writes) {
  const RegisterUse& use = state.uses[slot];
  if (use.number <= state.awaited || !(writes || use.is_accumulator)) return;
  fail(FaultKind::missing_wait,
       "missing wait: {} {} {} of the wgmma at {}, which may still be running; commit it and wait for its group",
       warp.describe(), writes ? "writes" : "reads", use.is_accumulator ? "the accumulator" : "the A registers",
       warp.kernel.line_of(use.position).text());
}

// Runs before each instruction of a kernel that has a wgmma.
void check_registers(Warp& warp) {
  WgmmaWarp& state = wgmma_of(warp);
  const Instruction& instruction = warp.instruction();
  if (state.issued == state.awaited || instruction.semantics.proxy == Semantics::async) return;
  // ptxas folds a move away, so it only gives a value another name.
  if (instruction.is_move) {
    state.uses[instruction.writes[0]] = instruction.reads.empty() ? RegisterUse{} : state.uses[instruction.reads[0]];
    return;
  }
  for (const uint32_t slot : instruction.reads) check_register(warp, state, slot, false);
  for (const uint32_t slot : instruction.writes) check_register(warp, state, slot, true);
}

class Wgmma {
 public:
  explicit Wgmma(Decoder& decoder) : product_(decoder) {
    if (product_.rows != kWarpRows * kGroupWarps || product_.depth_bytes() != 32)
      Decoder::reject("there is no such shape for wgmma");
    decoder.instruction().tally = &Counters::matrix_instructions;
    decoder.instruction().semantics.proxy = Semantics::async;
    decoder.symbols().kernel().before_each = check_registers;
    d_ = decoder.destinations(kU32, product_.columns / 2);
    for (const Register accumulator : d_) decoder.symbols().kernel().is_read[accumulator.slot] = true;
    if (decoder.peek().kind == ptx::Operand::vector) {
      a_ = decoder.sources(kU32, 4);
    } else {
      a_descriptor_ = decoder.source(kU64);
    }
    b_descriptor_ = decoder.source(kU64);
    keeps_d_ = decoder.predicate();
    for (int operand = 0; product_.d_type.is_floating() && operand < 2; ++operand) {
      scale_ *= static_cast<float>(static_cast<int32_t>(decoder.immediate()));
    }
    if (product_.a_type.bits != 16) return;
    a_is_transposed_ = a_.empty() && decoder.immediate() != 0;
    b_is_transposed_ = decoder.immediate() != 0;
  }

  void operator()(Warp& warp, Mask mask) const {
    if (!warp.gather_full_warp(mask)) return;
    claim_registers(warp);
    Warpgroup& group = warpgroup_of(warp);
    if (group.arrived != 0 && group.position != warp.position()) {
      fail(FaultKind::divergent_barrier, "divergent wgmma: {} is here, while another warp of its warpgroup is at {}",
           warp.describe(), warp.kernel.line_of(group.position).text());
    }
    group.position = warp.position();
    if (++group.arrived < kGroupWarps) return warp.sleep("the other three warps of its warpgroup to reach this wgmma");
    group.arrived = 0;
    group.in_flight.push_back(multiply(warp));
    for (int i = 0; i < kGroupWarps; ++i) member(warp, i).wake();
    ++warp.launch.changes;
  }

 private:
  static Warp& member(Warp& warp, int i) { return warp.block.warps[warp.index / kGroupWarps * kGroupWarps + i]; }

  static uint64_t uniform(Warp& warp, Register descriptor) {
    const uint64_t value = warp.read(descriptor)[0];
    for (int i = 0; i < kGroupWarps; ++i) {
      if (std::ranges::count(member(warp, i).read(descriptor), value) == kLanes) continue;
      fail(FaultKind::illegal_instruction, "the threads in the warpgroup of {} give wgmma different descriptors",
           warp.describe());
    }
    return value;
  }

  void claim_registers(Warp& warp) const {
    WgmmaWarp& state = wgmma_of(warp);
    ++state.issued;
    if (!warp.launch.options.checks) return;
    if (!state.has_fenced)
      fail(FaultKind::missing_wait, "missing wgmma.fence before the first wgmma of {}", warp.describe());
    state.uses.resize(warp.kernel.is_read.size());
    for (const Register a : a_) {
      if (a.is_constant) continue;
      check_register(warp, state, a.slot, false);
      state.uses[a.slot] = {state.issued, warp.position(), false};
    }
    for (const Register d : d_) {
      if (!state.uses[d.slot].is_accumulator) check_register(warp, state, d.slot, true);
      state.uses[d.slot] = {state.issued, warp.position(), true};
    }
  }

  AsyncOperation multiply(Warp& warp) const {
    std::vector<Observer> issuers;
    for (int i = 0; i < kGroupWarps; ++i) {
      issuers.push_back(member(warp, i).observer(0));
      issuers.back().view = member(warp, i).join_views(kAllLanes);
    }
    AsyncRead read(warp, 0, std::move(issuers));
    std::vector<float> b(static_cast<size_t>(product_.depth) * product_.columns);
    SharedMatrix(warp, warp.block, uniform(warp, b_descriptor_), read)
        .load(product_.b_type, product_.columns, b_is_transposed_, b.data(), 1, product_.columns);
    std::array<float, size_t{kGroupWarps} * kWarpRows * kMaxDepth> a{};
    if (a_.empty())
      SharedMatrix(warp, warp.block, uniform(warp, a_descriptor_), read)
          .load(product_.a_type, product_.rows, a_is_transposed_, a.data(), kMaxDepth, 1);
    const auto slices = std::bit_cast<std::array<MatrixProduct::Rows, kGroupWarps>>(a);
    const std::vector<Register> none;
    for (int i = 0; i < kGroupWarps; ++i) {
      Warp& each = member(warp, i);
      product_.accumulate(each, a_.empty() ? slices[i] : product_.read_a(each, a_), b.data(), scale_,
                          each.test(keeps_d_) != 0 ? d_ : none, d_);
    }
    return std::move(read).start();
  }

  MatrixProduct product_;
  std::vector<Register> d_;
  std::vector<Register> a_;  // empty if A is in shared memory
  Register a_descriptor_;
  Register b_descriptor_;
  Predicate keeps_d_;
  float scale_ = 1;
  bool a_is_transposed_ = false;
  bool b_is_transposed_ = false;
};

// One warp's wait completes the operation for its whole warpgroup. CUTLASS relies on that: one thread then frees the
// operands' stage.
void wait_for_wgmma(Warp& warp, uint64_t allowed) {
  WgmmaWarp& state = wgmma_of(warp);
  for (; state.commits.size() > allowed; state.commits.pop_front()) state.awaited = state.commits.front();
  Warpgroup& group = warpgroup_of(warp);
  if (group.completed < state.awaited) {
    const uint32_t agent = kAsyncThread + kLanes * (1 + warp.index / kGroupWarps);
    for (; group.completed < state.awaited; ++group.completed, group.in_flight.pop_front())
      group.in_flight.front().complete(warp.block, agent);
    group.completions = warp.block.release_agent(agent);
  }
  for (int lane = 0; lane < kLanes; ++lane) warp.acquire(lane, group.completions);
}

template <class Body>
Action for_full_warp(Body body) {
  return [=](Warp& warp, Mask mask) {
    if (warp.gather_full_warp(mask)) body(warp);
  };
}

}  // namespace

void add_wgmma(InstructionTable& table) {
  table.add("wgmma.mma_async.sync.aligned", [](Decoder& decoder) -> Action { return Wgmma(decoder); });
  table.add("wgmma.fence.sync.aligned",
            [](Decoder&) { return for_full_warp([](Warp& warp) { wgmma_of(warp).has_fenced = true; }); });
  table.add("wgmma.commit_group.sync.aligned", [](Decoder&) {
    return for_full_warp([](Warp& warp) { wgmma_of(warp).commits.push_back(wgmma_of(warp).issued); });
  });
  table.add("wgmma.wait_group.sync.aligned", [](Decoder& decoder) {
    return for_full_warp([allowed = decoder.immediate()](Warp& warp) { wait_for_wgmma(warp, allowed); });
  });
}

}  // namespace tilepp::sim
