#include "tests/random/printed.h"

#include <numeric>

#include "ir/equality.h"
#include "ir/rewrite.h"
#include "ir/visit.h"
#include "tests/random/check.h"

namespace tilepp::fuzz {
namespace {

/// Their messages hold names, and a view is checked where it is spelled.
class RequireDropper : public ir::Rewriter {
 public:
  void rewrite_stmt(const ir::Stmt& stmt, ir::Block& out) override {
    if (!stmt.as<ir::Require>()) out.push_back(rewrite_fields(stmt));
  }
};

ir::Function essence_of(const Program& program) {
  ir::Function function = program.function();
  function.body = RequireDropper().rewrite_block(function.body);
  return canonicalize(function);
}

bool has_scan(const Recipe& recipe) {
  bool found = false;
  for_each_stmt(generate(recipe).trial.program.function().body,
                [&](const ir::Stmt& stmt) { found |= stmt.as<ir::Scan>() != nullptr; });
  return found;
}

index_t elements_of(const Trial& trial) {
  index_t total = 0;
  for (const auto& argument : trial.arguments)
    if (const auto* tensor = std::get_if<RandomTensor>(&argument))
      total += std::accumulate(tensor->shape.begin(), tensor->shape.end(), index_t{1}, std::multiplies());
  return total;
}

TEST(Shrink, LeavesSmallValidProgramsThatStillFail) {
  index_t elements[2] = {};
  size_t text[2] = {};
  for (uint64_t seed = 0; seed < 60; ++seed) {
    if (!has_scan({seed})) continue;
    const Recipe recipes[] = {{seed}, shrink({seed}, has_scan)};
    EXPECT_TRUE(has_scan(recipes[1])) << seed;
    EXPECT_EQ(check(recipes[1], Mode::lower).message, "") << seed;
    for (const int shrunk : {0, 1}) {
      const Trial trial = generate(recipes[shrunk]).trial;
      elements[shrunk] += elements_of(trial);
      text[shrunk] += trial.program.str().size();
    }
  }
  EXPECT_LT(20 * elements[1], elements[0]);
  EXPECT_LT(2 * text[1], text[0]);
}

}  // namespace

std::string difference_from_original(const Trial& printed) {
  const Trial original = generate({printed.simulator.seed}).trial;
  if (const auto text = first_difference(essence_of(printed.program), essence_of(original.program))) return *text;
  const auto setting = [](const Trial& trial) {
    return std::tie(trial.simulator.arch, trial.simulator.resident_blocks, trial.general);
  };
  if (setting(printed) != setting(original)) return "the simulator's options differ";
  return difference(outcome_on(DeviceKind::reference, printed), outcome_on(DeviceKind::reference, original));
}

}  // namespace tilepp::fuzz
