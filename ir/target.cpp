#include "ir/target.h"

#include "ir/fail.h"

namespace tilepp::ir {

const Target& target_named(std::string_view name) {
  std::string known;
  for (const Target& target : targets) {
    if (target.name == name) return target;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", target.name);
  }
  fail({}, "unknown architecture '{}'; use one of {}", name, known);
}

}  // namespace tilepp::ir
