// The tuner on a GPU: timing, faults and remembered winners, with a scripted one.

#include <filesystem>
#include <future>
#include <latch>
#include <utility>

#include "runtime/cuda_backend.h"
#include "tests/tune/scripted_gpu.h"
#include "tests/tune/support.h"

namespace tilepp::test {
namespace {

namespace fs = std::filesystem;
using enum Outcome;
using Launch = ScriptedGpu::Launch;

/// A kernel named "a_300" takes 300 microseconds.
double as_named(const Launch& launch) { return std::stod(launch.kernel.substr(launch.kernel.find('_') + 1)); }

class Timing : public testing::Test {
 protected:
  Timing() { restart(); }
  ~Timing() override { fs::remove_all(folder); }

  /// As in a new process: only the disk cache is left.
  void restart(const sim::Options& options = {}) { gpu.emplace(options).microseconds = as_named; }

  Device open() const {
    return Device(
        std::make_shared<runtime::CudaBackend>(gpu->driver(), gpu->device(), DeviceOptions{.arch = "sm_90a"}, nullptr));
  }

  Tuned<std::string> tune_on(const Device& device, const Names& candidates, TuneOptions options, index_t n) const {
    options.messages = messages.stream();
    return tune(device, build, candidates, {device.upload(counting(n), {n}), device.empty({n}, f32)}, options);
  }
  TuneReport report(const Names& candidates, const TuneOptions& options = {.seconds = 0.02}, index_t n = length) const {
    return tune_on(open(), candidates, options, n).report;
  }

  const std::string folder = testing::TempDir() + "tilepp-tune-" + std::to_string(getpid());
  const ScopedVariable cache{"TILEPP_CACHE_DIR", folder + "/cache"};
  std::optional<ScriptedGpu> gpu;
  std::function<Program(const std::string&)> build = twice;
  const Messages messages;
};

TEST_F(Timing, TellsApartCandidatesThatDifferOnlyAfterARead) {
  build = [](const std::string& name) {
    Builder T("reader_100");
    auto n = T.dynamic("n");
    auto x = T.input("x", {n}, f32);
    auto y = T.output("y", {n}, f32);
    for (auto i : T.Kernel(T.cast(T.read(x(n - 1)), i64) + 1, {.threads = std::stoi(name)})) y(i) = 2 * x(i);
    return T.finish();
  };
  gpu->microseconds = [](const Launch& launch) { return 64'000.0 / launch.threads; };
  const Tuned best = tune_on(open(), {"32", "64"}, {.seconds = 0.02}, length);
  EXPECT_EQ(best.config, "64");
  EXPECT_THAT(outcomes(best.report), ElementsAre(right, right));
}

TEST_F(Timing, AGemmTakesItsWinnerFromThenOn) {
  // Of the plans that take one launch, only the 128 x 128 tile has a block of 256 threads and more.
  gpu->microseconds = [](const Launch& launch) { return launch.threads > 256 ? 100.0 : 1000.0; };
  const Device device = open();
  const Tensor a = device.upload(std::vector<int8_t>(size_t{32} * 128, 1), {32, 128});
  const Tensor c = device.empty({32, 32}, i32);
  const GemmOptions options{.transpose_b = true, .clear_accum = true};
  const auto threads_of_a_new_program = [&] {
    Builder T("product");
    const Region left = T.input("a", {T.dynamic("m"), T.dynamic("k")}, i8);
    T.gemm(left, left, T.output("c", {left.shape(0), left.shape(0)}, i32), options);
    unsigned threads = 0;
    const auto script =
        std::exchange(gpu->microseconds, [&](const Launch& launch) { return threads = launch.threads; });
    device.compile(T.finish())(a, c);
    EXPECT_THAT(c.download<int>(), testing::Each(128));
    gpu->microseconds = script;
    return threads;
  };
  EXPECT_LT(threads_of_a_new_program(), 256);
  const TuneReport report = tune_gemm(device, a, a, c, options, {.seconds = 0.02, .messages = nullptr});
  EXPECT_EQ(report.trials[report.chosen].label, "128 x 128");
  for (const Trial& trial : report.trials) EXPECT_EQ(trial.outcome, right) << trial.reason;
  EXPECT_GT(threads_of_a_new_program(), 256);
}

TEST_F(Timing, PicksTheFastestOfThoseThatAreRight) {
  const Device device = open();
  const Tuned best = tune_on(device, {"a_3000", "wrong_10", "b_2000", "c_9000"}, {.seconds = INFINITY}, length);
  EXPECT_EQ(best.config, "b_2000");
  EXPECT_EQ(best.module.program().name(), "b_2000");
  EXPECT_THAT(best.report.str(), testing::StartsWith("Timed:\n"
                                                     "*    2000.0 us  b_2000\n"
                                                     "     3000.0 us  a_3000\n"
                                                     "     9000.0 us  c_9000\n"
                                                     "         wrong  wrong_10: element"));
  EXPECT_EQ(gpu->launches["wrong_10"], 1);
  EXPECT_LT(gpu->launches["c_9000"], gpu->launches["a_3000"] / 3);
}

TEST_F(Timing, IsNotMisledByTheClockOrByOutliers) {
  gpu->microseconds = [&](const Launch& launch) {
    const double asleep = launch.now < 100'000 ? 4 : 1;
    const double hot = 1 + launch.now / 4e6;
    const bool is_interrupted = launch.kernel == "c_1000" && gpu->launches[launch.kernel] % 7 == 2;
    return as_named(launch) * asleep * hot + (is_interrupted ? 5000 : 0);
  };
  const TuneReport result = report({"a_1030", "b_1060", "c_1000"}, {});
  EXPECT_EQ(result.chosen, 2);
  EXPECT_NEAR(*result.trials[1].microseconds / *result.trials[0].microseconds, 1.03, 0.01);
}

TEST_F(Timing, EmptiesTheCacheUnlessToldNotTo) {
  gpu->microseconds = [](const Launch& launch) { return launch.kernel == "even" ? 500 : launch.is_cold ? 900 : 200; };
  EXPECT_EQ(report({"cached", "even"}).chosen, 1);
  const TuneReport warm = report({"cached", "even"}, {.seconds = 0.02, .cold_cache = false});
  EXPECT_EQ(warm.chosen, 0);
  EXPECT_NEAR(*warm.trials[0].microseconds, 200, 0.01);
}

TEST_F(Timing, KeepsToItsBudget) {
  const Names candidates = {"a_1200", "b_1000", "c_1100"};
  const auto time_taken = [&](double seconds) {
    restart();
    EXPECT_EQ(report(candidates, {.seconds = seconds, .reuse = false}).chosen, 1);
    return gpu->now;
  };
  const double least = time_taken(0);
  EXPECT_EQ(gpu->launches["a_1200"], 2);  // Checked, and timed.
  EXPECT_THAT(time_taken(0.04) - least, testing::AllOf(testing::Gt(25'000), testing::Lt(40'000)));
}

TEST_F(Timing, GivesEveryRunTheSameInOutTensors) {
  const auto once = [](int threads) {
    Builder T("once_" + std::to_string(threads));
    auto calls = T.inout("calls", {1}, i32);
    for ([[maybe_unused]] auto block : T.Kernel(1, {.threads = threads})) {
      T.If(calls(0) != 0, [&] {
        for ([[maybe_unused]] auto thread : T.Threads()) T.ptx("trap;", {}, {});
      });
      calls(0) += 1;
    }
    return T.finish();
  };
  const Device device = open();
  const Tensor calls = device.upload(std::vector{0}, {1});
  for (const bool cold : {true, false}) {
    const Tuned best = tune(device, once, {64, 32}, {calls}, {.seconds = 0.01, .cold_cache = cold});
    EXPECT_NEAR(*best.report.trials[1].microseconds, 32, 0.01);
  }
  EXPECT_THAT(calls.download<int>(), ElementsAre(0));
}

TEST_F(Timing, CompilesOnlyWhatTheCallNeedsAndInParallel) {
  std::latch both(2);
  std::atomic<int> loads = 0;
  gpu->on_load = [&] {
    EXPECT_THAT(gpu->launches, testing::IsEmpty());
    if (++loads <= 2) both.arrive_and_wait();
  };
  build = [](const std::string& name) {
    Builder T(name);
    auto n = T.dynamic("n");
    auto x = T.input("x", {n}, f32);
    auto y = T.output("y", {n}, f32);
    auto staged = T.alloc_global({n}, f32, "staged");
    T.If(n > length, [&] { T.cumsum(x, staged); });
    for (auto i : T.Kernel(n / 32, {.threads = 32})) T.copy(x(slice(i * 32, 32)), y(slice(i * 32, 32)));
    return T.finish();
  };
  gpu->microseconds = [](const Launch&) { return 100; };
  report({"a", "b", "c"}, {.seconds = 0, .jobs = 2});
  EXPECT_EQ(loads, 3);
}

TEST_F(Timing, ChecksTheWinnerAgain) {
  int calls = 0;
  const auto check = [&](const NamedTensors&) { return ++calls == 3 ? "only sometimes right" : ""; };
  const TuneReport result = report({"a_200", "b_100"}, {.check = check, .seconds = 0.01});
  EXPECT_EQ(result.chosen, 0);
  EXPECT_THAT(outcomes(result), ElementsAre(right, wrong));
  EXPECT_FALSE(result.trials[1].microseconds);
}

TEST_F(Timing, RemembersTheWinnerWithoutLoadingAnything) {
  const Names candidates = {"a_200", "b_100", "huge", "wrong_5"};
  const TuneReport first = report(candidates);
  restart();
  gpu->on_load = [] { ADD_FAILURE() << "a cubin was loaded"; };
  TuneReport second = report(candidates);
  EXPECT_TRUE(std::exchange(second.remembered, false));
  EXPECT_EQ(second.str(), first.str());
  EXPECT_EQ(gpu->now, 0);
}

TEST_F(Timing, TunesAgainWhenAnythingChanges) {
  const Names candidates = {"a_200", "b_100"};
  const TuneOptions quick{.seconds = 0};
  EXPECT_FALSE(report(candidates, quick).remembered);
  EXPECT_FALSE(report(candidates, quick, 64).remembered);
  EXPECT_FALSE(report({"b_100", "a_200"}, quick).remembered);
  EXPECT_FALSE(report({"a_200", "b_100", "c_50"}, quick).remembered);
  EXPECT_FALSE(report(candidates, {.tolerance = {{.absolute = 1}}, .seconds = 0}).remembered);
  EXPECT_TRUE(report(candidates, quick).remembered);
  gpu->driver_version += 10;
  EXPECT_FALSE(report(candidates, quick).remembered);
  restart({.sm_count = 8});
  EXPECT_FALSE(report(candidates, quick).remembered);

  restart();
  gpu->microseconds = [](const Launch& launch) { return 1000 - as_named(launch); };
  EXPECT_EQ(report(candidates, {.seconds = 0, .reuse = false}).chosen, 0);
  EXPECT_EQ(report(candidates, quick).chosen, 0);
  build = [](const std::string& name) { return twice_on(name, name == "a_200" ? 64 : 32); };
  EXPECT_FALSE(report(candidates, quick).remembered);
}

TEST_F(Timing, ARememberedWinnerMustPassTodaysCheck) {
  const auto wanting = [](float value) {
    return TuneOptions{
        .check = [=](const NamedTensors& got) { return got.at("y").download<float>()[1] == value ? "" : "no"; },
        .seconds = 0};
  };
  EXPECT_EQ(report({"a_200", "wrong_300"}, wanting(2)).chosen, 0);
  EXPECT_TRUE(report({"a_200", "wrong_300"}, wanting(2)).remembered);
  EXPECT_EQ(report({"a_200", "wrong_300"}, wanting(3)).chosen, 1);
}

TEST_F(Timing, SurvivesADamagedOrMissingCache) {
  const Names candidates = {"a_200", "b_100"};
  report(candidates);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder + "/cache"))
    fs::resize_file(entry, entry.file_size() - 1);
  EXPECT_FALSE(report(candidates).remembered);
  EXPECT_TRUE(report(candidates).remembered);
  const ScopedVariable off("TILEPP_CACHE_DIR", "");
  EXPECT_FALSE(report(candidates).remembered);
}

TEST_F(Timing, NamesACandidateThatFaultsAndSkipsItNextTime) {
  const Names candidates = {"a_200", "trap_1", "b_100"};
  expect_error([&] { report(candidates); }, {"trap_1 faulted", "CUDA_ERROR_ASSERT", "next process skips"}, 0);
  expect_error([&] { report(candidates); }, {"cannot"}, 0);
  restart();
  const TuneReport second = report(candidates);
  EXPECT_THAT(outcomes(second), ElementsAre(right, failed, right));
  EXPECT_THAT(second.trials[1].reason, HasSubstr("in an earlier run, it faulted"));
  EXPECT_EQ(second.chosen, 2);
  EXPECT_THROW(report(candidates, {.reuse = false}), LostContext);
}

TEST_F(Timing, RemembersAHangOnlyIfItNeverEnded) {
  std::promise<void> noticed;
  std::once_flag once;
  const auto as_if_killed = [&] {
    fs::copy(folder + "/cache", folder + "/killed");
    noticed.set_value();
  };
  gpu->microseconds = [ended = noticed.get_future().share()](const Launch& launch) {
    ended.wait();
    return as_named(launch);
  };
  report({"slow_1", "a_100"},
         {.seconds = 0, .hang_seconds = 0.01, .on_hang = [&] { std::call_once(once, as_if_killed); }});
  EXPECT_THAT(messages.str(), HasSubstr("slow_1 has run for 0.01 seconds"));
  EXPECT_THAT(outcomes(report({"a_100", "slow_1"})), ElementsAre(right, right));
  const ScopedVariable killed("TILEPP_CACHE_DIR", folder + "/killed");
  EXPECT_THAT(outcomes(report({"a_100", "slow_1"})), ElementsAre(right, failed));
}

}  // namespace
}  // namespace tilepp::test
