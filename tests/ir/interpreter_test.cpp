// What programs compute is tested on every back end in tests/kernels. These are the interpreter's own settings, and its
// model of which blocks are ordered.

#include "ir/interpreter.h"

#include <gmock/gmock.h>

#include "ir/interpreter/races.h"
#include "tests/ir/build.h"

namespace tilepp::ir {
namespace {

using testing::HasSubstr;

class Interpreter : public testing::Test {
 protected:
  std::string run(const Block& body, const InterpreterOptions& options = {}) {
    try {
      interpret(function_of(x, body), {{}, {{x, memory.data()}}}, options);
    } catch (const Error& error) {
      return error.what();
    }
    return "ran";
  }

  Buffer x = buffer("x", Space::global);
  std::vector<int64_t> memory = std::vector<int64_t>(8, 5);
  Variable i = make_variable("i");
};

TEST_F(Interpreter, SendsLinesToTheSink) {
  std::vector<std::string> lines;
  const Stmt print = stmt(Print{{{"x[", "] = ", ""}, {i, load(element(x, i))}}});
  EXPECT_EQ(run({kernel({print}, i, 2)}, {.print = [&](std::string_view line) { lines.emplace_back(line); }}), "ran");
  EXPECT_THAT(lines, testing::ElementsAre("x[0] = 5", "x[1] = 5"));
}

TEST_F(Interpreter, CountsStepsForEachBlock) {
  EXPECT_EQ(run({kernel({serial(i, constant(100), {})}, make_variable("block"), 50)}, {.step_limit = 100}), "ran");
  EXPECT_THAT(run({kernel({at(12, Loop{{stmt(Let{i, constant(0)})}})})}, {.step_limit = 100}),
              HasSubstr("user.cpp:12: error: this loop has not ended within the step limit of 100 iterations"));
}

TEST_F(Interpreter, SendsEscapesToTheSimulator) {
  EXPECT_THAT(
      run({kernel({stmt(Threads{i, {at(4, Ptx{"pmevent 0;"})}})})}),
      HasSubstr(
          "user.cpp:4: error: the reference interpreter cannot run inline PTX; run this program on the simulator"));
  EXPECT_THAT(run({stmt(CallKernel{})}), HasSubstr("simulator"));
}

TEST_F(Interpreter, RefusesMemoryThatCannotExist) {
  const Location where("user.cpp", 3);
  const Buffer vast = make_buffer("vast", Space::global, f32, constants({int64_t{1} << 40, int64_t{1} << 40}), where);
  EXPECT_THAT(run({stmt(Allocate{vast})}), HasSubstr("user.cpp:3: error: `vast` has the shape"));
  const Buffer tile = make_buffer("tile", Space::shared, f32, constants({int64_t{1} << 32}), where);
  EXPECT_THAT(run({kernel({stmt(Allocate{tile})})}), HasSubstr("gives a tile at most 1 GiB"));
}

TEST(BlockOrder, IsTransitiveAndCoversOnlyWhatCameBeforeARelease) {
  interpreter::Blocks blocks;
  blocks.begin();
  blocks.enter(0);
  const interpreter::Stamp before = blocks.now();
  const interpreter::Stamp first_release = blocks.release(0);
  const interpreter::Stamp after = blocks.now();
  blocks.enter(1);
  EXPECT_TRUE(blocks.is_unordered(before));
  blocks.acquire(first_release);
  EXPECT_FALSE(blocks.is_unordered(before));
  const interpreter::Stamp second_release = blocks.release(0);
  blocks.enter(2);
  EXPECT_TRUE(blocks.is_unordered(before));
  blocks.acquire(second_release);
  EXPECT_FALSE(blocks.is_unordered(before));
  EXPECT_TRUE(blocks.is_unordered(after));
  blocks.begin();
  blocks.enter(0);
  EXPECT_FALSE(blocks.is_unordered(after));
}

}  // namespace
}  // namespace tilepp::ir
