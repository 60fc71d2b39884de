#include <fmt/core.h>
#include <tilepp/tune.h>

#include <algorithm>

namespace tilepp {

std::string_view name_of(Trial::Outcome outcome) {
  constexpr std::string_view names[] = {"right", "refused", "failed", "wrong"};
  return names[static_cast<size_t>(outcome) % std::size(names)];
}

std::string TuneReport::str() const {
  std::vector<const Trial*> order;
  for (const Trial& trial : trials) order.push_back(&trial);
  std::ranges::stable_sort(order, {},
                           [](const Trial* trial) { return std::pair(trial->outcome, trial->microseconds); });
  std::string text = !timed       ? "Checked, but not timed, which needs a GPU:\n"
                     : remembered ? "Timed by an earlier call:\n"
                                  : "Timed:\n";
  for (const Trial* trial : order)
    text += fmt::format(
        "{} {:>12}  {}{}{}\n", trial == &trials[chosen] ? '*' : ' ',
        trial->microseconds ? fmt::format("{:.1f} us", *trial->microseconds) : std::string(name_of(trial->outcome)),
        trial->label, trial->reason.empty() ? "" : ": ", trial->reason);
  return text;
}

}  // namespace tilepp
