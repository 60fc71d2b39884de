#include <fmt/core.h>

#include <cstdlib>

#include "tests/random/check.h"

namespace tilepp::fuzz {
namespace {

constexpr const char* usage =
    R"(usage: random_programs run|lower FIRST COUNT   checks a range of seeds, and shrinks its first failure
       random_programs show SEED [STEP...]     prints and runs one program, without those steps
)";

void show(const Recipe& recipe) {
  const Case test = generate(recipe);
  fmt::print("random_programs show {}", recipe.seed);
  for (const uint64_t step : recipe.dropped) fmt::print(" {}", step);
  fmt::print("\n{}for {}{}, with the arguments", test.program.str(), test.simulator.arch,
             test.general ? " in the general variant" : "");
  for (const index_t number : test.numbers) fmt::print(" {}", number);
  for (const TensorPlan& plan : test.tensors) {
    fmt::print(" {}", name_of(plan.dtype));
    for (const index_t extent : plan.shape) fmt::print("[{}]", extent);
    if (plan.offset + plan.padding > 0) fmt::print("(offset {}, padding {})", plan.offset, plan.padding);
  }
  fmt::print("\n");
}

bool check_range(Mode mode, uint64_t first, uint64_t count) {
  std::vector<std::pair<uint64_t, Verdict::Kind>> failures;
  uint64_t too_large = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const Verdict verdict = check({seed}, mode);
    too_large += verdict.kind == Verdict::Kind::too_large ? 1 : 0;
    if (!verdict.failed()) continue;
    fmt::print(stderr, "seed {}: {}\n", seed, verdict.message);
    failures.emplace_back(seed, verdict.kind);
  }
  fmt::print("{} passed, {} failed, and {} did not fit in shared memory\n", count - failures.size() - too_large,
             failures.size(), too_large);
  if (!failures.empty()) show(shrink({failures[0].first}, mode, failures[0].second));
  return failures.empty();
}

int run_command(std::string_view command, const std::vector<uint64_t>& numbers) {
  if ((command == "run" || command == "lower") && numbers.size() == 2)
    return check_range(command == "run" ? Mode::run : Mode::lower, numbers[0], numbers[1]) ? 0 : 1;
  if (command != "show" || numbers.empty()) throw std::invalid_argument(usage);
  const Recipe recipe{numbers[0], {numbers.begin() + 1, numbers.end()}};
  show(recipe);
  const Verdict verdict = check(recipe, Mode::run);
  fmt::print("{}\n", verdict.kind == Verdict::Kind::passed ? "passed" : verdict.message);
  return verdict.failed() ? 1 : 0;
}

}  // namespace
}  // namespace tilepp::fuzz

int main(int count, char** arguments) {
  setenv("TILEPP_VERIFY", "1", 1);
  try {
    std::vector<uint64_t> numbers;
    for (int i = 2; i < count; ++i) numbers.push_back(std::stoull(arguments[i]));
    return tilepp::fuzz::run_command(count > 1 ? arguments[1] : "", numbers);
  } catch (const std::invalid_argument&) {
    fmt::print(stderr, "{}", tilepp::fuzz::usage);
    return 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
