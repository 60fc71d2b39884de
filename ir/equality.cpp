#include "ir/equality.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/fail.h"
#include "ir/fields.h"
#include "ir/printer.h"

namespace tilepp::ir {
namespace {

std::string describe(const Block& block, size_t position) {
  if (position >= block.size()) return "the end of the block";
  return fmt::format("`{}` at {}", headline(block[position]), to_string(block[position].where()));
}

/// Walks two programs in step, and pairs their names as it meets them.
class Comparer {
 public:
  std::optional<std::string> difference;

  bool equal(const Block& a, const Block& b) {
    for (size_t i = 0; i < std::max(a.size(), b.size()); ++i) {
      if (i < a.size() && i < b.size() && equal(a[i]->value, b[i]->value)) continue;
      // The innermost statement comes first.
      if (!difference) difference = fmt::format("{} differs from {}", describe(a, i), describe(b, i));
      return false;
    }
    return true;
  }

  bool equal(const Parameter& a, const Parameter& b) {
    return a.role == b.role && a.strided == b.strided && equal(a.tensor, b.tensor) && equal(a.scalar, b.scalar);
  }

 private:
  template <class Field>
  bool equal(const Field& a, const Field& b) {
    if constexpr (HasFields<Field>) {
      const auto against_b = [&](const auto&... x) {
        return std::apply([&](const auto&... y) { return (equal(x, y) && ...); }, b.fields());
      };
      return std::apply(against_b, a.fields());
    } else {
      return a == b;
    }
  }

  template <class Item>
  bool equal(const std::vector<Item>& a, const std::vector<Item>& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                      [&](const Item& x, const Item& y) { return equal(x, y); });
  }

  template <class... Kinds>
  bool equal(const std::variant<Kinds...>& a, const std::variant<Kinds...>& b) {
    return a.index() == b.index() &&
           std::visit([&]<class Kind>(const Kind& x) { return equal(x, std::get<Kind>(b)); }, a);
  }

  template <class Handle>
  bool equal(const Binding<Handle>& a, const Binding<Handle>& b) {
    return equal(static_cast<const Handle&>(a), static_cast<const Handle&>(b));
  }

  template <class Node>
  bool equal(const std::shared_ptr<const Node>& a, const std::shared_ptr<const Node>& b) {
    if (!a || !b) return !a && !b;
    const auto [partner, is_new] = partners_.try_emplace(a.get(), b.get());
    return is_new ? taken_.insert(b.get()).second && alike(*a, *b) : partner->second == b.get();
  }

  static bool alike(const LabelNode& /*a*/, const LabelNode& /*b*/) { return true; }
  static bool alike(const VariableNode& a, const VariableNode& b) {
    return a.dtype == b.dtype && a.is_mutable == b.is_mutable;
  }
  bool alike(const BufferNode& a, const BufferNode& b) {
    return a.space == b.space && a.dtype == b.dtype && equal(a.shape, b.shape) && equal(a.strides, b.strides);
  }

  bool equal(const Expr& a, const Expr& b) {
    if (!a || !b) return !a && !b;
    return a.dtype() == b.dtype() && equal(a->value, b->value);
  }
  bool equal(const View& a, const View& b) {
    if (!a || !b) return !a && !b;
    return a->kind == b->kind && a->dtype == b->dtype && equal(a->buffer, b->buffer) && equal(a->base, b->base) &&
           equal(a->shape, b->shape) && equal(a->cuts, b->cuts);
  }
  bool equal(const Cut& a, const Cut& b) {
    return equal(a.start, b.start) && equal(a.size, b.size) && (!a.size || equal(a.step, b.step));
  }
  bool equal(const Call& a, const Call& b) { return a.op == b.op && equal(a.operands, b.operands); }
  bool equal(const Load& a, const Load& b) { return equal(a.place, b.place); }
  bool equal(const AddressOf& a, const AddressOf& b) { return equal(a.place, b.place); }
  bool equal(const Element& a, const Element& b) { return equal(a.view, b.view) && equal(a.indices, b.indices); }
  bool equal(const Pointer& a, const Pointer& b) {
    return a.unit == b.unit && a.dtype == b.dtype && equal(a.buffer, b.buffer) && equal(a.offset, b.offset);
  }

  std::unordered_map<const void*, const void*> partners_;
  std::unordered_set<const void*> taken_;
};

}  // namespace

std::optional<std::string> first_difference(const Function& a, const Function& b) {
  if (a.parameters.size() != b.parameters.size())
    return fmt::format("{} parameters differ from {}", a.parameters.size(), b.parameters.size());
  Comparer comparer;
  for (size_t i = 0; i < a.parameters.size(); ++i)
    if (!comparer.equal(a.parameters[i], b.parameters[i]))
      return fmt::format("parameter `{}` differs from `{}`", a.parameters[i].name(), b.parameters[i].name());
  if (a.dims.size() != b.dims.size()) return fmt::format("{} dims differ from {}", a.dims.size(), b.dims.size());
  comparer.equal(a.body, b.body);
  return comparer.difference;
}

}  // namespace tilepp::ir
