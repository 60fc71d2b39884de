#include "sim/instructions/table.h"

namespace tilepp::sim {

Action InstructionTable::decode(const ptx::Instruction& syntax, Decoder& decoder) const {
  const bool is_floating = decoder.has_floating_type();
  std::string name(syntax.opcode);
  Decode best = nullptr;
  size_t best_length = 0;
  for (size_t length = 0;; ++length) {
    if (const auto found = entries_.find(name); found != entries_.end()) {
      best = is_floating && found->second.floating != nullptr ? found->second.floating : found->second.any;
      best_length = length;
    }
    if (length == syntax.modifiers.size()) break;
    name.append(".").append(syntax.modifiers[length]);
  }
  if (best == nullptr) Decoder::reject("the simulator does not know this instruction");
  for (size_t i = 0; i < best_length; ++i) decoder.take(syntax.modifiers[i]);
  return best(decoder);
}

const InstructionTable& instruction_table() {
  static const InstructionTable table = [] {
    InstructionTable result;
    for (const auto add : {add_async_copies,
                           add_atomics,
                           add_barriers,
                           add_bit_operations,
                           add_bulk_copies,
                           add_cluster_instructions,
                           add_collectives,
                           add_comparisons,
                           add_control_flow,
                           add_conversions,
                           add_floating_arithmetic,
                           add_integer_arithmetic,
                           add_loads_and_stores,
                           add_mbarriers,
                           add_mma,
                           add_moves,
                           add_register_pool,
                           add_system_calls,
                           add_tcgen05_allocation,
                           add_tcgen05_mma,
                           add_tcgen05_pipeline,
                           add_tcgen05_registers,
                           add_wgmma}) {
      add(result);
    }
    return result;
  }();
  return table;
}

}  // namespace tilepp::sim
