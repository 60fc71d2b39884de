// Which candidates the tuner drops, and what it leaves alone. These need no clock.

#include <pty.h>
#include <unistd.h>

#include <cmath>

#include "runtime/progress_line.h"
#include "tests/tune/support.h"
#include "tune/compare.h"

namespace tilepp::test {
namespace {

using enum Outcome;

class Checks : public testing::Test {
 protected:
  Tuned<std::string> tune_twice(const Names& candidates, TuneOptions options = {}) const {
    options.reuse = false;
    options.messages = messages.stream();
    return tune(device, twice, candidates, {x, y}, options);
  }

  const Device device = compiling_device();
  const Tensor x = device.upload(counting(length), {length});
  const Tensor y = device.upload(std::vector<float>(length, 7), {length});
  const Messages messages;
};

TEST_F(Checks, DropEachCandidateWithItsReason) {
  const Tuned best = tune_twice({"wrong", "unbuilt", "huge", "partial", "a", "b"});
  ASSERT_THAT(outcomes(best.report), ElementsAre(wrong, refused, refused, wrong, right, right));
  EXPECT_EQ(best.report.trials[0].reason, "element (1) of 'y' is 3, but 2 of 3 candidates make it 2");
  EXPECT_EQ(best.report.trials[1].reason, "no such tile");
  EXPECT_THAT(best.report.trials[2].reason, HasSubstr("shared memory"));
  EXPECT_THAT(best.report.trials[3].reason, HasSubstr("(64) of 'y' was not written"));
  EXPECT_THAT(messages.str(), HasSubstr("tune drops wrong: element"));
  EXPECT_THAT(best.report.str(), HasSubstr("refused  unbuilt: no such tile\n"));
  EXPECT_THAT(y.download<float>(), testing::Each(7));
  best.module(x, y);
  EXPECT_EQ(y.download<float>(), doubled(counting(length)));
}

TEST_F(Checks, AnAnswerOrACheckOverrulesTheMajority) {
  const Tensor answer = Device::open({.kind = DeviceKind::reference}).upload(doubled(counting(length)), {length}, f64);
  const Names candidates = {"wrong", "wrong_too", "a"};
  const Tuned by_answer = tune_twice(candidates, {.expected = {{"y", answer}}});
  EXPECT_EQ(by_answer.config, "a");
  EXPECT_EQ(by_answer.report.trials[1].reason, "element (1) of 'y' is 3, but should be 2");
  EXPECT_THAT(outcomes(tune_twice(candidates, {.expected = {{"y", answer}}, .tolerance = {{.relative = 0.5}}}).report),
              testing::Each(right));

  const auto check = [](const NamedTensors& tensors) {
    return tensors.at("y").download<float>()[5] == 2 * tensors.at("x").download<float>()[5] ? "" : "not twice";
  };
  const Tuned by_check = tune_twice({"wrong", "wrong_too", "partial"}, {.check = check});
  EXPECT_EQ(by_check.config, "partial");
  EXPECT_EQ(by_check.report.trials[0].reason, "not twice");
}

TEST_F(Checks, NoMajorityAndNoSurvivorAreErrors) {
  expect_error([&] { tune_twice({"a", "wrong"}); }, {"with wrong, element (1) of 'y' is 3, but with a it is 2"}, 0);
  expect_error([&] { tune_twice({"unbuilt", "partial", "partial_too"}); },
               {"every candidate", "unbuilt: no such tile", "partial: element (64)", "partial_too: the same"}, 0);
  tune_twice({"a", "huge"});
  EXPECT_THAT(messages.str(), HasSubstr("nothing to compare"));
}

TEST_F(Checks, RefuseBadCalls) {
  expect_error([&] { tune(device, twice, Names(), {x, y}); }, {"at least one candidate"}, __LINE__);
  expect_error([&] { tune(device, twice, {"a", "b"}, {x}); }, {"takes 2 arguments"}, __LINE__);
  expect_error([&] { tune(device, twice, {"a", "b"}, {x, x}); }, {"overlap"}, __LINE__);
  expect_error([&] { tune_twice({"a"}, {.expected = {{"x", x}}}); }, {"'x'", "no output"}, 0);
  expect_error([&] { tune_twice({"a"}, {.expected = {{"y", x.slice(0, 0, 5)}}}); }, {"(5)", "(96)"}, 0);
  expect_error([&] { tune_twice({"a"}, {.seconds = NAN}); }, {"`seconds` is nan"}, 0);
  const auto by_role = [](bool reads) {
    Builder T("by_role");
    reads ? T.input("x", {length}, f32) : T.inout("x", {length}, f32);
    return T.finish();
  };
  expect_error([&] { tune(device, by_role, {true, false}, {x}); }, {"names or roles"}, __LINE__);
}

TEST(Tune, WithoutAGpuGivesNoTimes) {
  for (const DeviceKind kind : {DeviceKind::simulator, DeviceKind::reference}) {
    const Device device = Device::open({.kind = kind});
    const Tensor x = device.upload(counting(length), {length});
    const Messages messages;
    const Names candidates = {kind == DeviceKind::simulator ? "trap" : "wrong", "a", "b"};
    for (int call = 0; call < 2; ++call) {
      const Tuned best =
          tune(device, twice, candidates, {x, device.empty({length}, f32)}, {.messages = messages.stream()});
      EXPECT_THAT(outcomes(best.report), ElementsAre(kind == DeviceKind::simulator ? failed : wrong, right, right));
      EXPECT_EQ(best.config, "a");
      EXPECT_FALSE(best.report.timed || best.report.remembered || best.report.trials[1].microseconds);
      EXPECT_THAT(best.report.str(), HasSubstr("not timed"));
    }
    EXPECT_THAT(messages.str(), HasSubstr("cannot time candidates without a GPU; 2 of 3 pass"));
  }
}

TEST(Tune, KeepsLayoutsAndLeavesTheCallersTensorsAlone) {
  struct Unprintable {
    int threads;
  };
  const auto build = [](Unprintable config) {
    Builder T("step");
    auto rows = T.dynamic("rows");
    auto counts = T.inout("counts", {rows, 3}, i32, {.strided = true});
    auto minus_one = T.output("minus_one", {rows}, i32);
    T.input("nothing", {0}, f32);
    auto amount = T.scalar("amount", i32);
    for (auto row : T.Kernel(rows, {.threads = config.threads})) {
      for (auto i : T.Parallel(3)) counts(row, i) += amount;
      minus_one(row) = -1;
    }
    return T.finish();
  };
  for (const Device& device : both_devices()) {
    const Tensor whole = device.upload(counting(20, 0), {20});
    const Tensor upside_down = whole.view({2, 3}, {-10, 1}, 11);
    const auto check = [&](const NamedTensors& tensors) {
      EXPECT_EQ(tensors.at("counts").strides(), upside_down.strides());
      EXPECT_EQ((static_cast<char*>(tensors.at("counts").data()) - static_cast<char*>(upside_down.data())) % 256, 0);
      return "";
    };
    const NamedTensors expected = {{"counts", device.upload(std::vector{16, 17, 18, 6, 7, 8}, {2, 3})},
                                   {"minus_one", device.upload(std::vector{-1, -1}, {2})}};
    const Tuned best = tune(device, build, {Unprintable{32}, Unprintable{64}},
                            {upside_down, whole.slice(0, 18, 2), device.empty({0}, f32), 5},
                            {.expected = expected, .check = check, .messages = nullptr});
    EXPECT_THAT(outcomes(best.report), ElementsAre(right, right));
    EXPECT_EQ(best.report.trials[1].label, "candidate 1");
    EXPECT_EQ(whole.download<int>(), counting(20, 0));
  }
}

TEST(Tune, ChecksFourBitTensorsOfOddSize) {
  const auto build = [](int amount) {
    Builder T("add");
    auto codes = T.inout("codes", {3, 3}, i4);
    for (auto row : T.Kernel(3, {.threads = 32}))
      for (auto i : T.Parallel(3)) codes(row, i) += T.if_then_else(row + i == 4, amount, 1);
    return T.finish();
  };
  for (const Device& device : both_devices()) {
    const Tensor codes = device.upload(counting(9, -4), {3, 3}, i4);
    const Tuned best = tune(device, build, {2, 1}, {codes},
                            {.expected = {{"codes", device.upload(counting(9, -3), {3, 3})}}, .messages = nullptr});
    EXPECT_THAT(outcomes(best.report), ElementsAre(wrong, right));
    EXPECT_EQ(codes.download<int>(), counting(9, -4));
  }
}

/// Where the usual tolerance finds a difference, or -1.
index_t difference(const std::vector<double>& result, const std::vector<double>& answer, DType dtype,
                   DType input = i32) {
  const Device host = Device::open({.kind = DeviceKind::reference});
  const tuning::Values ours(host.upload(result, {std::ssize(result)}, dtype), 2);
  const tuning::Values theirs(host.upload(answer, {std::ssize(answer)}), 2);
  return tuning::find_difference(ours, theirs, {.share = tuning::usual_share(dtype, {&input, 1})}, 2).value_or(-1);
}

TEST(Closeness, FollowsTheDtypes) {
  EXPECT_EQ(difference({1, 1.00001, 1.001}, {1, 1, 1}, f32), 2);
  EXPECT_EQ(difference({1, 1.00001}, {1, 1}, f64), 1);
  EXPECT_EQ(difference({1.01, 1.05}, {1, 1}, f16), 1);
  EXPECT_EQ(difference({1.01, 1.05}, {1, 1}, f32, f16), 1);
  EXPECT_EQ(difference({1.05, 1.1}, {1, 1}, bf16), 1);
  EXPECT_EQ(difference({1.05, 1.1}, {1, 1}, f32, f8e4m3), 1);
  EXPECT_EQ(difference({1e-7, 1e-6}, {1e-7, 1e-7}, f16), 1);
  EXPECT_EQ(difference({1e9, 1e9 + 1}, {1e9, 1e9}, i32, f16), 1);
  EXPECT_EQ(difference({NAN, INFINITY, NAN}, {NAN, INFINITY, 1}, f32), 2);
  EXPECT_EQ(difference({1, 1e38}, {1, INFINITY}, f32), 1);
}

TEST(Closeness, FollowsTheSizeOfTheResults) {
  EXPECT_EQ(difference({1e3, 1e-2, 1e3}, {1e3, 0, 1e3}, f32), -1);
  EXPECT_EQ(difference({1e-9, 2e-9, 1e-9}, {1e-9, 1e-9, 1e-9}, f32), 1);
  EXPECT_EQ(difference({-1e30, 2, 1, 1}, {-1e30, 1, 1, 1}, f32), 1);

  std::vector<double> answer(600'000, 1);
  std::fill_n(answer.begin(), 100, 1e3);
  answer[50] = 0;
  std::vector<double> result = answer;
  result[50] = 1e-2;
  EXPECT_EQ(difference(result, answer, f32), -1);
  result[300'000] = result[599'999] = 1.01;
  EXPECT_EQ(difference(result, answer, f32), 300'000);
}

/// What a ProgressLine writes to `sink`, as read from `source`.
std::string progress_shown(int source, int sink) {
  std::FILE* stream = fdopen(sink, "w");
  runtime::ProgressLine(stream, {}).update({"scan", 3, 8});
  runtime::ProgressLine(stream, {}).update("tuning", 1, 4);
  std::fputs("end", stream);
  std::fflush(stream);
  std::string shown;
  for (char c = 0; !shown.ends_with("end") && read(source, &c, 1) == 1;) shown += c;
  std::fclose(stream);
  close(source);
  return shown;
}

TEST(Progress, ShowsOnlyOnATerminal) {
  int ends[2];
  ASSERT_EQ(openpty(&ends[0], &ends[1], nullptr, nullptr, nullptr), 0);
  EXPECT_EQ(progress_shown(ends[0], ends[1]),
            "\r\x1b[Ksimulating scan: 3 of 8 blocks\r\x1b[K\r\x1b[Ktuning [#####...............] 1/4\r\x1b[Kend");
  ASSERT_EQ(pipe(ends), 0);
  EXPECT_EQ(progress_shown(ends[0], ends[1]), "end");
}

}  // namespace
}  // namespace tilepp::test
