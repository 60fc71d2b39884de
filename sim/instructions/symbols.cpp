#include "sim/instructions/symbols.h"

#include <cxxabi.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <ranges>

#include "sim/address_space.h"
#include "sim/arch.h"
#include "sim/instructions/special_registers.h"

namespace tilepp::sim {
namespace {

constexpr uint64_t kMaxFrameBytes = 512 * 1024;
constexpr uint64_t kMaxParameterBytes = 32764;
constexpr uint32_t kWindowReach = window_start(0);

// The last part of a C++ name: `tile` for `kernel(float*)::tile`.
std::string plain_name(std::string_view symbol) {
  // The optimizer numbers the parts of an array that it splits.
  std::string mangled(symbol.substr(0, symbol.find("_$_")));
  if (!mangled.starts_with("_Z")) return mangled;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr), &std::free);
  const std::string name = text ? text.get() : mangled;
  return name.substr(name.rfind(':') + 1);
}

// Appends `variable` to an area that has `used` bytes, and returns its offset.
uint32_t append(uint32_t& used, const ptx::Variable& variable, uint64_t limit, std::string_view area) {
  const uint64_t offset = round_up(used, variable.alignment);
  const uint64_t end = offset + variable.bytes();
  if (end > limit) fail(FaultKind::invalid_ptx, "{} bytes of {} exceed the limit of {}", end, area, limit);
  used = end;
  return offset;
}

}  // namespace

Symbols::Symbols(const ModuleContext& module, Kernel& kernel) : module_(module), kernel_(kernel) {
  carry_flag_ = new_register();
  add_window("", 0, 0);
  open_scope(false);
  bind("_", {.value = new_register({Type::untyped, 128}).slot});
  for (const ptx::Variable& variable : module.syntax.variables) {
    if (variable.space == "shared") declare(variable);
  }
  for (const auto& [name, address] : module.addresses) bind(name, {Symbol::address, address});
}

void Symbols::declare(const ptx::Variable& variable) {
  if (variable.register_count != 0) {
    scopes_.back().register_ranges[variable.name] = &variable;
  } else if (variable.space == "reg") {
    bind(variable.name, {Symbol::reg, new_register(variable.type).slot, &variable});
  } else if (variable.space == "shared") {
    bind(variable.name, {Symbol::shared, 0, &variable});
  } else if (variable.space == "local" || variable.space == "param") {
    const uint32_t offset = append(kernel_.frame_bytes, variable, kMaxFrameBytes, "local memory");
    bind(variable.name, {Symbol::address, region_start(kLocalRegion) + offset, &variable});
  } else {
    fail(FaultKind::invalid_ptx, "declare the .{} variable {} outside the function", variable.space, variable.name);
  }
}

void Symbols::declare_kernel_parameter(const ptx::Variable& variable) {
  const uint32_t offset = append(kernel_.parameter_bytes, variable, kMaxParameterBytes, "kernel parameters");
  kernel_.parameters.push_back({offset, static_cast<uint32_t>(variable.bytes())});
  bind(variable.name, {Symbol::address, region_start(kParameterRegion) + offset, &variable});
}

// The registers of a range such as %r<100> get their slots when they are first named.
const Symbol* Symbols::find_in(Scope& scope, std::string_view name) {
  if (const auto found = scope.names.find(name); found != scope.names.end()) return &found->second;
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  const auto range = scope.register_ranges.find(name.substr(0, digits));
  uint64_t index = ~uint64_t{0};
  std::from_chars(name.begin() + digits, name.end(), index);
  if (range == scope.register_ranges.end() || index >= range->second->register_count) return nullptr;
  return &(scope.names[name] = {Symbol::reg, new_register(range->second->type).slot, range->second});
}

Symbol Symbols::find(std::string_view name) {
  for (auto& scope : std::views::reverse(scopes_)) {
    if (const Symbol* symbol = find_in(scope, name)) return *symbol;
    if (scope.is_function) break;
  }
  if (const Symbol* symbol = find_in(scopes_.front(), name)) return *symbol;
  return find_special(name);
}

Symbol Symbols::find_special(std::string_view name) {
  const auto value = find_special_register(name);
  if (value == nullptr) fail(FaultKind::invalid_ptx, "'{}' is not declared", name);
  kernel_.special_registers.push_back({new_register(), value});
  return scopes_.front().names[name] = {.value = kernel_.special_registers.back().destination.slot};
}

uint32_t Symbols::new_label() {
  kernel_.labels.push_back(0);
  return kernel_.labels.size() - 1;
}

Register Symbols::new_register(Type type) {
  const Register result{static_cast<uint32_t>(kernel_.is_read.size())};
  kernel_.is_read.resize(result.slot + (type.bits == 128 ? 2 : 1));
  return result;
}

Register Symbols::new_constant(uint64_t value) {
  kernel_.constants.emplace_back().fill(value);
  return {static_cast<uint32_t>(kernel_.constants.size() - 1), true};
}

Register Symbols::constant(uint64_t value) {
  const auto [entry, is_new] = constants_.try_emplace(value);
  if (is_new) entry->second = new_constant(value);
  return entry->second;
}

Register Symbols::checked_register(const ptx::Operand& operand, const Symbol& symbol, Type type) const {
  const bool is_narrow = symbol.variable != nullptr ? symbol.variable->type.bytes() < type.bytes()
                                                    : type.bits == 128 && operand.name != "_";
  if (is_narrow) fail(FaultKind::invalid_ptx, "{} is narrower than {} bytes", operand.name, type.bytes());
  if (operand.value != 0) fail(FaultKind::invalid_ptx, "the register {} cannot take an offset here", operand.name);
  return {static_cast<uint32_t>(symbol.value)};
}

Register Symbols::source(const ptx::Operand& operand, Type type) {
  const Symbol symbol = operand.kind == ptx::Operand::symbol ? find(operand.name) : Symbol{Symbol::address};
  if (symbol.kind == Symbol::reg) {
    const Register result = checked_register(operand, symbol, type);
    kernel_.is_read[result.slot] = true;
    instruction_->reads.push_back(result.slot);
    if (type.bits == 128) kernel_.is_read[result.slot + 1] = true;
    return result;
  }
  if (operand.kind >= ptx::Operand::address || symbol.kind == Symbol::label || type.bits == 128) {
    fail(FaultKind::invalid_ptx, "expected a register or a number");
  }
  if (symbol.kind == Symbol::shared) return shared_address(*symbol.variable, operand.value);
  return constant(symbol.value + operand.literal(type));
}

Register Symbols::destination(const ptx::Operand& operand, Type type) {
  if (operand.kind == ptx::Operand::symbol) {
    const Symbol symbol = find(operand.name);
    if (symbol.kind == Symbol::reg)
      return {instruction_->writes.emplace_back(checked_register(operand, symbol, type).slot)};
  }
  fail(FaultKind::invalid_ptx, "a result must go to a register");
}

uint32_t Symbols::add_window(std::string name, uint32_t begin, uint32_t end) {
  if (kernel_.windows.size() == kWindowCount) {
    fail(FaultKind::invalid_ptx, "the simulator takes at most {} shared variables in a kernel", kWindowCount - 1);
  }
  kernel_.windows.push_back({std::move(name), begin, end});
  return kernel_.windows.size() - 1;
}

uint32_t Symbols::place_static(const ptx::Variable& variable) {
  const uint32_t offset = append(kernel_.static_shared_bytes, variable, kDefaultSharedBytes, "static shared memory");
  return window_start(add_window(plain_name(variable.name), offset, kernel_.static_shared_bytes)) + offset;
}

uint32_t Symbols::place_dynamic(const ptx::Variable& variable) {
  dynamic_alignment_ = std::max(dynamic_alignment_, variable.alignment);
  const auto& table = module_.info.shared_buffers;
  const auto buffer = std::ranges::find(table, variable.name, &SharedBuffer::symbol);
  if (buffer != table.end()) {
    const uint32_t begin = std::min(buffer->offset, kWindowReach);
    dynamic_windows_.push_back(add_window(buffer->name, begin, begin + std::min(buffer->bytes, kWindowReach)));
    return window_start(dynamic_windows_.back());
  }
  if (untabled_window_ == 0) {
    untabled_window_ = add_window(plain_name(variable.name), 0, kWindowReach);
    dynamic_windows_.push_back(untabled_window_);
  }
  return window_start(untabled_window_);
}

Register Symbols::shared_address(const ptx::Variable& variable, uint64_t offset) {
  const auto [entry, is_new] = shared_addresses_.try_emplace(&variable);
  if (is_new) entry->second = variable.is_extern ? place_dynamic(variable) : place_static(variable);
  const auto [address, is_new_offset] = shared_constants_.try_emplace({&variable, offset});
  if (!is_new_offset) return address->second;
  address->second = new_constant(entry->second + offset);
  kernel_.shared_addresses.push_back(address->second.slot);
  if (variable.is_extern) dynamic_addresses_.push_back(address->second);
  return address->second;
}

void Symbols::finish() {
  const uint32_t start = round_up(kernel_.static_shared_bytes, dynamic_alignment_);
  kernel_.dynamic_shared_start = start;
  for (const uint32_t window : dynamic_windows_) {
    kernel_.windows[window].begin += start;
    kernel_.windows[window].end += start;
  }
  for (const Register address : dynamic_addresses_) {
    for (uint64_t& value : kernel_.constants[address.slot]) value += start;
  }
}

}  // namespace tilepp::sim
