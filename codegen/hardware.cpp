#include "codegen/hardware.h"

#include "codegen/tensor_memory.h"
#include "ir/fail.h"

namespace tilepp::codegen {

using namespace ir;

std::string operand_list(size_t first, size_t count) {
  std::string list;
  for (size_t i = 0; i < count; ++i) list += fmt::format("{}%{}", i == 0 ? "{" : ", ", first + i);
  return list + "}";
}

namespace {

void append(std::vector<Expr>& inputs, const std::vector<Expr>& more) {
  inputs.insert(inputs.end(), more.begin(), more.end());
}

std::string_view operand_type(DType type) {
  switch (type) {
    case f32: return "tf32";
    case f8e4m3: return "e4m3";
    case f8e5m2: return "e5m2";
    case f4e2m1: return "e2m1";
    case i8: return "s8";
    case u8: return "u8";
    default: return name_of(type);
  }
}

std::string_view sum_type(const std::vector<Pointer>& accumulators) {
  return accumulators[0].dtype == i32 ? "s32" : name_of(accumulators[0].dtype);
}

/// An instruction with the L2 policy for `cache` as its last operand.
std::string with_cache_hint(Cache cache, const std::string& opcode, const std::string& operands) {
  if (cache == Cache::normal) return fmt::format("{} {};", opcode, operands);
  return fmt::format(
      "{{ .reg .b64 policy; createpolicy.fractional.L2::{}.b64 policy, 1.0; {}.L2::cache_hint {}, policy; }}",
      cache == Cache::evict_first ? "evict_first" : "evict_last", opcode, operands);
}

template <class Node>
std::optional<Assembly> assemble(const Node& /*node*/) {
  return std::nullopt;
}

using codegen::assemble;

Assembly assemble(const SyncWarp& /*node*/) { return {"bar.warp.sync -1;"}; }

Assembly assemble(const OrAcrossLanes& node) {
  return {.text = "redux.sync.or.b32 %0, %1, -1;", .inputs = {node.value}, .result = node.result};
}

Assembly assemble(const Mbarrier& node) {
  using Action = Mbarrier::Action;
  Assembly assembly{.inputs = {node.address}};
  if (node.operand) assembly.inputs.push_back(node.operand);
  const char* guard = node.predicate ? "@joins " : "";
  const auto waiting = [](const char* test) {
    return fmt::format(
        ".reg .pred done; waiting: mbarrier.{}.parity.shared::cta.b64 done, [%0], %1; @!done bra waiting;", test);
  };
  std::string text;
  switch (node.action) {
    case Action::init: text = fmt::format("{}mbarrier.init.shared::cta.b64 [%0], %1;", guard); break;
    case Action::arrive:
      text = fmt::format("{}mbarrier.arrive{}.shared::cta.b64 _, [%0]{};", guard, node.operand ? ".expect_tx" : "",
                         node.operand ? ", %1" : "");
      break;
    case Action::expect: text = fmt::format("{}mbarrier.expect_tx.shared::cta.b64 [%0], %1;", guard); break;
    case Action::await_copies: text = fmt::format("{}cp.async.mbarrier.arrive.shared::cta.b64 [%0];", guard); break;
    case Action::wait: text = waiting("try_wait"); break;
    case Action::poll: text = waiting("test_wait"); break;
    case Action::arrive_in_cluster:
      text = fmt::format(
          ".reg .b32 remote; {0}mapa.shared::cluster.u32 remote, %0, %1; "
          "{0}mbarrier.arrive.shared::cluster.b64 _, [remote];",
          guard);
  }
  if (node.predicate) {
    text = fmt::format(".reg .pred joins; setp.ne.u32 joins, %{}, 0; {}", assembly.inputs.size(), text);
    assembly.inputs.push_back(cast(node.predicate, u32));
  }
  assembly.text = text.starts_with(".reg") ? "{ " + text + " }" : text;
  return assembly;
}

/// The answer comes through the async proxy, so the fence puts it after this thread's reads of the last one.
Assembly assemble(const TryCancel& node) {
  return {
      fmt::format("fence.proxy.async.shared::cta; mbarrier.arrive.expect_tx.shared.b64 _, [%0], 16; "
                  "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes{}.b128 [%1], [%0];",
                  node.multicasts ? ".multicast::cluster::all" : ""),
      {node.barrier, node.answer}};
}

Assembly assemble(const QueryCancel& node) {
  return {.text =
              "{ .reg .pred cancelled; .reg .b128 answer; ld.shared.b128 answer, [%1]; mov.u32 %0, 0xffffffff; "
              "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 cancelled, answer; "
              "@cancelled clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %0, answer; }",
          .inputs = {node.answer},
          .result = node.result};
}

Assembly assemble(const Elect& node) {
  return {.text = "{ .reg .pred one; elect.sync _|one, -1; selp.u32 %0, 1, 0, one; }", .result = node.result};
}

Assembly assemble(const NamedBarrier& node) {
  return {fmt::format("bar.{} %0, {};", node.waits ? "sync" : "arrive", node.threads), {cast(node.number, u32)}};
}

Assembly assemble(const SyncRoles& node) {
  return {node.across_cluster ? "barrier.cluster.arrive; barrier.cluster.wait;" : "barrier.sync 0;"};
}

Assembly assemble(const SetRegisters& node) {
  return {fmt::format("setmaxnreg.{}.sync.aligned.u32 {};", node.increases ? "inc" : "dec", node.count)};
}

Assembly assemble(const GridDependencyWait& /*node*/) { return {"griddepcontrol.wait;"}; }

Assembly assemble(const LaunchDependents& /*node*/) { return {"griddepcontrol.launch_dependents;"}; }

Assembly assemble(const PrefetchTensorMap& node) { return {"prefetch.tensormap [%0];", {node.descriptor}}; }

Assembly assemble(const Commit& node) {
  constexpr const char* texts[] = {"cp.async.commit_group;", "cp.async.bulk.commit_group;",
                                   "wgmma.commit_group.sync.aligned;"};
  return {texts[static_cast<int>(node.unit)]};
}

Assembly assemble(const Wait& node) {
  const char* opcodes[] = {"cp.async.wait_group",
                           node.has_written.empty() ? "cp.async.bulk.wait_group.read" : "cp.async.bulk.wait_group",
                           "wgmma.wait_group.sync.aligned"};
  // ptxas lifts a wait to the top of its basic block, above the work that should overlap. A loop that never repeats
  // starts a new block.
  constexpr std::string_view new_block =
      "{ .reg .pred never; .reg .b32 z; again: mov.u32 z, %nctaid.z; setp.eq.u32 never, z, 0; @never bra again; } ";
  // The accumulators are operands, so that the compiler keeps their uses behind the wait.
  return {.text = fmt::format("{}{} {};", node.stays_after_work ? new_block : "", opcodes[static_cast<int>(node.unit)],
                              node.pending),
          .outputs = node.accumulators,
          .reads_outputs = true};
}

Assembly assemble(const Fence& node) {
  constexpr const char* texts[] = {"",
                                   "wgmma.fence.sync.aligned;",
                                   "fence.proxy.async.shared::cta;",
                                   "fence.proxy.async;",
                                   "fence.mbarrier_init.release.cluster;",
                                   "tcgen05.wait::ld.sync.aligned;",
                                   "tcgen05.wait::st.sync.aligned;",
                                   "tcgen05.fence::before_thread_sync;",
                                   "tcgen05.fence::after_thread_sync;"};
  return {.text = texts[static_cast<int>(node.kind)], .outputs = node.registers, .reads_outputs = true};
}

Assembly assemble(const AsyncCopy& node) {
  const int bytes = node.to.as<AddressOf>()->bytes;
  return {with_cache_hint(node.cache, fmt::format("cp.async.{}.shared.global", bytes == 16 ? "cg" : "ca"),
                          fmt::format("[%0], [%1], {}, %2", bytes)),
          {node.to, node.from, node.valid_bytes}};
}

Assembly assemble(const TensorCopy& node) {
  const size_t rank = node.coordinates.size();
  Assembly assembly{.inputs = {node.tile, node.descriptor}};
  assembly.inputs.insert(assembly.inputs.end(), node.coordinates.rbegin(), node.coordinates.rend());
  const std::string box = fmt::format("[%1, {}]", operand_list(2, rank));
  if (node.kind == TensorCopy::Kind::load) {
    assembly.inputs.push_back(node.barrier);
    assembly.text =
        with_cache_hint(node.cache,
                        fmt::format("cp.async.bulk.tensor.{}d.shared::{}.global.mbarrier::complete_tx::bytes{}", rank,
                                    node.is_local ? "cta" : "cluster", node.multicasts ? ".multicast::cluster" : ""),
                        fmt::format("[%0], {}, [%{}]{}", box, 2 + rank, node.multicasts ? ", 3" : ""));
  } else {
    const bool adds = node.kind == TensorCopy::Kind::add;
    assembly.text = with_cache_hint(node.cache,
                                    fmt::format("cp{}.async.bulk.tensor.{}d.global.shared::cta{}.bulk_group",
                                                adds ? ".reduce" : "", rank, adds ? ".add.tile" : ""),
                                    box + ", [%0]");
  }
  return assembly;
}

Assembly assemble(const BulkCopy& node) {
  const std::string operands = fmt::format("[%0], [%1], {}", node.bytes);
  if (!node.barrier)
    return {with_cache_hint(node.cache, "cp.async.bulk.global.shared::cta.bulk_group", operands), {node.to, node.from}};
  return {with_cache_hint(node.cache,
                          fmt::format("cp.async.bulk.shared::{}.global.mbarrier::complete_tx::bytes",
                                      node.is_local ? "cta" : "cluster"),
                          operands + ", [%2]"),
          {node.to, node.from, node.barrier}};
}

Assembly assemble(const MoveMatrices& node) {
  const size_t count = node.words.size();
  const std::string form =
      fmt::format("matrix.sync.aligned.m8n8.x{}{}.shared.b16", count, node.transposes ? ".trans" : "");
  if (!node.stores)
    return {fmt::format("ld{} {}, [%{}];", form, operand_list(0, count), count), {node.address}, node.words};
  Assembly assembly{fmt::format("st{} [%0], {};", form, operand_list(1, count)), {node.address}};
  for (const Pointer& word : node.words) assembly.inputs.push_back(load(word));
  return assembly;
}

/// A's scales come from the first two lanes of each four, and B's from the first.
Assembly assemble_scaled(const Mma& node) {
  const BlockScales& scales = node.scales;
  Assembly assembly{
      fmt::format("mma.sync.aligned.m16n8k{}.row.col.{}.f32.{}.{}.f32.{} {{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, "
                  "{{%8, %9}}, {{%0, %1, %2, %3}}, %10, {{%12, 0}}, %11, {{%12, 0}};",
                  256 / width_in_bits(node.a_type), scaled_kind(node.a_type, scales), operand_type(node.a_type),
                  operand_type(node.b_type), scales.type == f8e8m0 ? "ue8m0" : "ue4m3"),
      node.a_words, node.accumulators, true};
  append(assembly.inputs, node.b_words);
  append(assembly.inputs, {scales.a, scales.b, cast(scales.first_byte, u16)});
  return assembly;
}

Assembly assemble(const Mma& node) {
  if (node.scales.count > 0) return assemble_scaled(node);
  const size_t sums = node.accumulators.size();
  Assembly assembly{
      fmt::format("mma.sync.aligned.m{0}n8k{1}.row.col.{2}.{3}.{4}.{2} {5}, {6}, {7}, {5};", 4 * sums,
                  32 / size_of(node.a_type), sum_type(node.accumulators), operand_type(node.a_type),
                  operand_type(node.b_type), operand_list(0, sums), operand_list(sums, node.a_words.size()),
                  operand_list(sums + node.a_words.size(), node.b_words.size())),
      node.a_words, node.accumulators, true};
  append(assembly.inputs, node.b_words);
  return assembly;
}

Assembly assemble(const Wgmma& node) {
  const size_t sums = node.accumulators.size();
  Assembly assembly{.inputs = {node.accumulates}, .outputs = node.accumulators, .reads_outputs = true};
  append(assembly.inputs, node.a_words);
  std::string prelude = fmt::format(".reg .pred keep; .reg .b64 a, b; setp.ne.u32 keep, %{}, 0; ", sums);
  std::string transposes;
  for (const auto& [name, tile] : {std::pair("a", &node.a), std::pair("b", &node.b)}) {
    if (!tile->low_word) continue;
    prelude += fmt::format("mov.b64 {}, {{%{}, {:#x}}}; ", name, sums + assembly.inputs.size(),
                           as_integer(tile->high_word).value());
    assembly.inputs.push_back(tile->low_word);
    transposes += tile->is_transposed ? ", 1" : ", 0";
  }
  assembly.text = fmt::format("{{ {}wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} {}, {}, b, keep{}{}; }}", prelude,
                              2 * sums, 32 / size_of(node.a_type), sum_type(node.accumulators),
                              operand_type(node.a_type), operand_type(node.b_type), operand_list(0, sums),
                              node.a_words.empty() ? "a" : operand_list(sums + 1, 4),
                              is_float(node.a_type) ? ", 1, 1" : "", size_of(node.a_type) == 2 ? transposes : "");
  return assembly;
}

Assembly assemble(const RoundToWord& node) {
  return {.text = node.type == f32 ? "cvt.rna.tf32.f32 %0, %1;"
                                   : fmt::format("cvt.rn{}.{}x2.f32 %0, %2, %1;",
                                                 size_of(node.type) == 1 ? ".satfinite" : "", operand_type(node.type)),
          .inputs = node.values,
          .outputs = {node.word},
          .is_pure = true};
}

Assembly assemble(const PairOp& node) {
  Assembly assembly{.inputs = node.words, .result = node.result, .is_pure = true};
  Op op = node.op;
  // Only fma takes bf16 on every architecture. With these constants it rounds as the plain operation does.
  if (node.type == bf16 && (op == Op::add || op == Op::sub || op == Op::mul)) {
    const Expr& a = node.words[0];
    const Expr& b = node.words[1];
    assembly.inputs = op == Op::mul ? std::vector{a, b, constant(0x8000'8000, u32)}
                                    : std::vector{b, constant(op == Op::add ? 0x3F80'3F80 : 0xBF80'BF80, u32), a};
    op = Op::fma;
  }
  const char* modifier = op == Op::min || op == Op::max ? ".NaN" : op == Op::neg || op == Op::abs ? "" : ".rn";
  const std::string operands = operand_list(0, assembly.inputs.size() + 1);
  assembly.text =
      fmt::format("{}{}.{}x2 {};", op == Op::cast ? "cvt" : info(op).name, op == Op::cast ? ".rn.f16x2" : modifier,
                  operand_type(node.type), operands.substr(1, operands.size() - 2));
  return assembly;
}

Assembly assemble(const Permute& node) {
  return {.text = "prmt.b32 %0, %1, %2, %3;",
          .inputs = {node.low, node.high, node.selector},
          .result = node.result,
          .is_pure = true};
}

Assembly assemble(const VectorAdd& node) {
  const int words = node.bytes / 4;
  const DType type = node.to.dtype;
  Assembly assembly{
      fmt::format("red.relaxed.gpu.global.add{}{}.{} [%0], {};", type == f32 ? "" : ".noftz",
                  words > 1 ? fmt::format(".v{}", words) : "", type == f32 ? "f32" : fmt::format("{}x2", name_of(type)),
                  words > 1 ? operand_list(1, words) : "%1"),
      {address_of(node.to, updates_atomically, node.bytes)}};
  for (int word = 0; word < words; ++word) {
    const Expr offset = node.from.offset + word * 4 / node.from.unit;
    assembly.inputs.push_back(load(Pointer{node.from.buffer, offset, node.from.unit, type == f32 ? f32 : u32}));
  }
  return assembly;
}

}  // namespace

std::optional<Assembly> assembly_of(const Stmt& stmt) {
  return std::visit([](const auto& node) { return std::optional<Assembly>(assemble(node)); }, stmt->value);
}

}  // namespace tilepp::codegen
