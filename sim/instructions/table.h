// Maps opcodes to the functions that decode them. Each family of instructions is one file in this folder, with one
// function below that adds its opcodes.
#pragma once

#include <map>
#include <string>

#include "sim/instructions/decoder.h"

namespace tilepp::sim {

class InstructionTable {
 public:
  using Decode = Action (*)(Decoder&);

  // `name` is an opcode, perhaps with its first modifiers ("cp.async.bulk"). The longest name that fits wins.
  void add(const std::string& name, Decode function) { entries_[name].any = function; }
  // The same, for the forms with a floating-point type.
  void add_floating(const std::string& name, Decode function) { entries_[name].floating = function; }

  Action decode(const ptx::Instruction& syntax, Decoder& decoder) const;

 private:
  struct Entry {
    Decode any = nullptr;
    Decode floating = nullptr;
  };
  std::map<std::string, Entry> entries_;
};

const InstructionTable& instruction_table();

void add_async_copies(InstructionTable& table);
void add_atomics(InstructionTable& table);
void add_barriers(InstructionTable& table);
void add_bit_operations(InstructionTable& table);
void add_bulk_copies(InstructionTable& table);
void add_cluster_instructions(InstructionTable& table);
void add_collectives(InstructionTable& table);
void add_comparisons(InstructionTable& table);
void add_control_flow(InstructionTable& table);
void add_conversions(InstructionTable& table);
void add_floating_arithmetic(InstructionTable& table);
void add_integer_arithmetic(InstructionTable& table);
void add_loads_and_stores(InstructionTable& table);
void add_mbarriers(InstructionTable& table);
void add_mma(InstructionTable& table);
void add_moves(InstructionTable& table);
void add_register_pool(InstructionTable& table);
void add_system_calls(InstructionTable& table);
void add_tcgen05_allocation(InstructionTable& table);
void add_tcgen05_mma(InstructionTable& table);
void add_tcgen05_pipeline(InstructionTable& table);
void add_tcgen05_registers(InstructionTable& table);
void add_wgmma(InstructionTable& table);

}  // namespace tilepp::sim
