#include "ir/layout.h"

#include <fmt/core.h>

namespace tilepp::ir {
namespace {

int product_of_sizes(const Layout& layout, bool in_registers) {
  int count = 1;
  for (const auto& digits : layout.axes)
    for (const Digit& digit : digits)
      if (digit.in_registers() == in_registers) count *= digit.size;
  return count;
}

}  // namespace

int64_t Layout::span(int axis) const {
  int64_t places = 1;
  for (const Digit& digit : axes[axis]) places *= digit.size;
  return places;
}

int Layout::registers() const { return product_of_sizes(*this, true); }

int Layout::distinct_threads() const { return product_of_sizes(*this, false); }

Layout Layout::select(const std::vector<int>& picked) const {
  Layout result;
  for (const int axis : picked) result.axes.push_back(axis < 0 ? std::vector<Digit>() : axes[axis]);
  return result;
}

std::string to_string(const Layout& layout) {
  constexpr const char* sources[] = {"reg", "lane", "warp"};
  std::string text;
  for (const auto& digits : layout.axes) {
    text += '[';
    for (const Digit& digit : digits) {
      if (text.back() != '[') text += ", ";
      text += fmt::format("{} {}", sources[static_cast<int>(digit.source)], digit.size);
      if (!digit.in_registers()) text += fmt::format("/{}", digit.stride);
    }
    text += ']';
  }
  return text;
}

}  // namespace tilepp::ir
