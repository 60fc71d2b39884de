// Gives the names in one kernel their meaning, and lays out its registers, constants, frame and shared memory.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "sim/kernel.h"
#include "sim/ptx/parser.h"

namespace tilepp::sim {

// What a module's kernels share.
struct ModuleContext {
  const ptx::Module& syntax;
  const ModuleInfo& info;
  std::unordered_map<std::string_view, uint64_t> addresses;  // of global and constant variables
};

struct Symbol {
  enum Kind { reg, address, shared, label };
  Kind kind = reg;
  uint64_t value = 0;                       // a slot, a generic address or a label's number
  const ptx::Variable* variable = nullptr;  // its declaration, if it has one
  const ptx::Label* label_syntax = nullptr;
};

class Symbols {
 public:
  Symbols(const ModuleContext& module, Kernel& kernel);

  // A function's scope hides those of its callers.
  void open_scope(bool is_function) { scopes_.push_back({.is_function = is_function}); }
  void close_scope() { scopes_.pop_back(); }

  void declare(const ptx::Variable& variable);
  void declare_kernel_parameter(const ptx::Variable& variable);
  void bind(std::string_view name, const Symbol& symbol) { scopes_.back().names[name] = symbol; }
  Symbol find(std::string_view name);

  uint32_t new_label();
  Register new_register(Type type = kU64);
  Register constant(uint64_t value);
  // The register, literal or variable's address that `operand` names. Marks a register as read.
  Register source(const ptx::Operand& operand, Type type);
  Register destination(const ptx::Operand& operand, Type type);
  Register carry_flag() const { return carry_flag_; }
  // Where source() and destination() list the registers that they give.
  void record_uses_in(Instruction& instruction) { instruction_ = &instruction; }
  Kernel& kernel() { return kernel_; }

  // Places dynamic shared memory, once all static variables are known.
  void finish();

 private:
  struct Scope {
    bool is_function = false;
    std::unordered_map<std::string_view, Symbol> names;
    std::unordered_map<std::string_view, const ptx::Variable*> register_ranges;
  };

  const Symbol* find_in(Scope& scope, std::string_view name);
  Symbol find_special(std::string_view name);
  Register checked_register(const ptx::Operand& operand, const Symbol& symbol, Type type) const;
  Register new_constant(uint64_t value);
  Register shared_address(const ptx::Variable& variable, uint64_t offset);
  uint32_t place_static(const ptx::Variable& variable);
  uint32_t place_dynamic(const ptx::Variable& variable);
  uint32_t add_window(std::string name, uint32_t begin, uint32_t end);

  const ModuleContext& module_;
  Kernel& kernel_;
  Instruction* instruction_ = nullptr;
  std::deque<Scope> scopes_;  // the module's is first
  Register carry_flag_;
  std::unordered_map<uint64_t, Register> constants_;
  std::map<const ptx::Variable*, uint32_t> shared_addresses_;
  std::map<std::pair<const ptx::Variable*, uint64_t>, Register> shared_constants_;  // by variable and offset
  // These are relative to the start of dynamic shared memory until finish().
  std::vector<uint32_t> dynamic_windows_;
  std::vector<Register> dynamic_addresses_;
  uint32_t untabled_window_ = 0;
  uint64_t dynamic_alignment_ = 16;
};

}  // namespace tilepp::sim
