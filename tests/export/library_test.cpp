// The library's operations in an export, on empty, stepped and reversed tensors, and with bad arguments.

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "library.h"
#include "sim/simulator.h"
#include "tests/export/on_device.h"

namespace tilepp::test {
namespace {

/// A failed check ends the context, so each test has a GPU of its own.
class ExportedLibrary : public testing::Test {
 protected:
  ExportedLibrary() { sim::driver().ctx_push_current(gpu_.context()); }
  ~ExportedLibrary() override { sim::driver().ctx_pop_current(nullptr); }

  static std::string failure_after(int status) {
    return status != 0 || cudaDeviceSynchronize() != cudaSuccess ? library_last_error() : "no failure";
  }

 private:
  sim::Simulator gpu_;
};

/// `length` elements of 0, 1, 2, ..., a `step` apart.
struct Stepped {
  Stepped(int count, int stride) : length(count), step(stride), memory(numbers(std::abs(stride) * count + 1)) {}

  static std::vector<int> numbers(size_t count) {
    std::vector<int> all(count);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  int operator[](int i) const { return (step < 0 ? i - length : i) * step; }
  const int* first() const { return memory.data() + (*this)[0]; }

  int length;
  int step;
  OnDevice<int> memory;
};
constexpr std::pair<int, int> lengths_and_steps[] = {{0, 1}, {20'000, 1}, {20'001, 3}, {9000, -1}, {5, 0}};

TEST_F(ExportedLibrary, Reduces) {
  for (const auto& [length, step] : lengths_and_steps) {
    const Stepped x(length, step);
    const OnDevice sum(std::vector<int64_t>{-1});
    ASSERT_EQ(total(x.first(), sum.data(), length, step, nullptr), 0) << library_last_error();
    int64_t expected = 0;
    for (int i = 0; i < length; ++i) expected += x[i];
    EXPECT_EQ(sum.values()[0], expected) << length;
  }
}

TEST_F(ExportedLibrary, ScansPairsWithACombiner) {
  for (const auto& [length, step] : lengths_and_steps) {
    const Stepped x(length, step);
    std::vector<int> factors(length);
    std::vector<int> expected(length);
    unsigned sum = 0;
    for (int i = 0; i < length; ++i) {
      factors[i] = i % 7 * 2 - 5;
      sum = sum * static_cast<unsigned>(factors[i]) + static_cast<unsigned>(x[i]);
      expected[i] = static_cast<int>(sum);
    }
    const OnDevice gates(factors);
    const OnDevice y(std::vector<int>(length, -1));
    ASSERT_EQ(recurrence(x.first(), gates.data(), y.data(), length, step, nullptr), 0) << library_last_error();
    EXPECT_EQ(y.values(), expected) << length;
  }
}

TEST_F(ExportedLibrary, ReducesSegments) {
  for (const auto& [length, step] : lengths_and_steps) {
    const Stepped x(length, step);
    const std::vector<int> bounds = {0, 0, length / 100, length / 2, length / 2, length};
    const OnDevice offsets(bounds);
    const OnDevice sums(std::vector<int>(5, -1));
    ASSERT_EQ(segment_sums(x.first(), offsets.data(), sums.data(), length, step, 5, nullptr), 0)
        << library_last_error();
    std::vector<int> expected(5);
    for (int segment = 0; segment < 5; ++segment)
      for (int i = bounds[segment]; i < bounds[segment + 1]; ++i) expected[segment] += x[i];
    EXPECT_EQ(sums.values(), expected) << length;
  }
}

TEST_F(ExportedLibrary, ScansAndSortsSegments) {
  for (const auto& [length, step] : lengths_and_steps) {
    const Stepped x(length, step);
    const std::vector<int> bounds = {0, 0, length / 100, length / 2, length / 2, length};
    const OnDevice offsets(bounds);
    const OnDevice<int> sums(length + 1);
    const OnDevice<int> sorted(length + 1);
    ASSERT_EQ(by_segments(x.first(), offsets.data(), sums.data(), sorted.data(), length, step, 6, nullptr), 0)
        << library_last_error();
    std::vector<int> ordered(length);
    for (int i = 0; i < length; ++i) ordered[i] = x[i];
    std::vector<int> totals(length);
    for (int segment = 0; segment < 5; ++segment) {
      const auto first = ordered.begin() + bounds[segment];
      const auto last = ordered.begin() + bounds[segment + 1];
      std::partial_sum(first, last, totals.begin() + bounds[segment]);
      std::sort(first, last);
    }
    EXPECT_TRUE(std::equal(totals.begin(), totals.end(), sums.values().begin())) << length;
    EXPECT_TRUE(std::equal(ordered.begin(), ordered.end(), sorted.values().begin())) << length;
  }
}

TEST_F(ExportedLibrary, SortsPairsAndFindsRuns) {
  for (const auto& [length, step] : lengths_and_steps) {
    const Stepped x(length, step);
    std::vector<uint8_t> keys(length + 1);
    for (int i = 0; i < length; ++i) keys[i] = i * 37 % 11;
    std::vector<int> grouped;
    std::vector<int> starts = {0};
    for (int key = 0; key < 11; ++key) {
      for (int i = 0; i < length; ++i)
        if (keys[i] == key) grouped.push_back(x[i]);
      if (std::ssize(grouped) > starts.back()) starts.push_back(static_cast<int>(grouped.size()));
    }
    const OnDevice given(keys);
    const OnDevice<int> y(length + 1);
    const OnDevice offsets(std::vector<int>(257, -1));
    const OnDevice count(std::vector<int64_t>{-1});
    ASSERT_EQ(group_by(x.first(), given.data(), y.data(), offsets.data(), count.data(), length, step, nullptr), 0)
        << library_last_error();
    EXPECT_TRUE(std::equal(grouped.begin(), grouped.end(), y.values().begin())) << length;
    EXPECT_TRUE(std::equal(starts.begin(), starts.end(), offsets.values().begin())) << length;
    EXPECT_EQ(count.values()[0], std::ssize(starts) - 1);
  }
}

TEST_F(ExportedLibrary, RefusesBadOffsets) {
  const Stepped x(10, 1);
  const OnDevice sums(std::vector<int>(2));
  for (const std::vector<int>& bounds : {std::vector{0, 7, 3}, {-1, 3, 10}, {0, 3, 11}}) {
    const OnDevice offsets(bounds);
    EXPECT_THAT(failure_after(segment_sums(x.first(), offsets.data(), sums.data(), 10, 1, 2, nullptr)),
                testing::AllOf(testing::HasSubstr("library_programs.h:"), testing::HasSubstr("offset")));
  }
}

TEST_F(ExportedLibrary, Selects) {
  for (const auto& [length, step] : lengths_and_steps) {
    const Stepped x(length, step);
    std::vector<int> expected;
    for (int i = 0; i < length; ++i)
      if (x[i] % 2 != 0) expected.push_back(x[i]);
    const int64_t odd = std::ssize(expected);
    const OnDevice kept(std::vector<int>(odd + 1, -1));
    const OnDevice count(std::vector<int64_t>{-1});
    ASSERT_EQ(odd_ones(x.first(), kept.data(), count.data(), length, step, odd + 1, nullptr), 0)
        << library_last_error();
    expected.push_back(-1);
    EXPECT_EQ(kept.values(), expected);
    EXPECT_EQ(count.values()[0], odd);
  }
}

TEST_F(ExportedLibrary, CountsFourBitElements) {
  const OnDevice bytes(std::vector<uint8_t>{0x21, 0xD7, 0x04, 0xAA, 0xAA, 0xAA});
  ASSERT_EQ(requantize(bytes.data(), bytes.data() + 3, 5, nullptr), 0) << library_last_error();
  EXPECT_THAT(bytes.values(), testing::ElementsAre(0x21, 0xD7, 0x04, 0x42, 0xD7, 0xA6));
  ASSERT_EQ(requantize(bytes.data(), bytes.data() + 3, 6, nullptr), 0) << library_last_error();
  EXPECT_EQ(bytes.values()[5], 0x06);
  EXPECT_THAT(failure_after(requantize(bytes.data(), bytes.data() + 2, 5, nullptr)), testing::HasSubstr("overlap"));
}

TEST_F(ExportedLibrary, RefusesAnOutputThatIsTooSmall) {
  const Stepped x(10, 1);
  const OnDevice kept(std::vector<int>(5, -1));
  const OnDevice count(std::vector<int64_t>{-1});
  EXPECT_THAT(failure_after(odd_ones(x.first(), kept.data(), count.data(), 10, 1, 4, nullptr)),
              testing::HasSubstr("more to keep than the 4 elements"));
}

}  // namespace
}  // namespace tilepp::test
