#pragma once

#include <tilepp/tune.h>

#include "tests/runtime/support.h"

namespace tilepp::test {

using Outcome = Trial::Outcome;
using Names = std::vector<std::string>;

inline constexpr int length = 96;

/// y = 2 * x. The first word of its name may pick a flaw.
inline Program twice_on(const std::string& name, int threads) {
  if (name.starts_with("unbuilt")) throw std::invalid_argument("no such tile");
  Builder T(name);
  auto n = T.dynamic("n");
  auto x = T.input("x", {n}, f32);
  auto y = T.output("y", {n}, f32);
  for (auto block : T.Kernel(T.ceildiv(n, 32) - (name.starts_with("partial") ? 1 : 0), {.threads = threads})) {
    auto tile = T.alloc_shared({name.starts_with("huge") ? 1 << 17 : 32}, f32, "tile");
    T.copy(x(block * 32), tile);
    for (auto i : T.Parallel(32)) y(block * 32 + i) = tile(i) * (name.starts_with("wrong") ? 3 : 2);
    if (name.starts_with("trap"))
      for ([[maybe_unused]] auto thread : T.Threads()) T.ptx("trap;", {}, {});
  }
  return T.finish();
}

inline Program twice(const std::string& name) { return twice_on(name, 32); }

inline std::vector<float> doubled(std::vector<float> values) {
  for (float& value : values) value *= 2;
  return values;
}

inline std::vector<Outcome> outcomes(const TuneReport& report) {
  std::vector<Outcome> all;
  for (const Trial& trial : report.trials) all.push_back(trial.outcome);
  return all;
}

/// Collects what is written to a stream.
class Messages {
 public:
  Messages() : stream_(open_memstream(&text_, &size_)) {}
  Messages(const Messages&) = delete;
  ~Messages() {
    std::fclose(stream_);
    std::free(text_);
  }

  std::FILE* stream() const { return stream_; }
  std::string str() const {
    std::fflush(stream_);
    return text_;
  }

 private:
  char* text_ = nullptr;
  size_t size_ = 0;
  std::FILE* stream_;
};

}  // namespace tilepp::test
