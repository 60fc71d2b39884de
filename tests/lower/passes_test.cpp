// Each pass of the scheduler, by the IR that it is given and the IR that it leaves.

#include <gmock/gmock.h>
#include <tilepp/dsl.h>

#include "lower/lower.h"

namespace tilepp {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

struct Change {
  std::string before;
  std::string after;
};

/// The parts of a block that multiplies tiles of 128 x 32 by 32 x 32.
struct Block {
  Builder& T;
  Region a, b, ids, c;
  Region a_tile = T.alloc_shared({128, 32}, f16, "a_tile");
  Region b_tile = T.alloc_shared({32, 32}, f16, "b_tile");
  Region sums = T.alloc_fragment({128, 32}, f32, "sums");

  void loop(Callback<void(const Expr&)> fetch_a) const {
    T.clear(sums);
    for (auto k : T.Pipelined(a.shape(1) / 32, {.num_stages = 3})) {
      fetch_a(k);
      T.copy(b(k * 32, 0), b_tile);
      T.gemm(a_tile, b_tile, sums);
    }
    T.copy(sums, c);
  }
};

void plain(Block& s) {
  s.loop([&](const Expr& k) { s.T.copy(s.a(0, k * 32), s.a_tile); });
}

void chained(Block& s) {
  Builder& T = s.T;
  const Region scores = T.alloc_fragment({128, 32}, f32, "scores");
  const Region weights = T.alloc_fragment({128, 32}, f16, "weights");
  T.clear(s.sums);
  for (auto k : T.Pipelined(s.a.shape(1) / 32, {.num_stages = 3})) {
    T.copy(s.a(0, k * 32), s.a_tile);
    T.copy(s.b(k * 32, 0), s.b_tile);
    T.gemm(s.a_tile, s.b_tile, scores, {.clear_accum = true});
    for (auto [i, j] : T.Parallel(128, 32)) scores(i, j) = T.exp(scores(i, j));
    T.copy(scores, weights);
    T.gemm(weights, s.b_tile, s.sums);
  }
  T.copy(s.sums, s.c);
}

Change change_by(std::string_view pass, Callback<void(Block&)> trace, std::string_view arch = "sm_90a",
                 bool is_persistent = false) {
  Builder T("test");
  const Region a = T.input("a", {128, T.dynamic("depth")}, f16);
  const Region b = T.input("b", {a.shape(1), 32}, f16);
  const Region ids = T.input("ids", {128}, i32);
  const Region c = T.output("c", {128, 32}, f16);
  for (auto block : T.Kernel(is_persistent ? 500 : 1, {.threads = 256, .persistent = is_persistent})) {
    Block parts{T, a, b, ids, c};
    trace(parts);
  }
  const ir::KernelSource source = lower::lower_host(T.finish().function()).kernels.at(0);
  Change change;
  const auto note = [&](std::string_view name, const std::string& text, double /*seconds*/) {
    if (change.after.empty()) (name == pass ? change.after : change.before) = text;
  };
  lower::lower_kernel(source, source.fast_variant(), target_named(arch), {.verify = true, .dump = note});
  return change;
}

/// Matches text that has the parts in this order.
auto has_in_order(std::initializer_list<const char*> parts) {
  std::string pattern;
  for (const char* part : parts) pattern += std::string(pattern.empty() ? "" : ".*") + part;
  return ContainsRegex(pattern);
}

TEST(HoistPositions, LooksUpAndDividesBeforeTheLoop) {
  const auto gather = [](Block& s) {
    s.loop([&](const Expr& k) {
      for (auto [i, j] : s.T.Parallel(128, 32)) s.a_tile(i, j) = s.a(s.ids(i) / (s.a.shape(1) + 1), k * 32 + j);
    });
  };
  for (const char* arch : {"sm_80", "sm_90a"}) {
    const Change change = change_by("hoist_positions", gather, arch);
    EXPECT_THAT(change.before, has_in_order({"pipelined", "ids@"})) << arch;
    EXPECT_THAT(change.after, AllOf(has_in_order({"ids@", "pipelined"}), Not(has_in_order({"pipelined", "ids@"})),
                                    Not(has_in_order({"pipelined", "/ \\(depth"}))))
        << arch;
  }
}

TEST(HoldInTensorMemory, LoadsAnAccumulatorOnlyWhereItIsRead) {
  const Change change = change_by("hold_in_tensor_memory", plain, "sm_100a");
  EXPECT_THAT(change.before, HasSubstr("tcgen05 a_tile"));
  EXPECT_THAT(change.after, has_in_order({"tensor sums: u32\\[1, 32\\]", "sums_is_zero = true", "pipelined",
                                          "as issuer", "tensor_mma", "tensor_move 0"}));
  EXPECT_THAT(change.after, Not(HasSubstr("tensor_move 1")));
}

TEST(HoldInTensorMemory, StoresWeightsButNotTheScoresThatMadeThem) {
  const std::string after = change_by("hold_in_tensor_memory", chained, "sm_100a").after;
  EXPECT_THAT(after, AllOf(HasSubstr("tensor_move 1, 2, &weights"), Not(HasSubstr("tensor_move 1, 4"))));
}

TEST(HoldInTensorMemory, KeepsTwoAccumulatorsForAPersistentBlock) {
  EXPECT_THAT(change_by("hold_in_tensor_memory", plain, "sm_100a", true).after, HasSubstr("tensor sums: u32[2, 32]"));
}

TEST(HandOverBuffers, GivesTheIssuerOneTurnForAWholeLoop) {
  const Change change = change_by("hand_over_buffers", plain, "sm_100a");
  EXPECT_THAT(change.before, Not(HasSubstr("sums_ready")));
  EXPECT_THAT(change.after, has_in_order({"tensor_allocate 0", "wait, &sums_ready", "pipelined", "tensor_mma",
                                          "tensor_commit &sums_done", "wait, &sums_done", "tensor_move 0",
                                          "arrive, &sums_ready", "tensor_allocate 1"}));
}

TEST(SplitIssuer, TakesTheGemmsOutOfTheBlocksCode) {
  const Change change = change_by("split_issuer", plain, "sm_100a");
  EXPECT_THAT(change.before, has_in_order({"as issuer", "as issuer"}));
  EXPECT_THAT(change.after, AllOf(has_in_order({"as producer", "as issuer", "pipelined", "tensor_mma"}),
                                  Not(has_in_order({"as issuer", "as issuer"}))));
}

TEST(CancelBlocks, LetsTheProducerAskAndEveryRoleListen) {
  const Change change = change_by("cancel_blocks", plain, "sm_100a", true);
  EXPECT_THAT(change.before, HasSubstr("resident_blocks"));
  EXPECT_THAT(
      change.after,
      AllOf(has_in_order({"as producer", "try_cancel", "query_cancel", "as issuer", "query_cancel", "query_cancel"}),
            Not(HasSubstr("resident_blocks"))));
}

TEST(UnrollGemms, WritesOutAShortLoop) {
  const Change change = change_by("unroll_gemms", [](Block& s) {
    for (auto k : s.T.Pipelined(4))
      for (auto half : s.T.Serial(2))
        s.T.gemm(s.a_tile(all, slice(half * 16, 16)), s.b_tile(slice(half * 16, 16), all), s.sums);
  });
  EXPECT_THAT(change.before, HasSubstr("serial(0, 2)"));
  EXPECT_THAT(change.after, AllOf(Not(HasSubstr("serial")), has_in_order({"gemm a_tile", "gemm a_tile"})));
}

TEST(ForwardTables, SendsAGatherToTheTablesTensor) {
  const Change change = change_by("forward_tables", [](Block& s) {
    const Region table = s.T.alloc_fragment({128}, i32, "table");
    s.T.copy(s.ids, table);
    s.loop([&](const Expr& k) {
      for (auto [i, j] : s.T.Parallel(128, 32)) s.a_tile(i, j) = s.a(table(i), k * 32 + j);
    });
  });
  EXPECT_THAT(change.before, HasSubstr("a[i64(table["));
  EXPECT_THAT(change.after, HasSubstr("a[i64(ids["));
}

TEST(PadLoads, WritesZerosOnlyUnderAMaskThatStays) {
  for (const bool moves : {false, true}) {
    const Change change = change_by("pad_loads", [&](Block& s) {
      s.T.clear(s.a_tile);
      s.loop([&](const Expr& k) {
        for (auto [i, j] : s.T.Parallel(128, 32))
          s.T.If(s.ids(i) > (moves ? k : 0), [&] { s.a_tile(i, j) = s.a(i, k * 32 + j); });
      });
    });
    EXPECT_THAT(change.before, HasSubstr("if "));
    EXPECT_EQ(change.after.find("= select(") == std::string::npos, moves);
  }
}

TEST(RecognizeCopies, RaisesALoopToACopy) {
  const Change change = change_by("recognize_copies", [](Block& s) {
    s.loop([&](const Expr& k) {
      for (auto [i, j] : s.T.Parallel(128, 32)) s.a_tile(i, j) = s.a(i, k * 32 + j);
    });
  });
  EXPECT_THAT(change.before, HasSubstr("parallel(128, 32)"));
  EXPECT_THAT(change.after, AllOf(Not(HasSubstr("parallel")), HasSubstr("copy a[0 +: 128, ")));
}

TEST(StraightenLoops, WritesOutAnInnerLoop) {
  const Change change = change_by("straighten_loops", [](Block& s) {
    for (auto [i, j] : s.T.Parallel(128, 16))
      for (auto k : s.T.Serial(2)) s.c(i, 2 * j + k) = 1;
  });
  EXPECT_THAT(change.before, HasSubstr("serial(0, 2)"));
  EXPECT_THAT(change.after, AllOf(Not(HasSubstr("serial")), has_in_order({"c\\[", "c\\["})));
}

TEST(SpeculateLoads, TakesALoadOutOfABranchOnData) {
  const Change change = change_by("speculate_loads", [](Block& s) {
    for (auto i : s.T.Parallel(128)) s.T.If(s.ids(i) > 0, [&] { s.c(i, 0) = s.a(0, i); });
  });
  EXPECT_THAT(change.before, has_in_order({"if ", "a\\[0, "}));
  EXPECT_THAT(change.after, has_in_order({"let a_element[^\n]*a\\[0, ", "if "}));
}

TEST(SwapOperands, TransposesAProductOfFewRows) {
  const Change change = change_by("swap_operands", [](Block& s) {
    s.T.gemm(s.b_tile(slice(0, 8), all), s.a_tile, s.T.alloc_fragment({8, 128}, f32, "few"), {.transpose_b = true});
  });
  EXPECT_THAT(change.before, has_in_order({"few: f32\\[8, 128\\]", "gemm b_tile"}));
  EXPECT_THAT(change.after, has_in_order({"few: f32\\[128, 8\\]", "gemm a_tile"}));
}

TEST(StoreTiles, GivesATileToTma) {
  const Change change = change_by("store_tiles", [](Block& s) {
    s.T.gemm(s.a_tile, s.b_tile, s.sums);
    s.T.copy(s.a_tile, s.c);
  });
  EXPECT_THAT(change.before, Not(HasSubstr("wait bulk")));
  EXPECT_THAT(change.after, has_in_order({"onto sums", "tensor_store", "wait bulk until 0 pending read a_tile"}));
}

TEST(UnrollForRegisters, UnrollsALoopOverAFragmentsRows) {
  const Change change = change_by("unroll_for_registers", [](Block& s) {
    const Region held = s.T.alloc_fragment({4, 1024}, f32);
    for (auto row : s.T.Serial(4)) s.T.copy(s.a(row, 0), held(row, all));
  });
  EXPECT_THAT(change.before, HasSubstr("serial(0, 4)"));
  EXPECT_THAT(change.after, HasSubstr("unrolled(0, 4)"));
}

TEST(InferLayouts, GathersFromOtherLanes) {
  const Change change = change_by("infer_layouts", [](Block& s) {
    const Region held = s.T.alloc_fragment({128, 32}, f16, "held");
    s.T.copy(s.a(0, 0), held);
    for (auto [i, j] : s.T.Parallel(128, 32)) s.c(i, j) = held(i, j) + held(i, j ^ 16);
  });
  EXPECT_THAT(change.before, Not(HasSubstr("gather")));
  EXPECT_THAT(change.after, HasSubstr("gather"));
}

TEST(DeferStores, StoresAfterTheNextTilesFirstGemm) {
  const Change change = change_by("defer_stores", plain, "sm_90a", true);
  EXPECT_THAT(change.before, Not(HasSubstr("owes_store")));
  EXPECT_THAT(change.after, has_in_order({"onto sums", "if owes_store", "pipelined\\(1, ", "onto sums",
                                          "owes_store = true", "if owes_store"}));
}

TEST(ConvertBranches, SelectsBetweenShortArms) {
  const Change change = change_by("convert_branches", [](Block& s) {
    for (auto [i, j] : s.T.Parallel(128, 32)) s.T.If(s.sums(i, j) < 0, [&] { s.sums(i, j) *= 0.1f; });
  });
  EXPECT_THAT(change.before, HasSubstr("if sums@["));
  EXPECT_THAT(change.after, AllOf(Not(HasSubstr("if sums@[")), HasSubstr("select(holds")));
}

TEST(PackPairs, AddsTwoHalvesAtOnce) {
  const Change change = change_by("pack_pairs", [](Block& s) {
    for (auto [i, j] : s.T.Parallel(128, 32)) s.c(i, j) = s.a(i, j) + s.b(i, j);
  });
  EXPECT_THAT(change.before, Not(HasSubstr("pair")));
  EXPECT_THAT(change.after, ContainsRegex("pair[^\n]*add"));
}

TEST(ExpandGemms, RecordsItsLayoutsInTheAllocations) {
  const Change change = change_by("expand_gemms", plain);
  EXPECT_THAT(change.before, Not(HasSubstr("layout")));
  EXPECT_THAT(change.after, has_in_order({"a_tile: f16\\[128, 32\\] swizzle\\(2, 4, 3\\) in atoms",
                                          "sums: f32\\[128, 32\\] layout", "wgmma"}));
}

TEST(ScheduleLoads, GivesEachLoadAnIssuerAndStages) {
  EXPECT_THAT(change_by("schedule_loads", plain).after,
              ContainsRegex("prefetch a_tile[.0-9]*, b_tile[.0-9]* by producer stages 3"));
  EXPECT_THAT(change_by("schedule_loads", plain, "sm_80").after,
              has_in_order({"prefetch a_tile[.0-9]* by all threads stages 3",
                            "prefetch b_tile[.0-9]* by all threads stages 3"}));
}

TEST(ExpandPipelines, SplitsTheRoles) {
  const Change change = change_by("expand_pipelines", plain);
  EXPECT_THAT(change.after, Not(HasSubstr("prefetch")));
  EXPECT_THAT(change.after, has_in_order({"sync_roles", "as producer of 1", "tensor_load", "acquire", "wgmma",
                                          "release [^\n]* slack 2"}));
}

TEST(ExpandPipelines, GivesTheSliceThatRunsAheadItsOwnVariables) {
  const auto running = [](Block& s) {
    Var offset = s.T.alloc_var(i64, 0, "offset");
    s.loop([&](const Expr&) { s.T.copy(s.a(0, offset), s.a_tile), offset += 32; });
  };
  EXPECT_THAT(change_by("expand_pipelines", running, "sm_80").after,
              has_in_order({"var offset_ahead: i64 = offset", "async_copy", "pipelined", "wait copy until 1 pending",
                            "offset_ahead = offset_ahead \\+ 32", "offset = offset \\+ 32"}));
}

TEST(OverlapGemms, IssuesTheSecondGemmAfterTheNextTripsFirst) {
  const Change change = change_by("overlap_gemms", chained);
  EXPECT_THAT(change.before, has_in_order({"pipelined", "-> scores", "copy scores", "onto sums"}));
  EXPECT_THAT(change.after, has_in_order({"-> scores", "pipelined\\(1, ", "begin ping_pong", "-> scores", "onto sums",
                                          "end ping_pong", "copy scores", "onto sums"}));
}

TEST(StageResults, TurnsAnAccumulatorsStoreIntoAFragmentStore) {
  const Change change = change_by("stage_results", plain);
  EXPECT_THAT(change.before, Not(HasSubstr("staged")));
  EXPECT_THAT(change.after,
              has_in_order({"staged: f16\\[16, 16, 32\\] [^\n]* by warp", "in c_values through staged outputs c",
                            "wait bulk until 0 pending read staged"}));
}

TEST(AwaitGemms, LeavesOneGemmInFlightAndReleasesTheStageBeforeIt) {
  const Change change = change_by("await_gemms", plain);
  EXPECT_THAT(change.before, Not(HasSubstr("wait wgmma")));
  EXPECT_THAT(change.after, has_in_order({"onto sums", "wait wgmma until 1 pending", "if holds_stage", "release",
                                          "holds_stage = true", "wait wgmma until 0 pending", "release"}));
}

TEST(AwaitGemms, CarriesNoGemmThatTheNextTripWouldAwaitFirst) {
  const auto decays = [](Block& s) {
    s.loop([&](const Expr& k) {
      s.T.copy(s.a(0, k * 32), s.a_tile);
      for (auto [i, j] : s.T.Parallel(128, 32)) s.sums(i, j) *= 0.5f;
    });
  };
  const Change change = change_by("await_gemms", decays);
  EXPECT_THAT(change.after, has_in_order({"onto sums", "wait wgmma until 0 pending", "release"}));
  EXPECT_THAT(change.after, Not(HasSubstr("if holds_stage")));
}

TEST(FenceProxies, FencesAReleaseOnlyAfterOrdinaryReads) {
  const auto fences_release = ContainsRegex("fence shared_proxy\n *}\n *let stage[^\n]*release_slot");
  EXPECT_THAT(change_by("fence_proxies", plain).after, Not(fences_release));
  const auto reads_stage = [](Block& s) {
    s.loop([&](const Expr& k) { s.T.copy(s.a(0, k * 32), s.a_tile), s.T.copy(s.a_tile, s.sums); });
  };
  EXPECT_THAT(change_by("fence_proxies", reads_stage).after, fences_release);
}

TEST(OrderPingPong, PrimesTheBarriersOnceOutsideTheLoop) {
  const Change change = change_by("order_ping_pong", chained);
  EXPECT_THAT(change.before, Not(HasSubstr("named_barrier")));
  EXPECT_THAT(change.after, Not(HasSubstr(" ping_pong\n")));
  EXPECT_THAT(change.after, has_in_order({"named_barrier 2, 256, 0", "pipelined", "named_barrier", "wgmma",
                                          "named_barrier", "named_barrier 2, 256, 1"}));
}

TEST(AssignRoles, TradesRegisters) {
  const Change change = change_by("assign_roles", plain);
  EXPECT_THAT(change.before, HasSubstr("as producer of 1 "));
  EXPECT_THAT(change.after,
              has_in_order({"as producer of 128", "set_registers 24", "elect", "else", "set_registers 240"}));
}

}  // namespace
}  // namespace tilepp
