#include "codegen/tensor_memory.h"

#include "ir/fail.h"

namespace tilepp::codegen {

using namespace ir;

namespace {

std::string_view cta_group(bool in_pair) { return in_pair ? "cta_group::2" : "cta_group::1"; }

/// Appends the descriptor's low word to the inputs, and gives the text that builds it in the register `name`.
std::string build_descriptor(std::string_view name, const MatrixDescriptor& matrix, std::vector<Expr>& inputs) {
  constexpr int64_t tcgen05_version = 1 << 14;
  inputs.push_back(matrix.low_word);
  return fmt::format(".reg .b64 {0}; mov.b64 {0}, {{%{1}, {2:#x}}}; ", name, inputs.size() - 1,
                     as_integer(matrix.high_word).value() | tcgen05_version);
}

/// [Instruction descriptor]
Expr instruction_descriptor(const TensorMma& node) {
  const auto code = [](DType type) {
    return type == f32 ? 2 : type == bf16 || type == f8e5m2 || type == i8 || type == f4e2m1 ? 1 : 0;
  };
  const int64_t common = code(node.a_type) << 7 | code(node.b_type) << 10 | (node.a.is_transposed ? 1 << 15 : 0) |
                         (node.b.is_transposed ? 1 << 16 : 0) | node.columns / 8 << 17 |
                         node.rows * (node.in_pair ? 2 : 1) / 16 << 24;
  if (node.scales.count == 0) return constant(common | (is_float(node.a_type) ? 1 : 2) << 4, u32);
  return node.scales.first_byte * (1 << 29 | 1 << 4) + (common | (node.scales.type == f8e8m0 ? 1 << 23 : 0));
}

}  // namespace

std::string scaled_kind(DType operand, const BlockScales& scales) {
  const char* kind = operand != f4e2m1 ? "mxf8f6f4" : scales.count == 2 ? "mxf4" : "mxf4nvf4";
  return fmt::format("kind::{}.block_scale.scale_vec::{}X", kind, scales.count);
}

/// The permit is given up at once, so that the next block need not wait for this one's end to take other columns.
Assembly assemble(const TensorAllocate& node) {
  return {node.frees ? fmt::format("tcgen05.dealloc.{}.sync.aligned.b32 %0, {};", cta_group(node.in_pair), node.columns)
                     : fmt::format("tcgen05.alloc.{0}.sync.aligned.shared::cta.b32 [%0], {1}; "
                                   "tcgen05.relinquish_alloc_permit.{0}.sync.aligned;",
                                   cta_group(node.in_pair), node.columns),
          {node.address}};
}

Assembly assemble(const TensorMove& node) {
  const size_t count = node.words.size();
  const std::string form =
      fmt::format("sync.aligned.16x{}b.x{}.b32", 64 * node.words_per_tile, count / node.words_per_tile);
  if (!node.stores)
    return {fmt::format("tcgen05.ld.{} {}, [%{}];", form, operand_list(0, count), count), {node.address}, node.words};
  Assembly assembly{fmt::format("tcgen05.st.{} [%0], {};", form, operand_list(1, count)), {node.address}};
  for (const Pointer& word : node.words) assembly.inputs.push_back(load(word));
  return assembly;
}

Assembly assemble(const CopyScales& node) {
  Assembly assembly{.inputs = {node.address}};
  const std::string source = build_descriptor("source", node.source, assembly.inputs);
  assembly.text = fmt::format("{{ {}tcgen05.cp.{}.32x128b.warpx4 [%0], source; }}", source, cta_group(node.in_pair));
  return assembly;
}

Assembly assemble(const TensorMma& node) {
  const bool is_scaled = node.scales.count > 0;
  Assembly assembly{.inputs = {node.accumulator, instruction_descriptor(node), node.accumulates}};
  if (is_scaled) assembly.inputs.insert(assembly.inputs.end(), {node.scales.a, node.scales.b});
  std::string prelude = build_descriptor("b", node.b, assembly.inputs);
  const std::string a = node.a_address ? fmt::format("[%{}]", assembly.inputs.size()) : "a";
  if (node.a_address) {
    assembly.inputs.push_back(node.a_address);
  } else {
    prelude += build_descriptor("a", node.a, assembly.inputs);
  }
  const std::string kind = is_scaled                   ? scaled_kind(node.a_type, node.scales)
                           : node.a_type == f32        ? "kind::tf32"
                           : size_of(node.a_type) == 2 ? "kind::f16"
                           : is_float(node.a_type)     ? "kind::f8f6f4"
                                                       : "kind::i8";
  assembly.text =
      fmt::format("{{ .reg .pred keep; setp.ne.u32 keep, %2, 0; {}tcgen05.mma.{}.{} [%0], {}, b, %1, {}keep; }}",
                  prelude, cta_group(node.in_pair), kind, a, is_scaled ? "[%3], [%4], " : "");
  return assembly;
}

Assembly assemble(const TensorCommit& node) {
  const std::string opcode =
      fmt::format("tcgen05.commit.{}.mbarrier::arrive::one.shared::cluster", cta_group(node.in_pair));
  if (!node.multicasts) return {opcode + ".b64 [%0];", {node.barrier}};
  return {opcode + ".multicast::cluster.b64 [%0], %1;", {node.barrier, constant(3, u16)}};
}

}  // namespace tilepp::codegen
