#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <span>

#include "tests/random/census.h"
#include "tests/random/check.h"
#include "tests/random/print_test.h"

namespace tilepp::fuzz {
namespace {

constexpr const char* usage =
    R"(usage: random_programs MODE FIRST COUNT [ARCH]   checks a range of seeds, and shrinks its first failure
       random_programs show MODE SEED [ARCH]     checks one program, shrinks it if it fails, and prints it as a test
       random_programs census FIRST COUNT        counts the programs that have each feature
       random_programs print SEED...             prints a source file of tests for tests/random/printed.h
MODE is run; or skim, in which NVRTC optimizes less and does not assemble; or lower, which stops at CUDA text.
With ARCH, every program is for that architecture, and most have gemms that suit it.
)";

using Words = std::span<char*>;

Mode mode_named(std::string_view name) {
  if (name != "run" && name != "skim" && name != "lower") throw std::invalid_argument(usage);
  return name == "run" ? Mode::run : name == "skim" ? Mode::skim : Mode::lower;
}

std::string test_of(const Recipe& recipe) {
  return print_test(generate(recipe).trial, fmt::format("Seed{}", recipe.seed));
}

bool show(Mode mode, const Recipe& whole) {
  const Verdict verdict = check(whole, mode);
  const auto fails_alike = [&](const Recipe& smaller) { return check(smaller, mode).kind == verdict.kind; };
  const Recipe recipe = verdict.failed() ? shrink(whole, fails_alike) : whole;
  if (verdict.failed()) fmt::print("// {}\n", check(recipe, mode).message);
  fmt::print("{}", test_of(recipe));
  return !verdict.failed();
}

bool check_range(Mode mode, uint64_t first, uint64_t count, const char* arch) {
  std::vector<uint64_t> failures;
  uint64_t too_large = 0;
  std::vector<uint64_t> serialized;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    if (seed > first && seed % 100 == 0) fmt::print(stderr, "at seed {}\n", seed);
    const Verdict verdict = check({.seed = seed, .arch = arch}, mode);
    too_large += verdict.kind == Verdict::Kind::too_large ? 1 : 0;
    if (verdict.is_serialized) serialized.push_back(seed);
    if (!verdict.failed()) continue;
    fmt::print(stderr, "seed {}: {}\n", seed, verdict.message);
    failures.push_back(seed);
  }
  fmt::print(stderr, "{} passed, {} failed, and {} did not fit in shared memory\n", count - failures.size() - too_large,
             failures.size(), too_large);
  if (mode == Mode::run)
    fmt::print(stderr, "ptxas serialized wgmma in {}: {}\n", serialized.size(), fmt::join(serialized, " "));
  if (!failures.empty()) show(mode, {.seed = failures[0], .arch = arch});
  return failures.empty();
}

bool take_census(uint64_t first, uint64_t count) {
  Census census;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    try {
      count_features(generate({seed}).trial, census);
    } catch (const Error& error) {
      if (!is_too_large(error)) throw;
    }
  }
  for (const auto& [feature, programs] : census) fmt::print("{:6} {}\n", programs, feature);
  return true;
}

bool print_source(Words seeds) {
  fmt::print("#include \"tests/random/printed.h\"\n\nnamespace tilepp::fuzz {{\n");
  for (const char* seed : seeds) fmt::print("\n{}", test_of({std::stoull(seed)}));
  fmt::print("\n}}  // namespace tilepp::fuzz\n");
  return true;
}

bool run_command(Words words) {
  const std::string_view command = words.empty() ? "" : words[0];
  if (command == "print") return print_source(words.subspan(1));
  if (words.size() != 3 && words.size() != 4) throw std::invalid_argument(usage);
  const char* arch = words.size() == 4 ? words[3] : nullptr;
  if (command == "show") return show(mode_named(words[1]), {.seed = std::stoull(words[2]), .arch = arch});
  const uint64_t first = std::stoull(words[1]);
  const uint64_t count = std::stoull(words[2]);
  return command == "census" ? take_census(first, count) : check_range(mode_named(command), first, count, arch);
}

}  // namespace
}  // namespace tilepp::fuzz

int main(int count, char** arguments) {
  setenv("TILEPP_VERIFY", "1", 1);
  try {
    return tilepp::fuzz::run_command({arguments + 1, arguments + count}) ? 0 : 1;
  } catch (const std::invalid_argument&) {
    fmt::print(stderr, "{}", tilepp::fuzz::usage);
    return 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
