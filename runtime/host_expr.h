#pragma once

// Host expressions, resolved once so that a launch evaluates them without hashing or allocating.

#include <array>
#include <unordered_map>

#include "ir/expr.h"

namespace tilepp::runtime {

/// Room for `size` values, on the stack where they fit.
template <class T, size_t Capacity>
class Scratch {
 public:
  explicit Scratch(size_t size) : heap_(size > Capacity ? size : 0) {}
  T* data() { return heap_.empty() ? stack_.data() : heap_.data(); }
  T& operator[](size_t index) { return data()[index]; }

 private:
  std::array<T, Capacity> stack_;
  std::vector<T> heap_;
};

/// One call's state, by slot: each variable's Scalar::bits, and each tensor's address.
using Frame = uint64_t*;
using FrameStorage = Scratch<uint64_t, 512>;

/// Gives each host variable and tensor its place in a Frame.
class Slots {
 public:
  template <class Node>
  int add(const std::shared_ptr<Node>& name) {
    return slots_.emplace(name.get(), static_cast<int>(slots_.size())).first->second;
  }
  bool has(const ir::Variable& variable) const { return slots_.contains(variable.get()); }
  int of(const ir::Variable& variable) const { return find(variable.get(), variable->name); }
  int of(const ir::Buffer& tensor) const { return find(tensor.get(), tensor->name); }
  size_t size() const { return slots_.size(); }

 private:
  int find(const void* node, const std::string& name) const;

  std::unordered_map<const void*, int> slots_;
};

class HostExpr {
 public:
  /// An undefined operation, such as a division by zero, will throw an Error at `where`.
  HostExpr(const ir::Expr& expr, const Slots& slots, const Location& where);
  /// The tensor's address.
  HostExpr(const ir::Buffer& tensor, const Slots& slots) : slot_(slots.of(tensor)) {}

  uint64_t bits(Frame frame) const {
    if (slot_ >= 0) return frame[slot_];
    return compute_ ? compute_(*this, frame) : constant_;
  }
  int64_t integer(Frame frame) const { return static_cast<int64_t>(bits(frame)); }
  bool holds(Frame frame) const { return bits(frame) != 0; }
  ir::Scalar scalar(Frame frame) const { return {dtype_, bits(frame)}; }

 private:
  using Compute = uint64_t (*)(const HostExpr&, Frame);

  /// Nearly all that a launch computes is arithmetic on sizes, so each such operation has a function of its own.
  Compute choose_compute() const;
  template <ir::Op op>
  static uint64_t compute_on_sizes(const HostExpr& node, Frame frame);
  template <ir::Op op>
  static uint64_t compute_lazily(const HostExpr& node, Frame frame);
  static uint64_t compute_in_range(const HostExpr& node, Frame frame);
  static uint64_t compute_narrowed(const HostExpr& node, Frame frame);
  static uint64_t compute_any(const HostExpr& node, Frame frame);
  /// Any operation, given the bits of its first two operands.
  uint64_t evaluate(uint64_t a, uint64_t b, Frame frame) const;

  Compute compute_ = nullptr;  ///< Null for a variable or a constant.
  DType dtype_ = u64;
  ir::Op op_ = ir::Op::add;
  int slot_ = -1;
  uint64_t constant_ = 0;
  std::vector<HostExpr> operands_;
  Location where_;
};

std::vector<HostExpr> resolve(const std::vector<ir::Expr>& exprs, const Slots& slots, const Location& where);
std::vector<int64_t> integers(const std::vector<HostExpr>& exprs, Frame frame);

}  // namespace tilepp::runtime
