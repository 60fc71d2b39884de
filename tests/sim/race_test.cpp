// Each kernel is right when `bug` is 0, and has one piece of synchronization missing for each other value.
#include "tests/sim/harness.h"

namespace tilepp::sim {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class Program {
 public:
  Program(const std::string& body, Shape shape)
      : source_("extern \"C\" __global__ void k(int* x, int bug) { __shared__ int s[256]; const int t = threadIdx.x;" +
                body + "}"),
        ptx_(compile(source_)),
        shape_(shape) {}

  // The verdict must not depend on the schedule.
  void expect(int bug, const ::testing::Matcher<std::string>& verdict) const {
    for (uint64_t seed = 1; seed <= 8; ++seed) {
      Gpu gpu(ptx_, {.seed = seed});
      EXPECT_THAT(gpu.launch("k", shape_, gpu.upload(std::vector(1024, 0), "x"), bug), verdict)
          << "bug " << bug << ", seed " << seed;
    }
  }
  void expect_silence() const { expect(0, ""); }
  // `first` and `second` are texts on the two lines.
  void expect_race(int bug, const std::string& buffer, const std::string& first, const std::string& second) const {
    expect(bug, AllOf(HasSubstr("race on " + buffer), HasSubstr(line_with(source_, first)),
                      HasSubstr(line_with(source_, second))));
  }

 private:
  std::string source_;
  std::string ptx_;
  Shape shape_;
};

TEST(Races, BetweenWarps) {
  const Program program(R"(
    s[t] = 0;
    __syncthreads();
    s[t] = t + 1;
    if (bug != 1) __syncthreads();
    x[t] = s[(t + 32) % 128];
    if (bug != 2) __syncthreads();
    s[t] = -1;)",
                        {1, 128});
  program.expect_silence();
  program.expect_race(1, "s", "t + 1", "t + 32");
  program.expect_race(2, "s", "t + 32", "= -1");
}

TEST(Races, BetweenLanesOfOneWarp) {
  const Program program(R"(
    s[t] = t;
    if (bug != 1) __syncwarp(t < 16 ? 0xffff : 0xffff0000);
    x[t] = s[t ^ (bug == 2 ? 16 : 1)];
    if (t % 2) { x[32 + t] = 1; __syncwarp(); } else { __syncwarp(); x[64 + t] = x[33 + t]; })",
                        {1, 32});
  program.expect_silence();
  program.expect_race(1, "s", "= t;", "t ^");
  program.expect_race(2, "s", "= t;", "t ^");
}

TEST(Races, AWriterIsCheckedAgainstDistantReaders) {
  const Program program(R"(
    if (t == 0) s[0] = 1;
    __syncthreads();
    x[t] = s[0];
    if (bug) __syncwarp(); else __syncthreads();
    if (t == 5) s[0] = 2;)",
                        {1, 64});
  program.expect_silence();
  program.expect_race(1, "s", "x[t]", "t == 5");
}

TEST(Races, EqualStoresAndNeighbouringBytesAreFine) {
  const Program program(R"(
    ((int4*)s)[t] = {};
    __syncthreads();
    ((char*)s)[t] = t;
    ((char*)x)[4 + blockIdx.x * 64 + t] = t;
    x[0] = bug == 1 ? blockIdx.x : 7;
    s[100] = bug == 2 ? t : 7;
    __syncthreads();
    x[100 + blockIdx.x * 64 + t] = s[t % 16] + s[100];)",
                        {2, 64});
  program.expect_silence();
  program.expect_race(1, "x", "x[0]", "x[0]");
  program.expect_race(2, "s", "s[100]", "s[100]");
}

TEST(Races, AtomicsNeedAScopeThatHoldsBothThreads) {
  const Program program(R"(
    atomicAdd(x, 1);
    if (bug == 1) atomicAdd_block(x, 1);
    if (bug == 2 && t == 3) x[1 + blockIdx.x] = x[0];
    for (int old = x[8], seen; (seen = atomicCAS(x + 8, old, old + 1)) != old;) old = seen;)",
                        {2, 64});
  program.expect_silence();
  program.expect(1, HasSubstr("race on x at byte offset 0"));
  program.expect_race(2, "x", "atomicAdd(x", "t == 3");
}

// Each block passes on what all earlier ones wrote. A barrier and then one thread's release publishes a whole block.
TEST(Races, ReleaseAndAcquireAreCumulativeAcrossBlocks) {
  const Program program(R"(
    int* flag = x + 1000;
    if (t == 0) {
      int turn;
      do {
        if (bug == 1) asm volatile("ld.relaxed.gpu.u32 %0, [%1];" : "=r"(turn) : "l"(flag) : "memory");
        else asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(turn) : "l"(flag) : "memory");
      } while (turn != blockIdx.x);
    }
    __syncthreads();
    int sum = 1;
    for (int b = 0; b < blockIdx.x; ++b) sum += x[b * 64 + 63 - t];
    x[blockIdx.x * 64 + t] = sum;
    if (bug != 2) __syncthreads();
    if (t == 0 && bug == 3) asm volatile("st.relaxed.gpu.u32 [%0], %1;" :: "l"(flag), "r"(blockIdx.x + 1) : "memory");
    else if (t == 0) asm volatile("st.release.gpu.u32 [%0], %1;" :: "l"(flag), "r"(blockIdx.x + 1) : "memory");)",
                        {6, 64});
  program.expect_silence();
  for (const int bug : {1, 2, 3}) program.expect_race(bug, "x", "sum +=", "= sum");
}

TEST(Races, FencesOrderThroughAChainOfAtomics) {
  const Program program(R"(
    if (t == 0) {
      x[1 + blockIdx.x] = 1;
      if (bug == 1) __threadfence_block(); else __threadfence();
      s[0] = atomicAdd(x, 1);
      if (bug != 2) __threadfence();
    }
    __syncthreads();
    if (s[0] == gridDim.x - 1) x[100 + t] = x[1 + t];)",
                        {32, 32});
  program.expect_silence();
  for (const int bug : {1, 2}) program.expect_race(bug, "x", "1 + blockIdx.x", "100 + t");
}

TEST(Races, NamedBarriersOrderOnlyTheirMembers) {
  const Program program(R"(
    s[t] = 0;
    __syncthreads();
    if (t < 32) {
      s[t] = t + 1;
      asm volatile("bar.arrive 1, 64;" ::: "memory");
    } else if (t < 64 || bug) {
      if (t < 64) asm volatile("bar.sync 1, 64;" ::: "memory");
      x[t] = s[t % 32];
    })",
                        {1, 96});
  program.expect_silence();
  program.expect_race(1, "s", "t + 1", "t % 32");
}

TEST(Races, MbarriersOrderPhaseByPhase) {
  const Program program(R"(
    __shared__ long long barriers[2];
    const unsigned full = __cvta_generic_to_shared(barriers), empty = full + 8;
    const auto arrive = [](unsigned at) { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(at) : "memory"); };
    const auto wait = [](unsigned at, int parity) {
      asm volatile("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L; }" :: "r"(at), "r"(parity) : "memory");
    };
    if (t < 2) asm volatile("mbarrier.init.shared.b64 [%0], 32;" :: "r"(full + 8 * t) : "memory");
    s[t] = -1;
    if (bug != 3) __syncthreads();
    for (int round = 0; round < 3; ++round) {
      if (t < 32) {
        wait(empty, ~round & 1);
        s[t] = round;
        arrive(full);
      } else {
        wait(full, (round + (bug == 1)) & 1);
        if (bug == 2) arrive(empty);
        x[t] += s[63 - t];
        if (bug != 2) arrive(empty);
      }
    })",
                        {1, 64});
  program.expect_silence();
  program.expect(1, ::testing::AnyOf(HasSubstr("race on s"), HasSubstr("deadlock")));
  program.expect_race(2, "s", "= round", "63 - t");
  program.expect(3, ::testing::AnyOf(HasSubstr("race on barriers"), HasSubstr("uninitialized mbarrier")));
}

}  // namespace
}  // namespace tilepp::sim
